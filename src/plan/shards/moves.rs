//! Bringing a shard's resources to the store that is wanted, while they are in use.
//!
//! The switch itself is agreed by the mover and the gateways, as `protocol::moves` says. So until the mover has
//! reported a final verdict, nothing here may assume that it has not been made.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Gateways, Pending, Routing, census, check_gateways, members};
use crate::{
    api::Reason,
    protocol::{Move, MoveReport, Place, Revisions, Route, Stage, WITH_MOVES},
    state::State,
};

/// More writes than a store takes in years.
const MOST_WRITES: i64 = 1 << 36;

/// How many bytes of keys and values a store can take, and what to do if that is too few.
#[derive(Clone, Debug)]
pub struct Room {
    pub bytes: u64,
    /// What the store adds to each key.
    pub bytes_each: u64,
    pub advice: String,
}

#[derive(Clone, Debug)]
pub struct Wish {
    pub shard: String,
    pub keys: BTreeSet<String>,
    /// The store that the route leads to, if it can be found.
    pub from: Option<Place>,
    pub to: Place,
    /// Keys in the main store that would show the resources to be in use.
    pub signs: BTreeSet<String>,
    /// Whether they are, with or without a sign.
    pub is_in_use: bool,
    /// `None` for no limit.
    pub room: Option<Room>,
    /// Whether nothing under the keys in a shard's store needs to be spared.
    pub is_expendable: bool,
    /// The name of the store `to`, if the objects would lose their backups there and nobody has said that they may.
    pub lacks_backups: Option<String>,
    /// Whether the store whose keys the move has yet to delete has been given up.
    pub is_other_lost: bool,
    /// The move after whose switch both stores have been backed up.
    pub backed_up: Option<String>,
    /// The user gives up the objects in the shard.
    pub is_forced: bool,
    pub now: Timestamp,
}

fn refused(reason: Reason, message: String) -> Pending {
    Pending::Refused((reason, message))
}

fn under_way(message: impl Into<String>) -> Result<(), Pending> {
    Err(Pending::Move(message.into()))
}

