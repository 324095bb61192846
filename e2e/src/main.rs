//! Runs scenarios, one at a time, in a lab that is up. From the repository's root:
//!
//! ```sh
//! e2e/lab run target/debug/scenarios [--list] [--core] [NAME...]
//! e2e/lab run target/debug/scenarios --bench [ROW...]
//! ```
//!
//! With no name it runs every scenario, or the usual rows of the benchmarks.

mod bench;
mod harness;
mod scenarios;
mod soak;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};

// musl's own is slow enough for simulated machines to take the cores from what is measured.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<ExitCode> {
    let mut arguments = Arguments { test_threads: Some(1), ..Arguments::default() };
    let mut wanted = Vec::new();
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--list" => arguments.list = true,
            harness::Traffic::FLAG => return harness::Traffic::serve().map(|()| ExitCode::SUCCESS),
            soak::FLAG => return soak::main(),
            "--bench" => return bench::run(&std::env::args().skip(2).collect::<Vec<_>>()),
            "--core" => wanted.extend(scenarios::CORE.iter().map(ToString::to_string)),
            _ => wanted.push(argument),
        }
    }
    let scenario = |(name, steps)| trial(name, move || harness::run(name, steps));
    let mut offered: Vec<_> = scenarios::all().into_iter().map(scenario).collect();
    if !wanted.is_empty() || arguments.list {
        offered.extend(scenarios::ON_REQUEST.iter().copied().map(scenario));
        offered.extend(bench::ALIASES.iter().map(|alias| trial(alias.name, || alias.run())));
    }
    let known: Vec<_> = offered.iter().map(Trial::name).collect();
    for name in &wanted {
        ensure!(known.contains(&name.as_str()), "no scenario {name}; there are: {}", known.join(" "));
    }
    offered.retain(|trial| wanted.is_empty() || wanted.iter().any(|wanted| wanted == trial.name()));
    Ok(libtest_mimic::run(&arguments, offered).exit_code())
}

fn trial(name: &str, steps: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || steps().map_err(|error| format!("{error:#}").into()))
}
