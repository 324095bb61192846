//! Backups: what agents are told about them, and what they say back.

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::is_zero;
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
    /// How often a segment of the log is written. With none, there is no log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_interval: Option<SignedDuration>,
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

impl Backups {
    /// As much as an agent of that protocol can hold. One that dropped a field could never be in step.
    pub fn for_protocol(self, protocol: u32) -> Self {
        match protocol {
            // It would prune what is pinned, so it prunes nothing.
            0 if !self.pins.is_empty() => Self { keep: u32::MAX, max_age: None, log_interval: None, ..self },
            ..super::WITH_LOG => Self { log_interval: None, ..self },
            _ => self,
        }
    }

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
    /// It holds nothing after this. Older backups do not say, so no log goes on from them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_most: Option<Mark>,
    pub epoch: u64,
    pub etcd_version: EtcdVersion,
    pub cluster: String,
    pub instance: String,
    #[serde(rename = "clusterID")]
    pub cluster_id: ClusterId,
    /// The size of the object, and of the snapshot in it.
    pub bytes: u64,
    pub snapshot_bytes: u64,
    /// Of the object, so that it can be checked without a key. Older backups do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32c: Option<u32>,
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
    /// Only from the leader.
    #[serde(skip_serializing_if = "LogReport::is_empty")]
    pub log: LogReport,
}

/// A store's revision at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub revision: i64,
    pub time: Timestamp,
}

/// Every time and revision from one mark to the other can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub from: Mark,
    pub to: Mark,
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to } = self;
        write!(f, "{:.6} to {:.6}, or revisions {} to {}", from.time, to.time, from.revision, to.revision)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LogReport {
    pub window: Option<Window>,
    /// The time between that window and the one before it.
    pub gap: Option<(Timestamp, Timestamp)>,
    /// The log is unbroken after this revision, so it needs a snapshot that has it.
    pub unbroken_after: Option<i64>,
    pub problem: Option<String>,
}

impl LogReport {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrillReport {
    pub id: u64,
    pub proof: Proof,
}

/// What a drill has found, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    Whole(String),
    /// Nothing was wrong, but not all could be checked.
    Partial(String),
    Failed(String),
}
