//! etcd's data directory, and the permit to start without data in it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
    path::Path,
};

use super::{
    Error,
    files::{self, Access},
    systemd::Account,
};
use crate::{
    domain::{DATA_DIR, initial_cluster},
    protocol::Permit,
};

/// Under /run, so that no permit outlives a reboot.
pub const PERMIT_FILE: &str = "/run/capi-etcd/permit";

pub fn is_mounted() -> Result<bool, Error> {
    let mounts = files::read("/proc/self/mountinfo")?.unwrap_or_default();
    Ok(mounts.lines().any(|mount| mount.split(' ').nth(4) == Some(DATA_DIR)))
}

pub fn has_log() -> Result<bool, Error> {
    Ok(files::list(format!("{DATA_DIR}/member/wal"))?.iter().any(|name| name.ends_with(".wal")))
}

pub const LOG_SEGMENT_BYTES: u64 = 64_000_000;

/// `None` until there is a data directory.
pub fn free_bytes() -> Option<u64> {
    rustix::fs::statvfs(DATA_DIR).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Makes room for a new member. Nothing is deleted.
pub fn set_aside(account: Account) -> Result<(), Error> {
    let member = Path::new(DATA_DIR).join("member");
    if member.exists() {
        let stamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let aside = Path::new(DATA_DIR).join(format!("set-aside-{stamp}"));
        files::rename(&member, &aside).map_err(files::at(&member))?;
        tracing::warn!(to = %aside.display(), "set old data aside");
    }
    fs::create_dir_all(DATA_DIR)
        .and_then(|()| chown(DATA_DIR, Some(account.user), Some(account.group)))
        .and_then(|()| fs::set_permissions(DATA_DIR, Permissions::from_mode(0o700)))
        .map_err(files::at(DATA_DIR))
}

/// The permit is also the only place where etcd's first-start settings exist.
pub fn grant(permit: &Permit) -> Result<(), Error> {
    let mut settings = format!("ETCD_INITIAL_CLUSTER={}\n", initial_cluster(&permit.members));
    if let Some(token) = &permit.founding_token {
        settings += &format!("ETCD_INITIAL_CLUSTER_STATE=new\nETCD_INITIAL_CLUSTER_TOKEN={token}\n");
    }
    files::write(PERMIT_FILE, &settings, Access::Root).map(drop)
}

/// Flags that the guard passes to the next start on existing data, and to no other.
pub fn set_first_start_flags(flags: &str) -> Result<(), Error> {
    let settings = format!("FIRST_START_FLAGS={flags}\n");
    files::write(format!("{PERMIT_FILE}.restored"), &settings, Access::Root).map(drop)
}

pub fn revoke() -> Result<(), Error> {
    files::remove(PERMIT_FILE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_start(folder: &Path, disk: &str) -> bool {
        let mut guard = std::process::Command::new("sh");
        guard.args(["-c", include_str!("guard.sh"), "guard"]).arg(folder).arg(folder.join("permit"));
        guard.arg(disk).output().unwrap().status.success()
    }

    #[test]
    fn an_empty_directory_starts_once_for_each_permit() {
        let folder = tempfile::tempdir().unwrap();
        assert!(!may_start(folder.path(), "root-disk"));
        fs::write(folder.path().join("permit"), "").unwrap();
        assert!(may_start(folder.path(), "root-disk"));
        assert!(!may_start(folder.path(), "root-disk"));
    }

    #[test]
    fn flags_for_restored_data_hold_for_one_start_and_permit_no_empty_one() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("permit.restored"), "").unwrap();
        assert!(!may_start(folder.path(), "root-disk"));
        fs::create_dir_all(folder.path().join("member/wal")).unwrap();
        fs::write(folder.path().join("member/wal/0-0.wal"), "").unwrap();
        for is_first in [true, false] {
            assert!(may_start(folder.path(), "root-disk"));
            assert_eq!(folder.path().join("permit.used").exists(), is_first);
        }
    }

    #[test]
    fn a_log_starts_without_a_permit_and_voids_one_but_never_off_its_disk() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("member/wal")).unwrap();
        fs::write(folder.path().join("member/wal/0-0.wal"), "").unwrap();
        fs::write(folder.path().join("permit"), "").unwrap();
        assert!(!may_start(folder.path(), "own-disk"));
        assert!(may_start(folder.path(), "root-disk"));
        assert!(!folder.path().join("permit").exists());
    }
}
