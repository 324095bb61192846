//! What the planner has decided. It is stored in the state Secret, so a new field needs a default.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    recovery::{Outcome, Recovery},
    work::{Clients, Task, Work},
};
use crate::{
    domain::{ClusterId, EtcdVersion, MemberId},
    protocol::{Order, Process},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Membership {
    /// A random ID that tells this store from any other made from the same manifest.
    pub instance: String,
    /// The source of machine names, permit IDs and `initial-cluster-token`s.
    pub counter: u64,
    /// Set before any client can reach the store. From then on only a recovery changes it.
    pub cluster: Option<ClusterId>,
    /// Whether a read has gone through the published endpoints.
    pub published: bool,
    /// Views older than this Raft index predate a decision, and are ignored.
    pub seen_index: u64,
    pub machines: BTreeMap<String, MachineState>,
    /// The one planned disruption in progress.
    pub work: Option<Work>,
    pub failures: Option<Failures>,
    pub rejected: Option<Rejected>,
    pub reclaim: Option<Reclaim>,
    /// The last request for a rolling reboot that was taken up.
    pub reboot: String,
    /// The same for restarts and defragmentation.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub restart: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub defragment: String,
    /// The release for which the backup before a change of version has been taken.
    pub backed_up_for: Option<EtcdVersion>,
    pub epoch: u64,
    /// Where this epoch's revisions began.
    pub first_revision: i64,
    /// The common name of this epoch's peers, unless it is the first.
    pub peer_cn: Option<String>,
    pub recovery: Option<Recovery>,
    /// Since when there has been evidence that the store is down.
    pub leaderless_since: Option<Timestamp>,
    /// Every EtcdRestore that has finished, by name, so that none runs twice.
    pub restores: BTreeMap<String, Outcome>,
    pub last_recovery: Option<Outcome>,
    pub takeover: Takeover,
    /// Voters whose machines a recovery has given up. If it is called off, etcd still lists them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fenced: Vec<MemberId>,
    /// The ID in kine's database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Where kine's database was before the last restart, if any instance could tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision_before_restart: Option<i64>,
}

impl Membership {
    pub fn new(instance: String) -> Self {
        Self { instance, ..Self::default() }
    }

    /// The machines that clients are sent to.
    pub fn serving(&self) -> impl Iterator<Item = (&String, &MachineState)> {
        self.machines.iter().filter(|(_, record)| record.serving)
    }

    /// The addresses of a member that leaves the endpoint, and will itself tell its clients to go.
    pub fn lingering(&self) -> Vec<IpAddr> {
        let work = self.work.as_ref().filter(|work| matches!(work.clients, Clients::Staying | Clients::Leaving));
        work.and_then(|work| self.machines.get(&work.machine))
            .map(|record| record.addresses.clone())
            .unwrap_or_default()
    }

    /// Whether a machine is on its way in or out, or the store is being recovered or taken over.
    pub fn is_changing_members(&self) -> bool {
        self.recovery.is_some()
            || !self.takeover.sources.is_empty()
            || self.work.as_ref().is_some_and(|work| work.task == Task::Remove)
            || self.machines.values().any(|record| !record.role.is_voter() && record.role != Role::Kept)
    }

    pub fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineState {
    pub role: Role,
    /// When it took that role.
    pub since: Timestamp,
    pub born: Timestamp,
    pub template: Template,
    pub failure_domain: Option<String>,
    /// Whether its Machine has been seen. A missing one is then gone, and is not made again.
    pub created: bool,
    /// When a spare's host was first seen to exist, which starts its time to join.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provisioned: Option<Timestamp>,
    /// The one that peers use, and then the provider's others.
    pub addresses: Vec<IpAddr>,
    /// Whether only its agent tells of the first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreported: bool,
    /// Addresses for its peers to try.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<IpAddr>,
    pub order: Order,
    /// What to go back to, until the member has been seen to serve on its order's settings. It
    /// outlasts the work, because an order can reach its agent at any later time.
    pub fallback: Option<Process>,
    /// Whether it is a target of the endpoint.
    pub serving: bool,
    pub failing_since: Option<Timestamp>,
    pub reboot_due: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restart_due: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defrag_due: bool,
    pub defragmented: Option<Timestamp>,
    /// Why that did not work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defrag_failure: Option<String>,
}

impl MachineState {
    pub fn is_healthy_voter(&self) -> bool {
        self.role.is_voter() && self.failing_since.is_none()
    }

    pub fn new(template: Template, order: Order, now: Timestamp) -> Self {
        Self {
            role: Role::Spare,
            since: now,
            born: now,
            template,
            failure_domain: None,
            created: false,
            provisioned: None,
            addresses: Vec::new(),
            unreported: false,
            candidates: Vec::new(),
            order,
            fallback: None,
            serving: false,
            failing_since: None,
            reboot_due: false,
            restart_due: false,
            defrag_due: false,
            defragmented: None,
            defrag_failure: None,
        }
    }

    pub fn lacks_host(&self) -> bool {
        self.role.is_spare() && self.provisioned.is_none()
    }

    /// Whether it is a spare that has been a member, and may still have that data.
    pub fn has_stood_down(&self) -> bool {
        self.role.is_spare() && self.since != self.born
    }

    pub fn lacks_address(&self) -> bool {
        self.role.is_spare() && self.addresses.is_empty()
    }

    /// The one way to change a record, so that a changed order always has a new revision.
    pub fn update(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.order.clone();
        change(self);
        if self.order != before {
            self.order.revision += 1;
        }
    }

    /// Stops etcd, and keeps its data until the machine gets a new permit or is deleted.
    pub fn stand_down(&mut self, role: Role, now: Timestamp) {
        (self.role, self.since) = (role, now);
        (self.order.permit, self.order.staged, self.fallback) = (None, None, None);
        (self.serving, self.failing_since, self.reboot_due) = (false, None, false);
        (self.restart_due, self.defrag_due, self.defrag_failure) = (false, false, None);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Booting, or waiting for its turn to join.
    Spare,
    /// Allowed to start a new store, which has not been seen to form.
    #[serde(rename = "founder")]
    Initial,
    Learner(MemberId),
    Voter(MemberId),
    /// No member, but its disk may hold writes that the store lacks. Only its user deletes it.
    Kept,
    /// No member, and being deleted.
    Retired,
}

impl Role {
    pub fn member(self) -> Option<MemberId> {
        match self {
            Self::Learner(id) | Self::Voter(id) => Some(id),
            Self::Spare | Self::Initial | Self::Kept | Self::Retired => None,
        }
    }

    pub fn is_voter(self) -> bool {
        matches!(self, Self::Voter(_))
    }

    pub fn is_learner(self) -> bool {
        matches!(self, Self::Learner(_))
    }

    pub fn is_spare(self) -> bool {
        self == Self::Spare
    }

    pub fn is_live(self) -> bool {
        !matches!(self, Self::Kept | Self::Retired)
    }

    /// A kept machine is still told to stop its etcd, should it come back.
    pub fn takes_orders(self) -> bool {
        self != Self::Retired
    }
}

/// What a machine was made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// The group and kind of the InfraMachine.
    pub group: String,
    pub kind: String,
    pub digest: String,
}

/// Attempts in a row in which a machine failed to join.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failures {
    pub count: u32,
    pub last: Timestamp,
    /// When the count last rose. Machines that existed then belong to that attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted: Option<Timestamp>,
    pub cause: String,
    /// A digest of the parts of the spec whose change is worth a fresh start.
    pub under: String,
}

/// Settings on which a member did not come back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejected {
    pub process: Process,
    pub machine: String,
    pub cause: String,
    pub retry: String,
}

/// One round of compacting and defragmenting a store that is at its quota.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reclaim {
    pub revision: i64,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Takeover {
    /// Machines whose orders were taken over. Nothing is decided until one of them shows a view.
    pub sources: BTreeSet<String>,
    /// A digest of a spec that may be as stale as the membership was, and disagrees with what runs.
    pub doubted_spec: Option<String>,
    /// The value of `retry` when the membership itself came into doubt. Another is the operator's word for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubted_at_retry: Option<String>,
}
