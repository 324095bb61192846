//! The planner of moves, against gateways that go deaf, agents that restart, a member that is replaced, and a client.
//! A resource in use is sent to one store, then to another and then home, each whether or not it has arrived.

mod members;

use std::collections::BTreeMap;

use self::members::{KEY, Member, SHARD, Stores};
use super::{
    checker::{Invariant, Violation, require},
    clock::Clock,
    crashes::{Crash, for_each_seed},
    intent,
};
use crate::{
    domain::MemberId,
    plan::shards::{Gateway, Gateways, Pending, Wish},
    protocol::{Order, PROTOCOL, Place, Stage},
    state::{MachineState, Role, State},
};

const SEEDS: u64 = 30;
const MOST_TICKS: u32 = 3000;

#[derive(Clone, Copy)]
struct Rules {
    planner: fn(&Wish, &mut State, &Gateways<'_>) -> Result<(), Pending>,
    /// How many gateways may have missed a hold that the mover takes for granted.
    may_miss: usize,
}

const REAL: Rules = Rules { planner: Wish::pursue, may_miss: 0 };

struct World {
    clock: Clock,
    state: State,
    stores: Stores,
    members: BTreeMap<String, Member>,
    /// What the client last wrote, and the revision that it was told.
    written: (u32, i64),
    backed_up: Vec<String>,
}

impl World {
    fn new(seed: u64) -> Self {
        let (clock, state, stores, members) = (Clock::new(seed), State::default(), Stores::default(), BTreeMap::new());
        let mut world = Self { clock, state, stores, members, written: (0, 0), backed_up: Vec::new() };
        ["a", "b", "c"].into_iter().for_each(|name| world.add_member(name));
        for urls in [Vec::new(), vec!["one".into()], vec!["two".into()]] {
            world.stores.at(&urls).revision = world.clock.rng.i64(1..2000);
        }
        world.stores.at(&[]).object = Some(0);
        world
    }

    fn add_member(&mut self, name: &str) {
        let mut record = MachineState::new(intent(3).template, Order::first(intent(3).process), self.clock.timestamp());
        (record.role, record.order.process.gateway) = (Role::Voter(MemberId(name.as_bytes()[0].into())), true);
        self.state.membership.machines.insert(name.into(), record);
        let member = self.members.entry(name.into()).or_default();
        member.held = self.state.shards.orders();
        member.run_gateway(&mut self.stores, &mut self.clock.rng);
    }

    fn run_members(&mut self, rules: Rules) -> Result<(), Violation> {
        let Clock { now, rng, .. } = &mut self.clock;
        let answers: Vec<_> = self.members.values().map(Member::answer).collect();
        let all_answer = |held| answers.iter().filter(|answer| **answer != Some(held)).count() <= rules.may_miss;
        for (name, member) in &mut self.members {
            match rng.u8(..100) {
                0..2 => member.deaf_until = *now + rng.u32(..15),
                2 => member.restart_agent(),
                3..70 if member.deaf_until <= *now => member.run_gateway(&mut self.stores, rng),
                _ => {}
            }
            if let Some(it) = member.held.moves.get(SHARD).cloned().filter(|it| it.mover == *name && rng.bool()) {
                let is_early = it.stage == Stage::Purge && !self.backed_up.contains(&it.id);
                require(!is_early, Invariant::BacksUpLast, || "old keys are deleted with no backup".into())?;
                member.run_mover(&it, &mut self.stores, all_answer);
            }
        }
        Ok(())
    }

    fn run_client(&mut self) -> Result<(), Violation> {
        let Some((urls, revisions)) = self.clock.rng.choice(self.members.values()).and_then(Member::destination) else {
            return Ok(());
        };
        let (store, (value, seen)) = (self.stores.at(&urls), self.written);
        let (found, revision) = (store.object, store.revision + revisions.shift);
        require(found == Some(value), Invariant::HidesNoObject, || format!("{urls:?} has {found:?}, not {value}"))?;
        require(revision >= seen, Invariant::RevisionsRise, || format!("{urls:?} is at {revision}, after {seen}"))?;
        (store.object, store.revision) = (Some(value + 1), store.revision + 1);
        self.written = (value + 1, revision + 1);
        Ok(())
    }

    fn wish(&self, urls: Vec<String>) -> Wish {
        let place = |urls| Place { urls, is_kine: false };
        Wish {
            shard: SHARD.into(),
            keys: [KEY.into()].into(),
            from: self.state.shards.routes.get(SHARD).map(|route| place(route.urls.clone())),
            to: place(urls),
            signs: [].into(),
            is_in_use: true,
            room: None,
            is_expendable: false,
            lacks_backups: None,
            is_other_lost: false,
            backed_up: self.backed_up.last().cloned(),
            is_forced: false,
            now: self.clock.timestamp(),
        }
    }

