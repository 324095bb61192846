//! A store of kine instances. They hold no data and form no quorum: a spare starts kine, and counts
//! as a voter from the moment that it serves a read from the database.

mod database;
mod restarts;
#[cfg(test)]
mod tests;

use super::{Planner, Wait};
use crate::{
    api::Reason,
    domain::ClusterId,
    protocol::{Permit, Report},
    state::Role,
};

/// What kine gives as its cluster's ID.
const CLUSTER: ClusterId = ClusterId(0);

impl Planner<'_> {
    pub(super) fn is_kine(&self) -> bool {
        self.intent.process.release.version.is_kine()
    }

    /// The order of the stages is their priority, for acting and for the reason that is shown.
    pub(super) fn keep_instances(&mut self) {
        // Instances that a stale membership did not know of come in as spares do.
        if !std::mem::take(&mut self.plan.membership.takeover.sources).is_empty() {
            self.plan.membership.cluster = Some(CLUSTER);
        }
        if let Some(obstacle) = &self.intent.no_database {
            self.wait(Wait::blocked(obstacle));
        }
        self.guard_database();
        self.watch_restarts(None);
        self.find_serving();
        self.time_failures();
        self.prune_spares();
        self.start_spares();

        let view = self.plan.view.clone();
        self.watch_work(view.as_ref());
        self.replace_failed();
        if let Some(view) = &view {
            self.publish();
            let _ = self
                .restart_failed()
                .or_else(|| self.advance_work(view))
                .or_else(|| self.shrink(view))
                .or_else(|| self.renew(view))
                .or_else(|| self.move_into_filter());
        } else {
            self.plan.membership.work.take_if(|work| work.started.is_none());
            let _ = self.restart_failed();
            self.wait_for_database();
        }
        if let Some(refusal) = self.refusal() {
            self.wait(refusal);
        }
        if let Some((machine, _)) = self.records(Role::is_spare).pop() {
            self.wait(Wait::MachineNotReady { cause: self.trouble(&machine), machine });
        }
        self.provision();
        if let Some(view) = &view {
            self.choose_targets(view);
        }
    }

    /// An instance whose new settings are still on trial may be reading from the wrong database.
    fn find_serving(&mut self) {
        let serving = self
            .each(Role::is_voter)
            .filter(|(name, r)| r.fallback.is_none() && !r.order.closed && self.is_healthy(name));
        self.plan.healthy = serving.map(|(name, _)| name.clone()).collect();
        let views = self.plan.healthy.iter().filter_map(|name| self.own_view(name));
        self.plan.view = views.max_by_key(|view| view.revision).cloned();
    }

    /// Time without the database says nothing about one machine, so every clock starts again.
    fn time_failures(&mut self) {
        let (now, is_up) = (self.seen.now, self.plan.view.is_some());
        for (name, _) in self.records(Role::is_voter) {
            let failing = is_up && !self.plan.healthy.contains(&name);
            self.update(&name, |r| r.failing_since = failing.then(|| r.failing_since.unwrap_or(now)));
        }
        let membership = &mut self.plan.membership;
        if !is_up {
            membership.leaderless_since.get_or_insert(now);
        } else if membership.leaderless_since.take().is_some() {
            membership.machines.values_mut().filter(|r| r.role.is_spare()).for_each(|record| record.since = now);
            membership.work.iter_mut().for_each(|work| work.started = work.started.and(Some(now)));
        }
    }

    fn start_spares(&mut self) {
        if self.plan.membership.cluster.is_none() {
            self.take_up_requests();
            if let Some(obstacle) = &self.seen.cannot_bootstrap {
                return self.wait(Wait::blocked(obstacle));
            }
        }
        if self.intent.no_database.is_some() {
            return;
        }
        self.prepare_spares();
        for (name, record) in self.records(Role::is_spare) {
            let is_refused = self.refusal().is_some() && self.intent.is_met_by(&record.order.process);
            let Some(report) = self.settled(&name).filter(|_| !is_refused && !record.order.closed) else { continue };
            if record.order.permit.is_none() {
                let permit = Permit { id: self.plan.membership.next(), ..Permit::default() };
                self.update(&name, |record| record.order.permit = Some(permit));
            } else {
                self.promote(&name, report);
            }
        }
    }

    fn promote(&mut self, name: &str, report: &Report) {
        let Some(status) = report.etcd.as_ref().filter(|status| status.view.is_some()) else { return };
        let now = self.seen.now;
        self.update(name, |record| (record.role, record.since) = (Role::Voter(status.member), now));
        (self.plan.membership.cluster, self.plan.membership.failures) = (Some(CLUSTER), None);
        self.note(Reason::InstanceStarted, format!("kine serves on machine {name}"));
        self.find_serving();
    }

    /// One at a time, and only while another instance shows that the database is not at fault.
    fn replace_failed(&mut self) {
        for (machine, record) in self.records(Role::is_voter) {
            if self.plan.healthy.contains(&machine) {
                continue;
            }
            if self.is_gone(&machine, &record) || self.seen.witness.terminated.contains(&machine) {
                self.remove_instance(&machine, "its host is gone or going");
            } else if let Some(since) = record.failing_since.filter(|_| !self.is_worked_on(&machine)) {
                let (cause, grace) = (self.trouble(&machine), self.intent.grace);
                let can_replace = self.seen.cannot_provision.is_none() && !self.is_stopped();
                if !self.elapsed(since, grace) {
                    let deadline = since.saturating_add(grace).unwrap_or(since);
                    self.wait(Wait::MemberUnhealthy { machine, cause, deadline });
                } else if self.count(Role::is_voter) + usize::from(can_replace) > self.intent.replicas {
                    self.remove_instance(&machine, &cause);
                    self.wait(Wait::RemovingFailed { machine, cause });
                } else if let Some(obstacle) = &self.seen.cannot_provision {
                    self.wait(Wait::blocked(obstacle));
                }
            }
        }
    }

    pub(super) fn remove_instance(&mut self, machine: &str, cause: &str) {
        self.plan.membership.work.take_if(|work| work.machine == machine);
        self.plan.healthy.remove(machine);
        self.retire(machine);
        self.note(Reason::InstanceRemoved, format!("machine {machine} is deleted: {cause}"));
    }

    fn wait_for_database(&mut self) {
        let voters = self.records(Role::is_voter);
        let detail: Vec<_> = voters.iter().map(|(name, _)| format!("{name}: {}", self.trouble(name))).collect();
        let detail = detail.join("; ");
        if voters.iter().any(|(name, _)| self.report(name).is_some()) {
            let refusal = self.refusal().map(|refusal| format!(". Also, {refusal}")).unwrap_or_default();
            let message = format!(
                "no instance of kine can read from the database, so none is replaced; mend the database or its \
                 Secret. {detail}{refusal}"
            );
            self.wait(Wait::Blocked { reason: Reason::DatabaseUnavailable, message });
        } else if !voters.is_empty() {
            self.wait(Wait::OutOfSight { detail });
        }
    }
}
