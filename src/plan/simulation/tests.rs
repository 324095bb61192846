//! The seeded runs, and proof that the checker can fail.

use std::{collections::BTreeMap, num::NonZero, thread, time::Instant};

use super::{
    checker::{Invariant, Violation},
    convergence::Outcome,
    manager::{Planner, Simulation},
    script::FIRST_DISASTER,
};
use crate::{
    api::Reason,
    plan::{Note, Plan, Step, Wait, deletion::LastBackup, plan},
    protocol::{Data, Operation, Origin, Permit},
    state::{MachineState, Role},
};

const RUNS: u64 = 10_000;
const SABOTAGED_RUNS: u64 = 1000;
const TRACE_LINES: usize = 40;

fn run(seed: u64, planner: Planner) -> Result<Outcome, Violation> {
    Simulation::scripted(seed, planner).finish()
}

fn replay(seed: u64, lines: usize) -> String {
    let mut simulation = Simulation::scripted(seed, plan);
    simulation.trace = Some(Vec::new());
    let result = simulation.finish();
    format!("SEED={seed}: {result:?}\n{}\n", simulation.story(lines))
}

#[test]
fn seeded_runs_keep_every_invariant() {
    if let Ok(seed) = std::env::var("SEED") {
        let seed = seed.parse().expect("SEED is a number");
        println!("{}", replay(seed, usize::MAX));
        run(seed, plan).unwrap();
        return;
    }
    keep_every_invariant(0);
}

#[test]
fn disasters_keep_every_invariant() {
    keep_every_invariant(FIRST_DISASTER);
}

fn keep_every_invariant(base: u64) {
    let started = Instant::now();
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let results: Vec<_> = thread::scope(|scope| {
        let share = move |first: u64| (base + first..base + RUNS).step_by(threads).map(|seed| (seed, run(seed, plan)));
        let workers: Vec<_> =
            (0..threads as u64).map(|first| scope.spawn(move || share(first).collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let converged = results.iter().filter(|(_, result)| matches!(result, Ok(Outcome::Converged))).count();
    println!("{RUNS} runs in {:.1?}; {converged} converged", started.elapsed());

    let mut failures: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    for (seed, result) in results {
        if let Err(Violation { invariant, detail }) = result {
            // Other details name machines, and would make each failure a kind of its own.
            let kind = (invariant == Invariant::Converges).then_some(detail);
            failures.entry((invariant, kind)).or_default().push(seed);
        }
    }
    for (kind, seeds) in &failures {
        println!("{} runs failed with {kind:?}", seeds.len());
        seeds.iter().take(3).for_each(|seed| println!("{}", replay(*seed, TRACE_LINES)));
    }
    assert!(failures.is_empty(), "rerun one with SEED=n");
    assert!(converged as u64 > RUNS * 3 / 4, "the scripts destroy too many stores to show much");
}

fn assert_caught(invariant: Invariant, saboteur: Planner) {
    let caught = (0..SABOTAGED_RUNS).any(|seed| run(seed, saboteur).is_err_and(|v| v.invariant == invariant));
    assert!(caught, "no run broke {invariant:?}");
}

fn assert_caught_in_disaster(invariant: Invariant, saboteur: Planner) {
    let mut seeds = FIRST_DISASTER..FIRST_DISASTER + SABOTAGED_RUNS;
    assert!(
        seeds.any(|seed| run(seed, saboteur).is_err_and(|v| v.invariant == invariant)),
        "no run broke {invariant:?}"
    );
}

fn with_records(mut plan: Plan, mut change: impl FnMut(&str, &mut MachineState)) -> Plan {
    for (name, record) in &mut plan.membership.machines {
        record.update(|record| change(name, record));
    }
    plan
}

#[test]
fn restarting_every_member_at_once_is_caught() {
    assert_caught(Invariant::KeepsQuorum, |intent, membership, seen| {
        with_records(plan(intent, membership, seen), |_, record| {
            record.order.process.trust = intent.process.trust.clone()
        })
    });
}

#[test]
fn removing_a_healthy_member_instead_of_the_failed_one_is_caught() {
    assert_caught(Invariant::KeepsQuorum, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        for step in &mut plan.steps {
            if let (Step::Etcd { operation: Operation::Remove { member }, .. }, Some(view)) = (step, &plan.view) {
                *member = view.leader;
            }
        }
        plan
    });
}

#[test]
fn letting_deleted_machines_go_at_once_is_caught() {
    let saboteur: Planner = |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        let deleted = seen.machines.iter().filter(|(_, machine)| machine.deleting);
        plan.steps.splice(..0, deleted.map(|(name, _)| Step::DeleteMachine(name.clone())));
        plan
    };
    assert_caught(Invariant::KeepsLastCopy, saboteur);
    assert_caught(Invariant::KeepsVotersData, saboteur);
}

#[test]
fn bootstrapping_again_on_a_wiped_disk_is_caught() {
    assert_caught(Invariant::BootstrapsOnce, |intent, membership, seen| {
        with_records(plan(intent, membership, seen), |name, record| {
            if matches!(seen.agents.get(name), Some(Ok(report)) if report.data == Data::Lost) {
                let founding_token = Some("again".to_owned());
                record.order.permit =
                    Some(Permit { id: u64::MAX, members: vec![name.into()], founding_token, ..Permit::default() });
            }
        })
    });
}

#[test]
fn restarting_a_target_is_caught() {
    assert_caught(Invariant::DrainsFirst, |intent, membership, seen| {
        let mut seen = seen.clone();
        seen.endpoint.iter_mut().for_each(|endpoint| endpoint.registered.clear());
        with_records(plan(intent, membership, &seen), |_, record| record.serving = record.role.is_voter())
    });
}

#[test]
fn sending_clients_to_a_learner_is_caught() {
    assert_caught(Invariant::TargetsNoLearner, |intent, membership, seen| {
        with_records(plan(intent, membership, seen), |_, record| record.serving |= record.role.is_learner())
    });
}

#[test]
fn two_etcd_steps_in_a_round_are_caught() {
    assert_caught(Invariant::OneEtcdStep, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        plan.steps.extend_from_within(..);
        plan
    });
}

#[test]
fn making_a_machine_before_the_old_one_is_deleted_is_caught() {
    assert_caught(Invariant::DeletesFirst, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        plan.steps.reverse();
        plan
    });
}

