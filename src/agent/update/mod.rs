//! Replacing the running program, for an agent and for a proxy.
//!
//! The process fetches a build and becomes `launch.sh`, which becomes that build. Falling back is
//! the script's work alone. A proxy keeps its builds in its own folder, from which root runs nothing.

mod supply;
#[cfg(test)]
mod tests;

pub use supply::Supply;

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use rustix::fs::{StatVfsMountFlags, statvfs};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Error,
    files::{self, Access},
    releases::ARCH,
    systemd,
};
use crate::{
    domain::file_checksum,
    protocol::{BuildReport, FailedBuild, Update, UpdateStep},
};

/// What bootstrap data installs, and what the gateway and root's commands run.
pub const INSTALLED: &str = "/opt/capi-etcd/bin/capi-etcd-agent";
const RUNNING: &str = "/proc/self/exe";
/// Set by a unit that starts its program through the launcher in this folder.
const FOLDER_VARIABLE: &str = "CAPI_ETCD_BUILDS";
const LAUNCHER: &str = include_str!("launch.sh");
const PROBATION: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(30);

/// The manager's last word.
#[derive(Clone, Default)]
pub struct Orders(watch::Sender<Option<Update>>);

impl Orders {
    /// Repeating an order does not hurry a download that fails.
    pub fn give(&self, update: Update) {
        self.0.send_if_modified(|held| {
            let is_news = update.step != UpdateStep::Fetch || held.as_ref() != Some(&update);
            *held = Some(update);
            is_news
        });
    }
}

pub struct Updater {
    folder: PathBuf,
    pub report: BuildReport,
    pub supply: Supply,
}

