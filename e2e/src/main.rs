//! Runs scenarios, one at a time, in a lab that is up. From the repository's root:
//!
//! ```sh
//! e2e/lab run target/debug/scenarios [--list] [--core] [NAME...]
//! ```
//!
//! With no name it runs all but the measurements.

mod bench;
mod harness;
mod scenarios;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    let mut arguments = Arguments { test_threads: Some(1), ..Arguments::default() };
    let mut wanted = Vec::new();
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--list" => arguments.list = true,
            harness::Traffic::FLAG => return harness::Traffic::serve().map(|()| ExitCode::SUCCESS),
            "--core" => wanted.extend(scenarios::CORE.iter().map(ToString::to_string)),
            _ => wanted.push(argument),
        }
    }
    let named_only = if wanted.is_empty() && !arguments.list { Vec::new() } else { scenarios::measurements() };
    let offered = [scenarios::all(), named_only].concat();
    let known: Vec<_> = offered.iter().map(|(name, _)| *name).collect();
    for name in &wanted {
        ensure!(known.contains(&name.as_str()), "no scenario {name}; there are: {}", known.join(" "));
    }
    let trials = offered
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
        .map(|(name, steps)| Trial::test(name, move || harness::run(name, steps).map_err(|e| format!("{e:#}").into())));
    Ok(libtest_mimic::run(&arguments, trials.collect()).exit_code())
}
