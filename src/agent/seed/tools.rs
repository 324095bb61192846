//! Running the programs of an etcd release in a seed's folder.

use std::{process::Stdio, time::Duration};

use tokio::{process::Command, time::timeout};

use super::work::Work;
use crate::{
    agent::{Failure, releases, systemd},
    domain::EtcdVersion,
};

/// Enough to read or replay the largest store on a slow disk.
pub const TOOL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// It gets what time is left, and is the first to be killed for memory.
const YIELDING: &str = r#"echo 1000 >/proc/self/oom_score_adj && exec nice -n 19 "$0" "$@""#;

pub fn command(work: &Work, release: EtcdVersion, program: &str) -> Command {
    let program = releases::folder(release).join(program);
    let mut command = Command::new(if work.yields.is_some() { "/bin/sh".as_ref() } else { program.as_os_str() });
    if work.yields.is_some() {
        command.args(["-c", YIELDING]).arg(program);
    }
    // Each of them takes settings from variables, which a shell may have set.
    command.env_clear().current_dir(&work.folder).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Returns what it printed.
pub async fn run(command: &mut Command, what: &str) -> Result<Vec<u8>, Failure> {
    let output = timeout(TOOL_TIMEOUT, command.output()).await;
    let output = output.map_err(|_| Failure::passing(format!("{what} timed out")))?;
    let output = output.map_err(|error| Failure::passing(format!("cannot run {what}: {error}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(exited(what, output.status, &String::from_utf8_lossy(&output.stderr)))
}

pub fn exited(what: &str, status: std::process::ExitStatus, log: &str) -> Failure {
    if log.contains("no space left on device") {
        return Failure::disk_full();
    }
    // What an error quotes may be a key or a value of the store.
    let error = |line: &str| Some(line.strip_prefix("Error: ")?.split('"').next()?.to_owned());
    let cause = log.lines().find_map(|line| error(line).or_else(|| systemd::cause_of_exit(line)));
    Failure {
        cause: format!("{what} failed: {}", cause.unwrap_or(status.to_string())),
        // A signal, such as for lack of memory, says nothing about the data.
        permanent: status.code().is_some(),
    }
}
