use fastrand::Rng;

use super::*;
use crate::plan::simulation::crashes::for_each_seed;

const SEEDS: u64 = 360;
/// Any six seeds in a row have each way with one machine and with three.
const SCRIPTED_SEEDS: u64 = 24;

/// With the longest delay of their faults.
const CUES: [(Cue, u32); 13] = [
    (Cue::In(Phase::Copying), 10),
    (Cue::In(Phase::Bridging), 15),
    (Cue::In(Phase::Bridging), 40),
    (Cue::Voters(3), 10),
    (Cue::In(Phase::Switching), 4),
    (Cue::Before(Stage::Raising), 1),
    (Cue::Before(Stage::Raising), 1),
    (Cue::Before(Stage::Draining), 1),
    (Cue::Before(Stage::Opening), 2),
    (Cue::In(Phase::Replacing), 8),
    (Cue::NoObject, 1),
    (Cue::In(Phase::RollingOut), 15),
    (Cue::In(Phase::Undoing), 10),
];

fn scripted(seed: u64, script: &[(Cue, u32, Fault)]) -> Story {
    let way = match seed % 3 {
        0 => Way::FromStacked,
        1 => Way::FromExternal("old".into()),
        _ => Way::ToStacked,
    };
    let replicas = if seed.is_multiple_of(2) { 1 } else { 3 };
    Story { seed, way, replicas, shares_ca: false, sabotage: None, script: script.to_vec() }
}

/// Faults come in bursts, since each alone is easily survived.
fn drawn(seed: u64) -> Story {
    let (mut rng, mut script) = (Rng::with_seed(!seed), Vec::new());
    for _ in 0..rng.u8(1..=4) {
        let (cue, longest_delay) = CUES[rng.usize(..CUES.len())];
        for _ in 0..rng.u8(1..=4) {
            let longest_span = if rng.bool() { 10 } else { 40 };
            let (pick, span) = (rng.usize(..5).saturating_sub(2), rng.u32(1..longest_span));
            let faults = [
                Fault::Crash(rng.u8(1..=5), span),
                Fault::Lose(pick),
                Fault::LoseQuorum,
                Fault::Cut(pick, span),
                Fault::Freeze(span),
                Fault::Freeze(span),
                Fault::Spoil,
                Fault::CutBridge(pick, span),
                Fault::PowerOff(pick, span),
                Fault::Replace(pick),
                Fault::Revert,
                Fault::Revert,
                Fault::CallOff,
            ];
            script.push((cue, rng.u32(..longest_delay), faults[rng.usize(..faults.len())]));
        }
    }
    scripted(seed, &script)
}

fn each_way(script: &[(Cue, u32, Fault)]) -> Vec<Story> {
    (0..SCRIPTED_SEEDS).map(|seed| scripted(seed, script)).collect()
}

fn assert_survived(stories: impl IntoIterator<Item = Story>, expected: &[Sight]) {
    let (mut sights, mut failures) = (BTreeSet::new(), Vec::new());
    for story in stories {
        match run(story.clone(), || false) {
            Ok(seen) => sights.extend(seen),
            Err(violation) => failures.push(format!("{violation:?}\n  in {story:?}")),
        }
    }
    assert!(failures.is_empty(), "{} runs failed:\n{}", failures.len(), failures.join("\n"));
    let missed: Vec<_> = expected.iter().filter(|sight| !sights.contains(*sight)).collect();
    assert!(missed.is_empty(), "no run has reached {missed:?}");
}

fn breaks(invariant: Invariant, story: impl Fn(u64) -> Story) -> bool {
    (0..SEEDS).any(|seed| run(story(seed), || false).is_err_and(|found| found.invariant == invariant))
}

fn assert_caught(sabotage: Sabotage, script: &[(Cue, u32, Fault)], invariant: Invariant) {
    let story = |seed: u64| Story { sabotage: Some(sabotage), ..scripted(seed, script) };
    assert!(breaks(invariant, story), "{sabotage:?} never breaks {invariant:?}");
}

/// The copier is frozen before that call, and meanwhile the migration is called off.
fn called_off_before(stage: Stage, span: u32) -> [(Cue, u32, Fault); 2] {
    [(Cue::Before(stage), 0, Fault::Freeze(span)), (Cue::Before(stage), 0, Fault::CallOff)]
}

