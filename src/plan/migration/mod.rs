//! Moving a running cluster into this store, or out of it onto stacked etcd.
//!
//! Safety rests on the copy's own key, which is opened only behind a fence and abandoned only if it is not open. So once
//! the switch has been ordered, nothing is decided here until a copier has read that key's verdict.

mod control_plane;
mod copy;
mod inputs;
mod stacked;

pub use inputs::{Consumer, ControlPlane, Plan, Seen, Shape, Step};

use super::{Activity, Note, Wait, recovery::backup_stage};
use crate::{
    api::Reason,
    protocol::{BackupReason, BackupRequest, Stand, WITH_MIGRATION},
    state::{
        Membership, Role,
        migration::{Migration, Phase},
    },
};

/// How a phase has fared in this round.
enum Outcome {
    Waits(String),
    /// Only its user can mend this.
    Stopped(String),
    Enters(Phase),
    Ends,
}

struct Planner<'a> {
    migration: Migration,
    membership: &'a mut Membership,
    seen: &'a Seen<'a>,
    plan: Plan,
}

/// The caller must store both records before it performs the step.
pub fn plan(record: &mut Option<Migration>, membership: &mut Membership, seen: &Seen<'_>) -> Plan {
    let Some(migration) = record.take() else { return begin(record, seen) };
    let mut planner = Planner { migration, membership, seen, plan: Plan::default() };
    let outcome = planner.heed_spec().or_else(|| planner.tend_copy()).unwrap_or_else(|| planner.run_phase());
    let Planner { mut migration, mut plan, .. } = planner;
    let (stage, is_stopped) = match outcome {
        Outcome::Waits(stage) => (stage, false),
        Outcome::Stopped(stage) => (stage, true),
        Outcome::Enters(phase) => {
            migration.phase = phase;
            migration.may_be_fenced |= phase == Phase::Switching;
            ("it begins".into(), false)
        }
        Outcome::Ends => return plan,
    };
    let message = describe(migration.phase, &stage);
    plan.wait = Some(match (migration.phase, is_stopped) {
        (Phase::Left, _) => Wait::Blocked { reason: Reason::Left, message },
        (_, true) => Wait::Blocked { reason: Reason::MigrationStopped, message },
        (phase, false) => Wait::Underway { reason: phase.reason(), message },
    });
    *record = Some(migration);
    plan
}

fn begin(record: &mut Option<Migration>, seen: &Seen<'_>) -> Plan {
    let old =
        seen.agents.iter().find(|(_, report)| report.as_ref().is_ok_and(|report| report.protocol < WITH_MIGRATION));
    let old = old.map(|(name, _)| {
        (Reason::CannotMigrate, format!("the agent on machine {name} is too old; see AgentsUpToDate"))
    });
    let wait = seen.wanted.clone().map(|way| match seen.obstacle.as_ref().or(old.as_ref()) {
        Some(obstacle) => Wait::blocked(obstacle),
        None => {
            *record = Some(Migration::new(way, seen.prefix.clone(), seen.urls.clone(), seen.retry.clone(), seen.now));
            Wait::Underway { reason: Reason::Copying, message: describe(Phase::Copying, "it begins") }
        }
    });
    let needs_newer_agents = wait.is_some() && seen.obstacle.is_none() && old.is_some();
    Plan { wait, needs_newer_agents, ..Plan::default() }
}

fn describe(phase: Phase, stage: &str) -> String {
    let doing = match phase {
        Phase::Undoing | Phase::Clearing => return format!("undoing the migration: {stage}"),
        Phase::Left => {
            return "the cluster runs on stacked etcd, and this store takes no writes; delete the EtcdCluster".into();
        }
        Phase::Copying => "copying the data",
        Phase::BackingUp => "taking a backup",
        Phase::Bridging => "rolling the control plane onto bridges",
        Phase::Switching => "switching",
        Phase::Replacing => "replacing the control plane's etcd settings",
        Phase::RollingOut => "rolling the control plane off the bridges",
    };
    let number = Phase::STEPS.iter().position(|step| *step == phase).unwrap_or_default() + 1;
    format!("step {number} of {}, {doing}: {stage}", Phase::STEPS.len())
}

