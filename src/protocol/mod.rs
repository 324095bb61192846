//! What the manager and an agent say to each other, and how they know whom they are talking to.
//!
//! One TLS stream carries length-prefixed JSON messages. The agent speaks first, with [`Hello`].
//! Both sides ignore fields and messages that they do not know, so a new field needs a default.

mod admission;
mod backup;
mod call;
mod database;
mod desired;
mod downloads;
mod enrolment;
mod frame;
mod migration;
mod moves;
pub mod plain;
mod question;
mod report;
mod roster;
mod seed;
mod shards;
pub mod tls;
mod update;

pub(crate) use admission::Admission;
pub use backup::{
    BackupReason, BackupReport, BackupRequest, Backups, DrillReport, LogReport, Manifest, Mark, Proof, StoreOptions,
    Window,
};
pub use call::{Call, CallOut, Caller, MAX_CALL_BYTES};
pub use database::{Database, Databases};
pub use desired::{Credentials, Defrag, Desired, Leaf, Order, Permit, Process, Release, Setting, Source};
pub use downloads::Downloads;
pub use enrolment::{AgentConfig, prove, verify_proof};
pub use frame::{Channel, FrameError, MAX_MESSAGE_BYTES};
pub use migration::{
    BridgeConfig, BridgeReport, COPIES, CopyReport, Copying, Goal, Login, OPEN, Stand, fence, is_fence,
};
pub use moves::{Move, MoveReport, Place, Revisions, Stage, Verdict};
pub use question::{Answer, PAGE_BYTES, Page, Question, Reading, Start, Unit};
pub use report::{Alarm, AlarmKind, Data, EtcdStatus, Fsyncs, Member, Reach, Report, Room, View};
pub use roster::{ProxyConfig, ProxyReport, Roster};
pub use seed::{LogEnd, Only, Origin, Seed, SeedAccess, SeedReport, Seeded, is_anothers};
pub use shards::{FULL_TENANTS_KEY, Route, Shards, ShardsReport, Tenant, tenant_prefix};
pub use update::{BuildReport, FailedBuild, MAX_BUILD_BYTES, Piece, PlaceInBuild, Update, UpdateStep};

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::domain::{MemberId, Minor};

/// A running API server panics if this key of its compactor vanishes.
pub const COMPACTION_KEY: &str = "compact_rev_key";

/// Each side sends something about this often, or more.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// A side that hears nothing for this long closes the stream.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(7);
pub const LONGEST_HOLD: Duration = Duration::from_secs(2);

pub fn is_zero(count: &(impl Copy + Into<u64>)) -> bool {
    (*count).into() == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "type")]
pub enum ToAgent {
    Desire {
        desired: Box<Desired>,
    },
    /// Performed only if a linearizable read shows exactly `members`.
    Perform {
        id: u64,
        members: Vec<Member>,
        operation: Operation,
    },
    /// For a proxy, which answers in its report.
    Roster {
        roster: Roster,
        /// Addresses that it lacks, whose open connections are left for their member to end.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lingering: Vec<IpAddr>,
    },
    /// Has a proxy pass no request on until [`Self::Release`], or for [`LONGEST_HOLD`]. It answers with `Performed`
    /// once those that have passed have had time to be answered.
    Hold {
        id: u64,
        /// The addresses of one member, if requests to the others are to pass.
        only: Option<Vec<IpAddr>>,
    },
    Release,
    /// For an agent or a proxy, which answers in its report.
    Update {
        update: Update,
    },
    /// The answer to [`ToManager::WantPiece`].
    Piece {
        piece: Piece,
    },
    Ask {
        id: u64,
        question: Question,
    },
    Ping,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "type")]
pub enum ToManager {
    Hello(Box<Hello>),
    /// The answer to `Desire`: the document that the agent holds now, and why not the new one.
    Holding {
        desired: Option<Box<Desired>>,
        refusal: Option<String>,
    },
    Report(Box<Report>),
    Performed {
        id: u64,
        error: Option<String>,
    },
    Answered {
        id: u64,
        answer: Result<Answer, String>,
    },
    /// One at a time, so that a heartbeat or a document never waits behind more than one piece.
    WantPiece {
        place: PlaceInBuild,
    },
    #[serde(other)]
    Unknown,
}

/// Rises with each order that an older agent would ignore to the store's harm. An agent that is part of a machine's
/// image is never updated, so the manager must go on serving every number.
///
/// - 0: release 0.1.0.
/// - 1: heeds [`Seed::owners`] and a backup's pin, tries candidate addresses, and knows its member as `localhost`.
/// - 2: writes and replays the log, brings back a part, and drills.
/// - 3: copies a running etcd, and serves as a bridge.
/// - 4: moves resources between stores, limits tenants' bytes, restores one tenant, and heeds [`Order::restarts`].
/// - 5: answers a [`Question`], as a proxy does that reports this number.
pub const PROTOCOL: u32 = 5;
pub const WITH_LOG: u32 = 2;
pub const WITH_MIGRATION: u32 = 3;
pub const WITH_MOVES: u32 = 4;
pub const WITH_RESTARTS: u32 = 4;
pub const WITH_QUESTIONS: u32 = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    /// For the log. [`PROTOCOL`] says what the agent can do.
    pub agent_version: String,
    /// Tells a machine from its clone, which has the same key.
    #[serde(default)]
    pub boot_id: String,
    /// The enrolment token, proved over this stream's public key. Absent once it is spent.
    pub proof: Option<String>,
    /// A certificate signing request, in PEM, for each of the machine's keys.
    pub requests: BTreeMap<Leaf, String>,
    pub desired: Option<Desired>,
    pub report: Report,
}

/// The few things that an agent asks of etcd on the manager's behalf.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "type")]
pub enum Operation {
    AddLearner {
        peer_url: String,
    },
    Promote {
        member: MemberId,
    },
    Remove {
        member: MemberId,
    },
    MoveLeader {
        to: MemberId,
    },
    Disarm {
        alarms: Vec<Alarm>,
    },
    EnableDowngrade {
        to: Minor,
    },
    CancelDowngrade,
    /// Writes [`COMPACTION_KEY`] unless it exists.
    SeedCompactionKey,
    #[serde(other)]
    Unknown,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nulls_that_a_released_proxy_reports_are_read() {
        let json =
            r#"{"type":"report","problem":null,"staged":null,"etcd":null,"shards":null,"seed":null,"logEnd":null}"#;
        assert_eq!(serde_json::from_str::<ToManager>(json).unwrap(), ToManager::Report(Box::default()));
    }

    #[test]
    fn messages_and_fields_of_a_later_release_are_tolerated() {
        let parse = |json| serde_json::from_str::<ToAgent>(json).unwrap();
        assert_eq!(parse(r#"{"type":"novel","x":1}"#), ToAgent::Unknown);
        assert_eq!(parse(r#"{"type":"ping","x":1}"#), ToAgent::Ping);
        assert_eq!(
            parse(r#"{"type":"perform","id":1,"members":[],"operation":{"type":"novel","x":1}}"#),
            ToAgent::Perform { id: 1, members: vec![], operation: Operation::Unknown }
        );
    }
}
