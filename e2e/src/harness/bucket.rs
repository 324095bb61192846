//! The lab's S3 bucket, as its owner sees it.

use anyhow::{Context, Result};
use capi_etcd::protocol::{BackupReason, Manifest};
use futures::TryStreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
};

use super::{blocking::call, lab};

/// With all of these set, no client turns to the real AWS or to a metadata service.
pub fn credentials() -> Result<Vec<(&'static str, String)>> {
    lab::setting("LAB_DIR")?;
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"];
    names.into_iter().map(|name| Ok((name, lab::setting(name)?))).collect()
}

#[derive(Clone)]
pub struct Folder {
    s3: AmazonS3,
    path: String,
    /// Without a final slash.
    pub url: String,
}

impl Folder {
    /// A new one each time, since backups outlive their scenario.
    pub fn new(name: &str) -> Result<Self> {
        let bucket = lab::setting("LAB_BUCKET")?;
        let mut builder = AmazonS3Builder::new().with_bucket_name(&bucket).with_allow_http(true);
        for (name, value) in credentials()? {
            builder = builder.with_config(name.to_ascii_lowercase().parse()?, value);
        }
        let path = format!("{name}-{:08x}", fastrand::u32(..));
        Ok(Self { s3: builder.build()?, url: format!("s3://{bucket}/{path}"), path })
    }

    pub fn url_of(&self, file: &str) -> String {
        format!("{}/{file}", self.url)
    }

    fn path_of(&self, file: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{file}", self.path))?)
    }

    /// Those in the folder itself, in order of name.
    pub fn files(&self) -> Result<Vec<String>> {
        Ok(self.paths()?.into_iter().filter(|path| !path.contains('/')).collect())
    }

    /// The path of each segment of the logs, and its first and last revisions, in order.
    pub fn segments(&self) -> Result<Vec<(String, i64, i64)>> {
        let segment = |path: String| {
            let mut numbers = path.split_once('/')?.1.split('-').map(str::parse);
            let (first, last) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
            Some((path, first, last))
        };
        Ok(self.paths()?.into_iter().filter_map(segment).collect())
    }

    fn paths(&self) -> Result<Vec<String>> {
        let folder = Path::parse(&self.path)?;
        let found: Vec<_> = call(async { self.s3.list(Some(&folder)).try_collect().await })?;
        Ok(found.iter().map(|object| object.location.as_ref()[self.path.len() + 1..].to_owned()).collect())
    }

    fn find(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path_of(file)?;
        call(async {
            match self.s3.get(&path).await {
                Ok(found) => found.bytes().await.map(|bytes| Some(bytes.to_vec())),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    pub fn read(&self, file: &str) -> Result<Vec<u8>> {
        self.find(file)?.with_context(|| format!("there is no {}", self.url_of(file)))
    }

    pub fn write(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        call(self.s3.put(&self.path_of(file)?, bytes.into())).map(drop)
    }

    /// A new folder with only these backups and their manifests.
    pub fn copy(&self, backups: &[&Manifest]) -> Result<Self> {
        let copy = Self::new("copy")?;
        for backup in backups {
            for file in [backup.file.clone(), format!("{}.json", backup.file)] {
                copy.write(&file, self.read(&file)?)?;
            }
        }
        Ok(copy)
    }

    pub fn clear(&self) -> Result<()> {
        self.paths()?.iter().try_for_each(|path| self.delete(path))
    }

    pub fn delete(&self, file: &str) -> Result<()> {
        call(self.s3.delete(&self.path_of(file)?))
    }

    /// The manifests, oldest first.
    pub fn backups(&self) -> Result<Vec<Manifest>> {
        let mut backups: Vec<Manifest> = Vec::new();
        for file in self.files()?.iter().filter(|file| file.ends_with(".json")) {
            // It may have been pruned since it was listed.
            if let Some(bytes) = self.find(file)? {
                backups.push(serde_json::from_slice(&bytes)?);
            }
        }
        backups.sort_by_key(|backup| backup.time);
        Ok(backups)
    }

    /// The newest backup that was taken for that reason.
    pub fn last(&self, reason: BackupReason) -> Result<Manifest> {
        let found = self.backups()?.into_iter().rfind(|backup| backup.reason == reason);
        found.with_context(|| format!("{} holds no backup with the reason {reason:?}", self.url))
    }
}