impl Updater {
    /// Nothing here may keep the program from starting.
    pub fn open() -> Self {
        let folder = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from);
        let sha256 = file_checksum(RUNNING);
        let fixed = match (&folder, &sha256) {
            _ if Path::new(INSTALLED).is_symlink() => Some("it is part of the machine's image".into()),
            (None, _) => Some("it was not started by its own systemd unit".into()),
            (_, Err(error)) => Some(format!("it cannot read its own program: {error}")),
            (Some(folder), _) => statvfs(folder)
                .is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
                .then(|| format!("{} is mounted noexec", folder.display())),
        };
        let report = BuildReport { sha256: sha256.unwrap_or_default(), arch: ARCH.into(), fixed, ..Default::default() };
        let updater = Self::in_folder(folder.unwrap_or_default(), report);
        updater.take_stock();
        if updater.report.on_trial {
            tokio::spawn(keep_answering(updater.file("ping")));
        }
        if let Some(FailedBuild { sha256, cause, .. }) = &updater.report.failed {
            tracing::warn!(build = sha256, cause, "has fallen back from a build");
        }
        tracing::info!(build = updater.report.sha256, on_trial = updater.report.on_trial, "started");
        updater
    }

    fn in_folder(folder: PathBuf, report: BuildReport) -> Self {
        let mut updater = Self { folder, report, supply: Supply::default() };
        updater.report.on_trial = updater.file("trial").exists();
        updater.report.failed = updater.failure();
        updater
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("capi-etcd-agent.{suffix}"))
    }

    fn take_stock(&self) {
        let others = [self.folder.join("capi-etcd-agent"), self.file("previous"), INSTALLED.into()];
        self.supply.take_stock((&self.report.sha256, Path::new(RUNNING)), others);
    }

    fn launcher(&self) -> PathBuf {
        self.folder.join("launch.sh")
    }

    fn failure(&self) -> Option<FailedBuild> {
        let read = |suffix| fs::read_to_string(self.file(suffix)).ok();
        let line = read("failed")?;
        let (sha256, cause) = line.trim_end().split_once(' ')?;
        Some(FailedBuild { sha256: sha256.into(), cause: cause.into(), retry: read("retry").unwrap_or_default() })
    }

    /// Returns once this process is to [make way](Self::make_way), which is never while it `is_busy`.
    pub async fn follow(&mut self, orders: &Orders, publish: impl Fn(BuildReport), is_busy: impl Fn() -> bool) {
        let mut orders = orders.0.subscribe();
        if self.report.on_trial {
            sleep(PROBATION).await;
            self.report.has_lasted = true;
            publish(self.report.clone());
        }
        loop {
            let order = orders.borrow_and_update().clone();
            let mut pause = Duration::MAX;
            if let Some(update) = order {
                let result = self.carry_out(&update).await;
                if matches!(result, Ok(true)) && !is_busy() {
                    return;
                }
                self.report.problem = result.err().map(|error| error.to_string());
                if let Some(problem) = &self.report.problem {
                    tracing::warn!(build = update.sha256, problem, "cannot update");
                }
                publish(self.report.clone());
                match (&self.report.problem, update.step) {
                    (None, _) => {}
                    (Some(_), UpdateStep::Fetch) => pause = RETRY,
                    // The manager answers each report, so the two would otherwise spin.
                    (Some(_), _) => sleep(RETRY).await,
                }
            }
            let _ = timeout(pause, orders.changed()).await;
        }
    }

    /// Returns whether all is ready for a trial.
    async fn carry_out(&mut self, update: &Update) -> Result<bool, Error> {
        let BuildReport { sha256, fixed, on_trial, fetched, failed, .. } = &self.report;
        let has_failed = failed.as_ref().is_some_and(|old| old.sha256 == update.sha256 && old.retry == update.retry);
        let is_running = *sha256 == update.sha256;
        let is_open = fixed.is_none() && !on_trial && !is_running && !has_failed;
        let is_fetched = fetched.as_ref() == Some(&update.sha256);
        match update.step {
            UpdateStep::Fetch if is_open && !is_fetched => self.fetch(update).await?,
            UpdateStep::Try if is_open && is_fetched => {
                self.forget_failure(update)?;
                files::write(self.launcher(), LAUNCHER, Access::Root)?;
                return Ok(true);
            }
            UpdateStep::Keep if *on_trial && is_running => {
                systemd::run("/bin/sh", &[&self.launcher().to_string_lossy(), "keep", INSTALLED]).await?;
                (self.report.on_trial, self.report.has_lasted) = (false, false);
                self.take_stock();
                tracing::info!(build = update.sha256, "keeping this build");
            }
            _ => {}
        }
        Ok(false)
    }

    /// The old failure goes first, so that it is never taken for one under the new value.
    fn forget_failure(&mut self, update: &Update) -> Result<(), Error> {
        files::remove(self.file("failed"))?;
        self.report.failed = None;
        files::write(self.file("retry"), &update.retry, Access::Root).map(drop)
    }

    /// A build that cannot even start is found out here, at no cost to clients.
    async fn fetch(&mut self, update: &Update) -> Result<(), Error> {
        let path = self.file("fetched");
        self.report.fetched = None;
        self.supply.fetch(update, &path).await?;
        fs::set_permissions(&path, Permissions::from_mode(0o755)).map_err(files::at(&path))?;
        match systemd::run(&path, &["--version"]).await {
            Ok(_) => self.report.fetched = Some(update.sha256.clone()),
            Err(error) => {
                self.forget_failure(update)?;
                let line = format!("{} it does not start: {error}", update.sha256);
                files::write(self.file("failed"), &line, Access::Root)?;
                self.report.failed = self.failure();
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// Becomes the fetched build, with the same arguments. The standard streams are the only descriptors that safe
    /// code can hand on and take up again.
    pub fn make_way(&self, stdin: Stdio, stdout: Stdio) -> Error {
        tracing::info!(build = self.report.fetched, "making way for a build on trial");
        let mut launch = Command::new("/bin/sh");
        launch.arg(self.launcher()).args(["try", INSTALLED]).args(std::env::args_os().skip(1));
        files::at("/bin/sh")(launch.stdin(stdin).stdout(stdout).exec())
    }
}

/// Shows the launcher's watcher that the runtime turns.
async fn keep_answering(ping: PathBuf) {
    loop {
        let _ = tokio::fs::remove_file(&ping).await;
        sleep(PING_INTERVAL).await;
    }
}
