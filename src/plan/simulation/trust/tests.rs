use super::*;
use crate::plan::simulation::crashes::for_each_seed;

const SEEDS: u64 = 100;

fn search(planners: Planners) -> Result<(), Violation> {
    for_each_seed(SEEDS, |seed, crash| run(seed, planners, crash))
}

fn assert_caught(invariant: Invariant, planners: Planners) {
    assert_eq!(search(planners).unwrap_err().invariant, invariant);
}

#[test]
fn the_gate_opens_and_the_cas_rotate_wherever_the_manager_dies() {
    search(REAL).unwrap();
}

#[test]
fn opening_the_gate_without_a_second_look_at_the_shards_is_caught() {
    let control_plane = |state: &mut State, seen: &control_plane::Seen| {
        state.gate_opening = state.gate() != Gate::Open;
        control_plane::plan(state, seen)
    };
    assert_caught(Invariant::HidesNoObject, Planners { control_plane, ..REAL });
}

#[test]
fn taking_the_secrets_for_written_is_caught() {
    let control_plane = |state: &mut State, seen: &control_plane::Seen| {
        control_plane::plan(state, &control_plane::Seen { is_in_secrets: true, ..seen.clone() })
    };
    assert!(search(Planners { control_plane, ..REAL }).is_err());
}

#[test]
fn a_rotation_that_does_not_wait_for_members_or_for_the_control_plane_is_caught() {
    let rotation = |state: &mut State, seen: &rotation::Seen, laggard: Option<String>| {
        rotation::decide(state, seen, laggard.filter(|laggard| !laggard.starts_with("machine")))
    };
    assert_caught(Invariant::TrustsEveryPeer, Planners { rotation, ..REAL });
    let control_plane = |state: &mut State, seen: &control_plane::Seen| control_plane::Plan {
        laggard: None,
        ..control_plane::plan(state, seen)
    };
    assert_caught(Invariant::TrustsEveryPeer, Planners { control_plane, ..REAL });
}
