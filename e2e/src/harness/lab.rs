//! The lab's commands, and the files that it keeps.

use std::{
    io::{Seek, Write},
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use tempfile::TempDir;

use super::{after_deletion, say};

pub const AGENT_UNIT: &str = "capi-etcd-agent.service";
const COMMAND_TIMEOUT: &str = "180s";

static DISTURBED: AtomicBool = AtomicBool::new(false);

pub fn setting(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set; use `e2e/lab run`"))
}

pub fn folder() -> Result<PathBuf> {
    setting("LAB_DIR").map(PathBuf::from)
}

/// Runs a program on the host, and returns what it printed.
pub fn host(words: &[&str]) -> Result<String> {
    host_with_input(words, "")
}

/// Runs `clusterctl etcd` with these words.
pub fn cli(words: &[&str]) -> Result<String> {
    host(&[&["clusterctl", "etcd"], words].concat())
}

pub fn host_with_input(words: &[&str], input: &str) -> Result<String> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let limit = ["--foreground", "--kill-after=5s", COMMAND_TIMEOUT];
    let output = Command::new("timeout").args(limit).args(words).stdin(stdin).output()?;
    let stdout = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    let said = anyhow!("{}{stdout}", String::from_utf8_lossy(&output.stderr));
    Err(said.context(format!("`{}` ended with {}", words.join(" "), output.status)))
}

pub fn command(words: &[&str]) -> Result<String> {
    host(&[&["e2e/lab"], words].concat())
}

/// Makes or ends a fault, in the lab's words: `power off MACHINE`, `service stop dns`.
pub fn fault(words: impl AsRef<str>) -> Result<()> {
    let words: Vec<_> = words.as_ref().split(' ').collect();
    if matches!(words[..], ["manager" | "service", ..]) {
        DISTURBED.store(true, Ordering::Relaxed);
    }
    command(&words)?;
    say(format!("lab {}", words.join(" ")));
    Ok(())
}

/// The same fault on all these machines at once.
pub fn together(words: &str, machines: &[String]) -> Result<()> {
    std::thread::scope(|scope| {
        let faults: Vec<_> =
            machines.iter().map(|name| scope.spawn(move || fault(format!("{words} {name}")))).collect();
        faults.into_iter().try_for_each(|fault| fault.join().ok().context("a fault has panicked")?)
    })
}

/// Ends the faults that would outlive a scenario's machines.
pub(super) fn restore() -> Result<()> {
    if DISTURBED.swap(false, Ordering::Relaxed) {
        for service in ["dns", "mirror", "aws"] {
            command(&["service", "start", service])?;
        }
        command(&["manager", "mend"])?;
        command(&["manager", "route"])?;
        command(&["manager", "start"])?;
    }
    Ok(())
}

/// Installs an add-on, which stays until the scenario's Clusters are gone.
pub fn install(addon: &'static str) -> Result<()> {
    after_deletion(move || command(&["addon", "remove", addon]).map(drop));
    fault(format!("addon install {addon}"))
}

/// Runs a shell script as root on a machine.
pub fn on(machine: &str, script: &str) -> Result<String> {
    command(&["exec", machine, "sh", "-ec", script])
}

pub fn boot_id(machine: &str) -> Result<String> {
    on(machine, "cat /proc/sys/kernel/random/boot_id")
}

/// When a unit's process last started on a machine.
pub fn started(machine: &str, unit: &str) -> Result<Timestamp> {
    let shown = format!("systemctl show --timestamp=us -P ExecMainStartTimestamp {unit}");
    Ok(on(machine, &format!(r#"date -u -d "$({shown})" +%FT%T.%NZ"#))?.parse()?)
}

pub fn unit_resident_mib(machine: &str, unit: &str) -> Result<f64> {
    resident_mib(&on(machine, &format!("cat /proc/$(systemctl show -P MainPID {unit})/status"))?)
}

/// From the text of /proc/PID/status.
pub fn resident_mib(process_status: &str) -> Result<f64> {
    let line = process_status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib: f64 = line.context("there is no VmRSS")?.trim_end_matches("kB").trim().parse()?;
    Ok(kib / 1024.0)
}

/// How many of a machine's open TCP connections pass a filter of `ss`.
pub fn connections(machine: &str, filter: &str) -> Result<usize> {
    Ok(on(machine, &format!("ss -Htn state established '( {filter} )'"))?.lines().count())
}

/// The host's path for a file that a machine wrote.
pub fn on_disk(machine: &str, path: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(command(&["disk", machine])?).join(path.trim_start_matches('/')))
}

/// An empty folder on the mirror, and a `spec.etcd.binaries.url` that leads into it.
pub fn mirror_folder() -> Result<(TempDir, String)> {
    let folder = tempfile::Builder::new().prefix("source-").tempdir_in(folder()?.join("mirror"))?;
    let name = folder.path().file_name().context("the folder has no name")?.display();
    let archive = "{version}/etcd-{version}-linux-{arch}.tar.gz";
    let url = format!("{}/{name}/{archive}", setting("LAB_MIRROR_URL")?);
    Ok((folder, url))
}
