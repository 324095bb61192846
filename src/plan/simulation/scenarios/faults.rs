//! Faults, on their own and at the worst moment of an operation.

use crate::{
    api::Reason,
    plan::{
        Wait,
        simulation::{
            events::{Event, Fault},
            manager::Simulation,
            script::GRACE_SECONDS,
        },
    },
};

#[test]
fn a_lost_member_is_replaced_only_after_its_grace() {
    let mut store = Simulation::running(3);
    store.after(&[Event::One(0, Fault::PowerOff(GRACE_SECONDS / 2))]);
    assert!(store.traced("> ").is_empty());
    store.after(&[Event::One(0, Fault::Destroy)]);
    assert!(store.traced("> ")[0].starts_with("Remove"));
    store.assert_converged();
}

#[test]
fn a_member_with_bad_data_joins_again_on_the_same_machine() {
    let mut store = Simulation::running(3);
    for fault in [Fault::Wipe, Fault::Corrupt] {
        store.after(&[Event::One(0, fault)]);
        assert_eq!((store.turnover().as_str(), store.traced("> AddLearner").len()), ("", 1));
        store.assert_converged();
    }
}

#[test]
fn deleting_every_machine_at_once_replaces_them_all() {
    let mut store = Simulation::running(3);
    store.after(&[Event::All(Fault::Delete)]);
    assert_eq!(store.traced("> DeleteMachine").len(), 3);
    store.assert_converged();
}

#[test]
fn nothing_changes_without_quorum() {
    let mut store = Simulation::running(3);
    store.after(&[Event::One(0, Fault::Destroy), Event::One(1, Fault::Wipe)]);
    store.after(&[Event::All(Fault::Delete), Event::Replicas(1), Event::Version(7, 4)]);
    assert!(matches!(store.wait, Some(Wait::NoQuorum { needed: 2, voters: 3, .. })));
    assert!(store.traced("> ").is_empty());
}

#[test]
fn nothing_changes_while_the_manager_is_cut_off() {
    let mut store = Simulation::running(3);
    store.after(&[Event::All(Fault::Hide(10 * GRACE_SECONDS))]);
    assert!(!store.traced("(no agent can be reached").is_empty());
    assert!(store.traced("> ").is_empty());
    store.assert_converged();
}

#[test]
fn a_member_that_only_the_manager_cannot_reach_is_left_alone() {
    let mut store = Simulation::running(3);
    store.after(&[Event::One(0, Fault::Hide(10 * GRACE_SECONDS))]);
    assert!(store.traced("> ").is_empty());
    store.assert_converged();
}

#[test]
fn a_store_at_its_quota_is_defragmented_or_said_to_be_full() {
    let mut store = Simulation::running(3);
    store.after(&[Event::Bloat(100)]);
    assert_eq!(store.traced("defragmenting member ").len(), 3);
    store.assert_converged();
    store.after(&[Event::Fill]);
    assert_eq!(store.wait, Some(Wait::StoreFull));
    store.after(&[Event::RaiseQuota]);
    store.assert_converged();
}

#[test]
fn a_learner_that_is_cut_off_after_catching_up_is_not_promoted() {
    let mut store = Simulation::running(1);
    let initial_member = store.leader();
    let learner = |store: &Simulation| {
        let mut others = store.world.hosts.iter().filter(|(name, _)| **name != initial_member);
        others.find(|(_, host)| host.disk.is_some_and(|disk| disk.caught_up)).map(|(name, _)| name.clone())
    };
    store.interrupt(Event::Replicas(3), |store| learner(store).is_some());
    let learner = learner(&store).unwrap();
    store.world.strike(&learner, Fault::Isolate(GRACE_SECONDS));
    store.after(&[Event::ManagerDown(GRACE_SECONDS / 2)]);
    store.assert_converged();
}

#[test]
fn an_unwanted_learner_is_not_deleted_while_its_promotion_has_yet_to_show() {
    let mut store = Simulation::running(1);
    store.interrupt(Event::Replicas(3), |store| store.store().unwrap().voters().count() == 2);
    store.after(&[Event::All(Fault::Hide(20)), Event::Replicas(1)]);
    store.assert_converged();
}

#[test]
fn a_lone_member_is_rolled_back_however_long_it_was_out_of_sight() {
    let mut store = Simulation::running(1);
    store.interrupt(Event::BrokenFlag, |store| store.world.hosts.values().all(|host| host.running.is_none()));
    store.after(&[Event::All(Fault::Hide(10 * GRACE_SECONDS))]);
    assert!(matches!(store.wait, Some(Wait::RolledBack { .. })));
    assert_eq!(store.world.endpoint.healthy.len(), 1);
}

#[test]
fn a_member_that_crashes_on_new_settings_is_rolled_back_to_regain_quorum() {
    let mut store = Simulation::running(3);
    let leader = store.leader();
    store.interrupt(Event::BrokenFlag, |store| store.world.hosts.values().any(|host| host.running.is_none()));
    store.world.strike(&leader, Fault::Destroy);
    store.after(&[]);
    assert!(matches!(store.wait, Some(Wait::RolledBack { .. })));
    assert_eq!(store.world.endpoint.healthy.len(), 3);
}

#[test]
fn a_quota_below_the_data_is_held_back_also_from_a_new_member() {
    let mut store = Simulation::running(3);
    store.intent.defrag.percent = 100;
    store.after(&[Event::Bloat(50)]);
    let quota = store.intent.process.quota_bytes;
    store.intent.process.quota_bytes = quota / 2;
    store.after(&[Event::Retry]);
    assert_eq!(store.wait.as_ref().unwrap().reason(), Reason::QuotaTooLow);
    store.after(&[Event::One(0, Fault::Destroy)]);
    assert!(store.membership.machines.values().all(|record| record.order.process.quota_bytes == quota));
}

#[test]
fn a_full_store_gets_room_with_two_voters_and_a_version_that_cannot_be_had() {
    let mut store = Simulation::running(3);
    store.planner = |intent, membership, seen| {
        let mut seen = seen.clone();
        seen.cannot_provision = Some((Reason::TemplateNotFound, String::new()));
        seen.agents.values_mut().flatten().for_each(|report| report.staged = None);
        crate::plan::plan(intent, membership, &seen)
    };
    store.after(&[Event::One(0, Fault::Destroy), Event::Version(6, 17)]);
    store.after(&[Event::Fill]);
    assert_eq!((store.wait.clone(), store.store().unwrap().voters().count()), (Some(Wait::StoreFull), 2));
    store.after(&[Event::RaiseQuota]);
    assert_eq!(store.store().unwrap().alarms, []);
}
