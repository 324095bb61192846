//! The parts of the spec about backups, and about coming back from them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Span;

pub(super) const STORE_URL: &str = r"^(s3|gs|az)://[-._a-zA-Z0-9]+(/[-._a-zA-Z0-9:=+@]+)*/?$";
pub(super) const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// The folder: `s3://bucket/path`, `gs://bucket/path` or `az://container/path`.
    #[schemars(length(max = 512), pattern(STORE_URL))]
    pub url: String,

    /// When to take a backup: a cron expression in UTC, such as "0 * * * *" or "@daily". With six
    /// fields, the first is seconds.
    #[serde(default = "hourly")]
    #[schemars(length(max = 128), pattern(r"^\s*(@[a-z]+|\S+(\s+\S+){4,5})\s*$"))]
    pub schedule: String,

    /// A Secret in this namespace whose keys are the object store's usual variables, such as
    /// AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL. Without keys in
    /// it, each machine uses its own role.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_name: Option<String>,

    /// Encrypts backups with age.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,

    /// Which backups are deleted. The latest never is, nor one whose EtcdSnapshot exists.
    #[serde(default)]
    pub retention: Retention,
}

fn hourly() -> String {
    "0 * * * *".into()
}

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    /// The public keys, each of which can open a backup.
    #[schemars(length(min = 1, max = 16), inner(pattern("^age1[02-9ac-hj-np-z]{58}$")))]
    pub recipients: Vec<String>,

    /// A Secret in this namespace with an age identity file under the key identity. It need not
    /// exist until a restore. If it does, it is checked against the recipients.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_secret_name: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Retention {
    /// How many scheduled backups are kept. As many again of all other kinds are kept beside them.
    #[schemars(range(min = 1, max = 10000))]
    pub count: i32,

    /// Beyond those, the last scheduled backup of this many days is kept.
    #[schemars(range(min = 0, max = 10000))]
    pub daily: i32,

    /// And that of this many weeks.
    #[schemars(range(min = 0, max = 10000))]
    pub weekly: i32,

    /// Backups older than this are deleted, such as 720h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Span>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { count: 48, daily: 14, weekly: 8, max_age: None }
    }
}

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
pub struct RestoreFrom {
    /// A backup, a plain snapshot, or a folder (ending in a slash) for the latest backup in it.
    #[schemars(length(max = 512), pattern(STORE_URL))]
    pub url: String,

    #[serde(flatten)]
    pub access: BackupAccess,
}

#[derive(JsonSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupAccess {
    /// The Secret with the object store's credentials. The default is that of spec.backup.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_name: Option<String>,

    /// The Secret with the age identity. The default is that of spec.backup.encryption.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_secret_name: Option<String>,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnQuorumLoss {
    #[default]
    Halt,
    Recover,
    Rebuild,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupStatus {
    /// Where the backup is.
    pub url: String,
    /// When it was taken.
    pub time: Time,
    /// It holds at least this revision.
    pub revision: i64,
    /// Its size in the object store.
    pub bytes: i64,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecoveryStatus {
    /// When the store served again.
    pub time: Time,
    /// What it was made from.
    pub source: String,
    /// The last revision of the old store that was kept.
    pub kept_revision: i64,
}