impl Wish {
    /// Passes once the resources are served from `to`, and have left every other store.
    pub fn pursue(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<(), Pending> {
        self.end_move(state, gateways, |it| it.to == self.to && !self.is_forced)?;
        let is_leaving = self.to.urls.is_empty();
        let urls = if is_leaving { self.from.clone().unwrap_or_default().urls } else { self.to.urls.clone() };
        let routing = Routing {
            shard: self.shard.clone(),
            route: Route { keys: self.keys.clone(), urls, ..Route::default() },
            signs: self.signs.clone(),
        };
        let route = state.shards.routes.get(&self.shard).cloned();
        if self.is_forced {
            if let Some(Route { keys, revisions, .. }) = route
                && (!revisions.are_plain()
                    || self.is_in_use
                    || census(state, gateways, &self.shard, &self.signs)?.is_some())
            {
                // Nobody knows how far the lost store went, but even a restore takes it only as far as the clock.
                let shift = revisions.shift + self.now.as_microsecond() + MOST_WRITES;
                state.shards.homes.extend(keys.into_iter().map(|key| (key, Revisions { shift, floor: shift })));
            }
            routing.set(state, None);
            return Ok(());
        }
        if self.is_in_use && route.is_some_and(|route| route.urls.is_empty()) {
            routing.set(state, state.shards.releasing.contains(&self.shard).then(|| routing.route.urls.clone()));
        }
        let must_move = match state.shards.routes.get(&self.shard).map(|route| &route.urls) {
            None if is_leaving => routing.remove(state, gateways)?.is_some(),
            Some(urls) if !is_leaving && *urls == self.to.urls => routing.add(state, gateways)?.is_some(),
            Some(urls) if !is_leaving && !urls.is_empty() => true,
            _ if self.is_in_use => true,
            _ if is_leaving => routing.remove(state, gateways)?.is_some(),
            _ => routing.add(state, gateways)?.is_some(),
        };
        if must_move { self.begin(state, gateways) } else { Ok(()) }
    }

    /// Passes once no move is under way. One that has not switched is called off.
    pub fn call_off(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<(), Pending> {
        self.end_move(state, gateways, |_| false)
    }

    fn end_move(
        &self,
        state: &mut State,
        gateways: &Gateways<'_>,
        is_wanted: impl Fn(&Move) -> bool,
    ) -> Result<(), Pending> {
        let Some(mut it) = state.shards.moves.get(&self.shard).cloned() else { return Ok(()) };
        let is_wanted = is_wanted(&it);
        let outcome = self.advance(&mut it, is_wanted, state, gateways);
        state.shards.moves.insert(self.shard.clone(), it);
        outcome?;
        state.shards.moves.remove(&self.shard);
        Ok(())
    }

    fn begin(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<(), Pending> {
        check_gateways(state, gateways, |_| true)?;
        for (name, _) in members(state) {
            let Some(Ok(heard)) = gateways.get(name.as_str()) else { continue };
            let advice = match heard.report.gateway_protocol {
                _ if heard.protocol < WITH_MOVES => "its agent is too old to move objects; update it",
                Some(..WITH_MOVES) => {
                    "its gateway is too old to move objects; run `clusterctl etcd restart` on its store"
                }
                _ => continue,
            };
            return Err(Pending::Gateway(format!("machine {name}: {advice}")));
        }
        let records = &state.shards;
        let route = records.routes.get(&self.shard);
        let keys = route.map_or(&self.keys, |route| &route.keys).clone();
        let from = match route {
            Some(route) => self.from.clone().filter(|from| from.urls == route.urls).ok_or_else(|| {
                let message = format!(
                    "no EtcdCluster that this shard has named serves {}; put storeRef back",
                    route.urls.join(", ")
                );
                refused(Reason::StoreNotFound, message)
            })?,
            None => Place::default(),
        };
        let shifts = keys.iter().filter_map(|key| records.homes.get(key)).chain(route.map(|route| &route.revisions));
        let it = Move {
            // No count would do: a store that is made from a backup has the verdicts of another.
            id: format!("{}/{}", self.shard, self.now.as_microsecond()),
            shift: shifts.map(|revisions| revisions.shift).max().unwrap_or(0),
            keys,
            from,
            to: self.to.clone(),
            mover: choose_mover(state, gateways)?,
            stage: Stage::Survey,
            objects: 0,
            adopts: false,
        };
        state.shards.census.remove(&self.shard);
        state.shards.moves.insert(self.shard.clone(), it);
        under_way("measuring the objects")
    }

    /// Passes once the move has ended, either way.
    fn advance(
        &self,
        it: &mut Move,
        is_wanted: bool,
        state: &mut State,
        gateways: &Gateways<'_>,
    ) -> Result<(), Pending> {
        // An agent that is only out of sight may be writing still.
        if members(state).all(|(name, _)| *name != it.mover) {
            it.mover = choose_mover(state, gateways)?;
        }
        let leaves_keys = self.is_forced || self.is_other_lost;
        let heard = gateways.get(it.mover.as_str()).copied().unwrap_or(Err("it has no address"));
        let report = heard.ok().and_then(|heard| heard.report.moves.get(&it.id));
        match (it.stage, report) {
            (Stage::Survey | Stage::Prepare, _) if !is_wanted => Ok(()),
            (Stage::Survey, Some(MoveReport::Surveyed { objects, bytes, is_target_empty })) => {
                it.adopts = self.admit(*objects, *bytes, *is_target_empty)?;
                (it.stage, it.objects) = (Stage::Prepare, *objects);
                under_way("giving every member a gateway")
            }
            (Stage::Prepare, _) => {
                check_gateways(state, gateways, |orders| orders.moves.get(&self.shard) == Some(it))?;
                it.stage = Stage::Switch;
                under_way(progress(it, None))
            }
            (Stage::Switch | Stage::Abandon, Some(MoveReport::Open(revisions))) => {
                self.record_switch(it, *revisions, state);
                under_way(progress(it, None))
            }
            (Stage::Switch, _) if !is_wanted => {
                it.stage = Stage::Abandon;
                under_way(progress(it, None))
            }
            (Stage::Abandon | Stage::Purge, Some(MoveReport::Cleared)) => Ok(()),
            (Stage::Abandon, Some(MoveReport::Abandoned)) | (Stage::Purge, _) if leaves_keys => Ok(()),
            (Stage::Settle, _) => {
                check_gateways(state, gateways, |orders| orders.moves.get(&self.shard) == Some(it))?;
                if self.is_forced {
                    return Ok(());
                }
                if self.backed_up.as_ref() == Some(&it.id) {
                    it.stage = Stage::Purge;
                }
                under_way(progress(it, None))
            }
            _ => match heard {
                Ok(_) => under_way(progress(it, report)),
                Err(cause) => Err(Pending::Gateway(format!("machine {}, which moves the objects: {cause}", it.mover))),
            },
        }
    }

    /// Returns whether the target's own objects are to be served. The main store's are never: the route has hidden them.
    fn admit(&self, objects: u64, bytes: u64, is_target_empty: bool) -> Result<bool, Pending> {
        let spares = !is_target_empty && !self.is_expendable && !self.to.urls.is_empty();
        if spares && objects > 0 {
            let message = "both stores have objects of these resources; delete the stale ones with etcdctl, or name another store";
            return Err(refused(Reason::HoldsData, message.into()));
        }
        let needed = bytes + objects * self.room.as_ref().map_or(0, |room| room.bytes_each);
        match (&self.room, &self.lacks_backups) {
            (Some(room), _) if needed > room.bytes => {
                let (needed, left) = (needed.div_ceil(1 << 20), room.bytes >> 20);
                let message =
                    format!("the {objects} objects take {needed} MiB, and there is room for {left}; {}", room.advice);
                Err(refused(Reason::DoesNotFit, message))
            }
            (_, Some(store)) if !self.is_expendable => {
                let message = format!(
                    "the objects are backed up now, and would not be in EtcdCluster {store}; set its spec.backup, or spec.withoutBackups"
                );
                Err(refused(Reason::StoreNotAllowed, message))
            }
            _ => Ok(spares),
        }
    }

    fn record_switch(&self, it: &mut Move, revisions: Revisions, state: &mut State) {
        let records = &mut state.shards;
        records.routes.remove(&self.shard);
        records.homes.retain(|key, _| !it.keys.contains(key));
        if it.to.urls.is_empty() {
            records.homes.extend(it.keys.iter().map(|key| (key.clone(), revisions)));
        } else {
            records
                .routes
                .insert(self.shard.clone(), Route { keys: it.keys.clone(), urls: it.to.urls.clone(), revisions });
        }
        it.stage = Stage::Settle;
    }
}

/// A restore that has taken the store's revision from `before` past any that clients have seen ends the need for a shift.
pub fn after_restore(state: &mut State, before: i64) {
    let (now, records) = (state.membership.first_revision, &mut state.shards);
    if records.moves.is_empty() {
        records.homes.retain(|_, revisions| now <= before + MOST_WRITES + revisions.shift);
    }
}

fn choose_mover(state: &State, gateways: &Gateways<'_>) -> Result<String, Pending> {
    let is_fit = |name: &str| matches!(gateways.get(name), Some(Ok(heard)) if heard.protocol >= WITH_MOVES);
    let chosen = members(state).find(|(name, record)| record.role.is_voter() && is_fit(name));
    chosen.map(|(name, _)| name.clone()).ok_or(Pending::Gateway("no voter's agent can move the objects".into()))
}

fn progress(it: &Move, report: Option<&MoveReport>) -> String {
    let stage = match (it.stage, report) {
        (Stage::Survey | Stage::Prepare, _) => "measuring the objects".into(),
        (Stage::Switch, Some(MoveReport::Copying { objects })) => {
            format!("copied {objects} of about {} objects", it.objects)
        }
        (Stage::Switch, Some(MoveReport::Verifying)) => {
            format!("comparing about {} objects with their copies", it.objects)
        }
        (Stage::Switch, Some(MoveReport::Following)) => "following the last changes, and about to switch".into(),
        (Stage::Switch, _) => format!("copying about {} objects", it.objects),
        (Stage::Abandon, _) => "calling off the move, and deleting its copies".into(),
        (Stage::Settle, _) => "switched; the old keys wait for a backup".into(),
        (Stage::Purge, _) => "switched; deleting the old keys".into(),
    };
    let stage = match it.stage {
        Stage::Abandon | Stage::Purge if matches!(report, Some(MoveReport::Stalled { .. })) => {
            format!("{stage} (if their store is lost, delete its EtcdCluster)")
        }
        _ => stage,
    };
    match report {
        Some(MoveReport::Stalled { cause }) => format!("{stage}, which machine {} tries again: {cause}", it.mover),
        _ => stage,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "/registry/events";

    fn wish() -> Wish {
        Wish {
            shard: "a/b".into(),
            keys: [KEY.into()].into(),
            from: None,
            to: Place::default(),
            signs: [].into(),
            is_in_use: true,
            room: None,
            is_expendable: false,
            lacks_backups: None,
            is_other_lost: false,
            backed_up: None,
            is_forced: false,
            now: Timestamp::UNIX_EPOCH,
        }
    }

    #[test]
    fn a_move_is_refused_if_it_does_not_fit_with_its_longer_keys_or_would_end_backups() {
        let reason = |wish: Wish| match wish.admit(10, 900, true) {
            Err(Pending::Refused((reason, _))) => Some(reason),
            _ => None,
        };
        let room = |bytes_each| Some(Room { bytes: 1000, bytes_each, advice: String::new() });
        assert_eq!([10, 11].map(|each| reason(Wish { room: room(each), ..wish() })), [None, Some(Reason::DoesNotFit)]);
        let bare = |is_expendable| Wish { lacks_backups: Some("bare".into()), is_expendable, ..wish() };
        assert_eq!([true, false].map(bare).map(reason), [None, Some(Reason::StoreNotAllowed)]);
    }

    #[test]
    fn a_shard_that_is_given_up_leaves_its_watchers_no_lower_revision() {
        let mut state = State::default();
        let route = Route { keys: [KEY.into()].into(), urls: vec!["lost".into()], ..Route::default() };
        state.shards.routes.insert("a/b".into(), route);
        assert_eq!(Wish { is_forced: true, ..wish() }.pursue(&mut state, &Gateways::new()), Ok(()));
        assert_eq!(state.shards.homes[KEY], Revisions { shift: MOST_WRITES, floor: MOST_WRITES });
    }

    #[test]
    fn only_a_restore_that_outruns_a_shift_ends_it() {
        let homes_after = |before, now| {
            let mut state = State::default();
            let home = |shift| (format!("{shift}"), Revisions { shift, floor: shift });
            (state.shards.homes, state.membership.first_revision) = ([0, 7, 1 << 50].map(home).into(), now);
            after_restore(&mut state, before);
            state.shards.homes.into_values().map(|revisions| revisions.shift).max()
        };
        assert_eq!(
            [homes_after(0, 0), homes_after(0, 1 << 49), homes_after(0, 1 << 51)],
            [Some(1 << 50), Some(1 << 50), None]
        );
        assert_eq!(homes_after(1 << 51, 1 << 51), Some(1 << 50));
    }
}
