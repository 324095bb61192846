use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{api::Reason, protocol::Origin};

/// What the user wants of backups and recovery.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// The store's own latest backup, if it has backups.
    pub latest: Option<Origin>,
    pub policy: Policy,
    pub restore_from: Option<Origin>,
    /// The EtcdRestores that have not finished, oldest first.
    pub restores: Vec<Restore>,
    /// Whether API servers are known to use the store.
    pub serves_kubernetes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Halt,
    Recover,
    Rebuild,
}

#[derive(Clone, Debug)]
pub struct Restore {
    pub name: String,
    pub made: Timestamp,
    /// As the user wrote it.
    pub source: String,
    pub origin: Result<Origin, super::Unusable>,
    /// See [`crate::protocol::Seed::owners`].
    pub owners: Vec<String>,
    /// The user's word that members out of reach are stopped.
    pub attested: bool,
    pub skip_backup: bool,
}

/// What others than the agents say about a store without quorum.
#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// Whether every consumer that we know of has been tried.
    pub asked: bool,
    pub found_healthy: bool,
    pub found_down: bool,
    /// Whether this manager has never seen the store serve, so that its ledger may be an old copy.
    pub state_in_doubt: bool,
    /// Machines whose InfraMachine is gone, or says that its instance is terminated.
    pub terminated: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    pub cause: Cause,
    /// As asked for, and as resolved since.
    pub asked: Origin,
    pub origin: Origin,
    pub phase: Phase,
    pub since: Timestamp,
    /// The ID of the seed, and then of the permit.
    pub id: u64,
    /// The machines that the new store starts on.
    pub members: Vec<String>,
    pub old_voters: Vec<String>,
    /// Those that may be voters for all we know: a learner, or a machine that is being deleted.
    pub old_learners: Vec<String>,
    /// Known once the new data is ready.
    pub kept_revision: Option<i64>,
    /// Since when the survivor has been out of sight.
    pub missed_since: Option<Timestamp>,
    /// If no member served when this began: the voters that were in sight with their data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survivors: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// An EtcdRestore, by name.
    Restore(String),
    LostQuorum,
    /// `spec.restoreFrom`.
    Creation,
}

/// A survivor's log is read only once it has stopped, so there `Stopping` includes the preparing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    Resolving,
    Preparing,
    BackingUp,
    Stopping,
    Starting,
    Finishing,
}

impl Phase {
    pub fn reason(self) -> Reason {
        match self {
            Self::Resolving => Reason::Resolving,
            Self::Preparing => Reason::Preparing,
            Self::BackingUp => Reason::BackingUp,
            Self::Stopping => Reason::Stopping,
            Self::Starting => Reason::Starting,
            Self::Finishing => Reason::Finishing,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub time: Timestamp,
    pub source: String,
    pub kept_revision: Option<i64>,
    pub failure: Option<String>,
}

impl Recovery {
    pub(super) fn had_quorum(&self) -> bool {
        self.survivors.is_none()
    }

    pub fn source(&self) -> String {
        match (&self.origin, self.members.first()) {
            (Origin::Latest { folder, .. }, _) => format!("the latest backup in {folder}"),
            (Origin::Backup { url }, _) => url.clone(),
            (Origin::Survivor, Some(machine)) => format!("survivor {machine}"),
            (Origin::Survivor, None) => "a survivor".into(),
            (Origin::Empty, _) => "nothing".into(),
        }
    }

    pub(in crate::plan) fn outcome(&self, time: Timestamp, failure: Option<String>) -> Outcome {
        let kept_revision = self.kept_revision.filter(|_| failure.is_none());
        Outcome { time, source: self.source(), kept_revision, failure }
    }
}
