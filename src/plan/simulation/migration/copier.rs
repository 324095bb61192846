//! A copier makes one call a second on the last order that it got, so one that is out of touch goes on as a zombie.

use super::{
    Sabotage, World,
    stores::{Replica, Verdict},
};
use crate::{
    domain::{MemberId, ports, url_at},
    protocol::{CopyReport, Copying, Goal, Member, Operation, Stand},
};

/// Where a copier is between two calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Finding,
    Unreachable,
    Stalled,
    Following,
    InStep,
    Raising,
    Draining,
    Opening,
    Opened,
    Abandoning,
    Lifting,
    Abandoned,
}

impl World {
    pub fn run_copier(&mut self, name: &str, order: &Copying) {
        let attempt: u64 = order.key.rsplit('/').next().unwrap().parse().unwrap();
        let stage = self.call(name, order, attempt).unwrap_or(Stage::Stalled);
        let (host, cause) = (self.hosts.get_mut(name).unwrap(), String::new());
        host.stage = stage;
        let first =
            || CopyReport { key: order.key.clone(), stand: Stand::Preparing, members: Vec::new(), stranger: None };
        let report = host.copy.get_or_insert_with(first);
        report.stand = match stage {
            Stage::Unreachable => Stand::Unreachable { cause },
            Stage::Stalled => Stand::Stalled { cause },
            Stage::InStep => Stand::InStep,
            Stage::Opened => Stand::Open,
            Stage::Abandoned => Stand::Abandoned { cause },
            _ => return,
        };
        if stage == Stage::InStep {
            report.members.clone_from(&self.copies[&attempt].members);
        }
    }

    /// Makes the copier's next call. `None` if that fails.
    fn call(&mut self, name: &str, order: &Copying, attempt: u64) -> Option<Stage> {
        let (stage, reached) = (self.hosts[name].stage, self.hosts[name].reached);
        let (goal, verdict) = (order.goal?, self.verdict(attempt, name));
        let lands = goal == Goal::Verify && order.landing.is_some() && !self.copies.contains_key(&attempt);
        Some(match stage {
            Stage::Finding | Stage::Unreachable | Stage::Stalled if lands => {
                let address = order.landing.filter(|_| self.source_serves() && self.fences.is_empty())?;
                let landing =
                    Member { id: MemberId(0), peer_url: url_at(address, ports::LANDING_PEER), learner: false };
                self.snapshot(attempt, order.key.clone(), vec![(landing, name.to_owned())]);
                Stage::Finding
            }
            Stage::Finding | Stage::Unreachable | Stage::Stalled => match verdict {
                None => Stage::Unreachable,
                Some(Verdict::Open) => Stage::Opened,
                Some(Verdict::Pending) if goal != Goal::Abandon => {
                    self.hosts.get_mut(name)?.reached = self.copies[&attempt].writes.len();
                    Stage::Following
                }
                Some(_) if self.has(Sabotage::LiftsUnabandoned) => Stage::Lifting,
                Some(_) => Stage::Abandoning,
            },
            Stage::Following | Stage::InStep | Stage::Raising | Stage::Draining | Stage::Lifting
                if !self.source_serves() =>
            {
                return None;
            }
            Stage::Following | Stage::InStep | Stage::Draining => {
                // Without a change to apply, it learns nothing of what others have done to the copy.
                if reached < self.source.len() {
                    match verdict? {
                        Verdict::Pending => self.copies.get_mut(&attempt)?.writes.clone_from(&self.source),
                        Verdict::Diverged => return Some(Stage::Abandoning),
                        Verdict::Open | Verdict::Abandoned => return None,
                    }
                    self.hosts.get_mut(name)?.reached = self.source.len();
                }
                match (stage, goal) {
                    (Stage::Draining, _) => Stage::Opening,
                    (_, Goal::Switch) if self.has(Sabotage::OpensUnfenced) => Stage::Opening,
                    (_, Goal::Switch) => Stage::Raising,
                    _ if order.is_leaving && verdict.is_none() => return None,
                    _ => {
                        order.operation.iter().for_each(|operation| self.operate(attempt, operation));
                        Stage::InStep
                    }
                }
            }
            Stage::Raising => {
                self.fences.insert(order.fence);
                if self.has(Sabotage::OpensUndrained) { Stage::Opening } else { Stage::Draining }
            }
            Stage::Opening => {
                let is_next = |copy: &&mut Replica| verdict == Some(Verdict::Pending) && copy.writes.len() == reached;
                self.copies.get_mut(&attempt).filter(is_next)?.verdict = Verdict::Open;
                Stage::Opened
            }
            Stage::Abandoning if verdict? == Verdict::Open => Stage::Opened,
            Stage::Abandoning => {
                self.copies.get_mut(&attempt)?.verdict = Verdict::Abandoned;
                Stage::Lifting
            }
            Stage::Lifting => {
                self.fences.remove(&order.fence);
                Stage::Abandoned
            }
            Stage::Opened | Stage::Abandoned => stage,
        })
    }

    /// etcd adds a member only while all voters run and none learns, and makes no change that would cost its quorum.
    fn operate(&mut self, attempt: u64, operation: &Operation) {
        let (before, id) = (&self.copies[&attempt], MemberId(self.clock.now.into()));
        let mut copy = before.clone();
        let is_whole = before.members.iter().all(|(member, name)| !member.learner && self.runs(before, name));
        let is_new = |url: &str| before.members.iter().all(|(member, _)| member.peer_url != url);
        match operation {
            Operation::AddLearner { peer_url } if is_whole && is_new(peer_url) => {
                copy.members.push((Member { id, peer_url: peer_url.clone(), learner: true }, String::new()));
            }
            Operation::Promote { member } => {
                let ready = copy.members.iter_mut().filter(|(one, name)| one.id == *member && self.runs(before, name));
                ready.for_each(|(one, _)| one.learner = false);
            }
            Operation::Remove { member } => copy.members.retain(|(one, _)| one.id != *member),
            _ => {}
        }
        if self.has_stacked_quorum(&copy) {
            self.copies.insert(attempt, copy);
        }
    }
}
