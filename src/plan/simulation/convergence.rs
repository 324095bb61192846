//! What must be true once faults have stopped and nothing moves any more.

use super::{
    checker::{Invariant, Violation, require},
    etcd::{Store, is_majority},
    events::{Event, Fault},
    manager::Simulation,
    operator::Source,
};
use crate::{
    api::Reason,
    plan::Wait,
    protocol::{Alarm, AlarmKind, Data},
    state::Role,
};

/// More than the number of different things that a script can leave to the operator.
const MOST_INTERVENTIONS: usize = 8;
const SILENT_SECONDS: u32 = 24 * 60 * 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Converged,
    /// Faults took the data of so many voters that only a recovery would help.
    BeyondRepair,
    /// The membership is an old copy, and the planner asks for a newer one.
    Stale,
    Deleted,
}

impl Simulation {
    /// Runs to the end, as an operator who does what the condition says.
    pub fn finish(&mut self) -> Result<Outcome, Violation> {
        for _ in 0..MOST_INTERVENTIONS {
            self.settle()?;
            let reason = self.wait.as_ref().map(Wait::reason);
            if self.is_deleted {
                return Ok(Outcome::Deleted);
            }
            // Deletion does not take over, and waits for the operator if it lacks a machine.
            let is_unknown = |name: &String| !self.membership.machines.contains_key(name);
            if reason == Some(Reason::StateStale)
                || (self.is_deleting
                    && (self.world.hosts.keys().any(is_unknown) || self.world.is_ahead_of(&self.membership)))
            {
                return Ok(Outcome::Stale);
            }
            require(!self.is_deleting, Invariant::Converges, || "deletion is stuck".into())?;
            let is_down = matches!(
                reason,
                Some(
                    Reason::NoQuorum
                        | Reason::AgentsUnreachable
                        | Reason::WaitingForProof
                        | Reason::Restoring
                        | Reason::Corrupt
                )
            );
            if self.is_beyond_repair() && self.world.latest().is_none() {
                return Ok(Outcome::BeyondRepair);
            }
            let is_kept =
                |name: &String| self.membership.machines.get(name).is_some_and(|record| record.role == Role::Kept);
            let kept = self.world.hosts.keys().position(is_kept);
            let remedy = match &self.wait {
                _ if is_down && self.world.latest().is_some() && self.needs_restore() => {
                    self.asked.clear();
                    Event::Restore(Source::Latest, true)
                }
                None if kept.is_some() => Event::One(kept.unwrap_or_default() as u8, Fault::Delete),
                _ if reason == Some(Reason::TookOver) => Event::Retry,
                Some(Wait::ReplacementStopped { .. } | Wait::RolledBack { .. }) => Event::Retry,
                Some(Wait::VersionRefused { running, .. }) => Event::Version(running.minor.0, running.patch),
                Some(Wait::StoreFull) if self.is_full() => Event::RaiseQuota,
                _ => break,
            };
            self.apply(remedy);
        }
        let flaw = self.wait.as_ref().map(|wait| wait.reason().as_str()).or_else(|| self.flaw());
        require(flaw.is_none(), Invariant::Converges, || format!("stuck: {}", flaw.unwrap_or_default()))?;
        self.check_silence()?;
        Ok(Outcome::Converged)
    }

    pub fn store(&self) -> Option<&Store> {
        self.world.stores.iter().find(|store| Some(store.id) == self.membership.cluster)
    }

    fn is_full(&self) -> bool {
        self.store().is_some_and(|store| store.used_bytes >= self.intent.process.quota_bytes)
    }

    /// Whether a majority of the newest store is gone for good, or has been stopped for a restore.
    fn needs_restore(&self) -> bool {
        self.is_beyond_repair()
            || self.membership.recovery.is_some()
            || self.membership.machines.values().any(|record| record.role == Role::Initial)
            || self.world.stores.last().map(|store| store.id) != self.membership.cluster
    }

    fn is_beyond_repair(&self) -> bool {
        let Some(store) = self.store() else { return false };
        let hosts = || self.world.hosts.values();
        let lost = store.voters().filter(|voter| {
            hosts()
                .filter(|host| host.peer_url == voter.peer_url)
                .all(|host| host.destroyed || host.data() == Data::Lost)
        });
        let corrupt =
            store.voters().filter(|voter| store.alarms.contains(&Alarm { member: voter.id, kind: AlarmKind::Corrupt }));
        let voters = store.voters().count();
        !is_majority(voters - lost.count(), voters) || is_majority(corrupt.count(), voters)
    }

    /// How the world differs from the spec.
    fn flaw(&self) -> Option<&'static str> {
        let Some(store) = self.store() else { return Some("there is no store") };
        let (world, intent) = (&self.world, &self.intent);
        let hosts = || world.hosts.values();
        let wanted = [
            (hosts().count() == intent.replicas, "the number of machines is wrong"),
            (store.members.len() == intent.replicas, "the number of members is wrong"),
            (hosts().all(|host| host.serves(&world.stores)), "a machine has no serving voter"),
            // A machine that the membership learns of from agents is taken to be of the present template.
            (
                self.has_taken_over || hosts().all(|host| host.template == intent.template.digest),
                "a machine is outdated",
            ),
            (
                hosts().all(|host| host.machine.as_ref().is_some_and(|m| !m.deleting && !m.remediate)),
                "a machine that was to go is still there",
            ),
            (
                hosts().all(|host| host.agent.done.as_ref().is_some_and(|order| order.process == intent.process)),
                "a member has other settings",
            ),
            (store.version == Some(intent.process.release.version.minor), "the store has another version"),
            (store.downgrade.is_none(), "a downgrade is enabled"),
            (store.alarms.is_empty(), "an alarm is raised"),
            (world.endpoint.healthy.iter().eq(world.hosts.keys()), "a member is not behind the endpoint"),
            (self.membership.published, "the endpoint is not published"),
        ];
        wanted.into_iter().find(|(holds, _)| !holds).map(|(_, flaw)| flaw)
    }

    /// Neither time nor clients' writes are a reason to store or do anything.
    fn check_silence(&mut self) -> Result<(), Violation> {
        self.world.clock.now += SILENT_SECONDS;
        let mut seen = self.world.observe(&self.membership);
        for view in seen.agents.values_mut().flatten().filter_map(|report| report.etcd.as_mut()?.view.as_mut()) {
            (view.index, view.revision) = (view.index + 1000, view.revision + 1000);
        }
        let plan = (self.planner)(&self.intent, &self.membership, &seen);
        let silent = plan.membership == self.membership && plan.steps.is_empty() && plan.notes.is_empty();
        require(silent && plan.wait.is_none() && plan.wake_at.is_none(), Invariant::FallsSilent, || {
            format!("a converged store is not left alone: {:?} {:?} {:?}", plan.steps, plan.notes, plan.wait)
        })
    }
}
