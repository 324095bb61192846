//! A running cluster's move into this store, or out of it.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::Reason,
    domain::{MemberId, Redacted},
    protocol::{COPIES, Goal, Operation, fence},
};

/// Each copy that is given up leaves its data on the machines' disks, and a stacked one costs a rollout.
const MOST_FAILURES: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    pub way: Way,
    /// When it began, in Unix seconds.
    pub id: u32,
    pub phase: Phase,
    /// Each has a copy of its own. All earlier ones can never be opened.
    pub attempt: u32,
    /// Copies that were given up since the `retry` annotation had the value `retry`, and why the last was.
    pub failures: u32,
    pub last_failure: String,
    pub retry: String,
    /// Where the API servers keep their keys.
    pub prefix: String,
    /// The endpoints of an external source.
    pub urls: Vec<String>,
    /// The machine whose agent keeps the copy.
    pub copier: Option<String>,
    /// The machine that runs the first member of a stacked target, until that has left.
    pub landing: Option<(String, IpAddr)>,
    /// The change to that target's members that is due.
    pub operation: Option<Operation>,
    /// Since when no member has served the copy.
    pub lost_since: Option<Timestamp>,
    /// Whether a switch has ever been ordered, so that the source may be fenced.
    pub may_be_fenced: bool,
    /// Whether it was called off after the switch was ordered, so that the copy has to say which came first.
    pub is_called_off: bool,
    /// The KubeadmControlPlane in JSON, from before it is deleted. Its files may hold secrets.
    pub saved: Option<Redacted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    FromStacked,
    /// With the name of the connection Secret.
    FromExternal(String),
    ToStacked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    Undoing,
    /// The end of an undoing: the copy and its machines go.
    Clearing,
    Copying,
    BackingUp,
    Bridging,
    Switching,
    /// From here on there is no way back.
    Replacing,
    RollingOut,
    /// For good: the cluster runs on stacked etcd, and this store is fenced.
    Left,
}

impl Phase {
    pub const STEPS: [Self; 6] =
        [Self::Copying, Self::BackingUp, Self::Bridging, Self::Switching, Self::Replacing, Self::RollingOut];

    pub fn reason(self) -> Reason {
        match self {
            Self::Undoing | Self::Clearing => Reason::Undoing,
            Self::Copying => Reason::Copying,
            Self::BackingUp => Reason::BackingUp,
            Self::Bridging => Reason::Bridging,
            Self::Switching => Reason::Switching,
            Self::Replacing => Reason::ReplacingControlPlane,
            Self::RollingOut => Reason::RollingControlPlane,
            Self::Left => Reason::Left,
        }
    }
}

impl Way {
    pub fn is_leaving(&self) -> bool {
        *self == Self::ToStacked
    }
}

impl Migration {
    pub fn new(way: Way, prefix: String, urls: Vec<String>, retry: String, now: Timestamp) -> Self {
        Self {
            way,
            id: now.as_second() as u32,
            phase: Phase::Copying,
            attempt: 1,
            failures: 0,
            last_failure: String::new(),
            retry,
            prefix,
            urls,
            copier: None,
            landing: None,
            operation: None,
            lost_since: None,
            may_be_fenced: false,
            is_called_off: false,
            saved: None,
        }
    }

    pub fn copies(&self) -> String {
        format!("{COPIES}{}/", self.id)
    }

    pub fn key(&self) -> String {
        format!("{}{}", self.copies(), self.attempt)
    }

    pub fn fence(&self, attempt: u32) -> MemberId {
        fence((self.id << 8).wrapping_add(attempt))
    }

    pub fn goal(&self) -> Option<Goal> {
        match self.phase {
            Phase::Copying => Some(Goal::Verify),
            Phase::BackingUp | Phase::Bridging => Some(Goal::Follow),
            Phase::Switching if self.is_called_off => Some(Goal::Abandon),
            Phase::Switching => Some(Goal::Switch),
            _ => None,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.failures >= MOST_FAILURES
    }

    /// Whether a store that is only a copy is to be given data.
    pub fn wants_a_copy(&self) -> bool {
        self.goal().is_some() && !self.is_stopped()
    }

    /// Only an agent can lift a fence.
    pub fn wants_machines(&self) -> bool {
        self.wants_a_copy() || (self.may_be_fenced && self.phase != Phase::Clearing)
    }

    pub fn has_switched(&self) -> bool {
        self.phase >= Phase::Replacing
    }

    /// Whether this store is only a copy so far, which nothing else may write to.
    pub fn is_copy(&self) -> bool {
        !self.way.is_leaving() && !self.has_switched()
    }

    /// Whether the control plane's wiring and Secrets are the migration's business, and not an ordinary store's.
    pub fn has_control_plane(&self) -> bool {
        self.way.is_leaving() || self.phase != Phase::RollingOut
    }
}
