//! Benchmarks, whose methods are in docs/contributing/benchmarks.md. A row fails only if it cannot measure.

mod big;
mod bring_back;
mod control_plane;
mod create;
mod failover;
mod figure;
mod fleet;
mod flood;
mod floor;
mod gateway;
mod log;
mod losses;
mod memory;
mod migration;
mod objects;
mod proxy;
mod report;
mod restarts;
mod returns;
mod run;
mod shard_move;
mod table;

use anyhow::{Context, Result};
pub use figure::{Figure, Target};
use jiff::Timestamp;
pub use run::{ALIASES, run};

/// A name for `make bench B=`, and what measures it. It runs like a scenario, and is cleaned up after like one.
pub type Row = (&'static str, fn(&mut Sheet) -> Result<()>);

const ROWS: &[Row] = &[
    ("create", create::run),
    ("create-ha", control_plane::create),
    ("upgrade", control_plane::upgrade),
    ("restarts", restarts::run),
    ("replace", losses::replace),
    ("recover", losses::recover),
    ("power-cut", returns::power_cut),
    ("readdress", returns::readdress),
    ("backup", big::backup),
    ("restore", big::restore),
    ("log", log::run),
    ("bring-back", bring_back::run),
    ("migrate", migration::run),
    ("move", shard_move::run),
    ("proxy", proxy::run),
    ("gateway", gateway::run),
    ("failover", failover::run),
    ("event-flood", flood::run),
    // Last, since it leaves a lab that is only good for taking down.
    ("fleet", fleet::run),
];

/// Too slow to run unless they are named.
const ON_REQUEST: &[Row] = &[("failover-all", failover::all), ("move-large", shard_move::large)];

/// What a row writes on. Whatever is there when the row fails is still reported.
pub struct Sheet {
    /// How many samples of each figure are wanted.
    pub runs: usize,
    figures: Vec<Figure>,
    notes: Vec<String>,
}

impl Sheet {
    /// The figure of that name, made on first use: `sheet.figure("Boot", "s").aim(target).sample(1.5)`.
    pub fn figure(&mut self, name: &str, unit: &'static str) -> &mut Figure {
        let index = self.figures.iter().position(|figure| figure.name == name).unwrap_or(self.figures.len());
        if index == self.figures.len() {
            self.figures.push(Figure::new(name, unit));
        }
        &mut self.figures[index]
    }

    /// What a reader must know beside the figures.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

/// The order of that run. Each goes first in turn, so that a drift of the host favours none.
fn in_turn<T, const N: usize>(run: usize, mut ways: [T; N]) -> [T; N] {
    ways.rotate_left(run % N);
    ways
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Ours,
    Baseline,
}

fn sides(run: usize) -> [Side; 2] {
    in_turn(run, [Side::Ours, Side::Baseline])
}

impl Side {
    fn record(self, figure: &mut Figure, baseline: &str, sample: f64) {
        match self {
            Self::Ours => figure.sample(sample),
            Self::Baseline => figure.against(baseline, sample),
        };
    }
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

fn percentile(mut values: Vec<f64>, percent: usize) -> Result<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied().context("nothing was timed")
}
