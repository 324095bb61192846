//! The counts that a soak ends with.

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use super::schedule::{Fault, Operation};
use crate::harness::clients::{Record, Request};

#[derive(Default)]
pub struct Tally {
    pub faults: Vec<Fault>,
    /// Those that finished.
    pub operations: Vec<Operation>,
    pub finished_before_last_fault: usize,
    pub retries: usize,
    pub moves: usize,
    /// Whether each succeeded.
    pub restores: Vec<bool>,
    requests: Vec<Request>,
    unknown: usize,
    longest_stall: Duration,
}

impl Tally {
    pub fn note_history(&mut self, history: &[Record]) {
        self.requests.extend(history.iter().map(|record| record.kind));
        self.unknown += history.iter().filter(|record| record.answered.is_none()).count();
        let mut answers: Vec<_> = history.iter().filter_map(|record| record.answered).collect();
        answers.sort_unstable();
        let longest = answers.windows(2).map(|pair| pair[1] - pair[0]).max();
        self.longest_stall = self.longest_stall.max(Duration::from_nanos_u128(longest.unwrap_or_default()));
    }

    pub fn add(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.operations.extend(other.operations);
        self.finished_before_last_fault += other.finished_before_last_fault;
        self.restores.extend(other.restores);
        self.retries += other.retries;
        self.moves += other.moves;
        self.requests.extend(other.requests);
        self.unknown += other.unknown;
        self.longest_stall = self.longest_stall.max(other.longest_stall);
    }

    pub fn print(&self, title: &str, verdict: &str) {
        let Self { finished_before_last_fault: early, retries, unknown, longest_stall, .. } = self;
        println!("\n{title}");
        println!("  faults      {}", by_kind(&self.faults));
        println!("  operations  {}", by_kind(&self.operations));
        println!("              {early} of them finished before the last fault; {retries} retries after a rollback");
        let succeeded = self.restores.iter().filter(|has_succeeded| **has_succeeded).count();
        println!("  restores    {}, of which {succeeded} succeeded", self.restores.len());
        println!("  moves       {}", self.moves);
        println!("  requests    {}", by_kind(&self.requests));
        println!("              {unknown} unknown outcomes; at most {longest_stall:.1?} with no answer to any client");
        println!("  verdict     {verdict}");
    }
}

fn by_kind<T: Ord + Debug>(items: &[T]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    format!("{} {counts:?}", items.len())
}
