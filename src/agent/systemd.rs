//! The host's commands that the agent runs. None goes through a shell.

use std::{ffi::OsStr, path::Path, process::Stdio, time::Duration};

use tokio::{process::Command, time::timeout};

use super::Error;

pub const UNIT: &str = "etcd.service";
pub const AGENT_UNIT: &str = "capi-etcd-agent.service";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn run(program: impl AsRef<OsStr>, args: &[&str]) -> Result<String, Error> {
    let failed = |output: String| Error::Command {
        command: format!("{} {}", program.as_ref().display(), args.join(" ")),
        output,
    };
    let child = Command::new(&program).args(args).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(COMMAND_TIMEOUT, child).await.map_err(|_| failed("timed out".into()))?;
    let output = output.map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&output.stderr);
        return Err(failed(text.lines().next().map_or(output.status.to_string(), str::to_owned)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub async fn systemctl(args: &[&str]) -> Result<(), Error> {
    run("systemctl", args).await.map(drop)
}

#[derive(Clone, Copy)]
pub struct Account {
    pub user: u32,
    pub group: u32,
}

pub async fn etcd_account() -> Result<Account, Error> {
    let id = async |flag| {
        let output = run("id", &[flag, "etcd"]).await?;
        output.trim().parse().or(Err(Error::Command { command: "id etcd".into(), output }))
    };
    if id("-u").await.is_err() {
        run("systemd-sysusers", &["--inline", "u etcd - etcd"]).await?;
    }
    Ok(Account { user: id("-u").await?, group: id("-g").await? })
}

pub struct UnitState {
    /// Neither running nor about to be restarted by systemd.
    pub stopped: bool,
    pub restarts: u32,
}

pub async fn etcd_state() -> Result<UnitState, Error> {
    state(UNIT).await
}

pub async fn state(unit: &str) -> Result<UnitState, Error> {
    let output = run("systemctl", &["show", "--property=ActiveState,NRestarts", unit]).await?;
    let property = |name| output.lines().find_map(|line| line.strip_prefix(name));
    Ok(UnitState {
        stopped: matches!(property("ActiveState="), Some("inactive" | "failed")),
        restarts: property("NRestarts=").and_then(|count| count.parse().ok()).unwrap_or(0),
    })
}

/// Whether the unit that systemd has loaded is what that file says now.
pub async fn has_read(unit: &str, file: &Path) -> Result<bool, Error> {
    let output = run("systemctl", &["show", "--property=FragmentPath,NeedDaemonReload", unit]).await?;
    let says = |wanted: &str| output.lines().any(|line| line == wanted);
    Ok(says(&format!("FragmentPath={}", file.display())) && says("NeedDaemonReload=no"))
}

/// Why a unit's program keeps exiting, as far as its log says.
pub async fn last_words(unit: &str, program: &str) -> String {
    let log = run("journalctl", &["--unit", unit, "--lines=400", "--output=cat", "--no-pager"]).await;
    let cause = log.unwrap_or_default().lines().rev().find_map(cause_of_exit);
    let hint = format!("see `journalctl -u {}`", unit.trim_end_matches(".service"));
    format!("{program} keeps exiting: {}", cause.unwrap_or(hint))
}

/// Only the message and the error are taken from a structured line: other fields may hold keys.
pub fn cause_of_exit(line: &str) -> Option<String> {
    let text = match serde_json::from_str::<serde_json::Value>(line) {
        Ok(entry) if entry["fatal"] == true => entry["message"].as_str()?.into(),
        Ok(entry) => {
            let message = entry["msg"].as_str()?;
            let fatal = matches!(entry["level"].as_str(), Some("fatal" | "panic"));
            (fatal || message == "failed to verify flags").then_some(())?;
            entry["error"].as_str().map_or(message.into(), |error| format!("{message}: {error}"))
        }
        Err(_) => {
            let starts = ["flag provided", "invalid ", "panic: ", "capi-etcd: "];
            starts.iter().any(|start| line.starts_with(start)).then(|| line.to_owned())?
        }
    };
    Some(text.chars().take(300).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cause_of_an_exit_is_quoted_from_the_log() {
        let fatal = r#"{"level":"fatal","msg":"discovery failed","error":"bad crc","key":"/secret"}"#;
        assert_eq!(cause_of_exit(fatal).unwrap(), "discovery failed: bad crc");
        assert_eq!(cause_of_exit(r#"{"level":"warn","msg":"slow","request":"/secret"}"#), None);
        let gateway = r#"{"level":"ERROR","fatal":true,"message":"port in use","member":"m"}"#;
        assert_eq!(cause_of_exit(gateway).unwrap(), "port in use");
        let flag = "flag provided but not defined: -nope";
        assert_eq!(cause_of_exit(flag).unwrap(), flag);
        assert_eq!(cause_of_exit("  etcd [flags]"), None);
    }
}
