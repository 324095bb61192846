//! The manager dies after each of its writes in turn.

use crate::{
    plan::{
        plan,
        simulation::{
            convergence::Outcome,
            crashes::after_each_write,
            events::{Event, Fault},
            manager::Simulation,
            operator::Source,
            script::intent,
        },
    },
    protocol::Origin,
};

/// Each of `events` happens once the store has come to rest. Returns the number of writes.
fn survives(events: &[Event]) -> usize {
    let writes = after_each_write(|crash| {
        let mut intent = intent(3);
        intent.wishes.latest = Some(Origin::Latest { folder: String::new(), instance: None });
        let mut store = Simulation::new(1, intent, plan);
        store.crash = Some(*crash);
        store.settle()?;
        for event in events {
            store.apply(*event);
            store.settle()?;
        }
        assert_eq!((&store.wait, store.membership.recovery.is_none()), (&None, true));
        assert!(store.membership.restores.values().all(|outcome| outcome.failure.is_none()));
        assert_eq!(store.finish()?, Outcome::Converged);
        *crash = store.crash.unwrap();
        Ok(())
    });
    writes.unwrap()
}

#[test]
fn every_operation_ends_well_wherever_the_manager_dies() {
    let bootstrap = survives(&[]);
    for events in [
        &[Event::One(0, Fault::Destroy)][..],
        &[Event::Replicas(5), Event::Replicas(3)],
        &[Event::NewTemplate],
        &[Event::Version(7, 4), Event::Version(6, 17)],
        &[Event::BackUp, Event::Restore(Source::Latest, false)],
        &[Event::BackUp, Event::Restore(Source::End, false)],
        &[Event::BackUp, Event::Restore(Source::Part, false)],
        &[Event::BackUp, Event::All(Fault::Destroy), Event::Restore(Source::Latest, false)],
    ] {
        assert!(survives(events) > bootstrap, "{events:?} made the manager write nothing");
    }
}
