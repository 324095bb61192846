//! What must hold at every moment and in the end, judged by the model's truth and by what clients were told.

use std::collections::BTreeSet;

use super::{
    World,
    object::{Object, Secret, Wiring},
    stores::Verdict,
};
use crate::{
    domain::ClusterId,
    plan::simulation::checker::{Invariant, Violation, require},
    state::migration::Phase,
};

/// A request that was answered. A read finds the latest write in its store.
pub enum Call {
    Wrote(u32),
    Read(Option<u32>),
}

/// What a run has come across, so that a test can tell that it has proved something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    In(Phase),
    Moved,
    Undone,
    Restart,
    /// A copier that is out of touch, beside its successor.
    Zombie,
    StaleFence,
    /// Git has made the object again after its deletion.
    OldKind,
}

#[derive(Default)]
pub struct Checker {
    acknowledged: Vec<u32>,
    sights: BTreeSet<Sight>,
    has_seen_gap: bool,
}

impl Checker {
    pub fn check(&mut self, world: &mut World) -> Result<(), Violation> {
        let calls = std::mem::take(&mut world.calls);
        self.look(world);
        let verdict = check_swap(world).and_then(|()| self.check_data(world, calls));
        let (now, phase) = (world.clock.now, world.record.as_ref().map(|record| record.phase));
        verdict.map_err(|found| Violation { detail: format!("{}, at {now} s in {phase:?}", found.detail), ..found })
    }

    fn check_data(&mut self, world: &World, calls: Vec<Call>) -> Result<(), Violation> {
        let open = world.copies.values().filter(|copy| copy.verdict == Verdict::Open).count();
        let writers = open + usize::from(world.fences.is_empty());
        require(writers <= 1, Invariant::OneWriter, || format!("{writers} stores take writes"))?;
        for call in calls {
            let latest = self.acknowledged.last().copied();
            match call {
                Call::Wrote(write) => self.acknowledged.push(write),
                Call::Read(found) => require(found == latest, Invariant::RevisionsRise, || {
                    format!("{found:?} is read after {latest:?}")
                })?,
            }
        }
        let kept = world.open_copy().map_or(world.source == self.acknowledged, |attempt| {
            let copy = &world.copies[&attempt];
            let is_on_a_disk = match world.is_leaving() {
                true => copy.voters().any(|name| world.machines.contains_key(name)),
                false => world.members_of(Some(ClusterId(attempt))) > 0,
            };
            is_on_a_disk && copy.writes == self.acknowledged
        });
        require(kept, Invariant::KeepsUniqueWrites, || "the cluster's store lacks a write that was acknowledged".into())
    }

    fn look(&mut self, world: &World) {
        let Some(record) = &world.record else { return };
        let copiers = || world.hosts.values().filter(|host| host.held.copying.iter().any(|order| order.goal.is_some()));
        let has_zombie = copiers().count() > 1 && copiers().any(|host| !host.is_linked(world.clock.now));
        let has_stale_fence = (1..record.attempt).any(|attempt| world.fences.contains(&record.fence(attempt)));
        self.has_seen_gap |= world.object.is_none();
        let is_old_kind = self.has_seen_gap && world.object.is_some_and(|object| object.wiring == Wiring::Before);
        let sights = [
            (true, Sight::In(record.phase)),
            (record.failures > 0, Sight::Restart),
            (has_zombie, Sight::Zombie),
            (has_stale_fence, Sight::StaleFence),
            (is_old_kind, Sight::OldKind),
        ];
        self.sights.extend(sights.into_iter().filter(|(is_seen, _)| *is_seen).map(|(_, sight)| sight));
    }

    /// Of a run that has ended.
    pub fn sights(mut self, world: &World) -> BTreeSet<Sight> {
        self.sights.insert(if world.open_copy().is_some() { Sight::Moved } else { Sight::Undone });
        self.sights
    }
}

fn check_swap(world: &World) -> Result<(), Violation> {
    require(!world.machines.is_empty(), Invariant::KeepsLastCopy, || "the Machines are destroyed".into())?;
    require(world.secrets[0] != Secret::Generated, Invariant::TrustsEveryPeer, || "the CAs are made anew".into())?;
    let is_saved = world.record.as_ref().is_some_and(|record| record.saved.is_some());
    let is_kept = is_saved || world.object.is_some_and(|object| !object.is_deleting);
    require(is_kept, Invariant::KeepsLastCopy, || "the KubeadmControlPlane is deleted, and not saved".into())
}

/// Why the migration has neither finished nor backed out whole.
pub fn unfinished(world: &World) -> Option<&'static str> {
    let (open, is_leaving) = (world.open_copy(), world.is_leaving());
    let has_moved = open.is_some();
    let (wiring, secrets) = match has_moved {
        true => (Wiring::After, world.last_secrets()),
        false => (Wiring::Before, [Secret::Old; 2]),
    };
    let (phase, is_used) = (world.record.as_ref().map(|record| record.phase), has_moved != is_leaving);
    let is_rolled = world.machines.len() == world.story.replicas
        && world.machines.values().all(|m| m.wiring == wiring && m.is_joined && !m.is_worn);
    let members = open.filter(|_| is_leaving).map(|attempt| world.copies[&attempt].members.len());
    let has_store = !world.hosts.is_empty() || !world.membership.machines.is_empty() || world.membership.published;
    let faults = [
        (!has_moved && !world.fences.is_empty(), "the source is fenced"),
        (phase != (has_moved && is_leaving).then_some(Phase::Left), "it is stuck"),
        (!has_moved && world.is_wanted, "it has ended, though it is wanted"),
        // Until then it may still raise a fence.
        (world.hosts.values().any(|host| host.held.copying.is_some()), "an agent has an order"),
        (world.object != Some(Object::running(wiring)), "the KubeadmControlPlane is paused, or in another shape"),
        (!is_rolled, "the machines are in another shape"),
        (world.secrets != secrets, "the Secrets are those of the other etcd"),
        (members.is_some_and(|count| count != world.machines.len()), "the stacked etcd has other members"),
        (world.is_marked_in_use != is_used, "the mark of a store in use is wrong"),
        (has_store != (has_moved || is_leaving), "the store's machines are left over, or gone"),
    ];
    faults.into_iter().find(|(is_so, _)| *is_so).map(|(_, cause)| cause)
}
