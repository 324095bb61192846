//! Backups: what agents are told about them, and what they say back.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::domain::{ClusterId, EtcdVersion, Redacted};

/// Every agent holds this. The one whose member leads acts on it, with or without the manager.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backups {
    /// The folder.
    pub url: String,
    pub options: StoreOptions,
    /// age public keys. With none, backups are not encrypted.
    pub recipients: Vec<String>,
    /// A cron expression, in UTC. Absent during a restore, when nothing is pruned either.
    pub schedule: Option<String>,
    pub keep: u32,
    pub max_age: Option<SignedDuration>,
    /// Beyond `keep`, the last scheduled backup of this many days, and of this many weeks, stays.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub daily: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub weekly: u32,
    /// The [`Self::pin`] of each backup that an EtcdSnapshot still names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<String>,
    /// The namespace and name of the EtcdCluster.
    pub cluster: String,
    /// Only backups of this instance count as the store's own.
    pub instance: String,
    /// Backups to take now, each once.
    pub requests: Vec<BackupRequest>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Backups {
    /// Short, since there may be thousands.
    pub fn pin(file: &str) -> String {
        crate::domain::sha256_hex(file)[..12].into()
    }
}

/// Settings and credentials of an object store, under the names of its usual variables.
pub type StoreOptions = BTreeMap<String, Redacted>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupRequest {
    pub id: String,
    pub reason: BackupReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackupReason {
    Scheduled,
    Requested,
    BeforeVersionChange,
    /// Never the latest: it holds the very state that someone chose to leave.
    BeforeRestore,
    BeforeDeletion,
}

/// Lies beside each backup, and is written last: a backup without one does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format: u32,
    /// The name of the backup's object, in the same folder.
    pub file: String,
    pub reason: BackupReason,
    pub time: Timestamp,
    /// The backup holds at least this revision.
    pub revision: i64,
    pub epoch: u64,
    pub etcd_version: EtcdVersion,
    pub cluster: String,
    pub instance: String,
    #[serde(rename = "clusterID")]
    pub cluster_id: ClusterId,
    /// The size of the object, and of the snapshot in it.
    pub bytes: u64,
    pub snapshot_bytes: u64,
    pub encrypted: bool,
    /// The age public keys. Older backups do not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<String>,
}

impl Manifest {
    /// Why a store with this release and these keys could not restore it.
    pub fn unfit_for(&self, running: EtcdVersion, recipients: &[String]) -> Option<&'static str> {
        if self.etcd_version.minor > running.minor {
            return Some("is of a newer etcd");
        }
        let has_all = !recipients.is_empty() && recipients.iter().all(|key| self.recipients.contains(key));
        (!has_all && !self.recipients.is_empty()).then_some("is encrypted for other keys")
    }

    /// See [`super::Seed::owners`].
    pub fn is_of(&self, owners: &[String]) -> bool {
        owners.is_empty() || owners.contains(&self.cluster) || owners.contains(&self.instance)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BackupReport {
    /// What the rest is about. The spec may name another by now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The store's latest backup in that folder, as this agent last saw it while leading.
    pub latest: Option<Manifest>,
    /// Why the last attempt at a scheduled backup, or at pruning, failed. Only from the leader.
    pub problem: Option<String>,
    /// The outcome of each current request so far. A failed one is tried again.
    pub requests: BTreeMap<String, Result<Manifest, String>>,
    /// Whether one is being taken now.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub running: bool,
}
