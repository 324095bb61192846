//! The drills that prove a store's backups: the one that runs, and how the last ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::Proof;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drills {
    /// The folder that the rest is about.
    pub folder: String,
    /// What the next tick is counted from.
    pub since: Timestamp,
    pub running: Option<Running>,
    pub last: Option<Ended>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub id: u64,
    pub machine: String,
    /// The `verify` annotation when it began.
    pub request: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub time: Timestamp,
    pub request: String,
    pub proof: Proof,
}
