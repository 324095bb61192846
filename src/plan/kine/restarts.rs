//! Moving kine's instances to a new release, database Secret or trust, and rebooting them.

use crate::{
    plan::{Planner, Turn, Wait},
    protocol::{Process, View},
    state::{
        MachineState, Role,
        work::{Task, Work},
    },
};

impl Planner<'_> {
    fn note_revision(&mut self) {
        self.plan.membership.revision_before_restart = self.plan.view.as_ref().map(|view| view.revision);
    }

    /// An instance that does not serve has no clients to lose, and new settings may be its cure.
    pub(super) fn restart_failed(&mut self) -> Turn {
        let is_due = |(name, record): &(String, MachineState)| {
            self.plan.membership.work.as_ref().is_none_or(|work| work.machine == *name)
                && !self.plan.healthy.contains(name)
                && self.report(name).is_some()
                && self.wanted_process(&record.order.process) != record.order.process
        };
        let Some((machine, record)) = self.records(Role::is_voter).into_iter().find(is_due) else {
            return Turn::Free;
        };
        self.start(Work::new(&machine, Task::Restart));
        match record.fallback {
            // The settings that it leaves now have never worked.
            Some(proven) => self.update(&machine, |record| {
                let proven = Process { trust: record.order.process.trust.clone(), ..proven };
                record.fallback = (proven != record.order.process).then_some(proven);
            }),
            None => self.note_revision(),
        }
        Turn::Taken
    }

    pub(super) fn renew(&mut self, view: &View) -> Turn {
        self.take_up_requests();
        if self.refusal().is_none() {
            self.plan.membership.rejected = None;
        }
        let voters = self.records(Role::is_voter);
        if voters.len() != self.plan.healthy.len() {
            return Turn::Free;
        }
        if let Some((name, _)) = voters.iter().find(|(name, _)| self.settled(name).is_none()) {
            self.wait(Wait::AgentOutOfStep { machine: name.clone(), cause: self.trouble(name) });
            return Turn::Taken;
        }
        let is_staged = self.stage();
        if let Some((name, _)) = voters.iter().find(|(name, r)| is_staged && self.can_restart(name, r, view)) {
            let turn = self.begin(name, Task::Restart);
            // Noting it in a round that only waits would change the membership with every write.
            if self.plan.membership.work.is_some() {
                self.note_revision();
            }
            return turn;
        }
        self.follow_requests(view)
    }
}
