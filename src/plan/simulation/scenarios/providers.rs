//! What real infrastructure does: slow hosts, useless addresses, and balancers that take minutes.

use std::net::IpAddr;

use crate::plan::{
    Wait, plan,
    simulation::{
        events::{Event, Fault},
        manager::Simulation,
        script::{GRACE_SECONDS, intent},
        world::is_decoy,
    },
};

impl Simulation {
    fn addresses(&self) -> Vec<IpAddr> {
        self.membership.machines.values().map(|record| record.addresses[0]).collect()
    }

    /// Gives each host one more address, in 100.64.0.0/24.
    fn add_network(&mut self) {
        for (last, host) in (1..).zip(self.world.hosts.values_mut()) {
            host.machine.as_mut().unwrap().addresses.push([100, 64, 0, last].into());
        }
    }
}

#[test]
fn the_time_to_join_starts_when_a_host_is_provisioned() {
    let mut store = Simulation::new(1, intent(3), plan);
    store.after(&[Event::SlowHosts(4 * GRACE_SECONDS)]);
    assert_eq!(store.turnover(), "+++");
    store.assert_converged();
}

#[test]
fn machines_that_were_made_together_are_one_attempt_and_new_limits_start_afresh() {
    let mut store = Simulation::new(1, intent(3), plan);
    store.after(&[Event::SlowHosts(u32::from(u16::MAX))]);
    assert!(!store.traced("(machines failed to join in 3 attempts").is_empty());
    assert!(store.turnover().matches('+').count() >= 9, "{}", store.turnover());

    let mut store = Simulation::new(1, intent(3), plan);
    store.after(&[Event::BrokenTemplate]);
    assert!(matches!(store.wait, Some(Wait::ReplacementStopped { count: 3, .. })));
    store.intent.join_timeout *= 2;
    store.after(&[Event::SlowHosts(0)]);
    assert!(store.turnover().contains('+'));
}

#[test]
fn initial_and_later_members_take_the_address_that_their_peers_reach() {
    let mut store = Simulation::new(1, intent(3), plan);
    store.after(&[Event::Decoys]);
    store.after(&[Event::Replicas(5)]);
    assert_eq!(store.turnover(), "++");
    assert!(!store.addresses().iter().any(is_decoy));
    store.assert_converged();
}

#[test]
fn an_address_that_works_is_kept_through_faults_and_new_rivals() {
    let mut store = Simulation::running(3);
    let before = store.addresses();
    store.add_network();
    store.world.hosts.values_mut().for_each(|host| host.machine.as_mut().unwrap().addresses.reverse());
    store.after(&[Event::One(0, Fault::Isolate(20)), Event::One(1, Fault::PowerOff(20))]);
    assert_eq!(store.addresses(), before);
    store.assert_converged();
}

#[test]
fn members_move_into_a_new_filter_only_where_they_are_reached() {
    let mut store = Simulation::new(1, intent(3), plan);
    store.after(&[Event::Decoys]);
    let before = store.addresses();
    for (cidr, cause) in [("100.64.0.0/24", "none of its addresses"), ("::/0", "not all other members reach")] {
        store.intent.cidrs = vec![cidr.parse().unwrap()];
        store.after(&[Event::Retry]);
        assert!(matches!(&store.wait, Some(Wait::OutsideFilter { cause: said, .. }) if said.starts_with(cause)));
        assert_eq!(store.addresses(), before);
    }
    store.add_network();
    store.intent.cidrs = vec!["100.64.0.0/24".parse().unwrap()];
    store.after(&[Event::Retry]);
    assert_eq!(store.addresses(), [1, 2, 3].map(|last| IpAddr::from([100, 64, 0, last])));
    assert_eq!(store.turnover(), "");
    store.assert_converged();
}

#[test]
fn no_store_is_bootstrapped_outside_the_filter() {
    let mut store = Simulation::new(1, intent(3), plan);
    store.intent.cidrs = vec!["100.64.0.0/24".parse().unwrap()];
    store.after(&[]);
    assert!(store.wait.as_ref().unwrap().to_string().ends_with("is in spec.network.cidrs"));
    assert_eq!((store.membership.cluster, store.turnover().as_str()), (None, "+++"));
}

#[test]
fn a_slow_balancer_keeps_its_targets_through_a_blip_and_any_while_space_is_reclaimed() {
    for event in [Event::One(0, Fault::PowerOff(GRACE_SECONDS / 2)), Event::Bloat(100)] {
        for slow_targets in [false, true] {
            let mut store = Simulation::running(3);
            store.intent.slow_targets = slow_targets;
            store.apply(event);
            store.run_until(|store| store.membership.serving().count() < 3).unwrap();
            assert_eq!(
                store.membership.serving().count() == 3,
                slow_targets || matches!(event, Event::Bloat(_)),
                "{event:?}"
            );
            store.after(&[]);
            store.assert_converged();
        }
    }
}
