//! The planners of the control plane's gate and of CA rotation, against members, a KubeadmControlPlane
//! and an EtcdShard. The manager's writes take effect one at a time, in the controller's order, and
//! the others move in between.

mod tests;
mod world;

use std::collections::VecDeque;

use jiff::SignedDuration;

use self::world::{Credentials, World, Write};
use super::{
    checker::{Invariant, Violation},
    crashes::Crash,
};
use crate::{
    pki::Lifetime,
    plan::{
        control_plane::{self, Roller},
        rotation::{self, Progress},
    },
    state::{
        State,
        control_plane::Gate,
        trust::Ca,
        work::{Task, Work},
    },
};

const VALIDITY: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Three times what a run needs.
const MOST_SECONDS: u32 = 1500;

#[derive(Clone, Copy)]
struct Planners {
    control_plane: fn(&mut State, &control_plane::Seen) -> control_plane::Plan,
    rotation: fn(&mut State, &rotation::Seen, Option<String>) -> Progress,
}

const REAL: Planners = Planners { control_plane: control_plane::plan, rotation: rotation::decide };

/// Stands for the planner of the membership, which the larger simulation covers: one restart at a time.
fn restart_members(world: &World, state: &mut State) {
    let (digest, membership) = (state.trust.digest(), &mut state.membership);
    membership
        .work
        .take_if(|work| world.members[&work.machine].runs == membership.machines[&work.machine].order.process.trust);
    let outdated = membership.machines.iter_mut().find(|(_, record)| record.order.process.trust != digest);
    if let Some((name, record)) = outdated.filter(|_| membership.work.is_none()) {
        record.order.process.trust = digest;
        membership.work = Some(Work::new(name, Task::Restart));
    }
}

fn reconcile(world: &World, planners: Planners) -> VecDeque<Write> {
    let (mut state, now) = (world.state.clone(), world.clock.timestamp());
    restart_members(world, &mut state);
    let documents: Vec<_> = state
        .membership
        .machines
        .iter()
        .map(|(name, record)| (name.clone(), (Credentials::of(&state.trust), record.order.process.trust.clone())))
        .collect();
    let changed: Vec<_> =
        documents.into_iter().filter(|(name, document)| world.members[name].held != *document).collect();
    let has_applied = |name: &str| world.members[name].has_applied() && changed.iter().all(|(other, _)| other != name);
    let lagging_member = rotation::lagging_member(&state.membership, &state.trust, has_applied);

    let lent = state.trust.lent();
    let kept = world.client_secret.clone().filter(|(signer, _)| *signer == lent.signer);
    let client = kept.unwrap_or((lent.signer, Lifetime { from: now, until: now + VALIDITY }));
    let mut secrets = Vec::new();
    secrets.extend((world.ca_secret.as_ref() != Some(&lent.trusted)).then_some(Write::CaSecret(lent.trusted)));
    secrets.extend((world.client_secret.as_ref() != Some(&client)).then(|| Write::ClientSecret(client.clone())));
    let seen = control_plane::Seen {
        now,
        validity: VALIDITY,
        is_wired: true,
        shards_are_ready: world.shard_is_ready(),
        certificate: client.1,
        is_in_secrets: secrets.is_empty(),
        machines: world.servers.iter().map(|(name, server)| (name.clone(), server.created)).collect(),
        roller: Roller::Kubeadm(world.rollout_after),
    };
    let plan = (planners.control_plane)(&mut state, &seen);

    let seen = rotation::Seen {
        now,
        request: world.request(),
        pause: SignedDuration::ZERO,
        renew_at: Ca::ALL.map(|ca| (ca, now + VALIDITY)).into(),
        users_ca: None,
    };
    if let Progress::Due(cas) = (planners.rotation)(&mut state, &seen, lagging_member.or(plan.laggard)) {
        state.trust.begin(cas.into_iter().map(|ca| (ca, format!("{} of {now}", ca.name()))).collect(), now);
    }

    let is_open = state.gate() == Gate::Open;
    let mut writes = VecDeque::from_iter((state != world.state).then(|| Write::State(Box::new(state))));
    writes.extend(changed.into_iter().map(|(name, document)| Write::Document(name, document)));
    writes.extend(secrets.into_iter().filter(|_| is_open));
    writes.extend(plan.roll_after.map(Write::RolloutAfter));
    writes
}

fn run(seed: u64, planners: Planners, crash: &mut Crash) -> Result<(), Violation> {
    let (mut world, mut writes, mut down_until) = (World::new(seed), VecDeque::new(), 0);
    while world.clock.now < MOST_SECONDS {
        world.tick();
        world.check()?;
        if writes.is_empty() && down_until <= world.clock.now {
            writes = reconcile(&world, planners);
            if writes.is_empty() && world.is_as_wanted() {
                return Ok(());
            }
        }
        while world.clock.soon()
            && let Some(write) = writes.pop_front()
        {
            world.write(write);
            if crash.cuts(1).is_some() {
                (writes, down_until) = (VecDeque::new(), world.clock.now + world.clock.rng.u32(1..20));
            }
        }
    }
    Err(Violation { invariant: Invariant::Converges, detail: format!("it is stuck at {:?}", world.state.trust) })
}