#[test]
fn each_way_finishes_wherever_the_manager_dies() {
    for_each_seed(6, |seed, crash| run(scripted(seed, &[]), || crash.cuts(1).is_some()).map(drop)).unwrap();
}

#[test]
fn drawn_faults_reach_every_phase_and_each_migration_finishes_or_backs_out_whole() {
    let phases = Phase::STEPS.into_iter().chain([Phase::Left, Phase::Undoing, Phase::Clearing]).map(Sight::In);
    let expected: Vec<_> =
        phases.chain([Sight::Moved, Sight::Undone, Sight::Restart, Sight::Zombie, Sight::OldKind]).collect();
    assert_survived((0..SEEDS).map(drawn), &expected);
}

#[test]
fn a_thawed_copier_cannot_open_a_copy_that_was_called_off() {
    assert_survived(each_way(&called_off_before(Stage::Opening, 20)), &[Sight::Zombie, Sight::Undone]);
}

#[test]
fn a_fence_that_is_raised_for_an_earlier_copy_is_lifted() {
    let cue = Cue::Before(Stage::Raising);
    let script = [(cue, 0, Fault::Freeze(30)), (cue, 0, Fault::Spoil)];
    assert_survived(each_way(&script), &[Sight::StaleFence, Sight::Restart, Sight::Moved]);
}

#[test]
fn a_copier_that_is_frozen_for_the_whole_undoing_leaves_no_fence() {
    assert_survived(each_way(&called_off_before(Stage::Raising, 80)), &[Sight::Undone]);
}

#[test]
fn a_copy_that_is_lost_behind_its_fence_is_made_again_once_it_is_given_up() {
    let stories = each_way(&[(Cue::Before(Stage::Opening), 0, Fault::LoseQuorum)]);
    assert_survived(stories, &[Sight::StaleFence, Sight::Restart, Sight::Moved]);
}

#[test]
fn calling_off_a_migration_whose_copy_is_lost_behind_its_fence_leaves_no_fence() {
    let cue = Cue::Before(Stage::Opening);
    assert_survived(each_way(&[(cue, 0, Fault::LoseQuorum), (cue, 0, Fault::CallOff)]), &[Sight::Undone]);
}

#[test]
fn the_way_back_goes_on_without_the_machine_of_its_landing() {
    assert_survived(each_way(&[(Cue::Voters(3), 0, Fault::Lose(0))]), &[Sight::In(Phase::Left)]);
}

#[test]
fn only_the_policy_keeps_git_from_leading_api_servers_back_to_an_external_source_with_the_same_ca() {
    let cue = Cue::In(Phase::RollingOut);
    let script = [(cue, 0, Fault::Crash(1, 40)), (cue, 6, Fault::Revert)];
    assert_survived(each_way(&script), &[Sight::Moved]);
    let way = Way::FromExternal("old".into());
    assert!(breaks(Invariant::RevisionsRise, |seed| Story {
        way: way.clone(),
        shares_ca: true,
        ..scripted(seed, &script)
    }));
}

#[test]
fn a_copier_that_opens_without_a_fence_is_caught() {
    assert_caught(Sabotage::OpensUnfenced, &[], Invariant::OneWriter);
}

#[test]
fn a_copier_that_does_not_catch_up_behind_its_fence_is_caught() {
    assert_caught(Sabotage::OpensUndrained, &[], Invariant::KeepsUniqueWrites);
}

#[test]
fn lifting_the_fence_of_a_copy_that_is_not_abandoned_is_caught() {
    assert_caught(Sabotage::LiftsUnabandoned, &called_off_before(Stage::Opening, 20), Invariant::OneWriter);
}

#[test]
fn a_bridge_that_reads_without_looking_for_the_fence_is_caught() {
    assert_caught(Sabotage::ReadsBlindly, &[], Invariant::RevisionsRise);
}

#[test]
fn removing_the_finalizer_before_the_machines_are_orphans_is_caught() {
    assert_caught(Sabotage::IgnoresDependents, &[], Invariant::KeepsLastCopy);
}

#[test]
fn swapping_a_control_plane_that_still_runs_is_caught() {
    assert_caught(Sabotage::IgnoresPause, &[], Invariant::KeepsLastCopy);
    assert_caught(Sabotage::IgnoresPause, &[], Invariant::TrustsEveryPeer);
}

#[test]
fn deleting_the_control_plane_before_it_is_saved_is_caught() {
    assert_caught(Sabotage::StepsFirst, &[], Invariant::KeepsLastCopy);
}
