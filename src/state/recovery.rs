//! A recovery that is under way, and how the earlier ones ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{api::Reason, protocol::Origin};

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
    /// What was done, if it was only a part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brought_back: Option<String>,
}

impl Outcome {
    /// Of a restore that never began.
    pub fn refused(time: Timestamp, source: String, cause: String) -> Self {
        Self { time, source, kept_revision: None, failure: Some(cause), brought_back: None }
    }
}

impl Recovery {
    pub fn is_of_a_part(&self) -> bool {
        matches!(self.asked, Origin::Part { .. })
    }

    pub fn had_quorum(&self) -> bool {
        self.survivors.is_none()
    }

    pub fn source(&self) -> String {
        match (&self.origin, self.members.first()) {
            (Origin::Survivor, Some(machine)) => format!("survivor {machine}"),
            (origin, _) => origin.to_string(),
        }
    }

    pub fn outcome(&self, time: Timestamp, failure: Option<String>) -> Outcome {
        let kept_revision = self.kept_revision.filter(|_| failure.is_none());
        Outcome { time, source: self.source(), kept_revision, failure, brought_back: None }
    }
}
