//! What a migration's decisions rest on, and what they ask for.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::Obstacle,
    domain::Redacted,
    plan::{Note, Wait},
    protocol::{BackupRequest, BridgeReport, Report},
    state::migration::Way,
};

pub struct Seen<'a> {
    pub now: Timestamp,
    /// What the spec asks for, unless that is how things are.
    pub wanted: Option<Way>,
    /// Why it cannot begin, or go on to the switch.
    pub obstacle: Option<Obstacle>,
    /// For a migration that begins now: the API servers' prefix, and their external endpoints.
    pub prefix: String,
    pub urls: Vec<String>,
    pub grace: SignedDuration,
    pub retry: String,
    pub has_backups: bool,
    /// What the planner of this store's members waits for, and which of them it finds healthy.
    pub store: Option<Wait>,
    pub healthy: BTreeSet<String>,
    /// The machines of this store that are known to be gone.
    pub terminated: BTreeSet<String>,
    pub agents: &'a BTreeMap<String, Result<Report, String>>,
    pub control_plane: Option<ControlPlane>,
    pub machines: BTreeMap<String, Consumer>,
    /// Whether the control plane's etcd Secrets are those that it needs in the end.
    pub has_secrets: bool,
    /// Whether nothing marks this store as in use.
    pub is_unpublished: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ControlPlane {
    pub json: Redacted,
    pub is_stacked: bool,
    pub replicas: usize,
    /// Those that it has already.
    pub shapes: BTreeSet<Shape>,
    /// Whether it has a pause of ours.
    pub is_held: bool,
    /// Whether it is paused, and its controller has said so.
    pub has_stopped: bool,
    pub is_deleting: bool,
    /// Whether any Machine or Secret would go with it.
    pub has_dependents: bool,
}

/// A control-plane machine.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub address: Option<IpAddr>,
    pub node: Option<String>,
    pub is_deleting: bool,
    /// Whether it was made with a bridge, and whether that is the one for this attempt.
    pub has_bridge: bool,
    pub is_bridged: bool,
    /// Whether it was made with a stacked member.
    pub is_stacked: bool,
    pub bridge: Result<BridgeReport, String>,
}

/// How a KubeadmControlPlane leads its API servers to etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Before,
    Bridged,
    After,
}

/// Each is about the KubeadmControlPlane exactly as it was seen, and can be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It also ends a pause of ours.
    Wire(Shape),
    Pause,
    Resume,
    HandOverSecrets,
    /// Leaving its Machines and Secrets.
    Delete,
    RemoveFinalizer,
    /// From the saved one, paused and in its last shape.
    Create,
    Unpublish,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub step: Option<Step>,
    pub wait: Option<Wait>,
    /// Nothing else keeps it from beginning.
    pub needs_newer_agents: bool,
    pub backup: Option<BackupRequest>,
    pub notes: Vec<Note>,
}

impl Plan {
    /// The members' wait comes first, except that they wait for the migration until there is a store.
    pub fn wait_beside(&self, members: &crate::plan::Plan) -> Option<Wait> {
        match members.membership.cluster {
            Some(_) => members.wait.clone().or(self.wait.clone()),
            None => self.wait.clone().or(members.wait.clone()),
        }
    }
}
