//! Finding a backup, and turning it into a verified snapshot file.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use futures::{Stream, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use tokio::{io::AsyncReadExt, sync::mpsc, task::spawn_blocking};

use super::work::{LOG_BYTES, Work};
use crate::{
    agent::{
        Failure,
        backup::{self, CALL_TIMEOUT, Catalog, Folder, Inlet, unless_missing},
        files,
    },
    domain::{EtcdVersion, Minor, Redacted},
    protocol::{Manifest, is_anothers},
};

const QUEUED_CHUNKS: usize = 8;
const FILE_CHUNK_BYTES: usize = 256 << 10;

/// Returns the name of the latest backup.
pub async fn latest(folder: &Folder, instance: Option<&str>, owners: &[String]) -> Result<String, Failure> {
    let mut catalog = Catalog::default();
    catalog.refresh(folder).await?;
    let latest =
        catalog.latest_to_restore(instance, owners).map_err(Failure::permanent)?.map(|manifest| manifest.file.clone());
    latest.ok_or_else(|| Failure::permanent(format!("a backup to restore does not exist in {}", folder.url_of(""))))
}

pub fn refuse_newer(series: Minor, release: EtcdVersion) -> Result<(), Failure> {
    if series > release.minor {
        return Err(Failure::permanent(format!(
            "the backup is of etcd {series}, which is newer than {release}; restore it to a \
             cluster that runs {series} or later"
        )));
    }
    Ok(())
}

pub struct Fetch<'a> {
    pub work: &'a Work,
    pub release: EtcdVersion,
    pub identities: Option<&'a Redacted>,
    pub owners: &'a [String],
}

impl Fetch<'_> {
    pub async fn object(&self, folder: &Folder, name: &str) -> Result<(), Failure> {
        let path = folder.path_of(name)?;
        let object = folder.call("read", name, CALL_TIMEOUT, unless_missing(folder.store.head(&path)));
        let size = object.await?.ok_or_else(|| missing(&folder.url_of(name)))?.size;
        self.check(manifest_beside(folder, name).await?, size)?;
        let chunks = folder.chunks(name).await?;
        self.write(chunks).await
    }

    pub async fn file(&self, path: &Path) -> Result<(), Failure> {
        if !path.exists() {
            return Err(missing(&path.display().to_string()));
        }
        let file = tokio::fs::File::open(path).await.map_err(files::at(path))?;
        let size = file.metadata().await.map_err(files::at(path))?.len();
        let manifest = fs::read(path.with_added_extension("json")).ok();
        self.check(manifest.and_then(|json| backup::parse_manifest(&json)), size)?;
        let chunks = stream::try_unfold(file, move |mut file| async move {
            let mut chunk = Vec::with_capacity(FILE_CHUNK_BYTES);
            let count = file.read_buf(&mut chunk).await.map_err(files::at(path))?;
            Ok::<_, Failure>((count > 0).then_some((chunk, file)))
        });
        self.write(chunks).await
    }

    /// What can be refused before a byte is fetched.
    fn check(&self, manifest: Option<Manifest>, size: u64) -> Result<(), Failure> {
        if let Some(manifest) = &manifest {
            refuse_newer(manifest.etcd_version.minor, self.release)?;
            if !manifest.is_of(self.owners) {
                return Err(Failure::permanent(format!("the backup {}", is_anothers(&manifest.cluster))));
            }
        }
        let size = manifest.map_or(size, |manifest| manifest.snapshot_bytes);
        // etcdutl makes a copy.
        self.work.require_room(size.saturating_mul(2).saturating_add(LOG_BYTES))
    }

    pub(super) async fn write(&self, chunks: impl Stream<Item = Result<Vec<u8>, Failure>>) -> Result<(), Failure> {
        let (work, identities) = (self.work.clone(), self.identities.cloned());
        let path = work.snapshot();
        let mut file = File::create_new(&path).map_err(files::at(&path))?;
        let (sender, receiver) = mpsc::channel(QUEUED_CHUNKS);
        let writer = spawn_blocking(move || {
            let mut guard = work.room_guard();
            backup::unpack(Inlet::new(receiver), identities.as_ref(), |bytes| {
                guard(bytes.len())?;
                Ok(file.write_all(bytes).map_err(files::at(&path))?)
            })
        });
        // A broken download returns from here, so it is never blamed on the backup.
        let mut chunks = std::pin::pin!(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        drop(sender);
        writer.await?.map(drop)
    }
}

pub async fn manifest_beside(folder: &Folder, name: &str) -> Result<Option<Manifest>, Failure> {
    let name = backup::manifest_name(name);
    let path = folder.path_of(&name)?;
    let read = async {
        match unless_missing(folder.store.get(&path)).await {
            Ok(Some(object)) => Ok(backup::parse_manifest(&object.bytes().await?)),
            // To those who may not list a bucket, S3 says this of what is not there.
            Ok(None) | Err(object_store::Error::PermissionDenied { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    };
    folder.call("read", &name, CALL_TIMEOUT, read).await
}

fn missing(what: &str) -> Failure {
    Failure::permanent(format!("{what} does not exist"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_missing_backup_and_a_lack_of_room_are_permanent() {
        let (folder, data) = (Folder::in_memory(), tempfile::tempdir().unwrap());
        let work = Work::at(data.path().to_owned());
        let fetch = Fetch { work: &work, release: EtcdVersion::new(6, 17), identities: None, owners: &[] };
        for (failure, words) in [
            (fetch.object(&folder, "gone.db").await.unwrap_err(), "does not exist"),
            (latest(&folder, None, &[]).await.unwrap_err(), "does not exist"),
            (fetch.check(None, u64::MAX).unwrap_err(), "disk"),
        ] {
            assert!(failure.permanent && failure.cause.contains(words), "{failure}");
        }
    }
}
