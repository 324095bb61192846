//! Choosing the next planned disruption.

use std::cmp::Reverse;

use super::{Planner, Turn, Wait};
use crate::{
    protocol::View,
    state::{
        MachineState, Role,
        work::{Task, Work},
    },
};

impl Planner<'_> {
    /// Whether a healthy voter is to leave: one too many, or one that must make room for its heir.
    pub(super) fn must_shrink(&self) -> bool {
        let (voters, replicas) = (self.count(Role::is_voter), self.intent.replicas);
        let doomed = self.each(Role::is_voter).any(|(name, record)| self.is_doomed(name, record));
        let can_replace = self.seen.cannot_provision.is_none() && !self.is_stopped();
        let make_room = !self.intent.surge && doomed && replicas >= 3 && can_replace;
        voters > replicas || (voters == replicas && make_room)
    }

    pub(super) fn shrink(&mut self, view: &View) -> Turn {
        let voters = self.records(Role::is_voter);
        // A member that has failed is the one to go, once its grace is over.
        if !self.must_shrink() || voters.len() != self.plan.healthy.len() {
            return Turn::Free;
        }
        let leaver = voters.iter().max_by_key(|(name, record)| {
            let domain = &record.failure_domain;
            (
                self.is_gone(name, record),
                self.seen.machines.get(name).is_some_and(|m| m.delete_first || m.remediate)
                    && (self.is_doomed(name, record) || voters.len() > self.machine_budget()),
                self.is_doomed(name, record),
                voters.iter().filter(|(_, other)| other.failure_domain == *domain).count(),
                record.role.member() != Some(view.leader),
                Reverse(record.born),
            )
        });
        leaver.map_or(Turn::Free, |(name, _)| self.begin(name, Task::Remove))
    }

    pub(super) fn take_up_requests(&mut self) {
        let (intent, membership) = (self.intent, &mut self.plan.membership);
        let is_new =
            |last: &mut String, value: &String| std::mem::replace(last, value.clone()) != *value && !value.is_empty();
        let reboot = is_new(&mut membership.reboot, &intent.reboot);
        let restart = is_new(&mut membership.restart, &intent.restart);
        let defrag = is_new(&mut membership.defragment, &intent.defragment) && !self.is_kine();
        for (name, _) in self.records(Role::is_voter) {
            self.update(&name, |record| {
                record.reboot_due |= reboot;
                // Removing the annotation takes the request back.
                record.restart_due = (record.restart_due || restart) && !intent.restart.is_empty();
                record.defrag_due = (record.defrag_due || defrag) && !intent.defragment.is_empty();
            });
        }
    }

    pub(super) fn follow_requests(&mut self, view: &View) -> Turn {
        if let Some(name) = self.leader_last(view, |record| record.reboot_due) {
            return self.begin(&name, Task::Reboot);
        }
        let Some(name) = self.leader_last(view, |record| record.restart_due) else { return Turn::Free };
        if !self.can_cycle(&name) {
            self.wait(Wait::AgentTooOld { machine: name });
            return Turn::Free;
        }
        self.begin(&name, Task::Cycle)
    }

    pub(super) fn maintain(&mut self, view: &View) -> Turn {
        self.take_up_requests();
        let voters = self.records(Role::is_voter);
        // Two voters lose quorum with either.
        if voters.len() == 2 || voters.len() != self.plan.healthy.len() {
            return Turn::Free;
        }
        if let Some((name, _)) = voters.iter().find(|(name, _)| self.settled(name).is_none()) {
            self.wait(Wait::AgentOutOfStep { machine: name.clone(), cause: self.trouble(name) });
            return Turn::Taken;
        }
        self.roll_settings(view)
            .or_else(|| self.move_into_filter())
            .or_else(|| self.follow_requests(view))
            .or_else(|| self.defragment(view))
    }

    pub(super) fn leader_last(&self, view: &View, due: impl Fn(&MachineState) -> bool) -> Option<String> {
        let due = self.each(Role::is_voter).filter(|(_, record)| due(record));
        due.min_by_key(|(_, record)| record.role.member() == Some(view.leader)).map(|(name, _)| name.clone())
    }

    /// Whether work that has not started still should: the spec may have changed meanwhile.
    pub(super) fn is_still_wanted(&self, work: &Work, view: &View) -> bool {
        let Some(record) = self.plan.membership.machines.get(&work.machine) else { return false };
        let voters = self.count(Role::is_voter);
        match work.task {
            // One that is held up would keep a full store from getting room.
            Task::Remove => {
                self.must_shrink() && !(self.is_full() && self.objection(&work.machine, work.task).is_some())
            }
            _ if (voters == 2 && !self.is_kine() && !self.is_full()) || self.settled(&work.machine).is_none() => false,
            Task::Restart => self.can_restart(&work.machine, record, view),
            Task::Cycle | Task::Reboot | Task::Defragment => true,
        }
    }
}
