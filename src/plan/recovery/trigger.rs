//! When a recovery begins, and when it is called off.

use super::{Policy, Restore};
use crate::{
    api::Reason,
    plan::{Planner, Wait, majority},
    protocol::{Data, Origin, Report, SILENCE_TIMEOUT, View},
    state::{
        Role,
        recovery::{Cause, Phase, Recovery},
    },
};

impl<'a> Planner<'a> {
    pub(super) fn restore_behind(&self, recovery: &Recovery) -> Option<&'a Restore> {
        let mut restores = self.intent.wishes.restores.iter();
        restores.find(|restore| recovery.cause == Cause::Restore(restore.name.clone()))
    }

    fn next_restore(&self, but: Option<&Cause>) -> Option<&'a Restore> {
        self.intent.wishes.restores.iter().find(|restore| {
            // A part needs a store that serves, so it is no reason to call off a recovery.
            restore.origin.as_ref().is_ok_and(|origin| but.is_none() || !matches!(origin, Origin::Part { .. }))
                && !self.plan.membership.restores.contains_key(&restore.name)
                && but != Some(&Cause::Restore(restore.name.clone()))
        })
    }

    pub(super) fn begin_recovery(&mut self, view: Option<&View>) -> Option<Recovery> {
        let (cause, origin) = if self.plan.membership.cluster.is_none() {
            (Cause::Creation, self.intent.wishes.restore_from.clone()?)
        } else if let Some(restore) = self.next_restore(None) {
            // A member that is restarting would be left out of the endpoint.
            if view.is_some() && self.plan.membership.work.as_ref().is_some_and(|w| w.started.is_some()) {
                return None;
            }
            (Cause::Restore(restore.name.clone()), restore.origin.clone().ok()?)
        } else {
            (Cause::LostQuorum, self.origin_by_policy()?)
        };
        let names = |wanted: fn(Role) -> bool| self.records(wanted).into_iter().map(|(name, _)| name).collect();
        let recovery = Recovery {
            old_voters: names(|role| role.is_voter() || role == Role::Initial),
            old_learners: names(if view.is_some() {
                Role::is_learner
            } else {
                |role| role.is_learner() || role == Role::Retired
            }),
            cause,
            asked: origin.clone(),
            origin,
            phase: Phase::Resolving,
            since: self.seen.now,
            id: self.plan.membership.next(),
            members: Vec::new(),
            kept_revision: None,
            missed_since: None,
            survivors: None,
        };
        let is_down = self.plan.view.is_none() && recovery.cause != Cause::Creation;
        let recovery = Recovery { survivors: is_down.then(|| self.survivors(&recovery)), ..recovery };
        if recovery.origin == Origin::Survivor && view.is_some() {
            let failure = "the store has quorum, so there is nothing to recover from".to_owned();
            self.end_recovery(&recovery, recovery.outcome(self.seen.now, Some(failure)));
            return None;
        }
        if recovery.is_of_a_part() {
            self.note(Reason::Restoring, format!("bringing back missing keys from {}", recovery.source()));
            return Some(Recovery { survivors: None, ..recovery });
        }
        if !recovery.origin.is_live() {
            self.warn(Reason::Restoring, format!("making the store anew from {}", recovery.source()));
        }
        Some(recovery)
    }

    fn survivors(&self, recovery: &Recovery) -> Vec<String> {
        let is_voter =
            |name: &String| self.plan.membership.machines.get(name).is_some_and(|record| record.role.is_voter());
        let has_data = |name: &&String| is_voter(name) && self.report(name).is_some_and(|r| r.data == Data::Present);
        recovery.old_voters.iter().filter(has_data).cloned().collect()
    }

    /// A returning member would otherwise be the very proof that lets its store be replaced.
    fn has_healed(&self, recovery: &Recovery) -> bool {
        let Some(before) = &recovery.survivors else { return false };
        let needed = majority(recovery.old_voters.len());
        self.plan.view.is_some() || (before.len() < needed && self.survivors(recovery).len() >= needed)
    }

    fn origin_by_policy(&mut self) -> Option<Origin> {
        let (wishes, now) = (&self.intent.wishes, self.seen.now);
        if wishes.policy == Policy::Halt || self.shows_life() || !self.has_evidence() {
            (self.plan.membership.leaderless_since, self.plan.membership.takeover.doubted_at_retry) = (None, None);
            return None;
        }
        if self.doubts_membership() {
            return None;
        }
        let since = *self.plan.membership.leaderless_since.get_or_insert(now);
        // The last report of a machine that has gone silent must not be evidence by itself.
        let grace = self.intent.grace.max(SILENCE_TIMEOUT.try_into().unwrap_or_default());
        if !self.elapsed(since, grace) || !self.seen.witness.asked {
            return None;
        }
        if wishes.policy == Policy::Rebuild {
            return Some(Origin::Empty);
        }
        let voters = self.records(Role::is_voter);
        let survives = voters.iter().any(|(name, _)| self.report(name).is_some_and(|r| r.data == Data::Present));
        if survives { Some(Origin::Survivor) } else { wishes.latest.clone() }
    }

    /// To an old copy of the membership, a store whose machines have all been replaced looks like one that is lost.
    fn doubts_membership(&mut self) -> bool {
        let (witness, membership) = (&self.seen.witness, &mut self.plan.membership);
        let is_doubted = witness.state_in_doubt
            && !witness.found_down
            && self.seen.agents.values().all(Result::is_err)
            && membership.leaderless_since.is_none()
            && *membership.takeover.doubted_at_retry.get_or_insert(self.intent.retry.clone()) == self.intent.retry;
        if is_doubted {
            let message = "every member that the state Secret knows is gone, but this manager has never seen one serve, so \
                the Secret may be an old copy; restore its newest copy or, if the store is lost, give the annotation \
                etcd.cluster.x-k8s.io/retry a new value";
            self.wait(Wait::Blocked { reason: Reason::StateStale, message: message.into() });
        }
        is_doubted
    }

    /// Whether anyone at all has seen the store serve.
    fn shows_life(&self) -> bool {
        let mut reports = self.seen.agents.values().flatten();
        self.seen.witness.found_healthy || reports.any(Report::shows_life)
    }

    /// Silence is no evidence: someone must have seen that the store does not serve.
    pub(super) fn has_evidence(&self) -> bool {
        let voters = self.records(Role::is_voter);
        let has_looked = |name: &String| {
            let others = voters.iter().filter(|(other, record)| other != name && !record.addresses.is_empty());
            let mut others = others.map(|(other, _)| other);
            self.settled(name).is_some_and(|report| others.all(|other| report.peers.contains_key(other)))
        };
        let lone_restart = voters.len() == 1 && self.is_worked_on(&voters[0].0);
        let witness = &self.seen.witness;
        voters.iter().all(|(name, _)| witness.terminated.contains(name))
            || (!lone_restart && (witness.found_down || voters.iter().any(|(name, _)| has_looked(name))))
    }

    /// Calls off a recovery that is no longer wanted or no longer needed.
    pub(super) fn review_recovery(&mut self) {
        let Some(recovery) = self.plan.membership.recovery.clone() else { return };
        let wishes = &self.intent.wishes;
        let replaced = self.next_restore(Some(&recovery.cause)).is_some();
        let is_stalled = (Phase::BackingUp..Phase::Starting).contains(&recovery.phase)
            && self.plan.view.is_some()
            && !self.seen.agents.values().flatten().any(|report| report.backups.running)
            && self.elapsed(recovery.since, self.intent.join_timeout);
        let failure = match &recovery.cause {
            Cause::Creation
                if wishes.restore_from.as_ref() != Some(&recovery.asked) && recovery.phase < Phase::Starting =>
            {
                "spec.restoreFrom has changed"
            }
            // Once the new store has been started there is no way back, only another restore.
            _ if recovery.phase >= Phase::Starting => {
                let members = || recovery.members.iter();
                let serves = members().any(|name| self.report(name).is_some_and(|r| r.view().is_some()));
                let left = members().filter(|name| !self.seen.witness.terminated.contains(*name)).count();
                if left < majority(recovery.members.len()) {
                    "the machines of the new store are gone"
                } else if !serves && replaced && self.elapsed(recovery.since, self.intent.grace) {
                    "the new store does not serve, and another restore is asked for"
                } else {
                    return;
                }
            }
            Cause::Restore(name) if self.restore_behind(&recovery).is_none() => {
                let refusal = self.plan.membership.restores.get(name).and_then(|outcome| outcome.failure.as_deref());
                refusal.unwrap_or("its EtcdRestore was deleted")
            }
            Cause::Restore(_) if is_stalled => {
                "the store has gone on taking writes for joinTimeout, while too few of its agents could be reached; mend that and make a new EtcdRestore"
            }
            Cause::LostQuorum if self.shows_life() => "the old store serves again",
            _ if self.has_healed(&recovery) => {
                "a majority of the members is back with its data, so nothing is replaced; if the store still needs a restore, make a new one"
            }
            Cause::LostQuorum if replaced => "an EtcdRestore takes its place",
            Cause::LostQuorum
                if wishes.policy == Policy::Halt
                    || (wishes.policy == Policy::Rebuild) != (recovery.asked == Origin::Empty) =>
            {
                "spec.onQuorumLoss has changed"
            }
            _ => return,
        };
        let outcome = recovery.outcome(self.seen.now, Some(failure.into()));
        self.plan.membership.recovery = None;
        self.end_recovery(&recovery, outcome);
    }
}
