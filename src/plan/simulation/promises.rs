//! What must hold through restores, recoveries, takeovers and deletion.

use super::{
    backups::{Content, url},
    checker::{Invariant, Violation, require},
    etcd::Store,
    manager::Simulation,
    operator::Asked,
    reports::{LAG_SECONDS, LINGER_SECONDS},
};
use crate::{
    plan::{Plan, Step, deletion::LastBackup, recovery::Policy},
    protocol::Origin,
    state::recovery::Cause,
};

impl Simulation {
    /// Those that a client may have reached: the first to be published, and all that were restored.
    fn known_stores(&self) -> impl Iterator<Item = &Store> {
        let all = self.world.stores.iter().enumerate();
        all.filter(|(index, store)| store.restored.is_some() || Some(*index) == self.world.first_served)
            .map(|(_, store)| store)
    }

    pub fn check_stores(&self) -> Result<(), Violation> {
        let mut leading = self.known_stores().filter(|store| store.leader.is_some());
        let Some(writer) = leading.next() else { return Ok(()) };
        let rival = leading.next().map(|store| store.id);
        require(rival.is_none(), Invariant::OneWriter, || format!("{} and {rival:?} take writes", writer.id))?;
        let mut others = self.known_stores().filter(|store| store.id != writer.id && store.writes > 0);
        let ahead = others.find(|other| other.revision + other.writes.cast_signed() >= writer.revision);
        require(ahead.is_none(), Invariant::RevisionsRise, || {
            format!("{} is at revision {}, after {:?}", writer.id, writer.revision, ahead.map(|store| store.revision))
        })
    }

    pub fn check_promises(&self, plan: &Plan) -> Result<(), Violation> {
        for step in &plan.steps {
            if let Step::DeleteMachine(name) = step {
                let is_lost = self.has_unique_writes(name);
                require(!is_lost, Invariant::KeepsUniqueWrites, || format!("only {name} has its last writes"))?;
            }
        }
        for asked in self.unfinished() {
            let name = &asked.restore.name;
            if matches!(asked.restore.origin, Ok(Origin::Part { .. })) {
                self.check_part(plan, name)?;
            } else if plan.membership.restores.get(name).is_some_and(|outcome| outcome.failure.is_none()) {
                let store = self.world.stores.iter().position(|store| Some(store.id) == plan.membership.cluster);
                let is_true = store.is_some_and(|store| self.is_as_asked(store, asked));
                require(is_true, Invariant::SucceedsTruly, || format!("{name} has not put its source in place"))?;
            }
        }
        Ok(())
    }

    fn check_part(&self, plan: &Plan, name: &str) -> Result<(), Violation> {
        let orders = || plan.membership.machines.values().map(|record| &record.order);
        if plan.membership.recovery.as_ref().is_some_and(|recovery| recovery.cause == Cause::Restore(name.into())) {
            let is_gentle =
                orders().all(|order| !order.stopped) && orders().filter(|order| order.seed.is_some()).count() <= 1;
            require(is_gentle, Invariant::PartStopsNothing, || format!("{name} stops a member, or runs on two"))?;
        }
        let has_succeeded = plan.membership.restores.get(name).is_some_and(|outcome| outcome.failure.is_none());
        require(!has_succeeded || self.world.has_brought_back, Invariant::SucceedsTruly, || {
            format!("{name} has brought nothing back")
        })
    }

    /// Of a machine that its user has not deleted, and that has never learnt of its store's end.
    /// `Recover` and `Rebuild` are leave to lose writes.
    fn has_unique_writes(&self, name: &str) -> bool {
        let world = &self.world;
        let Some(host) = world.hosts.get(name) else { return false };
        let is_unaware = host.agent.order().is_some_and(|order| order.permit.is_some() && !order.stopped);
        let is_wanted = host.machine.as_ref().is_some_and(|machine| !machine.deleting);
        let Some(held) = host.disk.map(|disk| disk.content()).filter(|held| held.writes > 0) else { return false };
        let others = world.hosts.iter().filter(|(other, _)| *other != name);
        let on_disks = others
            .flat_map(|(_, other)| other.disk.map(|disk| disk.content()).into_iter().chain(other.set_aside.clone()));
        let restored = world.stores.iter().filter_map(|store| store.restored.as_ref()?.0.content);
        let mut copies = on_disks.chain(restored).chain(world.backups.iter().map(|backup| backup.content));
        let is_replaced = world.stores[held.store + 1..].iter().any(|store| store.restored.is_some());
        is_replaced
            && is_unaware
            && is_wanted
            && self.intent.wishes.policy == Policy::Halt
            && !copies.any(|copy: Content| copy.covers(held))
    }

    fn is_as_asked(&self, index: usize, asked: &Asked) -> bool {
        let store = &self.world.stores[index];
        let Some((built, born)) = &store.restored else { return false };
        let is_right = match (&asked.restore.origin, &built.seed.origin) {
            (Ok(Origin::Latest { .. }), Origin::Backup { url: taken })
            | (Ok(Origin::Point { .. }), Origin::Replay { url: taken, .. }) => {
                (asked.latest.unwrap_or(0)..self.world.backups.len()).any(|index| url(index) == *taken)
            }
            (Ok(wanted), taken) => wanted == taken,
            (Err(_), _) => false,
        };
        is_right && index >= asked.stores && *born >= asked.at && store.has_led
    }

    pub fn check_last_backup(&self, verdict: &LastBackup) -> Result<(), Violation> {
        let now = self.world.clock.now;
        let serves =
            self.known_stores().any(|store| store.led_since.is_some_and(|at| at + LAG_SECONDS + LINGER_SECONDS < now));
        require(!(serves && *verdict == LastBackup::Impossible), Invariant::BacksUpLast, || {
            "a store that serves is deleted".into()
        })
    }
}
