//! Keeping etcd from running, and reading where its log ends.

use std::{fs::File, path::Path};

use super::{
    Error,
    systemd::{self, UNIT, systemctl},
    wal,
};
use crate::{domain::DATA_DIR, protocol::LogEnd};

const ENABLED_UNITS: &str = "/etc/systemd/system/multi-user.target.wants";

/// Returns once the process is gone. Asked politely, a leader without quorum would spend seconds
/// on handing over.
pub async fn kill() -> Result<(), Error> {
    if systemd::etcd_state().await?.stopped {
        return Ok(());
    }
    // With a stop under way, systemd does not answer the kill with a restart.
    systemctl(&["stop", "--no-block", UNIT]).await?;
    // This fails if the process has gone already. Whether it has is checked below.
    let _ = systemctl(&["kill", "--signal=SIGKILL", UNIT]).await;
    systemctl(&["stop", UNIT]).await?;
    if !systemd::etcd_state().await?.stopped {
        return Err(Error::Etcd("it still runs after being killed".into()));
    }
    Ok(())
}

/// So that a power cut does not bring a disabled unit back.
pub fn persist_disabling() {
    if let Err(error) = File::open(ENABLED_UNITS).and_then(|folder| folder.sync_all()) {
        tracing::warn!(%error, "cannot sync {ENABLED_UNITS}");
    }
}

pub async fn log_end() -> Result<LogEnd, Error> {
    tokio::task::spawn_blocking(|| wal::end(&Path::new(DATA_DIR).join("member"))).await?
}
