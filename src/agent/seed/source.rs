//! From an origin in an object store to one backup, and the revision to which its log is replayed.

use jiff::Timestamp;

use super::fetch::latest;
use crate::{
    agent::{
        Failure,
        backup::{Folder, log},
    },
    domain::Minor,
    protocol::{Origin, SeedAccess},
};

pub struct Source {
    pub folder: Folder,
    pub name: String,
    pub revision: Option<i64>,
    /// Up to when its writes reach, if choosing it has shown that.
    #[cfg_attr(not(feature = "manager"), expect(dead_code, reason = "only the CLI shows it"))]
    pub time: Option<Timestamp>,
}

impl Source {
    /// `series` is that of the etcd which is to open it.
    pub async fn find(origin: &Origin, access: &SeedAccess, owners: &[String], series: Minor) -> Result<Self, Failure> {
        let (folder, name, revision, time) = match origin {
            Origin::Latest { folder, instance } => {
                let folder = Folder::open(folder, &access.options).await?;
                let name = latest(&folder, instance.as_deref(), owners).await?;
                (folder, name, None, None)
            }
            Origin::Point { folder, file, instance, until, asked } => {
                let (folder, identities) = (Folder::open(folder, &access.options).await?, access.identities.as_ref());
                let wanted = log::Wanted {
                    file,
                    instance: instance.as_deref(),
                    owners,
                    until,
                    asked: *asked,
                    series,
                    identities,
                };
                let point = log::resolve(&folder, &wanted, Timestamp::now()).await?;
                (folder, point.base.file, point.revision, point.time)
            }
            Origin::Backup { url } => {
                Folder::holding(url, &access.options).await.map(|(f, name)| (f, name, None, None))?
            }
            Origin::Replay { url, revision } => {
                Folder::holding(url, &access.options).await.map(|(f, name)| (f, name, Some(*revision), None))?
            }
            Origin::Survivor | Origin::Empty | Origin::Live { .. } | Origin::Part { .. } => {
                return Err(Failure::permanent("that is no backup"));
            }
        };
        Ok(Self { folder, name, revision, time })
    }

    pub fn url(&self) -> String {
        self.folder.url_of(&self.name)
    }

    /// One that names it for good.
    pub fn origin(&self) -> Origin {
        Origin::found(self.url(), self.revision)
    }
}
