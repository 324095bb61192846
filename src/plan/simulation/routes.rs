//! The planner of a shard's route, against three gateways and a user who installs, fills and removes
//! the CRD at any time. The shard is added, and later deleted.

use std::collections::BTreeMap;

use super::{
    checker::{Invariant, Violation, require},
    clock::Clock,
    crashes::{Crash, for_each_seed},
    intent,
};
use crate::{
    domain::MemberId,
    plan::shards::{Gateway, Gateways, Pending, Routing},
    protocol::{Order, Route, Shards, ShardsReport},
    state::{MachineState, Role, State},
};

const SEEDS: u64 = 100;
const SHARD: &str = "ns/widgets";
const DEFINITION: &str = "/definitions/widgets";
const OBJECTS: &str = "/widgets/";
/// From then on the user keeps the CRD away, so that nothing stands in the way of the deletion.
const USER_LEAVES_AT: u32 = 80;
const MOST_SECONDS: u32 = 400;

/// With whether the shard is being deleted.
type Planner = fn(&Routing, &mut State, &Gateways<'_>, bool) -> Result<Option<String>, Pending>;

const REAL: Planner = |routing, state, gateways, is_deleting| match is_deleting {
    true => routing.remove(state, gateways),
    false => routing.add(state, gateways),
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Main,
    Shard,
}

#[derive(Default)]
struct Member {
    held: Shards,
    in_force: Shards,
    report: ShardsReport,
}

impl Member {
    /// `None` under a hold.
    fn sends_to(&self) -> Option<Place> {
        self.in_force
            .routes
            .get(SHARD)
            .map_or(Some(Place::Main), |route| (!route.urls.is_empty()).then_some(Place::Shard))
    }
}

struct World {
    clock: Clock,
    state: State,
    members: BTreeMap<String, Member>,
    is_installed: bool,
    objects: Option<Place>,
    /// One second in this many, the user installs or removes the CRD.
    restlessness: u8,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut clock, mut state, mut members) = (Clock::new(seed), State::default(), BTreeMap::new());
        for (id, name) in (1..).zip(["a", "b", "c"]) {
            let mut record = MachineState::new(intent(3).template, Order::first(intent(3).process), clock.timestamp());
            (record.role, record.order.process.gateway) = (Role::Voter(MemberId(id)), true);
            state.membership.machines.insert(name.into(), record);
            members.insert(name.into(), Member::default());
        }
        Self { restlessness: clock.rng.u8(3..30), clock, state, members, is_installed: false, objects: None }
    }

    fn run_user(&mut self) {
        let rng = &mut self.clock.rng;
        let place = rng.choice(self.members.values()).and_then(Member::sends_to);
        let changes =
            if self.clock.now < USER_LEAVES_AT { rng.u8(..self.restlessness) == 0 } else { self.is_installed };
        match (self.is_installed, changes) {
            (false, true) => self.is_installed = true,
            // The CRD goes only once its objects have.
            (true, true) if place.is_some() => (self.is_installed, self.objects) = (false, None),
            (true, _) => self.objects = self.objects.or(place),
            (false, false) => {}
        }
    }

    fn run_agents(&mut self) {
        for member in self.members.values_mut() {
            if self.clock.rng.u8(..3) == 0 {
                member.in_force = member.held.clone();
            }
            if self.clock.rng.bool() {
                let exists = |key: &String| {
                    if key == DEFINITION { self.is_installed } else { self.objects == Some(Place::Main) }
                };
                let census = member.held.census.iter().map(|key| (key.clone(), exists(key))).collect();
                member.report = ShardsReport {
                    gateway: Some(member.in_force.digest()),
                    counted: member.held.digest(),
                    census,
                    ..Default::default()
                };
            }
        }
    }

    fn check(&self) -> Result<(), Violation> {
        let astray =
            self.members.values().filter_map(Member::sends_to).find(|to| self.objects.is_some_and(|at| at != *to));
        require(astray.is_none(), Invariant::HidesNoObject, || {
            format!("a gateway looks in {astray:?}, and finds nothing")
        })
    }

    fn gateways(&self) -> Gateways<'_> {
        let heard = self.members.iter().map(|(name, Member { held, report, .. })| {
            (name.as_str(), Ok(Gateway { orders: Some(held), report, problem: None, protocol: 0 }))
        });
        heard.collect()
    }
}

/// Returns whether objects have ever been in the shard.
fn run(seed: u64, planner: Planner, crash: &mut Crash) -> Result<bool, Violation> {
    let mut world = World::new(seed);
    let route = Route { keys: ["/widgets".into()].into(), urls: vec!["https://shard".into()], ..Route::default() };
    let routing = Routing { shard: SHARD.into(), route, signs: [DEFINITION.into(), OBJECTS.into()].into() };
    let (deleted_at, mut down_until, mut is_gone, mut was_used) =
        (world.clock.rng.u32(1..USER_LEAVES_AT), 0, false, false);
    while world.clock.now < MOST_SECONDS {
        world.clock.now += 1;
        world.run_agents();
        world.run_user();
        world.check()?;
        was_used |= world.objects == Some(Place::Shard);
        let (now, mut next) = (world.clock.now, world.state.clone());
        if now < down_until {
            continue;
        }
        let is_deleting = deleted_at <= now;
        let is_done =
            is_gone || (planner(&routing, &mut next, &world.gateways(), is_deleting) == Ok(None) && is_deleting);
        let mut is_alive = next == world.state || crash.cuts(1).is_none();
        (world.state, is_gone) = (next, is_done && is_alive);

        let orders = world.state.shards.orders();
        for member in world.members.values_mut().filter(|member| member.held != orders) {
            if is_alive && world.clock.soon() {
                (member.held, is_alive) = (orders.clone(), crash.cuts(1).is_none());
            }
        }
        if !is_alive {
            down_until = now + world.clock.rng.u32(1..20);
        }
        if is_gone && world.members.values().all(|member| member.in_force == Shards::default()) {
            return Ok(was_used);
        }
    }
    Err(Violation { invariant: Invariant::Converges, detail: format!("it is stuck at {:?}", world.state.shards) })
}

/// Returns in how many runs the shard held objects.
fn search(planner: Planner) -> Result<usize, Violation> {
    let mut used = 0;
    for_each_seed(SEEDS, |seed, crash| run(seed, planner, crash).map(|was_used| used += usize::from(was_used)))?;
    Ok(used)
}

#[test]
fn a_route_hides_no_object_wherever_the_manager_dies() {
    assert!(search(REAL).unwrap() > 250, "too few runs have used the shard to show much");
}

#[test]
fn switching_before_every_gateway_holds_is_caught() {
    let saboteur: Planner = |routing, state, gateways, is_deleting| {
        let first = gateways["a"];
        REAL(routing, state, &gateways.keys().map(|name| (*name, first)).collect(), is_deleting)
    };
    assert_eq!(search(saboteur).unwrap_err().invariant, Invariant::HidesNoObject);
}

#[test]
fn switching_without_a_search_under_the_hold_is_caught() {
    let saboteur: Planner = |routing, state, gateways, is_deleting| {
        let is_held = state.shards.routes.get(SHARD).is_some_and(|route| route.urls.is_empty());
        let signs = if is_held { [].into() } else { routing.signs.clone() };
        REAL(&Routing { signs, ..routing.clone() }, state, gateways, is_deleting)
    };
    assert_eq!(search(saboteur).unwrap_err().invariant, Invariant::HidesNoObject);
}
