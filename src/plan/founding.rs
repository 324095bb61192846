//! First boot: all members start at once.
//!
//! Until the cluster ID is stored, no target is registered and no client certificate is issued, so
//! a store that fails to form holds nothing and can be started again.

use super::{Planner, Role, Wait};
use crate::protocol::{Data, Permit};

impl Planner<'_> {
    pub(super) fn found(&mut self) {
        self.plan.ledger.reboot.clone_from(&self.intent.reboot);
        if self.records(|role| role == Role::Founder).is_empty() {
            self.gather_founders();
        } else {
            self.await_election();
        }
    }

    fn gather_founders(&mut self) {
        self.prune_spares();
        self.prepare_spares();
        self.provision();
        let spares: Vec<_> = self.records(Role::is_spare).into_iter().map(|(name, _)| name).collect();
        if let Some(obstacle) = &self.seen.cannot_found {
            self.plan.wait.take_if(|earlier| matches!(earlier, Wait::MachineNotReady { .. }));
            return self.wait(Wait::blocked(obstacle));
        }
        if let Some(machine) = spares.iter().find(|name| self.settled(name).is_none()) {
            let cause = self.trouble(machine);
            return self.wait(Wait::MachineNotReady { machine: machine.clone(), cause });
        }
        if spares.len() != self.intent.replicas {
            return;
        }
        let id = self.plan.ledger.next();
        let token = format!("{}-{id}", self.plan.ledger.instance);
        let permit = Permit { id, members: spares.clone(), founding_token: Some(token), ..Permit::default() };
        let now = self.seen.now;
        for name in &spares {
            self.update(name, |record| {
                (record.role, record.since) = (Role::Founder, now);
                record.order.permit = Some(permit.clone());
            });
        }
        self.note("Founding", format!("starting a new store on {}", spares.join(", ")));
        self.wait(Wait::Founding { detail: String::new() });
    }

    fn await_election(&mut self) {
        let founders = self.records(|role| role == Role::Founder);
        let formed =
            founders.iter().find_map(|(name, _)| self.settled(name)?.etcd.as_ref().filter(|etcd| etcd.view.is_some()));
        if let Some(etcd) = formed {
            self.plan.ledger.cluster = Some(etcd.cluster);
            self.plan.ledger.failures = None;
            return self.note("Founded", format!("the store has formed, with ID {}", etcd.cluster));
        }
        let hopeless = founders.iter().any(|(name, record)| {
            self.is_doomed(name, record)
                || record.order.process != self.intent.process
                || self.settled(name).is_some_and(|report| report.data == Data::Lost)
                || (self.report(name).is_none() && self.elapsed(record.since, self.intent.join_timeout))
        });
        let troubled =
            founders.iter().find(|(name, _)| self.report(name).is_none_or(|report| report.problem.is_some()));
        let detail = troubled.map(|(name, _)| format!("; {name}: {}", self.trouble(name)));
        self.wait(Wait::Founding { detail: detail.unwrap_or_default() });
        if hopeless {
            let now = self.seen.now;
            for (name, _) in founders {
                self.update(&name, |record| record.stand_down(Role::Spare, now));
            }
            self.warn("FoundingRestarted", "the new store did not form; starting again".into());
        }
    }
}
