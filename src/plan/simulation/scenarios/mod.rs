//! Behaviour that the invariants leave open, one story each. The checker watches these too.

mod crashes;
mod faults;
mod operations;
mod providers;
mod window;

use super::{convergence::Outcome, events::Event, manager::Simulation, script::intent};
use crate::plan::plan;

impl Simulation {
    fn running(replicas: usize) -> Self {
        let mut simulation = Self::new(1, intent(replicas), plan);
        simulation.settle().unwrap();
        simulation
    }

    /// Starts a new trace, lets `events` happen at once, and runs until nothing moves.
    fn after(&mut self, events: &[Event]) {
        self.trace = Some(Vec::new());
        events.iter().for_each(|event| self.apply(*event));
        let result = self.settle();
        println!("{}", self.story(usize::MAX));
        result.unwrap();
    }

    /// Lets `event` happen, and stops in mid-operation.
    fn interrupt(&mut self, event: Event, moment: impl Fn(&Self) -> bool) {
        self.apply(event);
        self.run_until(&moment).unwrap();
        assert!(moment(self), "the moment never came");
    }

    fn assert_converged(&mut self) {
        assert_eq!(self.wait, None);
        assert_eq!(self.finish().unwrap(), Outcome::Converged);
    }

    fn machines(&self) -> Vec<String> {
        self.world.hosts.keys().cloned().collect()
    }

    fn leader(&self) -> String {
        let leader = self.store().unwrap().leader;
        self.world.hosts.iter().find(|(_, host)| host.disk.map(|disk| disk.member) == leader).unwrap().0.clone()
    }

    fn domains(&self) -> String {
        let machines = self.world.hosts.values().filter_map(|host| host.machine.as_ref());
        let mut domains: Vec<_> = machines.filter_map(|machine| machine.failure_domain.clone()).collect();
        domains.sort();
        domains.concat()
    }

    /// What follows `prefix` in each line of the trace that starts with it.
    fn traced(&self, prefix: &str) -> Vec<&str> {
        let lines = self.trace.iter().flatten().filter_map(|line| line.trim_start().split_once(' '));
        lines.filter_map(|(_, line)| line.strip_prefix(prefix)).collect()
    }

    /// Whether each machine was made (`+`) or deleted (`-`), in order.
    fn turnover(&self) -> String {
        let sign = |step: &str| match step.split_once('(') {
            Some(("CreateMachine", _)) => Some('+'),
            Some(("DeleteMachine", _)) => Some('-'),
            _ => None,
        };
        self.traced("> ").into_iter().filter_map(sign).collect()
    }
}
