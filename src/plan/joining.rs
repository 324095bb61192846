//! Adding members: one learner at a time, promoted once it has caught up.

use super::{Planner, Turn, Wait, majority};
use crate::{
    api::Reason,
    domain::{MemberId, peer_url},
    protocol::{Operation, Permit, View},
    state::{MachineState, Role},
};

impl Planner<'_> {
    /// Has spares download the release that they would join on.
    pub(super) fn prepare_spares(&mut self) {
        let process = self.joining_process();
        for (name, _) in self.records(Role::is_spare) {
            self.update(&name, |record| record.order.process = process.clone());
        }
    }

    pub(super) fn join(&mut self, view: &View) -> Turn {
        self.prepare_spares();
        if let Some((name, record)) = self.records(Role::is_learner).first() {
            return self.guide_learner(name, record, view);
        }
        let spares = self.records(Role::is_spare);
        let Some((machine, _)) = spares.iter().find(|(name, _)| self.settled(name).is_some()) else {
            if let Some((machine, _)) = spares.first() {
                self.wait(Wait::MachineNotReady { machine: machine.clone(), cause: self.trouble(machine) });
            }
            return Turn::Free;
        };
        let (operation, stage) = if view.downgrading {
            (Operation::CancelDowngrade, "pausing the downgrade, during which nothing can join")
        } else {
            (Operation::AddLearner { peer_url: peer_url(machine) }, "adding it as a learner")
        };
        self.wait(Wait::Joining { machine: machine.clone(), stage: stage.into() });
        let voters = self.count(Role::is_voter);
        if voters > 1 && self.plan.healthy.len() < majority(voters + 1) {
            return Turn::Taken;
        }
        self.ask_etcd(view, None, operation)
    }

    /// etcd has given the machine a member ID: let it start.
    pub(super) fn admit(&mut self, name: &str, member: MemberId) {
        let permit = Permit { id: self.plan.membership.next(), ..Permit::default() };
        let now = self.seen.now;
        self.update(name, |record| {
            (record.role, record.since) = (Role::Learner(member), now);
            record.order.permit = Some(permit);
        });
        self.list_members(name);
        self.note(Reason::LearnerAdded, format!("machine {name} joins as learner {member}"));
    }

    /// etcd refuses a joiner whose list of members is not the store's.
    fn list_members(&mut self, learner: &str) {
        let members = self.records(|role| role.member().is_some()).into_iter().map(|(name, _)| name);
        self.update(learner, |record| {
            if let Some(permit) = &mut record.order.permit {
                permit.members = members.collect();
            }
        });
    }

    fn guide_learner(&mut self, name: &str, record: &MachineState, view: &View) -> Turn {
        let Some(member) = record.role.member() else { return Turn::Free };
        self.list_members(name);
        let answers = self.settled(name).and_then(|report| report.etcd.as_ref());
        let answers = answers.is_some_and(|etcd| etcd.member == member);
        let stage = if answers { "it is catching up".into() } else { self.trouble(name) };
        self.wait(Wait::Joining { machine: name.into(), stage: stage.clone() });

        let overdue = self.elapsed(record.since, self.intent.join_timeout);
        let counted = self
            .plan
            .membership
            .failures
            .as_ref()
            .is_some_and(|failures| failures.last.duration_since(record.since) >= self.intent.join_timeout);
        let unwanted = self.is_doomed(name, record)
            || self.count(Role::is_voter) >= self.machine_budget()
            || self.bad_data(name, view).is_some();
        if overdue && !unwanted && !counted {
            self.count_failure(record, format!("{name}: {stage}"));
        }
        if unwanted || overdue {
            // Its machine stays until etcd has let it go: a promotion may not have shown yet.
            return self.ask_etcd(view, None, Operation::Remove { member });
        }
        if view.downgrading {
            return self.ask_etcd(view, None, Operation::CancelDowngrade);
        }
        if answers && !self.is_cut_off(name) {
            return self.ask_etcd(view, None, Operation::Promote { member });
        }
        Turn::Taken
    }

    /// etcd promotes a learner that was cut off after it caught up, which can cost quorum.
    fn is_cut_off(&self, learner: &str) -> bool {
        self.report(learner)
            .is_some_and(|report| self.plan.healthy.iter().all(|voter| report.peers.get(voter) == Some(&false)))
    }
}