impl Planner<'_> {
    fn tell(&mut self, warning: bool, reason: Reason, message: String) {
        self.plan.notes.push(Note { warning, reason, message });
    }

    fn heed_spec(&mut self) -> Option<Outcome> {
        let (migration, seen) = (&mut self.migration, self.seen);
        if migration.retry != seen.retry {
            (migration.retry, migration.failures) = (seen.retry.clone(), 0);
        }
        if !migration.has_switched() && self.is_open() {
            let message = "the cluster's data is served from its new place, and the old one is fenced".into();
            self.tell(false, Reason::Switched, message);
            (self.migration.copier, self.migration.operation) = (None, None);
            return Some(Outcome::Enters(Phase::Replacing));
        }
        let is_wanted = seen.wanted.as_ref() == Some(&self.migration.way);
        match self.migration.phase {
            Phase::Switching => self.migration.is_called_off |= !is_wanted,
            Phase::Copying | Phase::BackingUp | Phase::Bridging if !is_wanted => return Some(self.undo()),
            _ => {}
        }
        None
    }

    /// An agent may tell of it in any phase, if this state is an old copy. A bridge has only a token that many share, so
    /// its word counts only when the copy cannot be asked.
    fn is_open(&self) -> bool {
        let mut copies = self.seen.agents.values().flatten().flat_map(|report| &report.copy);
        let mut bridges = self.seen.machines.values().flat_map(|machine| &machine.bridge);
        let is_ours = |key: &String| key.starts_with(&self.migration.copies());
        copies.any(|copy| copy.stand == Stand::Open && is_ours(&copy.key))
            || (self.migration.phase == Phase::Switching && self.is_lost() && bridges.any(|bridge| bridge.has_switched))
    }

    fn undo(&mut self) -> Outcome {
        self.give_up_copy();
        Outcome::Enters(Phase::Undoing)
    }

    fn run_phase(&mut self) -> Outcome {
        match self.migration.phase {
            Phase::Copying => self.awaited_copy().unwrap_or(Outcome::Enters(Phase::BackingUp)),
            Phase::BackingUp => self.back_up(),
            Phase::Bridging => self.bridge(),
            Phase::Switching => self.await_verdict(),
            Phase::Replacing => self.replace(),
            Phase::RollingOut => self.roll_out(),
            Phase::Left => {
                self.plan.step = (!self.seen.is_unpublished).then_some(Step::Unpublish);
                Outcome::Waits(String::new())
            }
            Phase::Undoing => self.unbridge(),
            Phase::Clearing => self.clear(),
        }
    }

    fn await_verdict(&mut self) -> Outcome {
        if self.seen.control_plane.as_ref().is_some_and(|object| !object.has_stopped) {
            self.plan.step = Some(Step::Pause);
        }
        match self.stand() {
            _ if self.is_lost() => Outcome::Stopped(format!(
                "writes may be held, since the copy has no quorum and only it knows whether it has taken over. Bring its members back. If they are gone for good, delete their Machines and set the annotation etcd.cluster.x-k8s.io/retry to {}, which counts once every bridge says that it has not switched",
                self.migration.key()
            )),
            Some(Stand::Stalled { cause } | Stand::Unreachable { cause }) => {
                Outcome::Waits(format!("writes may be held: {cause}"))
            }
            _ => Outcome::Waits("waiting for the copy's verdict".into()),
        }
    }

    /// Nothing goes on while this store is not as wanted.
    fn awaited_store(&self) -> Option<Outcome> {
        self.seen.store.as_ref().map(|wait| match wait.activity() {
            Activity::NeedsOperator => Outcome::Stopped(wait.to_string()),
            _ => Outcome::Waits(wait.to_string()),
        })
    }

    fn back_up(&mut self) -> Outcome {
        let id = format!("migration/{}/{}", self.migration.id, self.migration.attempt);
        match backup_stage(self.seen.agents.values().flatten(), &id).filter(|_| self.seen.has_backups) {
            Some(stage) => {
                self.plan.backup = Some(BackupRequest { id, reason: BackupReason::Requested });
                Outcome::Waits(stage)
            }
            None => Outcome::Enters(Phase::Bridging),
        }
    }

    /// No API server has ever been served by the copy, so it goes with its machines.
    fn clear(&mut self) -> Outcome {
        self.start_store_over(Role::Retired);
        self.membership.published = false;
        if !self.seen.is_unpublished {
            self.plan.step = Some(Step::Unpublish);
            return Outcome::Waits("removing the store's Secrets".into());
        }
        match self.membership.machines.keys().next() {
            Some(machine) => Outcome::Waits(format!("waiting for machine {machine} to be deleted")),
            None => self.undone(),
        }
    }

    fn undone(&mut self) -> Outcome {
        self.tell(false, Reason::Undone, "the migration was called off, and the cluster is as it was".into());
        Outcome::Ends
    }
}
