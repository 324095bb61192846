//! The planner: a pure function from what is wanted, what was decided and what is seen, to what to
//! do next. It reads no clock and does no I/O.
//!
//! The caller must store [`Plan::membership`] before it performs any of [`Plan::steps`]. Agents get
//! their orders, and the endpoint its targets, from the stored membership.

mod addresses;
pub mod agent_update;
mod bootstrap;
pub mod control_plane;
pub mod deletion;
pub mod drill;
pub mod endpoint;

mod inputs;
mod joining;
mod kine;

mod machines;
mod maintenance;
mod members;
pub mod migration;
pub mod recovery;
mod repair;
mod rollback;
pub mod rotation;
pub mod shards;
#[cfg(test)]
mod simulation;
mod space;
pub mod stale_state;
mod versions;
mod wait;
mod window;
mod work;

pub use inputs::{Endpoint, Intent, Machine, Observation, Waste};

pub use wait::{Activity, Wait};
pub use window::Window;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::Reason,
    protocol::{BackupRequest, Member, Operation, Report, View},
    state::{MachineState, Membership, Role},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub membership: Membership,
    /// At most one of them is an [`Step::Etcd`].
    pub steps: Vec<Step>,
    /// Why the store is not yet as wanted. `None` means converged.
    pub wait: Option<Wait>,
    /// The kinds of work that wait for the maintenance window. The store counts as converged meanwhile.
    pub deferred: BTreeSet<&'static str>,
    /// A backup that must exist before the plan goes on.
    pub backup: Option<BackupRequest>,
    /// Decisions worth an Event.
    pub notes: Vec<Note>,
    /// When time alone would change this plan.
    pub wake_at: Option<Timestamp>,
    /// The newest view from a member that has quorum.
    pub view: Option<View>,
    /// The machines whose voters serve linearizable reads.
    pub healthy: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Makes whichever of the bootstrap Secret, InfraMachine and Machine is missing.
    CreateMachine(String),
    /// Releases the pre-terminate hook and deletes whatever is left of the machine.
    DeleteMachine(String),
    /// Asks the agent on `via`, which refuses unless the store has exactly `members`.
    Etcd { via: String, members: Vec<Member>, operation: Operation },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub warning: bool,
    pub reason: Reason,
    pub message: String,
}

pub fn plan(intent: &Intent, membership: &Membership, seen: &Observation) -> Plan {
    let plan = Plan {
        membership: membership.clone(),
        steps: Vec::new(),
        wait: None,
        deferred: BTreeSet::new(),
        backup: None,
        notes: Vec::new(),
        wake_at: None,
        view: None,
        healthy: BTreeSet::new(),
    };
    let mut planner = Planner { intent, seen, plan };
    planner.track_machines();
    planner.choose_addresses();
    let may_delete = planner.decide();
    planner.order_machines(may_delete);
    planner.note_deferred();
    let mut plan = planner.plan;
    if let Some(view) = plan.view.as_ref().filter(|_| plan.membership != *membership) {
        plan.membership.seen_index = plan.membership.seen_index.max(view.index);
    }
    plan
}

struct Planner<'a> {
    intent: &'a Intent,
    seen: &'a Observation,
    plan: Plan,
}

/// Whether a stage has used this round's one chance to change the store.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
enum Turn {
    Taken,
    Free,
}

impl Turn {
    fn or_else(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Taken { self } else { next() }
    }
}

impl<'a> Planner<'a> {
    /// Returns whether retired machines may be deleted. Without quorum, or a new copy of the data,
    /// one of them may hold the last.
    fn decide(&mut self) -> bool {
        if self.is_kine() {
            self.keep_instances();
            return true;
        }
        if self.finish_takeover() == Turn::Taken {
            return false;
        }
        if self.plan.membership.cluster.is_none() {
            self.bootstrap();
        }
        let mut view = self.find_quorum();
        if let Some(view) = view {
            self.follow_members(view);
        }
        let was_recovering = self.plan.membership.recovery.is_some();
        if self.recover(view) == Turn::Taken {
            let recovery = self.plan.membership.recovery.as_ref();
            return self.plan.membership.cluster.is_none() || recovery.is_some_and(|r| r.kept_revision.is_some());
        }
        if was_recovering {
            view = self.find_quorum();
        }
        self.plan.membership.cluster.is_none() || self.operate(view)
    }

