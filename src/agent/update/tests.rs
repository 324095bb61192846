//! The launcher, with scripts for builds, and the test in systemd's place.

use std::process::Output;

use tempfile::TempDir;

use super::*;
use crate::{domain::sha256_hex, protocol::Downloads};

const OLD: &str = "#!/bin/sh\necho old \"$@\"\n";
const NEW: &str = "#!/bin/sh\necho new \"$@\"\n";

/// As for a proxy, the installed build is outside the folder of builds.
struct Machine(TempDir);

impl Machine {
    fn with_fetched(build: &str) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        for (name, text) in [("launch.sh", LAUNCHER), ("installed", OLD), ("capi-etcd-agent.fetched", build)] {
            // A file that this process had open for writing could still be so in another test's child.
            let write = ["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#, name, text];
            assert!(Command::new("sh").args(write).current_dir(&machine.0).status().unwrap().success());
        }
        machine
    }

    fn launch(&self, verb: &str, variables: &[(&str, &str)]) -> Output {
        let (mut shell, path) = (Command::new("sh"), self.0.path());
        shell.arg(path.join("launch.sh")).arg(verb).arg(path.join("installed")).arg("run");
        shell.envs(variables.iter().copied()).output().unwrap()
    }

    fn says(&self, verb: &str) -> String {
        String::from_utf8(self.launch(verb, &[]).stdout).unwrap().trim().into()
    }

    fn ends(&self, code: &str, status: &str) {
        self.launch("stopped", &[("EXIT_CODE", code), ("EXIT_STATUS", status)]);
    }

    fn updater(&self) -> Updater {
        Updater::in_folder(self.0.path().into(), BuildReport { sha256: sha256_hex(OLD), ..BuildReport::default() })
    }

    fn assert_fell_back(&self, build: &str, cause: &str) {
        assert_eq!(self.says("start"), "old run");
        let report = self.updater().report;
        let failed = report.failed.unwrap();
        assert_eq!((failed.sha256, failed.cause.as_str(), report.on_trial), (sha256_hex(build), cause, false));
    }
}

#[test]
fn only_a_kept_build_is_started_again() {
    let machine = Machine::with_fetched(NEW);
    assert_eq!([machine.says("start"), machine.says("try")], ["old run", "new run"]);
    assert!(machine.updater().report.on_trial);
    assert!(machine.launch("keep", &[]).status.success());
    machine.ends("killed", "TERM");
    assert_eq!(machine.says("start"), "new run");
    assert_eq!(machine.updater().report.failed, None);
}

#[test]
fn a_build_that_ends_on_trial_has_failed_even_if_it_claims_success() {
    let machine = Machine::with_fetched(NEW);
    machine.says("try");
    machine.ends("exited", "0");
    machine.assert_fell_back(NEW, "it ended on trial (exited, 0)");
}

#[test]
fn a_power_cut_ends_a_trial() {
    let machine = Machine::with_fetched(NEW);
    machine.says("try");
    machine.assert_fell_back(NEW, "the machine went down while it was on trial");
}

#[test]
fn stopping_the_unit_ends_a_trial_and_blames_nobody() {
    let machine = Machine::with_fetched(NEW);
    machine.says("try");
    machine.ends("killed", "TERM");
    assert_eq!((machine.says("start").as_str(), machine.updater().report.failed), ("old run", None));
}

#[test]
fn a_build_that_hangs_is_killed() {
    let hanging = "#!/bin/sh\nexec sleep 120\n";
    let machine = Machine::with_fetched(hanging);
    assert!(!machine.launch("try", &[]).status.success());
    machine.ends("killed", "KILL");
    machine.assert_fell_back(hanging, "it hung");
}

#[test]
fn a_kept_build_is_given_up_at_its_third_crash() {
    let machine = Machine::with_fetched(NEW);
    machine.says("try");
    machine.says("keep");
    for _ in 0..3 {
        assert_eq!(machine.says("start"), "new run");
        machine.ends("dumped", "SEGV");
    }
    machine.assert_fell_back(NEW, "it ended three times in ten minutes (dumped, SEGV)");
}

#[tokio::test]
async fn a_build_is_tried_only_once_fetched_and_after_a_failure_only_on_a_retry() {
    let machine = Machine::with_fetched(NEW);
    let order = |retry: &str| Update {
        step: UpdateStep::Try,
        url: String::new(),
        sha256: sha256_hex(NEW),
        carried: false,
        retry: retry.into(),
        downloads: Downloads::default(),
    };
    let mut updater = machine.updater();
    assert!(!updater.carry_out(&order("first")).await.unwrap());
    updater.report.fetched = Some(file_checksum(updater.file("fetched")).unwrap());
    assert!(updater.carry_out(&order("first")).await.unwrap());
    machine.says("try");
    machine.ends("exited", "1");

    let mut updater = machine.updater();
    updater.report.fetched = Some(sha256_hex(NEW));
    assert!(!updater.carry_out(&order("first")).await.unwrap());
    assert!(updater.carry_out(&order("second")).await.unwrap());
    assert_eq!(machine.updater().report.failed, None);
}