    fn gateways(&self) -> Gateways<'_> {
        let heard = self.members.iter().map(|(name, Member { held, report, .. })| {
            (name.as_str(), Ok(Gateway { orders: Some(held), report, problem: None, protocol: PROTOCOL }))
        });
        heard.collect()
    }
}

/// Returns the stages that it has been through.
fn run(seed: u64, rules: Rules, crash: &mut Crash) -> Result<Vec<Stage>, Violation> {
    let mut world = World::new(seed);
    let [on_at, stay, replaced_at] = [120, 120, 200].map(|most| world.clock.rng.u32(1..most));
    let (mut down_until, mut stages) = (0, Vec::new());
    for now in 1..MOST_TICKS {
        world.clock.now = now;
        world.run_members(rules)?;
        world.run_client()?;
        if now < down_until {
            continue;
        }
        if now >= replaced_at && world.members.remove("a").is_some() {
            world.state.membership.machines.remove("a");
            world.add_member("d");
        }
        let it = world.state.shards.moves.get(SHARD);
        stages.extend(it.map(|it| it.stage).filter(|stage| !stages.contains(stage)));
        if let Some(it) = it.filter(|it| it.stage == Stage::Settle && world.clock.rng.u8(..8) == 0) {
            world.backed_up.push(it.id.clone());
        }
        let urls = Vec::from_iter((now < on_at + stay).then(|| if now < on_at { "one" } else { "two" }.to_owned()));
        let mut next = world.state.clone();
        let is_done = (rules.planner)(&world.wish(urls.clone()), &mut next, &world.gateways()).is_ok();
        let mut is_alive = next == world.state || crash.cuts(1).is_none();
        world.state = next;
        let orders = world.state.shards.orders();
        for member in world.members.values_mut().filter(|member| member.held != orders) {
            world.state.generation += 1;
            if is_alive && world.clock.soon() {
                (member.held, is_alive) = (orders.clone(), crash.cuts(1).is_none());
            }
        }
        if !is_alive {
            down_until = now + world.clock.rng.u32(1..30);
        }
        if is_done && urls.is_empty() && world.members.values().all(|member| member.in_force == orders) {
            let left: Vec<_> =
                world.stores.all.iter().filter(|(_, store)| store.object.is_some()).map(|(at, _)| at).collect();
            return require(left == [&urls], Invariant::Converges, || format!("copies are in {left:?}"))
                .map(|()| stages);
        }
    }
    Err(Violation { invariant: Invariant::Converges, detail: format!("it is stuck at {:?}", world.state.shards) })
}

/// Returns how many runs have deleted old keys, and how many have called a move off.
fn search(rules: Rules) -> Result<[usize; 2], Violation> {
    let mut all = Vec::new();
    for_each_seed(SEEDS, |seed, crash| run(seed, rules, crash).map(|stages| all.extend(stages)))?;
    Ok([Stage::Purge, Stage::Abandon].map(|wanted| all.iter().filter(|stage| **stage == wanted).count()))
}

#[test]
fn a_move_loses_no_write_and_no_revision_runs_backwards_wherever_the_manager_dies() {
    let counts = search(REAL).unwrap();
    assert!(counts.iter().all(|count| *count > 100), "too few runs to show much: {counts:?}");
}

#[test]
fn switching_past_a_gateway_that_has_missed_the_hold_is_caught() {
    assert_eq!(search(Rules { may_miss: 1, ..REAL }).unwrap_err().invariant, Invariant::HidesNoObject);
}

#[test]
fn forgetting_a_move_without_its_verdict_is_caught() {
    let planner: fn(&Wish, &mut State, &Gateways<'_>) -> _ = |wish, state, gateways| {
        state.shards.moves.retain(|_, it| it.stage != Stage::Switch || it.to == wish.to);
        wish.pursue(state, gateways)
    };
    let found = search(Rules { planner, ..REAL }).unwrap_err().invariant;
    assert!([Invariant::HidesNoObject, Invariant::Converges].contains(&found), "{found:?}");
}

#[test]
fn leaving_out_an_earlier_shift_is_caught() {
    let planner: fn(&Wish, &mut State, &Gateways<'_>) -> _ = |wish, state, gateways| {
        let outcome = wish.pursue(state, gateways);
        state.shards.moves.values_mut().for_each(|it| it.shift = 0);
        outcome
    };
    assert_eq!(search(Rules { planner, ..REAL }).unwrap_err().invariant, Invariant::RevisionsRise);
}

#[test]
fn deleting_the_old_keys_before_a_backup_is_caught() {
    let planner: fn(&Wish, &mut State, &Gateways<'_>) -> _ = |wish, state, gateways| {
        let backed_up = state.shards.moves.get(SHARD).map(|it| it.id.clone());
        Wish { backed_up, ..wish.clone() }.pursue(state, gateways)
    };
    assert_eq!(search(Rules { planner, ..REAL }).unwrap_err().invariant, Invariant::BacksUpLast);
}
