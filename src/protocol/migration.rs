//! Moving a cluster's data between a store of ours and an etcd outside, while its API servers run.
//!
//! One agent keeps a copy in step with the source. The switch is a fence on the source, and then one write to the copy's
//! own key. Each API server's bridge watches for both, so the switch needs neither the manager nor a clock.

use std::{collections::BTreeSet, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Member, Operation};
use crate::domain::{MemberId, Redacted};

/// Each copy has one key under this. It holds the revision that the copy has reached, and in the end its verdict.
pub const COPIES: &str = "/capi-etcd/copies/";
/// The verdict on a copy that has taken its source's place.
pub const OPEN: &str = "open";

const FENCE_MARK: u64 = 0xfe9c_e000;

/// A fence is etcd's corruption alarm, raised for a member that does not exist. Every member then refuses every write,
/// after a reboot too, and still serves reads.
pub fn fence(number: u32) -> MemberId {
    MemberId(FENCE_MARK << 32 | u64::from(number))
}

pub fn is_fence(member: MemberId) -> bool {
    member.0 >> 32 == FENCE_MARK
}

/// What a client needs for one etcd.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub cas: String,
    pub certificate: String,
    pub key: Redacted,
}

/// One attempt at a migration, as an agent is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Copying {
    pub key: String,
    pub fence: MemberId,
    /// Of earlier attempts, whose copies can never be opened.
    pub stale_fences: Vec<MemberId>,
    /// Only the copier has one.
    pub goal: Option<Goal>,
    /// Where the API servers keep their keys.
    pub prefix: String,
    /// The etcd that is not ours.
    pub urls: Vec<String>,
    /// Without one, that etcd has our main CA.
    pub login: Option<Login>,
    /// Whether it is the target. Otherwise it is the source.
    pub is_leaving: bool,
    /// This machine's address, while it runs the first member of that target.
    pub landing: Option<IpAddr>,
    /// A change to that target's members.
    pub operation: Option<Operation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Goal {
    /// Follow the source, and compare every key with it once.
    Verify,
    Follow,
    Switch,
    /// Unless the copy is open already.
    Abandon,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyReport {
    pub key: String,
    pub stand: Stand,
    /// Those of a target that is not ours, with their names. One that has not started has none.
    pub members: Vec<(Member, String)>,
    /// The start of a key outside the API servers' prefix that has lately been written to the source.
    pub stranger: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Stand {
    Preparing,
    CatchingUp,
    Comparing,
    InStep,
    /// It is tried again.
    Stalled {
        cause: String,
    },
    /// No member of the target serves this copy.
    Unreachable {
        cause: String,
    },
    Open,
    /// For good, and the source is not fenced for it.
    Abandoned {
        cause: String,
    },
}

/// What makes a proxy a bridge: it ends the API server's TLS, and so can move it between two requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BridgeConfig {
    /// What the keys of this migration's copies start with.
    pub copies: String,
    /// With the CAs of the API server's certificate.
    pub serving: Login,
    /// For the members of the roster.
    pub ours: Login,
    pub urls: Vec<String>,
    pub outside: Login,
    pub is_leaving: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BridgeReport {
    /// The keys of the copies that it has just read in the target.
    pub copies: BTreeSet<String>,
    /// Why it could not.
    pub problem: Option<String>,
    /// Whether an API server has sent it a transaction.
    pub is_used: bool,
    pub has_switched: bool,
}