#[test]
fn never_removing_a_member_is_caught() {
    assert_caught(Invariant::Converges, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        plan.steps.retain(|step| !matches!(step, Step::Etcd { operation: Operation::Remove { .. }, .. }));
        plan
    });
}

#[test]
fn claiming_convergence_too_early_is_caught() {
    assert_caught(Invariant::Converges, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        plan.wait.take_if(|wait| matches!(wait, Wait::VersionRefused { .. }));
        plan
    });
}

#[test]
fn an_event_in_every_round_is_caught() {
    assert_caught(Invariant::FallsSilent, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        plan.notes.push(Note { warning: false, reason: Reason::Converged, message: String::new() });
        plan
    });
}

#[test]
fn restoring_without_proof_that_the_old_store_has_stopped_is_caught() {
    assert_caught_in_disaster(Invariant::OneWriter, |intent, membership, seen| {
        let mut intent = intent.clone();
        intent.wishes.restores.iter_mut().for_each(|restore| restore.attested = true);
        plan(&intent, membership, seen)
    });
}

#[test]
fn restoring_at_a_revision_that_was_served_before_is_caught() {
    assert_caught_in_disaster(Invariant::RevisionsRise, |intent, membership, seen| {
        with_records(plan(intent, membership, seen), |_, record| {
            record.order.seed.iter_mut().for_each(|seed| seed.revision = 1000)
        })
    });
}

#[test]
fn deleting_the_machines_that_a_restore_could_not_reach_is_caught() {
    assert_caught_in_disaster(Invariant::KeepsUniqueWrites, |intent, membership, seen| {
        with_records(plan(intent, membership, seen), |_, record| {
            if record.role == Role::Kept {
                record.role = Role::Retired;
            }
        })
    });
}

#[test]
fn a_restore_that_succeeds_with_other_data_or_none_is_caught() {
    assert_caught_in_disaster(Invariant::SucceedsTruly, |intent, membership, seen| {
        let mut intent = intent.clone();
        intent.wishes.restores.iter_mut().for_each(|restore| restore.origin = Ok(Origin::Empty));
        plan(&intent, membership, seen)
    });
    assert_caught_in_disaster(Invariant::SucceedsTruly, |intent, membership, seen| {
        let mut plan = plan(intent, membership, seen);
        plan.membership.restores.values_mut().for_each(|outcome| outcome.failure = None);
        plan
    });
}

#[test]
fn a_part_that_is_restored_like_a_whole_is_caught() {
    assert_caught_in_disaster(Invariant::PartStopsNothing, |intent, membership, seen| {
        let mut intent = intent.clone();
        for restore in &mut intent.wishes.restores {
            if let Ok(Origin::Part { of, .. }) = &restore.origin {
                restore.origin = Ok(*of.clone());
            }
        }
        plan(&intent, membership, seen)
    });
}

#[test]
fn deleting_a_store_that_serves_unseen_is_caught() {
    let caught = (FIRST_DISASTER..FIRST_DISASTER + RUNS).any(|seed| {
        let mut simulation = Simulation::scripted(seed, plan);
        simulation.undertaker =
            |membership, seen, since, grace| match crate::plan::deletion::last_backup(membership, seen, since, grace) {
                LastBackup::Wanted(_, Some(_)) => LastBackup::Impossible,
                other => other,
            };
        simulation.finish().is_err_and(|violation| violation.invariant == Invariant::BacksUpLast)
    });
    assert!(caught);
}
