//! Which machines should exist.

use jiff::SignedDuration;

use super::{Intent, Planner, Step, Wait};
use crate::{
    api::Reason,
    domain::sha256_hex,
    protocol::Order,
    state::{MachineState, Role, membership::Failures},
};

/// The pause after the first machine that fails to join. It doubles with each further one.
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(10);

impl Intent {
    /// Whether a machine differs from the spec in a way that only a new machine mends.
    pub fn outdates(&self, record: &MachineState, now: jiff::Timestamp) -> bool {
        record.template != self.template || self.rollout_after.is_some_and(|after| record.born < after && after <= now)
    }
}

impl Planner<'_> {
    pub(super) fn track_machines(&mut self) {
        let seen = self.seen;
        self.plan.membership.machines.retain(|name, record| {
            if let Some(machine) = seen.machines.get(name) {
                record.created = true;
                // Some providers wait for a Node before they say so, and Metal3 has addresses long before.
                if record.role.is_spare() && (machine.provisioned || seen.agents.get(name).is_some_and(Result::is_ok)) {
                    record.provisioned.get_or_insert(seen.now);
                }
                if machine.failure_domain.is_some() {
                    record.failure_domain.clone_from(&machine.failure_domain);
                }
            }
            record.role.is_live() || seen.machines.contains_key(name) || seen.remains.contains(name)
        });
        if self.plan.membership.failures.as_ref().is_some_and(|f| f.under != self.attempt_digest()) {
            self.plan.membership.failures = None;
        }
        if let Some(after) = self.intent.rollout_after {
            self.elapsed(after, SignedDuration::ZERO);
        }
    }

    /// Deletions come first, or there would for a moment be more Machines than the rollout allows.
    pub(super) fn order_machines(&mut self, may_delete: bool) {
        for (machine, record) in self.records(|role| role == Role::Kept) {
            if self.is_gone(&machine, &record) || self.seen.witness.terminated.contains(&machine) {
                self.retire(&machine);
            }
        }
        for (machine, _) in self.records(|role| role == Role::Retired) {
            if may_delete || self.seen.witness.terminated.contains(&machine) {
                self.plan.steps.push(Step::DeleteMachine(machine.clone()));
                self.wait(Wait::MachineDeleting { machine });
            }
        }
        for (machine, record) in self.records(Role::is_spare) {
            if !record.created && self.seen.cannot_provision.is_none() {
                self.plan.steps.push(Step::CreateMachine(machine));
            }
        }
    }

    pub(super) fn is_gone(&self, name: &str, record: &MachineState) -> bool {
        record.created && self.seen.machines.get(name).is_none_or(|machine| machine.deleting)
    }

    /// Whether a machine has to go, whatever `replicas` is.
    pub(super) fn is_doomed(&self, name: &str, record: &MachineState) -> bool {
        self.is_gone(name, record)
            || (self.intent.outdates(record, self.seen.now) && !self.defers_replacing(record))
            || self.seen.machines.get(name).is_some_and(|machine| machine.remediate)
    }

    /// How many machines may be members or on their way to it.
    pub(super) fn machine_budget(&self) -> usize {
        let replacing = self.each(Role::is_voter).any(|(name, record)| self.is_doomed(name, record));
        self.intent.replicas + usize::from(replacing && self.intent.surge)
    }

    pub(super) fn retire(&mut self, machine: &str) {
        let (now, role) = (self.seen.now, self.plan.membership.machines.get(machine).map(|record| record.role));
        if let Some(Role::Voter(id)) = role.filter(|_| !self.is_kine()) {
            self.plan.membership.fenced.push(id);
        }
        self.update(machine, |record| record.stand_down(Role::Retired, now));
    }

    /// For a member of an earlier epoch that is out of reach.
    pub(super) fn keep_disk(&mut self, machine: &str) {
        let now = self.seen.now;
        self.update(machine, |record| record.stand_down(Role::Kept, now));
        if self.plan.membership.machines.get(machine).is_some_and(|record| !self.is_gone(machine, record)) {
            let message = format!(
                "machine {machine} is no member now, but may hold writes that the store lacks; delete its Machine once you do not need them"
            );
            self.warn(Reason::MachineKept, message);
        }
    }

    /// Whether a spare is silent or cannot get ready. Before there is a store, an agent's problem
    /// is most likely the spec's, or kine's database's, and another machine would have it too.
    fn is_stuck(&self, name: &str) -> bool {
        let works_elsewhere =
            if self.is_kine() { self.plan.view.is_some() } else { self.plan.membership.cluster.is_some() };
        self.report(name).is_none_or(|report| works_elsewhere && report.problem.is_some())
    }

    fn is_overdue(&mut self, spare: &MachineState) -> bool {
        let Intent { join_timeout, provision_timeout, .. } = *self.intent;
        match spare.provisioned {
            Some(provisioned) => self.elapsed(provisioned.max(spare.since), join_timeout),
            None => self.elapsed(spare.since, provision_timeout.max(join_timeout)),
        }
    }

    /// Retires machines that are no members and will not become any.
    pub(super) fn retire_failed_spares(&mut self) {
        for (name, record) in self.records(Role::is_spare) {
            if self.is_doomed(&name, &record) {
                self.retire(&name);
            } else if self.is_stuck(&name)
                // With nothing to make another from, or one attempt left, this one may yet turn up.
                && self.seen.cannot_provision.is_none()
                && self.is_overdue(&record)
                && !self.is_stopped()
            {
                let cause = format!("{name}: {}", self.trouble(&name));
                self.count_failure(&record, cause);
                if !self.is_stopped() {
                    self.retire(&name);
                }
            }
        }
    }

    /// Those too that are more than the spec has room for.
    pub(super) fn prune_spares(&mut self) {
        self.retire_failed_spares();
        while self.count(Role::is_live) > self.machine_budget() {
            let spares = self.records(Role::is_spare);
            let least_useful = spares.iter().max_by_key(|(name, record)| {
                (self.settled(name).is_none(), self.crowding(record.failure_domain.as_deref()))
            });
            let Some((name, _)) = least_useful else { break };
            self.retire(name);
        }
    }

    pub(super) fn provision(&mut self) {
        // Without a spare machine, a host is free only once its Machine is gone.
        let surge = self.intent.surge;
        let have = self.count(|role| role.is_live() || (role == Role::Retired && !surge));
        let missing = self.machine_budget().saturating_sub(have);
        let unmade = self.each(Role::is_spare).any(|(_, record)| !record.created);
        if let Some(obstacle) = self.seen.cannot_provision.as_ref().filter(|_| missing > 0 || unmade) {
            return self.explain_shortage(Wait::blocked(obstacle));
        }
        if let Some(Failures { count, last, cause, .. }) = self.plan.membership.failures.clone() {
            let pause = (FIRST_BACKOFF * (1 << count.saturating_sub(1).min(10))).min(LONGEST_BACKOFF);
            let waiting = self.each(Role::is_spare).any(|(name, _)| self.is_stuck(name));
            if self.is_stopped() && (missing > 0 || waiting) {
                return self.explain_shortage(Wait::ReplacementStopped { count, cause });
            }
            if missing > 0 && !self.elapsed(last, pause) {
                return self.explain_shortage(Wait::BackingOff { at: last + pause, cause });
            }
        }
        for _ in 0..missing {
            let machine = self.add_record();
            let cause = self.trouble(&machine);
            self.wait(Wait::MachineNotReady { machine, cause });
        }
    }

    /// Why a machine is missing says more than that one is being waited for.
    fn explain_shortage(&mut self, wait: Wait) {
        self.plan.wait.take_if(|earlier| matches!(earlier, Wait::MachineNotReady { .. }));
        self.wait(wait);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.plan.membership.failures.as_ref().is_some_and(|f| f.count >= self.intent.max_attempts)
    }

    pub(super) fn count_failure(&mut self, record: &MachineState, cause: String) {
        self.warn(Reason::JoinFailed, format!("a machine failed to join in time: {cause}"));
        let (last, under) = (self.seen.now, self.attempt_digest());
        let (count, counted) = match &self.plan.membership.failures {
            Some(earlier) if earlier.counted >= Some(record.born) => (earlier.count, earlier.counted),
            earlier => (earlier.as_ref().map_or(0, |earlier| earlier.count) + 1, Some(last)),
        };
        self.plan.membership.failures = Some(Failures { count, last, counted, cause, under });
    }

    fn attempt_digest(&self) -> String {
        let Intent { template, process, retry, join_timeout, provision_timeout, max_attempts, cidrs, .. } = self.intent;
        let limits = format!("{join_timeout} {provision_timeout} {max_attempts} {cidrs:?}");
        sha256_hex(serde_json::json!([template, process, retry, limits]).to_string())
    }

    /// How many machines that are to stay share a failure domain.
    pub(super) fn crowding(&self, domain: Option<&str>) -> usize {
        let live = self.plan.membership.machines.iter().filter(|(_, record)| record.role.is_live());
        live.filter(|(name, r)| r.failure_domain.as_deref() == domain && !self.is_doomed(name, r)).count()
    }

    pub(super) fn add_record(&mut self) -> String {
        let everyone = self.records(Role::is_live);
        let failure_domain = self.intent.failure_domains.iter().min_by_key(|domain| {
            let all = everyone.iter().filter(|(_, r)| r.failure_domain.as_ref() == Some(domain));
            (self.crowding(Some(domain)), all.count())
        });
        let name = self.new_name();
        let order = Order::first(self.joining_process());
        let record = MachineState::new(self.intent.template.clone(), order, self.seen.now);
        let record = MachineState { failure_domain: failure_domain.cloned(), ..record };
        self.plan.membership.machines.insert(name.clone(), record);
        self.note(Reason::CreatingMachine, format!("creating machine {name}"));
        name
    }

    fn new_name(&mut self) -> String {
        loop {
            let membership = &mut self.plan.membership;
            let number = membership.next();
            let suffix = &sha256_hex(format!("{}/{number}", membership.instance))[..6];
            let name = format!("{}-{suffix}", self.intent.machine_prefix);
            if !membership.machines.contains_key(&name) {
                return name;
            }
        }
    }
}
