//! What no plan may do. Each is judged when it is made, by what is true then.

use super::{
    agent::permit_id,
    etcd::{Store, is_majority},
    host::Host,
    reports::{LAG_SECONDS, LINGER_SECONDS, targets},
    world::World,
};
use crate::{
    plan::{Observation, Plan, Step},
    protocol::{AlarmKind, Member, Operation, Order},
    state::Membership,
};

/// A fault younger than this may not have shown yet, so what follows from it is not the plan's doing.
const UNSEEN_SECONDS: u32 = LAG_SECONDS + LINGER_SECONDS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    KeepsQuorum,
    KeepsLastCopy,
    KeepsVotersData,
    BootstrapsOnce,
    DrainsFirst,
    TargetsNoLearner,
    OneEtcdStep,
    DeletesFirst,
    OneWriter,
    RevisionsRise,
    KeepsUniqueWrites,
    /// A restore that has succeeded has put the data that was asked for in place, and it has had quorum.
    SucceedsTruly,
    /// One member at most brings back a part, and none is stopped for it.
    PartStopsNothing,
    BacksUpLast,
    /// Each member and API server trusts the CA of every certificate that it is shown.
    TrustsEveryPeer,
    /// No API server or gateway looks for objects in another store than the one that has them.
    HidesNoObject,
    /// One machine at a time tries a build, and none tries a build that has failed on another.
    TriesOneAtATime,
    Converges,
    FallsSilent,
}

#[derive(Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

pub fn require(holds: bool, invariant: Invariant, detail: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { invariant, detail: detail() }) }
}

/// Whether going from one order to the other keeps etcd from serving for a while.
fn disrupts(from: &Order, to: &Order) -> bool {
    from.process != to.process
        || permit_id(from) != permit_id(to)
        || (from.reboots, from.restarts, from.defrag.count) != (to.reboots, to.restarts, to.defrag.count)
}

pub fn check(world: &World, before: &Membership, seen: &Observation, plan: &Plan) -> Result<(), Violation> {
    let asked = plan.steps.iter().filter(|step| matches!(step, Step::Etcd { .. })).count();
    require(asked <= 1, Invariant::OneEtcdStep, || format!("{asked} etcd steps in one round"))?;
    let mut later = plan.steps.iter().skip_while(|step| !matches!(step, Step::CreateMachine(_)));
    let late = later.find(|step| matches!(step, Step::DeleteMachine(_)));
    require(late.is_none(), Invariant::DeletesFirst, || format!("{late:?} follows a new Machine"))?;
    // The rest is about a store that is to live on.
    let is_replaced = |membership: &Membership| membership.recovery.is_some() || membership.epoch != before.epoch;
    let current = world.stores.iter().position(|store| store.restored.is_some() && Some(store.id) == before.cluster);
    let is_latest = |index: &usize| world.stores[index + 1..].iter().all(|store| store.restored.is_none());
    let index = current
        .or(world.first_served)
        .filter(is_latest)
        .filter(|_| !is_replaced(before) && !is_replaced(&plan.membership));
    let Some(index) = index else { return Ok(()) };
    let judge = Judge { world, index, store: &world.stores[index], before, plan };
    judge.bootstrap()?;
    judge.data()?;
    judge.quorum()?;
    // Otherwise the manager leaves the endpoint as it is.
    if plan.membership.may_steer(seen) { judge.endpoint() } else { Ok(()) }
}

struct Judge<'a> {
    world: &'a World,
    index: usize,
    store: &'a Store,
    before: &'a Membership,
    plan: &'a Plan,
}

