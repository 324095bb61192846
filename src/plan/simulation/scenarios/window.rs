//! The maintenance window, and work on request.

use crate::plan::{
    Wait,
    simulation::{
        events::{Event, Fault},
        manager::Simulation,
    },
};

fn closed() -> Simulation {
    let mut store = Simulation::running(3);
    store.apply(Event::Window(false));
    store
}

/// Each member's minor version, and how often it has been restarted on the same settings.
fn members(store: &Simulation) -> Vec<(u32, u64)> {
    let orders = store.world.hosts.values().filter_map(|host| host.agent.done.as_ref());
    orders.map(|order| (order.process.release.version.minor.0, order.restarts)).collect()
}

#[test]
fn planned_work_waits_for_the_window() {
    for event in [Event::Version(7, 4), Event::Version(5, 33), Event::NewTemplate, Event::Bloat(50)] {
        let mut store = closed();
        store.after(&[event]);
        assert_eq!((&store.wait, store.traced("> "), store.traced("restarting")), (&None, vec![], vec![]), "{event:?}");
        assert!(store.traced("defragmenting").is_empty());
        store.after(&[Event::Window(true)]);
        assert_eq!(store.traced("> MoveLeader").len(), 1, "{event:?}");
        store.assert_converged();
    }
}

#[test]
fn repair_scaling_trust_gateways_and_room_do_not_wait_and_bring_no_other_change_along() {
    let mut store = closed();
    store.after(&[Event::Version(7, 4), Event::NewTemplate, Event::One(0, Fault::Destroy)]);
    assert_eq!(store.turnover(), "-+");
    store.after(&[Event::Replicas(5)]);
    assert_eq!(store.turnover(), "++");
    store.after(&[Event::Replicas(3)]);
    assert_eq!(store.turnover(), "--");
    for event in [Event::NewTrust, Event::Gateway] {
        store.after(&[event]);
        assert_eq!(store.traced("restarting member ").len(), 3, "{event:?}");
    }
    store.after(&[Event::Bloat(100)]);
    assert_eq!(store.traced("defragmenting member ").len(), 3);
    assert_eq!((&store.wait, members(&store)), (&None, vec![(6, 0); 3]));
}

#[test]
fn a_replacement_that_has_begun_ends_and_the_next_waits() {
    let mut store = Simulation::running(3);
    let old = store.machines();
    store.interrupt(Event::NewTemplate, |store| store.machines().len() == 4);
    store.after(&[Event::Window(false)]);
    let kept = store.machines().into_iter().filter(|machine| old.contains(machine)).count();
    assert_eq!((&store.wait, store.machines().len(), kept), (&None, 3, 2));
}

#[test]
fn a_rollback_says_when_the_cure_has_to_wait() {
    let mut store = Simulation::running(3);
    for (event, says_so) in [(Event::BrokenFlag, false), (Event::Window(false), true)] {
        store.after(&[event]);
        let message = store.wait.as_ref().unwrap().to_string();
        assert!(message.contains("was rolled back"), "{message}");
        assert_eq!(message.ends_with("waits for the maintenance window"), says_so, "{message}");
    }
}

#[test]
fn a_request_does_not_wait_and_takes_each_member_once_on_its_old_settings() {
    let mut store = closed();
    let leader = store.leader();
    store.after(&[Event::Version(7, 4), Event::Restart]);
    assert_eq!((store.traced("restarting member ")[2], members(&store)), (leader.as_str(), vec![(6, 1); 3]));
    // A restart is how a member is rid of its clients.
    store.after(&[Event::Defrag]);
    assert_eq!((store.traced("defragmenting member ").len(), members(&store)), (3, vec![(6, 2); 3]));
    assert_eq!(store.wait, None);
}

#[test]
fn a_restart_waits_for_an_agent_that_can_do_it_and_can_be_taken_back() {
    for is_taken_back in [false, true] {
        let mut store = Simulation::running(3);
        let machine = store.leader();
        store.world.hosts.get_mut(&machine).unwrap().agent_is_old = true;
        store.after(&[Event::Window(true)]);
        store.after(&[Event::Restart]);
        assert_eq!(store.traced("restarting member ").len(), 2);
        assert_eq!(store.wait, Some(Wait::AgentTooOld { machine: machine.clone() }));

        if is_taken_back {
            store.intent.restart.clear();
        }
        store.world.hosts.get_mut(&machine).unwrap().agent_is_old = false;
        store.after(&[Event::Window(true)]);
        assert_eq!((&store.wait, store.traced("restarting member ").len()), (&None, usize::from(!is_taken_back)));
    }
}

#[test]
fn a_member_with_no_room_to_defragment_says_so_and_lets_the_others_go() {
    let mut store = Simulation::running(3);
    let crowded = store.machines().into_iter().find(|machine| *machine != store.leader()).unwrap();
    store.world.hosts.get_mut(&crowded).unwrap().disk_is_crowded = true;
    store.after(&[Event::Window(true)]);
    store.after(&[Event::Bloat(50), Event::Defrag]);
    let done = store.traced("defragmenting member ");
    assert_eq!((done.len(), done.contains(&crowded.as_str())), (2, false));
    let wait = Wait::NoRoomToDefragment { machine: crowded.clone() };
    assert_eq!(store.membership.machines[&crowded].defrag_failure, Some(wait.to_string()));
    assert_eq!(store.wait, Some(wait));
}
