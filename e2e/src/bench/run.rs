//! Choosing rows, and running them so that one's failure costs no other its figures.

use std::{process::ExitCode, time::Instant};

use anyhow::{Context, Result, bail, ensure};

use super::{ON_REQUEST, ROWS, Row, Sheet, big, report::Report, table};
use crate::harness;

const USUAL_RUNS: usize = 5;

/// A row under the name of a scenario.
pub struct Alias {
    pub name: &'static str,
    row: &'static str,
    runs: usize,
}

pub const ALIASES: &[Alias] = &[
    Alias { name: "measure-failover", row: "failover-all", runs: 1 },
    Alias { name: "measure-proxy", row: "proxy", runs: 7 },
    Alias { name: "measure-gateway", row: "gateway", runs: 7 },
    Alias { name: "measure-event-flood", row: "event-flood", runs: 1 },
];

impl Alias {
    pub fn run(&self) -> Result<()> {
        measure_all(&choose(&[self.row])?, runs(self.runs)?)
    }
}

pub(super) struct Outcome {
    pub row: &'static str,
    pub sheet: Sheet,
    pub seconds: f64,
    pub failure: Option<String>,
}

pub fn run(arguments: &[String]) -> Result<ExitCode> {
    let names: Vec<_> = arguments.iter().flat_map(|names| names.split(',')).filter(|name| !name.is_empty()).collect();
    measure_all(&choose(&names)?, runs(USUAL_RUNS)?).map(|()| ExitCode::SUCCESS)
}

fn runs(usual: usize) -> Result<usize> {
    let Some(text) = std::env::var("RUNS").ok().filter(|text| !text.is_empty()) else { return Ok(usual) };
    text.parse().ok().filter(|runs| *runs > 0).with_context(|| format!("RUNS is {text:?}, and must be 1 or more"))
}

fn choose(names: &[&str]) -> Result<Vec<Row>> {
    let mut rows = if names.is_empty() { ROWS.to_vec() } else { [ON_REQUEST, ROWS].concat() };
    let known: Vec<_> = rows.iter().map(|(name, _)| *name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        bail!("no benchmark {name}; there are: {}", known.join(" "));
    }
    rows.retain(|(name, _)| names.is_empty() || names.contains(name));
    // Together, these two fill their store only once.
    let place = |wanted| rows.iter().position(|(name, _)| *name == wanted);
    if let (Some(backup), Some(restore)) = (place("backup"), place("restore")) {
        rows[backup] = ("backup+restore", big::both);
        rows.remove(restore);
    }
    Ok(rows)
}

fn measure_all(rows: &[Row], runs: usize) -> Result<()> {
    let is_checked = match std::env::var("CHECK").unwrap_or_default().as_str() {
        "" | "0" => false,
        "1" => true,
        other => bail!("CHECK is {other:?}, and must be 1 or 0"),
    };
    let (report, mut outcomes) = (Report::begin(runs)?, Vec::new());
    for (done, row) in rows.iter().enumerate() {
        println!("\nBenchmark {}", row.0);
        outcomes.push(measure(*row, runs));
        if done + 1 < rows.len() {
            println!("\n{}", table::markdown(&outcomes[done..]));
        }
        report.save(&outcomes)?;
    }
    println!("\n{}\n\nAs JSON: {}", report.markdown(&outcomes), report.file.display());
    let failed: Vec<_> =
        outcomes.iter().filter(|outcome| outcome.failure.is_some()).map(|outcome| outcome.row).collect();
    ensure!(failed.is_empty(), "could not measure: {}", failed.join(" "));
    let missed = missed(&outcomes);
    ensure!(!is_checked || missed.is_empty(), "missed targets:\n{}", missed.join("\n"));
    Ok(())
}

/// A target that has no samples to be judged by is not met either.
fn missed(outcomes: &[Outcome]) -> Vec<String> {
    let figures = outcomes.iter().flat_map(|outcome| outcome.sheet.figures.iter().map(|figure| (outcome.row, figure)));
    let missed = figures.filter(|(_, figure)| figure.target.is_some() && figure.met() != Some(true));
    missed.map(|(row, figure)| format!("{row}: {}", figure.name)).collect()
}

fn measure((row, steps): Row, runs: usize) -> Outcome {
    let (mut sheet, began) = (Sheet { runs, figures: Vec::new(), notes: Vec::new() }, Instant::now());
    let failure = harness::run(&format!("bench-{row}"), || steps(&mut sheet)).err().map(|error| format!("{error:#}"));
    if let Some(failure) = &failure {
        println!("{failure}");
    }
    Outcome { row, sheet, seconds: began.elapsed().as_secs_f64(), failure }
}