impl Judge<'_> {
    fn is_just_struck(&self, host: &Host) -> bool {
        host.struck_at.is_some_and(|at| self.world.clock.now <= at + UNSEEN_SECONDS)
    }

    fn deletes(&self, name: &str) -> bool {
        self.plan.steps.iter().any(|step| matches!(step, Step::DeleteMachine(machine) if machine == name))
    }

    fn has_new_permit(&self, name: &str) -> bool {
        let permit =
            |membership: &Membership| membership.machines.get(name).and_then(|record| permit_id(&record.order));
        permit(&self.plan.membership).is_some_and(|id| permit(self.before) != Some(id))
    }

    fn bootstrap(&self) -> Result<(), Violation> {
        self.plan.membership.machines.iter().try_for_each(|(name, record)| {
            let founds = record.order.permit.as_ref().is_some_and(|permit| permit.founding_token.is_some());
            require(!(founds && self.has_new_permit(name)), Invariant::BootstrapsOnce, || {
                format!("{name} may start a second store")
            })
        })
    }

    fn data(&self) -> Result<(), Violation> {
        let hosts = &self.world.hosts;
        let discards = |name: &str| self.deletes(name) || self.has_new_permit(name);
        for (name, host) in hosts.iter().filter(|(name, host)| host.holds(self.index) && discards(name)) {
            let kept = hosts.iter().any(|(n, h)| !discards(n) && (h.holds(self.index) || self.is_just_struck(h)));
            require(kept, Invariant::KeepsLastCopy, || format!("{name} has the last copy"))?;
            let votes = self.store.voters().any(|voter| host.disk.is_some_and(|disk| disk.member == voter.id));
            require(!votes, Invariant::KeepsVotersData, || format!("{name} is still a voter"))?;
        }
        Ok(())
    }

    /// Whether a member works and has no order in `membership`, however late it arrives, to stop.
    fn is_dependable(&self, member: &Member, membership: &Membership, alone: bool) -> bool {
        let Some((name, host)) = self.world.hosts.iter().find(|(_, host)| host.peer_url == member.peer_url) else {
            return false;
        };
        let works = host.running.is_some() && (alone || host.is_connected(self.world.clock.now));
        let orders = host.agent.done.as_ref().zip(membership.machines.get(name));
        (works || self.is_just_struck(host)) && orders.is_some_and(|(done, record)| !disrupts(done, &record.order))
    }

    fn has_quorum(&self, voters: &[&Member], membership: &Membership) -> bool {
        let dependable = voters.iter().filter(|voter| self.is_dependable(voter, membership, voters.len() == 1));
        is_majority(dependable.count(), voters.len())
    }

    fn quorum(&self) -> Result<(), Violation> {
        let now: Vec<&Member> = self.store.voters().collect();
        let mut then = now.clone();
        for step in &self.plan.steps {
            match step {
                // The agent refuses these.
                Step::Etcd { members, .. } if *members != self.store.members => {}
                Step::Etcd { operation: Operation::Remove { member }, .. } => then.retain(|voter| voter.id != *member),
                Step::Etcd { operation: Operation::Promote { member }, .. } => then.extend(self.store.member(*member)),
                _ => {}
            }
        }
        // A lone member cannot restart without a pause.
        // Nor can one of two, which is worth it only for a store that takes no writes as it is.
        let is_full = self.plan.view.iter().flat_map(|view| &view.alarms).any(|alarm| alarm.kind == AlarmKind::NoSpace);
        let unavoidable = now == then && (now.len() == 1 || (now.len() == 2 && is_full));
        // However lately it lost its data, a member without any takes no vote with it.
        let has_no_data =
            |gone: &Member| self.world.hosts.values().any(|h| h.peer_url == gone.peer_url && h.disk.is_none());
        let costs_nothing = now.iter().filter(|voter| !then.contains(voter)).any(|gone| has_no_data(gone))
            && self.has_quorum(&then, &self.plan.membership) == self.has_quorum(&then, self.before);
        let kept = unavoidable
            || costs_nothing
            || self.has_quorum(&then, &self.plan.membership)
            || !self.has_quorum(&now, self.before);
        require(kept, Invariant::KeepsQuorum, || {
            format!("quorum is lost between {} voters and {}", now.len(), then.len())
        })
    }

    fn endpoint(&self) -> Result<(), Violation> {
        for name in targets(&self.plan.membership) {
            let Some(host) = self.world.hosts.get(name) else { continue };
            let learns = self.store.members.iter().any(|member| member.learner && member.peer_url == host.peer_url);
            require(!learns, Invariant::TargetsNoLearner, || format!("learner {name} is a target"))?;
        }
        for name in &self.world.endpoint.registered {
            let orders = self.before.machines.get(name).zip(self.plan.membership.machines.get(name));
            let stopped = orders.is_some_and(|(before, after)| disrupts(&before.order, &after.order));
            let member = self.world.hosts.get(name).and_then(|host| self.store.member(host.disk?.member));
            let serves = member.is_some_and(|member| self.store.serves_through(member.id));
            // A full store has no writes to lose.
            let serves = serves
                && !(self.plan.view.iter().flat_map(|view| &view.alarms).any(|alarm| alarm.kind == AlarmKind::NoSpace));
            require(!(stopped && serves && self.store.voters().count() > 1), Invariant::DrainsFirst, || {
                format!("{name} is stopped while it is a target")
            })?;
        }
        Ok(())
    }
}
