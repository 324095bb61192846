//! A folder on a file system that every machine has mounted, such as NFS.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use object_store::local::LocalFileSystem;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::folder::CALL_TIMEOUT;
use crate::{agent::Failure, domain::DATA_DIR};

/// A call to a server that is down holds its thread until that is back, so each new try must not take another.
static TURN: Semaphore = Semaphore::const_new(1);

pub async fn open(path: &str) -> Result<LocalFileSystem, Failure> {
    let folder = PathBuf::from(path);
    let prepared = async {
        let turn = TURN.acquire().await;
        spawn_blocking(move || (prepare(&folder), turn).0).await
    };
    let silent = |_| Failure::passing(format!("cannot use {path}: no answer in {} s", CALL_TIMEOUT.as_secs()));
    let prepared = timeout(CALL_TIMEOUT, prepared).await.map_err(silent)??;
    prepared.map_err(|error| Failure::passing(format!("cannot use {path}: {error}")))?;
    Ok(LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(false))
}

/// Where a mount has failed, backups would fill the machine's own disk and be lost with it.
fn prepare(folder: &Path) -> io::Result<()> {
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev());
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    if ["/", DATA_DIR].iter().any(|own| device(Path::new(own)).ok() == device(existing).ok()) {
        return Err(io::Error::other("it is on this machine's own disk; mount the shared file system there"));
    }
    // Unencrypted backups hold every Secret.
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_folder_where_nothing_is_mounted_is_refused_and_not_made() {
        let failure = super::open("/capi-etcd-unmounted/prod").await.unwrap_err();
        assert!(failure.cause.contains("own disk"), "{failure}");
        assert!(!std::path::Path::new("/capi-etcd-unmounted").exists());
    }
}
