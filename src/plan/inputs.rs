use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::{
    Window,
    recovery::{Wishes, Witness},
};
use crate::{
    api::Obstacle,
    protocol::{Process, Report},
    state::Template,
};

/// What the user wants.
#[derive(Clone, Debug)]
pub struct Intent {
    /// What machine names start with.
    pub machine_prefix: String,
    pub replicas: usize,
    pub process: Process,
    pub template: Template,
    pub failure_domains: Vec<String>,
    /// The networks that machines are to use. With none, any will do.
    pub cidrs: Vec<IpNet>,
    /// Whether the endpoint takes minutes to accept a target, and has a health check of its own.
    pub slow_targets: bool,
    pub rollout_after: Option<Timestamp>,
    /// Whether there may be one machine more than `replicas`.
    pub surge: bool,
    pub grace: SignedDuration,
    pub provision_timeout: SignedDuration,
    pub join_timeout: SignedDuration,
    pub max_attempts: u32,
    pub defrag: Waste,
    pub window: Window,
    /// The values of the annotations that ask for something once.
    pub reboot: String,
    pub restart: String,
    pub defragment: String,
    pub retry: String,
    /// The ID of another database that kine may move to.
    pub accepted_database: String,
    pub wishes: Wishes,
    /// Why the database that kine is to use is not known.
    pub no_database: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug)]
pub struct Waste {
    pub percent: u64,
    pub min_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub now: Timestamp,
    /// The Machines that exist.
    pub machines: BTreeMap<String, Machine>,
    /// Machines without a Machine whose bootstrap Secret or InfraMachine exists.
    pub remains: BTreeSet<String>,
    /// Each agent's last report, or why there is none.
    pub agents: BTreeMap<String, Result<Report, String>>,
    /// The endpoint with the membership's targets applied, or why that is not known to be so.
    pub endpoint: Result<Endpoint, String>,
    /// Why no machine can be made now, such as a missing template.
    pub cannot_provision: Option<Obstacle>,
    /// Why no new store may be started, such as a name that another store holds.
    pub cannot_bootstrap: Option<Obstacle>,
    pub witness: Witness,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// As the provider reports them, best first.
    pub addresses: Vec<IpAddr>,
    /// The other end of the stream to its agent.
    pub seen_at: Option<IpAddr>,
    pub provisioned: bool,
    /// What the provider says is wrong, with the kind of object that says it.
    pub complaint: Option<String>,
    pub failure_domain: Option<String>,
    pub deleting: bool,
    /// Cluster API's `delete-machine` annotation: go first when one must go.
    pub delete_first: bool,
    /// Cluster API's `remediate-machine` annotation: replace this one.
    pub remediate: bool,
}

/// Sets of machine names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    pub registered: BTreeSet<String>,
    pub healthy: BTreeSet<String>,
    /// A client that would not learn of new members, and so needs the old ones.
    pub uninformed: Option<String>,
}
