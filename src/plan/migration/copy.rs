//! Who keeps the copy, and when it is given up for a new one.

use super::{Outcome, Planner, Step};
use crate::{
    api::Reason,
    protocol::{CopyReport, Stand, WITH_MIGRATION},
    state::{Role, migration::Phase},
};

impl<'a> Planner<'a> {
    pub(super) fn copy(&self) -> Option<&'a CopyReport> {
        let report = self.seen.agents.get(self.migration.copier.as_ref()?)?.as_ref().ok()?;
        report.copy.as_deref().filter(|copy| copy.key == self.migration.key())
    }

    pub(super) fn stand(&self) -> Option<&'a Stand> {
        Some(&self.copy()?.stand)
    }

    /// Comes before each phase that has a copy.
    pub(super) fn tend_copy(&mut self) -> Option<Outcome> {
        let (phase, now) = (self.migration.phase, self.seen.now);
        self.migration.goal()?;
        if phase < Phase::Bridging && self.seen.control_plane.as_ref().is_some_and(|object| object.is_held) {
            self.plan.step = Some(Step::Resume);
        }
        let cause = match self.stand() {
            Some(Stand::Abandoned { cause }) => Some(cause.clone()),
            // Only the copy can tell whether it has been opened. Without it, only its user can choose to go back.
            _ if phase == Phase::Switching => {
                // A bridge never goes back, so each must say that it has not switched.
                let is_unseen = self.seen.machines.values().all(|m| m.bridge.as_ref().is_ok_and(|b| !b.has_switched));
                let is_given_up = self.is_lost() && is_unseen && self.seen.retry == self.migration.key();
                is_given_up.then(|| "you have given it up".into())
            }
            _ if self.is_lost() => {
                let since = *self.migration.lost_since.get_or_insert(now);
                (now.duration_since(since) >= self.seen.grace).then(|| "its members have lost their quorum".into())
            }
            _ => self.migration.lost_since.take().and(None),
        };
        if cause.is_some() && self.migration.is_called_off {
            return Some(self.undo());
        }
        if let Some(cause) = cause {
            self.tell(true, Reason::CopyAbandoned, format!("the copy is made again, since {cause}"));
            (self.migration.failures, self.migration.last_failure) = (self.migration.failures + 1, cause);
            self.give_up_copy();
            if !self.migration.way.is_leaving() {
                self.start_store_over(Role::Spare);
            }
            return Some(Outcome::Enters(Phase::Copying));
        }
        if self.migration.is_stopped() {
            let (count, cause) = (self.migration.failures, &self.migration.last_failure);
            return Some(Outcome::Stopped(format!(
                "{count} copies were given up, the last since {cause}. Mend that, and give the annotation etcd.cluster.x-k8s.io/retry a new value"
            )));
        }
        self.choose_copier();
        self.migration.operation = self.next_operation().filter(|_| phase == Phase::Bridging);
        None
    }

    pub(super) fn is_lost(&self) -> bool {
        match self.migration.way.is_leaving() {
            true => matches!(self.stand(), Some(Stand::Unreachable { .. })),
            false => self.membership.cluster.is_some() && self.seen.healthy.is_empty() && self.is_in_sight(),
        }
    }

    /// Silence is no evidence. An agent that is heard would also show if this state were an old copy.
    pub(super) fn is_in_sight(&self) -> bool {
        let mut members = self.membership.machines.iter().filter(|(_, record)| record.role.is_voter());
        self.seen.agents.values().any(Result::is_ok) || members.all(|(name, _)| self.seen.terminated.contains(name))
    }

    /// Until each machine has dropped its old orders and then found no fence. One that is frozen could still raise one.
    pub(super) fn awaited_unfencing(&mut self) -> Option<Outcome> {
        if !self.is_in_sight() {
            return Some(Outcome::Waits("no agent can be reached; bring one back, or delete the etcd Machines".into()));
        }
        if !self.migration.may_be_fenced {
            return None;
        }
        if !self.migration.way.is_leaving() && self.is_lost() {
            self.start_store_over(Role::Spare);
        }
        let key = Some(self.migration.key());
        let has_looked =
            |name: &String| self.seen.agents.get(name).is_some_and(|r| r.as_ref().is_ok_and(|r| r.unfenced_for == key));
        let live: Vec<_> = self.membership.machines.iter().filter(|(_, record)| record.role.is_live()).collect();
        let machine = match live.iter().find(|(name, _)| !has_looked(name)) {
            Some((name, _)) => format!("machine {name}"),
            None if live.is_empty() => "a new machine".into(),
            None => return None,
        };
        Some(Outcome::Waits(format!("waiting for {machine} to make sure that the old etcd is not fenced")))
    }

    /// A copier that is cut off may go on beside the next, which is harmless.
    fn choose_copier(&mut self) {
        let (seen, migration) = (self.seen, &mut self.migration);
        let is_able = |name: &&String| {
            let report = seen.agents.get(*name).and_then(|report| report.as_ref().ok());
            seen.healthy.contains(*name) && report.is_some_and(|report| report.protocol >= WITH_MIGRATION)
        };
        let is_first = migration.copier.is_none();
        let host = migration.landing.as_ref().map(|(machine, _)| machine);
        let chosen = host.into_iter().chain(&migration.copier).chain(&seen.healthy).find(is_able).cloned();
        let Some(chosen) = chosen.filter(|_| self.membership.recovery.is_none()) else { return };
        if is_first && migration.way.is_leaving() {
            let address = self.membership.machines.get(&chosen).and_then(|record| record.addresses.first());
            migration.landing = address.map(|address| (chosen.clone(), *address));
        }
        migration.copier = Some(chosen);
    }

    /// Only if it has been abandoned, or nobody was ever told to open it.
    pub(super) fn give_up_copy(&mut self) {
        let migration = &mut self.migration;
        migration.attempt += 1;
        (migration.copier, migration.landing, migration.operation, migration.lost_since) = (None, None, None, None);
        migration.is_called_off = false;
    }

    pub(super) fn start_store_over(&mut self, role: Role) {
        let (membership, now) = (&mut *self.membership, self.seen.now);
        for record in membership.machines.values_mut().filter(|record| record.role != Role::Retired) {
            record.update(|record| {
                record.stand_down(role, now);
                (record.order.seed, record.order.stopped) = (None, false);
            });
        }
        (membership.cluster, membership.recovery, membership.work, membership.reclaim) = (None, None, None, None);
        (membership.seen_index, membership.fenced) = (0, Vec::new());
    }

    /// Until the store is as wanted, and the copy follows its source closely.
    pub(super) fn awaited_copy(&self) -> Option<Outcome> {
        let stage = match self.stand() {
            Some(Stand::Stalled { cause } | Stand::Unreachable { cause }) => {
                Some(format!("the copy has stalled: {cause}"))
            }
            Some(Stand::CatchingUp) => Some("the copy is catching up with the cluster's writes".into()),
            Some(Stand::Comparing) => Some("every key of the copy is being compared with its source".into()),
            Some(Stand::InStep) => None,
            None if self.migration.copier.is_none() => Some("waiting for a member whose agent is new enough".into()),
            _ => Some("the copy is being prepared".into()),
        };
        let stranger = self.copy().and_then(|copy| copy.stranger.as_ref()).map(|key| {
            Outcome::Stopped(format!(
                "a client other than the API servers has written keys that start with {key:?} in the last 5 min, and the switch would shut it out; give it another etcd"
            ))
        });
        self.awaited_store().or(stage.map(Outcome::Waits)).or(stranger)
    }
}
