//! Benchmarks, whose methods are in docs/benchmarks.md. A row fails only if it cannot measure, never for being slow.

mod figure;
mod table;

use std::time::Instant;

use anyhow::Result;
pub use figure::{Figure, Target};

use crate::harness;

/// A name for `make bench B=`, and what measures it. It runs like a scenario, and is cleaned up after like one.
pub type Row = (&'static str, fn(&mut Sheet) -> Result<()>);

const ROWS: &[Row] = &[
    // One row a line.
];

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

struct Outcome {
    row: &'static str,
    sheet: Sheet,
    seconds: f64,
    failure: Option<String>,
}

fn measure((row, steps): Row, runs: usize) -> Outcome {
    let (mut sheet, began) = (Sheet { runs, figures: Vec::new(), notes: Vec::new() }, Instant::now());
    let failure = harness::run(&format!("bench-{row}"), || steps(&mut sheet)).err().map(|error| format!("{error:#}"));
    Outcome { row, sheet, seconds: began.elapsed().as_secs_f64(), failure }
}
