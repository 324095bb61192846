//! What the reports say about the store, and who belongs behind the endpoint.

use jiff::SignedDuration;

use super::{Planner, Wait, majority};
use crate::{
    api::Reason,
    domain::{DATA_DIR, peer_url},
    protocol::{Alarm, AlarmKind, Data, View},
    state::{MachineState, Role, work::Task},
};

/// A blip must not change DNS records, or what each proxy holds.
const TARGET_GRACE: SignedDuration = SignedDuration::from_secs(5);

const REPORT_DELAY: SignedDuration = SignedDuration::from_millis(500);

impl<'a> Planner<'a> {
    /// The view from a machine's own etcd, if that is the member that we take it for.
    pub(super) fn own_view(&self, machine: &str) -> Option<&'a View> {
        let etcd = self.report(machine)?.etcd.as_ref()?;
        let role = self.plan.membership.machines.get(machine)?.role;
        let expected = role == Role::Initial || role.member() == Some(etcd.member);
        etcd.view.as_ref().filter(|_| expected && Some(etcd.cluster) == self.plan.membership.cluster)
    }

    /// Out of the manager's reach is not unhealthy: then the other members are asked.
    pub(super) fn is_healthy(&self, machine: &str) -> bool {
        if self.report(machine).is_some() {
            return self.own_view(machine).is_some();
        }
        let witnesses = self.plan.membership.machines.keys().filter(|name| self.own_view(name).is_some());
        witnesses.filter_map(|name| self.report(name)).any(|r| r.peers.get(machine) == Some(&true))
    }

    /// The newest view, if a majority of its voters is seen to be healthy. One report alone may
    /// be the last that its machine sent.
    pub(super) fn find_quorum(&mut self) -> Option<&'a View> {
        let membership = &self.plan.membership;
        let views = membership.machines.keys().filter_map(|name| self.own_view(name));
        let view = views.max_by_key(|view| view.index)?;
        let voters: Vec<_> = view.members.iter().filter(|member| !member.learner).collect();
        let healthy = membership
            .machines
            .keys()
            .filter(|name| voters.iter().any(|voter| voter.peer_url == peer_url(name)) && self.is_healthy(name));
        self.plan.healthy = healthy.cloned().collect();
        self.plan.view = Some(view.clone());
        let current = view.index >= self.plan.membership.seen_index;
        (current && self.plan.healthy.len() >= majority(voters.len())).then_some(view)
    }

    pub(super) fn wait_for_quorum(&mut self) {
        let voters = self.records(|role| role.is_voter() || role == Role::Initial);
        let detail = voters.iter().map(|(name, _)| format!("{name}: {}", self.trouble(name)));
        let detail = detail.collect::<Vec<_>>().join("; ");
        if voters.iter().all(|(name, _)| self.report(name).is_none()) {
            self.wait(Wait::OutOfSight { detail });
        } else if self.plan.view.is_some() {
            // A report that is merely newer is no news, and wakes nobody.
            self.elapsed(self.seen.now, REPORT_DELAY);
            return self.wait(Wait::Unconfirmed);
        } else {
            self.wait(Wait::NoQuorum { detail, needed: majority(voters.len()), voters: voters.len() });
        }
        // Time without quorum says nothing about one member, so its grace starts again.
        for (name, _) in voters {
            self.update(&name, |record| record.failing_since = None);
        }
    }

    /// Brings roles in line with etcd's member list.
    pub(super) fn follow_members(&mut self, view: &View) {
        let now = self.seen.now;
        for (name, record) in self.records(Role::is_live) {
            let listed = view.members.iter().find(|member| member.peer_url == peer_url(&name));
            // It has joined again since this membership was written, as its agent will tell once it can.
            if let Some(member) = listed.filter(|member| record.role.member().is_some_and(|id| id != member.id))
                && self.report(&name).is_none()
            {
                self.take_role(&name, member);
                continue;
            }
            let listed = listed.filter(|member| record.role.member().is_none_or(|id| id == member.id));
            match (record.role, listed) {
                (Role::Spare, Some(member)) if member.learner => self.admit(&name, member.id),
                (Role::Initial | Role::Learner(_), Some(member)) if !member.learner => {
                    self.update(&name, |r| (r.role, r.since) = (Role::Voter(member.id), now));
                    if record.role.is_learner() {
                        self.plan.membership.failures = None;
                        self.note(Reason::MemberPromoted, format!("member {name} is a voter"));
                    }
                }
                (Role::Initial | Role::Learner(_) | Role::Voter(_), None) => self.dismiss(&name, &record),
                _ => {}
            }
        }
        for (name, _) in self.records(Role::is_voter) {
            let healthy = self.plan.healthy.contains(&name);
            self.update(&name, |r| {
                r.failing_since = (!healthy).then(|| r.failing_since.unwrap_or(now));
                if let Some(permit) = r.order.permit.as_mut().filter(|_| healthy) {
                    permit.spent = true;
                }
            });
        }
    }

    /// A machine whose member is gone joins again if its agent is there, and otherwise is replaced.
    fn dismiss(&mut self, name: &str, record: &MachineState) {
        let work = self.plan.membership.work.take_if(|work| work.machine == name);
        let planned = work.is_some_and(|work| work.task == Task::Remove);
        let overdue = record.role.is_learner() && self.elapsed(record.since, self.intent.join_timeout);
        let reusable = !planned && !overdue && self.report(name).is_some_and(|report| !report.disk_full);
        let (role, fate) = if reusable {
            (Role::Spare, "its data is set aside if its machine joins again")
        } else {
            (Role::Retired, "its machine is deleted")
        };
        let now = self.seen.now;
        self.update(name, |record| record.stand_down(role, now));
        self.note(Reason::MemberRemoved, format!("member {name} has left the store; {fate}"));
    }

    /// Why a member's data cannot be used.
    pub(super) fn bad_data(&self, name: &str, view: &View) -> Option<&'static str> {
        let member = self.plan.membership.machines.get(name)?.role.member()?;
        if view.alarms.contains(&Alarm { member, kind: AlarmKind::Corrupt }) {
            return Some("etcd's hash check found that its data differs from the majority's");
        }
        (self.settled(name)?.data == Data::Lost).then_some("its data directory is empty")
    }

    pub(super) fn choose_targets(&mut self, view: &View) {
        let voters = self.records(Role::is_voter);
        let resting = self.plan.membership.work.as_ref().filter(|work| voters.len() > 1 && self.drains(work.task));
        let resting = resting.map(|work| work.machine.clone());
        for (name, record) in voters {
            let serving = resting.as_ref() != Some(&name)
                && self.bad_data(&name, view).is_none()
                && match record.failing_since {
                    Some(since) => record.serving && (self.intent.slow_targets || !self.elapsed(since, TARGET_GRACE)),
                    None => true,
                };
            self.update(&name, |record| record.serving = serving);
        }
    }

    /// Endpoints are published once an agent has read from this very store through each.
    pub(super) fn publish(&mut self) {
        if self.plan.membership.published {
            return;
        }
        let cluster = self.plan.membership.cluster;
        let reports = || self.seen.agents.values().flatten().filter(|r| !r.verified.is_empty());
        if reports().any(|r| r.verified.values().all(|result| result.as_ref().ok() == cluster.as_ref())) {
            self.plan.membership.published = true;
            return self.note(Reason::Published, "a read has gone through the endpoint".into());
        }
        let failure = reports().flat_map(|report| &report.verified).next();
        let cause = match (&self.seen.endpoint, failure) {
            (Err(cause), _) => cause.clone(),
            (_, Some((url, Err(error)))) => format!("no machine can read through {url}: {error}"),
            (_, Some((url, Ok(other)))) => format!("{url} leads to another store, with ID {other}"),
            (_, None) => "no machine has read through it yet".into(),
        };
        self.wait(Wait::EndpointNotReady { cause });
    }

    /// What is known of a machine that is not where it should be, for the operator.
    pub(super) fn trouble(&self, name: &str) -> String {
        let record = self.plan.membership.machines.get(name);
        let with_complaint = |cause: &str| match self.seen.machines.get(name).and_then(|m| m.complaint.as_ref()) {
            Some(complaint) => format!("{cause}; {complaint}"),
            None => cause.into(),
        };
        let report = match self.seen.agents.get(name) {
            Some(Ok(report)) => report,
            Some(Err(cause)) => return with_complaint(cause),
            None if record.is_some_and(|record| self.is_gone(name, record)) => {
                return "its Machine is gone".into();
            }
            None => return with_complaint("its Machine has no address yet"),
        };
        match (&report.problem, &report.etcd) {
            _ if report.disk_full && report.view().is_none() => format!("the disk of {DATA_DIR} is full"),
            (Some(problem), _) => problem.clone(),
            _ if record.is_some_and(MachineState::lacks_address) => self.outside_filter(name),
            _ if self.settled(name).is_none() => "its agent is carrying out a change".into(),
            (None, None) => "its agent answers, but etcd does not".into(),
            (None, Some(etcd)) if etcd.view.is_none() => "etcd answers, but serves no reads".into(),
            (None, Some(_)) => "etcd answers".into(),
        }
    }
}
