//! Preparing the data of a new epoch, beside whatever runs on the machine.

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
    /// This machine's own stopped member, with every entry in its log.
    Survivor,
    Empty,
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
    },
    /// `revision` is the last one that the data held, before it was bumped.
    Ready {
        revision: i64,
    },
    /// Tried again either way. `permanent` means that the backup, its key or the disk is at fault,
    /// and not the way to the object store.
    Failed {
        cause: String,
        permanent: bool,
    },
}

/// The end of a stopped member's Raft log. The greater one is the more advanced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogEnd {
    pub term: u64,
    pub index: u64,
}
