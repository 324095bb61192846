//! Changes of the spec.

use crate::{
    domain::EtcdVersion,
    plan::{
        Wait,
        simulation::{
            events::{Event, Fault},
            host::BROKEN_PATCH,
            manager::Simulation,
        },
    },
};

#[test]
fn the_leader_restarts_last_after_handing_over() {
    let mut store = Simulation::running(3);
    let leader = store.leader();
    store.after(&[Event::Version(7, 4)]);
    let restarted = store.traced("restarting member ");
    assert_eq!((restarted.len(), restarted[2]), (3, leader.as_str()));
    assert_eq!(store.traced("> MoveLeader").len(), 1);
    store.assert_converged();
}

#[test]
fn the_gateway_comes_in_by_restarts() {
    let mut store = Simulation::running(3);
    store.apply(Event::Gateway);
    store.after(&[]);
    assert_eq!((store.traced("restarting member ").len(), store.turnover().as_str()), (3, ""));
    store.assert_converged();
}

#[test]
fn versions_go_up_and_down_in_place() {
    for replicas in [1, 3] {
        let mut store = Simulation::running(replicas);
        for (minor, patch) in [(7, 4), (6, 17), (5, 33), (6, 17)] {
            store.after(&[Event::Version(minor, patch)]);
            assert_eq!(store.turnover(), "");
            store.assert_converged();
        }
    }
}

#[test]
fn a_skipped_minor_is_refused_with_the_path_to_take() {
    let mut store = Simulation::running(3);
    store.after(&[Event::Version(5, 33)]);
    store.after(&[Event::Version(7, 4)]);
    let (wanted, running) = (EtcdVersion::new(7, 4), EtcdVersion::new(5, 33));
    assert_eq!(store.wait, Some(Wait::VersionRefused { wanted, running, path: "a 3.6 release".into() }));
    assert!(store.traced("restarting member ").is_empty());
}

#[test]
fn a_release_that_crashes_is_rolled_back_and_goes_no_further() {
    for replicas in [1, 3] {
        let mut store = Simulation::running(replicas);
        store.after(&[Event::Version(7, BROKEN_PATCH)]);
        assert!(matches!(store.wait, Some(Wait::RolledBack { .. })));
        assert_eq!(store.traced("restarting member ").len(), 1);
        assert_eq!(store.world.endpoint.healthy.len(), replicas);
        store.after(&[Event::Mend]);
        store.assert_converged();
    }
}

#[test]
fn failure_domains_stay_balanced() {
    let mut store = Simulation::running(3);
    store.after(&[Event::Replicas(5)]);
    assert_eq!(store.domains(), "aabbc");
    store.after(&[Event::Replicas(3)]);
    assert_eq!(store.domains(), "abc");
    store.after(&[Event::NewTemplate]);
    assert_eq!(store.domains(), "abc");
}

#[test]
fn a_machine_marked_for_deletion_goes_first_even_if_it_leads() {
    let mut store = Simulation::running(5);
    let leader = store.leader();
    store.world.strike(&leader, Fault::DeleteFirst);
    store.after(&[Event::Replicas(3)]);
    assert!(store.traced("> DeleteMachine")[0].contains(&leader));
    store.assert_converged();
}

#[test]
fn a_rollout_makes_new_before_old_unless_there_is_no_spare_machine() {
    let mut store = Simulation::running(3);
    store.after(&[Event::NewTemplate]);
    assert!(store.turnover().starts_with('+'));
    store.assert_converged();
    store.after(&[Event::NoSurge, Event::NewTemplate]);
    assert_eq!(store.turnover(), "-+-+-+");
    store.assert_converged();
}

#[test]
fn replacement_backs_off_and_stops_and_the_old_template_cleans_up() {
    let mut store = Simulation::running(3);
    let before = store.machines();
    store.after(&[Event::BrokenTemplate]);
    assert!(matches!(store.wait, Some(Wait::ReplacementStopped { count: 3, .. })));
    assert!(!store.traced("(a machine failed to join, and the next is made at").is_empty());
    assert_eq!(store.traced("> CreateMachine").len(), 3);
    assert_eq!(store.store().unwrap().members.len(), 3);
    store.after(&[Event::Mend]);
    assert_eq!(store.machines(), before);
    store.assert_converged();
}
