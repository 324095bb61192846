//! First boot: all members start at once.
//!
//! Until the cluster ID is stored, no target is registered and no client certificate is issued, so
//! a store that fails to form holds nothing and can be started again.

use super::{Planner, Wait};
use crate::{
    api::Reason,
    protocol::{Data, Permit},
    state::Role,
};

impl Planner<'_> {
    pub(super) fn bootstrap(&mut self) {
        self.take_up_requests();
        if self.plan.membership.recovery.is_some() {
            return;
        }
        if self.count(|role| role == Role::Initial) > 0 {
            self.await_election();
        } else if self.intent.wishes.restore_from.is_none()
            && let Some(initial_members) = self.ready_initial_members()
        {
            self.permit_initial_members(&initial_members);
        }
    }

    /// The machines of a new store, once all of them are ready for it.
    pub(super) fn ready_initial_members(&mut self) -> Option<Vec<String>> {
        self.prune_spares();
        self.prepare_spares();
        self.provision();
        let spares: Vec<_> = self.records(Role::is_spare).into_iter().map(|(name, _)| name).collect();
        if let Some(obstacle) = &self.seen.cannot_bootstrap {
            self.plan.wait.take_if(|earlier| matches!(earlier, Wait::MachineNotReady { .. }));
            self.wait(Wait::blocked(obstacle));
            return None;
        }
        if let Some(machine) = spares.iter().find(|name| self.settled(name).is_none()) {
            let cause = self.trouble(machine);
            self.wait(Wait::MachineNotReady { machine: machine.clone(), cause });
            return None;
        }
        (spares.len() == self.intent.replicas).then_some(spares)
    }

    fn permit_initial_members(&mut self, spares: &[String]) {
        let id = self.plan.membership.next();
        let token = format!("{}-{id}", self.plan.membership.instance);
        let permit = Permit { id, members: spares.to_vec(), founding_token: Some(token), ..Permit::default() };
        let now = self.seen.now;
        for name in spares {
            self.update(name, |record| {
                (record.role, record.since) = (Role::Initial, now);
                record.order.permit = Some(permit.clone());
            });
        }
        self.note(Reason::Founding, format!("starting a new store on {}", spares.join(", ")));
        self.wait(Wait::Bootstrapping { detail: String::new() });
    }

    fn await_election(&mut self) {
        let initial_members = self.records(|role| role == Role::Initial);
        let formed = initial_members
            .iter()
            .find_map(|(name, _)| self.settled(name)?.etcd.as_ref().filter(|etcd| etcd.view.is_some()));
        let restoring = self.intent.wishes.restore_from.is_some();
        if let Some(etcd) = formed.filter(|_| !restoring) {
            self.plan.membership.cluster = Some(etcd.cluster);
            self.plan.membership.failures = None;
            return self.note(Reason::Founded, format!("the store has formed, with ID {}", etcd.cluster));
        }
        let hopeless = restoring
            || initial_members.iter().any(|(name, record)| {
                self.is_doomed(name, record)
                    || record.order.process != self.intent.process
                    || self.settled(name).is_some_and(|report| report.data == Data::Lost)
                    || (self.report(name).is_none() && self.elapsed(record.since, self.intent.join_timeout))
            });
        let troubled =
            initial_members.iter().find(|(name, _)| self.report(name).is_none_or(|report| report.problem.is_some()));
        let detail = troubled.map(|(name, _)| format!("; {name}: {}", self.trouble(name)));
        self.wait(Wait::Bootstrapping { detail: detail.unwrap_or_default() });
        if hopeless {
            let now = self.seen.now;
            for (name, _) in initial_members {
                self.update(&name, |record| record.stand_down(Role::Spare, now));
            }
            self.warn(Reason::FoundingRestarted, "the new store did not form; starting again".into());
        }
    }
}
