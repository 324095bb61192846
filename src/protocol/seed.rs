//! Preparing the data of a new epoch, beside whatever runs on the machine.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StoreOptions;
use crate::domain::Redacted;

/// A data directory to build. A restoring permit with the same ID starts etcd on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seed {
    pub id: u64,
    pub origin: Origin,
    /// The machines of the new store, this one included.
    pub members: Vec<String>,
    /// Makes the new cluster ID.
    pub token: String,
    /// The new store starts at this revision or later, with all before it marked compacted.
    pub revision: i64,
    /// A backup's manifest must give one of these as its cluster or instance. With none, any will do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    /// The new store's quota, if data that does not fit is to be refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota_bytes: Option<u64>,
}

/// Ends a sentence about a backup.
pub fn is_anothers(owner: &str) -> String {
    format!(
        "is of EtcdCluster {owner}; if you do want that data here, set spec.fromEtcdCluster to {owner} in a new EtcdRestore"
    )
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Origin {
    /// Builds nothing: finds the latest backup in a folder, of one instance or of any.
    Latest {
        folder: String,
        instance: Option<String>,
    },
    /// One of our backups, or a plain snapshot.
    Backup {
        url: String,
    },
    /// Builds nothing: finds the backup and revision for `until`, as it was typed at the time `asked`. It is among the
    /// backups of the store that wrote `file`, or with an empty one, of the store that `Latest` would choose.
    Point {
        folder: String,
        file: String,
        instance: Option<String>,
        until: String,
        asked: Timestamp,
    },
    /// A backup, and its log up to that revision.
    Replay {
        url: String,
        revision: i64,
    },
    /// Builds nothing: gives the running member those keys of another origin that it lacks.
    Part {
        of: Box<Origin>,
        only: Only,
        asked: Timestamp,
    },
    /// The etcd that is being adopted, as the copy with this key. Its revisions go on unchanged.
    Live {
        key: String,
    },
    /// This machine's own stopped member, with every entry in its log.
    Survivor,
    Empty,
}

impl Origin {
    /// A folder ends in a slash.
    pub fn at(url: &str) -> Self {
        match url.strip_suffix('/') {
            Some(folder) => Self::Latest { folder: folder.into(), instance: None },
            None => Self::Backup { url: url.into() },
        }
    }

    pub fn found(url: String, revision: Option<i64>) -> Self {
        match revision {
            Some(revision) => Self::Replay { url, revision },
            None => Self::Backup { url },
        }
    }

    /// The same store's data at another point, if one is given.
    pub fn until(self, until: Option<String>, asked: Timestamp) -> Self {
        match (self, until) {
            (Self::Latest { folder, instance }, Some(until)) => {
                Self::Point { folder, file: String::new(), instance, until, asked }
            }
            (Self::Backup { url }, Some(until)) => {
                let (folder, file) =
                    url.rsplit_once('/').filter(|(folder, _)| folder.contains("://")).unwrap_or((&url, ""));
                Self::Point { folder: folder.into(), file: file.into(), instance: None, until, asked }
            }
            (other, _) => other,
        }
    }

    pub fn is_in_a_folder(&self) -> bool {
        !matches!(self, Self::Survivor | Self::Empty | Self::Live { .. })
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live { .. })
    }

    /// Whether one machine must first find out what it stands for.
    pub fn is_vague(&self) -> bool {
        matches!(self, Self::Latest { .. } | Self::Point { .. })
    }

    /// An older agent would take another store's backup, or could not read its document at all.
    pub fn least_protocol(&self) -> u32 {
        match self {
            Self::Part { only: Only { tenant: Some(_), .. }, .. } => super::WITH_MOVES,
            Self::Point { .. } | Self::Replay { .. } | Self::Part { .. } => super::WITH_LOG,
            Self::Live { .. } => super::WITH_MIGRATION,
            Self::Latest { instance: None, .. } => 1,
            _ => 0,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest { folder, .. } => write!(f, "the latest backup in {folder}"),
            Self::Backup { url } => f.write_str(url),
            Self::Point { folder, until, .. } => write!(f, "the backups in {folder}, until {}", until.escape_debug()),
            Self::Replay { url, revision } => write!(f, "{url} and its log up to revision {revision}"),
            Self::Part { of, only, .. } => write!(f, "{of}, only {only}"),
            Self::Live { .. } => f.write_str("the cluster's running etcd"),
            Self::Survivor => f.write_str("a survivor"),
            Self::Empty => f.write_str("nothing"),
        }
    }
}

/// A part of a store: all that is in one of the namespaces or under one of the prefixes, or one tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "manager", derive(schemars::JsonSchema))]
pub struct Only {
    /// Kubernetes namespaces, each with its own object and all objects in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "manager", schemars(length(max = 32), inner(length(min = 1, max = 63))))]
    pub namespaces: Vec<String>,
    /// What keys in etcd start with, such as /registry/secrets/shop/.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "manager", schemars(length(max = 32), inner(length(min = 1, max = 512))))]
    pub prefixes: Vec<String>,
    /// In a shared store, an EtcdShard as NAMESPACE/NAME. Unlike the others, this replaces all of that
    /// tenant's keys, after a backup. It goes with no other field here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "manager", schemars(length(min = 3, max = 127)))]
    pub tenant: Option<String>,
}

impl fmt::Display for Only {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespaces = self.namespaces.iter().map(|name| format!("namespace {}", name.escape_debug()));
        let prefixes = self.prefixes.iter().map(|prefix| format!("prefix {}", prefix.escape_debug()));
        let tenant = self.tenant.iter().map(|shard| format!("tenant {}", shard.escape_debug()));
        f.write_str(&namespaces.chain(prefixes).chain(tenant).collect::<Vec<_>>().join(", "))
    }
}

/// What it takes to read a seed's backup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SeedAccess {
    pub options: StoreOptions,
    /// An age identity file. The agent keeps it in memory only.
    pub identities: Option<Redacted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeedReport {
    pub id: u64,
    pub outcome: Seeded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Seeded {
    Found {
        url: String,
        /// To which its log is replayed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        revision: Option<i64>,
    },
    /// The end of an [`Origin::Part`].
    BroughtBack { revision: i64, summary: String },
    /// `revision` is the last one that the data held, before it was bumped.
    Ready { revision: i64 },
    /// Tried again either way, but for a part that is refused. `permanent` means that the backup, its key or the disk is at fault,
    /// and not the way to the object store.
    Failed { cause: String, permanent: bool },
}

/// The end of a stopped member's Raft log. The greater one is the more advanced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogEnd {
    pub term: u64,
    pub index: u64,
}