    /// The order of the stages is their priority, for acting and for the reason that is shown.
    /// Returns whether the store has quorum.
    fn operate(&mut self, view: Option<&View>) -> bool {
        let Some(view) = view else {
            self.watch_restarts(None);
            self.watch_work(None);
            self.revive(Role::is_voter);
            self.wait_for_quorum();
            return false;
        };
        self.watch_restarts(Some(view));
        self.watch_work(Some(view));
        self.publish();
        self.prune_spares();
        let _ = self
            .repair(view)
            .or_else(|| self.advance_work(view))
            .or_else(|| self.give_room(view))
            .or_else(|| self.join(view))
            .or_else(|| self.doubt_spec())
            .or_else(|| self.shrink(view))
            .or_else(|| self.maintain(view));
        self.provision();
        self.choose_targets(view);
        true
    }

    /// Only the first reason is kept.
    fn wait(&mut self, wait: Wait) {
        self.plan.wait.get_or_insert(wait);
    }

    fn note(&mut self, reason: Reason, message: String) {
        self.plan.notes.push(Note { warning: false, reason, message });
    }

    fn warn(&mut self, reason: Reason, message: String) {
        self.plan.notes.push(Note { warning: true, reason, message });
    }

    /// Whether `span` has passed since `since`. If not, the plan wakes when it has.
    fn elapsed(&mut self, since: Timestamp, span: SignedDuration) -> bool {
        let deadline = since.saturating_add(span).unwrap_or(Timestamp::MAX);
        if deadline > self.seen.now {
            self.plan.wake_at = Some(self.plan.wake_at.map_or(deadline, |at| at.min(deadline)));
        }
        deadline <= self.seen.now
    }

    fn report(&self, machine: &str) -> Option<&'a Report> {
        self.seen.agents.get(machine)?.as_ref().ok()
    }

    /// The report of an agent that has carried out its current order.
    fn settled(&self, machine: &str) -> Option<&'a Report> {
        let record = self.plan.membership.machines.get(machine).filter(|record| !record.lacks_address())?;
        self.report(machine).filter(|report| report.revision == record.order.revision)
    }

    fn each(&self, wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = (&String, &MachineState)> {
        self.plan.membership.machines.iter().filter(move |(_, record)| wanted(record.role))
    }

    fn count(&self, wanted: impl Fn(Role) -> bool) -> usize {
        self.each(wanted).count()
    }

    /// A copy of the records, so that a stage can change the membership while it goes through them.
    fn records(&self, wanted: impl Fn(Role) -> bool) -> Vec<(String, MachineState)> {
        self.each(wanted).map(|(name, record)| (name.clone(), record.clone())).collect()
    }

    fn update(&mut self, machine: &str, change: impl FnOnce(&mut MachineState)) {
        if let Some(record) = self.plan.membership.machines.get_mut(machine) {
            record.update(change);
        }
    }

    /// Sends an operation through a voter other than `avoid`, the leader if possible.
    fn ask_etcd(&mut self, view: &View, avoid: Option<&str>, operation: Operation) -> Turn {
        let via = self
            .records(Role::is_voter)
            .into_iter()
            .filter(|(name, _)| Some(name.as_str()) != avoid && self.own_view(name).is_some())
            .max_by_key(|(_, record)| record.role.member() == Some(view.leader));
        if let Some((via, _)) = via {
            self.plan.steps.push(Step::Etcd { via, members: view.members.clone(), operation });
        }
        Turn::Taken
    }
}

fn majority(voters: usize) -> usize {
    voters / 2 + 1
}
