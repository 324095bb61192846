//! Stopping the old store, and proving that it has stopped.

use crate::{
    api::Reason,
    plan::{Planner, Wait, majority},
    protocol::Origin,
    state::{
        Role,
        recovery::{Cause, Recovery},
    },
};

impl Planner<'_> {
    /// Whether the members for which `counts` holds are a majority, however the learner has fared.
    fn is_majority(recovery: &Recovery, counts: impl Fn(&str) -> bool) -> bool {
        let count = |names: &[String]| names.iter().filter(|name| counts(name)).count();
        let (voters, learners) = (&recovery.old_voters, &recovery.old_learners);
        voters.is_empty()
            || (count(voters) >= majority(voters.len())
                && count(voters) + count(learners) >= majority(voters.len() + learners.len()))
    }

    fn is_stopped_for_sure(&self, name: &str) -> bool {
        self.plan.membership.machines.get(name).is_none_or(|record| {
            self.seen.witness.terminated.contains(name) || (record.order.stopped && self.settled(name).is_some())
        })
    }

    /// Whether it is stopped, or will be without anyone's help.
    fn is_stopping(&self, name: &str) -> bool {
        let deleted = |record: &crate::plan::MachineState| !record.role.is_live() || self.is_gone(name, record);
        self.is_stopped_for_sure(name)
            || self.report(name).is_some()
            || self.plan.membership.machines.get(name).is_some_and(deleted)
    }

    fn is_attested(&self, recovery: &Recovery) -> bool {
        self.restore_behind(recovery).is_some_and(|restore| restore.attested)
    }

    fn wait_for_proof(&mut self, recovery: &Recovery) {
        let old = recovery.old_voters.iter().chain(&recovery.old_learners);
        let unproved: Vec<_> = old.filter(|name| !self.is_stopping(name)).cloned().collect();
        self.wait(Wait::WaitingForProof { machines: unproved.join(", ") });
    }

    /// Taking a target out of a slow balancer would keep clients away for minutes after etcd serves
    /// again. An empty store is not fit for them until it is finished.
    pub(super) fn stays_a_target(&self, recovery: &Recovery, name: &str) -> bool {
        self.intent.slow_targets && recovery.asked != Origin::Empty && self.report(name).is_some()
    }

    /// Stops every member that can be reached, unless that could not lead to a proof anyway.
    /// True once they all have stopped.
    pub(super) fn stop_old_members(&mut self, recovery: &Recovery) -> bool {
        let hopeful = recovery.cause == Cause::LostQuorum
            || self.is_attested(recovery)
            || Self::is_majority(recovery, |name| self.is_stopping(name));
        if !hopeful {
            self.wait_for_proof(recovery);
            return false;
        }
        self.plan.membership.work = None;
        self.plan.view = None;
        let old = self.records(|role| role.is_live() && !role.is_spare());
        for (name, _) in &old {
            let stays = self.stays_a_target(recovery, name);
            self.update(name, |record| (record.order.stopped, record.serving) = (true, record.serving && stays));
        }
        let running = old.iter().find(|(name, _)| self.report(name).is_some() && self.settled(name).is_none());
        // One that cannot stop counts for nothing in the proof, and must not hold up the others.
        let running = running.filter(|_| !self.elapsed(recovery.since, self.intent.grace));
        if let Some((name, _)) = running {
            self.restoring(recovery, format!("stopping member {name}: {}", self.trouble(name)));
        }
        running.is_none()
    }

    /// Called once the new data is ready. Under a policy, deletes as few machines as it takes.
    pub(super) fn prove_stopped(&mut self, recovery: &Recovery) -> bool {
        if self.is_attested(recovery) || Self::is_majority(recovery, |name| self.is_stopped_for_sure(name)) {
            return true;
        }
        // The evidence that began the recovery may have gone since.
        let may_delete = recovery.cause == Cause::LostQuorum && self.seen.witness.asked && self.has_evidence();
        for name in recovery.old_learners.iter().chain(&recovery.old_voters) {
            let Some(record) = self.plan.membership.machines.get(name) else { continue };
            let needed =
                may_delete && !self.is_stopping(name) && !Self::is_majority(recovery, |name| self.is_stopping(name));
            let deleted_by_user = self.report(name).is_none() && self.is_gone(name, record);
            if record.role != Role::Retired && (needed || deleted_by_user) {
                self.warn(
                    Reason::Fencing,
                    format!("deleting machine {name}, which cannot be reached, to prove its member stopped"),
                );
                self.retire(name);
            }
        }
        if Self::is_majority(recovery, |name| self.is_stopping(name)) {
            self.restoring(recovery, "waiting for old machines to stop or be gone".into());
        } else {
            self.wait_for_proof(recovery);
        }
        false
    }
}
