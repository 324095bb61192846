//! Planned disruption of one healthy member: it leaves the endpoint, hands over leadership, and
//! only then is removed, restarted, rebooted or defragmented.

use jiff::SignedDuration;

use super::{Endpoint, Planner, Step, Turn, Wait};
use crate::{
    api::Reason,
    protocol::{Operation, Process, View, WITH_RESTARTS},
    state::{
        Role,
        work::{Clients, Task, Work},
    },
};

/// Longer than an agent takes to stop etcd and the gateway.
const LONGEST_FAREWELL: SignedDuration = SignedDuration::from_secs(35);
const FAREWELL: &str = "it is restarting, which sends its clients elsewhere";

impl Planner<'_> {
    pub(super) fn is_worked_on(&self, machine: &str) -> bool {
        self.plan.membership.work.as_ref().is_some_and(|w| w.machine == machine && w.started.is_some())
    }

    /// A full store takes no writes, so waiting for the endpoint would only prolong that.
    pub(super) fn drains(&self, task: Task) -> bool {
        task == Task::Remove || !self.is_full()
    }

    pub(super) fn can_cycle(&self, machine: &str) -> bool {
        self.settled(machine).is_some_and(|report| report.protocol >= WITH_RESTARTS)
    }

    /// Whether a member can move its clients by stopping, at no cost to the store. An NLB has cut them by then.
    fn can_send_away(&self, machine: &str) -> bool {
        let is_spared = self.count(Role::is_voter) > 2 && !self.is_full();
        is_spared && self.can_cycle(machine) && !self.is_kine() && !self.intent.slow_targets
    }

    /// Why the store could not do without `machine` now.
    pub(super) fn objection(&self, machine: &str, task: Task) -> Option<Wait> {
        if let (Task::Remove, Ok(Endpoint { uninformed: Some(cause), .. })) = (task, &self.seen.endpoint) {
            return Some(Wait::EndpointNotReady { cause: cause.clone() });
        }
        for (name, _) in self.each(Role::is_voter).filter(|(name, _)| *name != machine) {
            if !self.plan.healthy.contains(name) || self.settled(name).is_none() {
                return Some(Wait::AgentOutOfStep { cause: self.trouble(name), machine: name.clone() });
            }
            match &self.seen.endpoint {
                _ if !self.drains(task) => {}
                Ok(endpoint) if endpoint.healthy.contains(name) => {}
                Ok(_) => {
                    let cause = format!("it does not yet find {name} healthy");
                    return Some(Wait::EndpointNotReady { cause });
                }
                Err(cause) => return Some(Wait::EndpointNotReady { cause: cause.clone() }),
            }
        }
        None
    }

    pub(super) fn begin(&mut self, machine: &str, task: Task) -> Turn {
        if let Some(wait) = self.objection(machine, task) {
            self.wait(wait);
        } else {
            let clients = if self.can_send_away(machine) { Clients::Staying } else { Clients::Cut };
            let work = Work { clients, ..Work::new(machine, task) };
            self.say(&work, "it is leaving the endpoint".into());
            self.plan.membership.work = Some(work);
        }
        Turn::Taken
    }

    fn say(&mut self, work: &Work, stage: String) {
        let (reason, doing) = work.task.words();
        self.wait(Wait::Working { reason, doing, machine: work.machine.clone(), stage });
    }

    /// Ends work that is done, has failed or is no longer safe. Runs without quorum too, because a
    /// lone member has none while it restarts.
    pub(super) fn watch_work(&mut self, view: Option<&View>) {
        let Some(work) = self.plan.membership.work.clone() else { return };
        let name = &work.machine;
        let Some(started) = work.started else {
            let all_well = self.count(Role::is_voter) == self.plan.healthy.len();
            if view.is_some_and(|view| !all_well || !self.is_still_wanted(&work, view)) {
                self.plan.membership.work = None;
            }
            return;
        };
        if work.clients == Clients::Leaving && self.is_back(name) {
            self.plan.membership.work = Some(Work { started: None, clients: Clients::Gone, ..work });
            return;
        }
        if self.is_back(name) {
            return self.end_work(&work);
        }
        let answers = self.report(name).is_some();
        let lone = self.count(Role::is_voter) == 1;
        // Without quorum, silence says nothing about this one machine.
        let vanished = view.is_some()
            && !answers
            && (self.plan.membership.machines.get(name).is_none_or(|r| self.is_gone(name, r))
                || (work.task != Task::Reboot && self.elapsed(started, self.intent.grace)));
        // A member that waits for quorum is not slow by its own fault.
        let overdue = (view.is_some() || (lone && answers)) && self.elapsed(started, self.intent.join_timeout);
        if vanished || self.is_crashing(name) || (overdue && !self.fall_back(name, view)) {
            // From here on the member is treated like any other that has failed.
            self.plan.membership.work = None;
        } else if lone && (answers || !self.elapsed(started, self.intent.grace)) {
            self.say(&work, self.trouble(name));
        }
    }

    fn end_work(&mut self, Work { machine, task, .. }: &Work) {
        self.plan.membership.work = None;
        if *task == Task::Defragment {
            let failure = self.report(machine).and_then(|report| report.problem.clone());
            failure.iter().for_each(|cause| self.warn(Reason::Defragmenting, format!("member {machine}: {cause}")));
            self.update(machine, |record| record.defrag_failure = failure);
        } else if *task == Task::Reboot
            && let Some(cause) = self.report(machine).and_then(|report| report.reboot_failure.as_ref())
        {
            self.warn(Reason::RebootingMember, format!("member {machine}: its machine has not rebooted: {cause}"));
        }
    }

    /// A member that is to be removed need only have stopped, and need not come back.
    fn is_underway(&mut self, work: &Work) -> bool {
        work.started.is_some_and(|started| {
            work.task != Task::Remove
                || !self.must_shrink()
                || !(self.settled(&work.machine).is_some() || self.elapsed(started, LONGEST_FAREWELL))
        })
    }

    pub(super) fn advance_work(&mut self, view: &View) -> Turn {
        let Some(work) = self.plan.membership.work.clone() else { return Turn::Free };
        let name = &work.machine;
        let voters = self.records(Role::is_voter);
        let member = self.plan.membership.machines.get(name).and_then(|record| record.role.member());
        if self.is_underway(&work) {
            let is_farewell = work.clients == Clients::Leaving;
            self.say(&work, if is_farewell { FAREWELL.into() } else { self.trouble(name) });
        } else if let Some(wait) = self.objection(name, work.task) {
            self.wait(wait);
        } else if voters.len() > 1
            && self.drains(work.task)
            && self.seen.endpoint.iter().any(|e| e.registered.contains(name))
        {
            self.say(&work, "it is leaving the endpoint".into());
        } else if voters.len() > 1 && member == Some(view.leader) && self.own_view(name).is_some() {
            self.say(&work, "it is handing over leadership".into());
            let others = voters.iter().filter(|(other, _)| other != name);
            let heir = others.min_by_key(|(other, record)| (self.is_doomed(other, record), record.born));
            if let Some(to) = heir.and_then(|(_, record)| record.role.member()) {
                let (members, operation) = (view.members.clone(), Operation::MoveLeader { to });
                self.plan.steps.push(Step::Etcd { via: name.clone(), members, operation });
            }
        } else if matches!((work.task, work.clients), (Task::Remove | Task::Defragment, Clients::Staying))
            && self.can_send_away(name)
        {
            self.say(&work, FAREWELL.into());
            self.update(name, |record| record.order.restarts += 1);
            self.plan.membership.work = Some(Work { started: Some(self.seen.now), clients: Clients::Leaving, ..work });
        } else if work.task == Task::Remove && self.is_kine() {
            self.remove_instance(name, "it has left the endpoint");
        } else if let (Task::Remove, Some(member)) = (work.task, member) {
            self.say(&work, "it is leaving the store".into());
            return self.ask_etcd(view, Some(name), Operation::Remove { member });
        } else {
            self.say(&work, "its agent is setting it up".into());
            self.start(work);
        }
        Turn::Taken
    }

    pub(super) fn start(&mut self, work: Work) {
        let name = work.machine.clone();
        let Some(current) = self.plan.membership.machines.get(&name).map(|r| r.order.process.clone()) else {
            return;
        };
        let wanted = self.wanted_process(&current);
        let (now, reclaim) = (self.seen.now, self.plan.membership.reclaim);
        self.update(&name, |record| match work.task {
            Task::Restart => {
                let old = Process { trust: wanted.trust.clone(), ..current };
                record.fallback = (old != wanted).then_some(old);
                record.order.closed |= wanted.database != record.order.process.database;
                (record.order.process, record.order.staged, record.restart_due) = (wanted, None, false);
            }
            Task::Cycle => (record.order.restarts, record.restart_due) = (record.order.restarts + 1, false),
            Task::Reboot => (record.order.reboots, record.reboot_due) = (record.order.reboots + 1, false),
            Task::Defragment => {
                record.order.defrag.count += 1;
                record.order.defrag.compact_to = reclaim.map(|reclaim| reclaim.revision);
                (record.defragmented, record.defrag_due) = (Some(now), false);
                record.defrag_failure = Some("the member did not come back from it in time".into());
            }
            Task::Remove => {}
        });
        let (reason, doing) = work.task.words();
        self.note(reason, format!("{doing} member {name}"));
        self.plan.membership.work = Some(Work { started: Some(now), ..work });
    }
}

impl Task {
    fn words(self) -> (Reason, &'static str) {
        match self {
            Self::Remove => (Reason::RemovingMember, "removing"),
            Self::Restart | Self::Cycle => (Reason::RestartingMember, "restarting"),
            Self::Reboot => (Reason::RebootingMember, "rebooting"),
            Self::Defragment => (Reason::Defragmenting, "defragmenting"),
        }
    }
}
