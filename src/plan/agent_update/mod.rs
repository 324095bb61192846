//! What one store does next about its agents and proxies. It does no I/O.

#[cfg(test)]
mod tests;
mod unrest;

pub use unrest::Unrest;

use std::collections::BTreeMap;

use crate::{
    protocol::{BuildReport, FailedBuild, UpdateStep},
    state::agent_update::{Build, Failure, Progress},
};

/// A machine's own words go into a condition.
const MAX_CAUSE_CHARS: usize = 300;

/// An agent or a proxy.
#[derive(Clone, Debug)]
pub struct Runner {
    pub machine: String,
    /// Whether it does its job.
    pub works: bool,
    /// Whether no other may be restarted while it does not.
    pub is_essential: bool,

    /// Absent if it is out of reach.
    pub build: Option<BuildReport>,
}

#[derive(Debug, PartialEq)]
pub enum Choice {
    Failed,
    /// A trial is open, or its machine has not been heard since. The step is due whatever else goes on.
    Trying {
        machine: String,
        step: Option<UpdateStep>,
    },
    /// The step needs the fleet's leave.
    Next {
        machine: String,
        step: UpdateStep,
    },
    CannotFetch {
        machine: String,
        cause: String,
    },
    Waiting(String),
    /// All that can be updated now are. The rest is listed by cause.
    Done {
        is_running: bool,
        left: BTreeMap<String, Vec<String>>,
    },
}

fn clipped(text: &str) -> String {
    text.chars().take(MAX_CAUSE_CHARS).collect()
}

/// `unrest` says why the store must not be disturbed now. That holds up neither a pin nor a return
/// to a build that the store has run, since the present build may be the very cause.
pub fn choose(
    progress: &mut Progress,
    (wanted, is_pinned): (&Build, bool),
    retry: &str,
    all: &[Runner],
    unrest: Option<&str>,
) -> Choice {
    let is_way_back = is_pinned || progress.has_run(wanted);
    let builds = || all.iter().filter_map(|runner| Some((runner, runner.build.as_ref()?)));
    progress.failed.take_if(|failure| failure.build.retry != retry);
    let is_known = progress.failed.as_ref().is_some_and(|failure| wanted.includes(&failure.build.sha256));
    let reported = builds().find_map(|(runner, build)| {
        let failed = build.failed.as_ref().filter(|failed| failed.retry == retry && wanted.includes(&failed.sha256))?;
        let build = FailedBuild { sha256: clipped(&failed.sha256), cause: clipped(&failed.cause), retry: retry.into() };
        Some(Failure { machine: runner.machine.clone(), build })
    });
    if is_known || reported.is_some() {
        progress.turn = None;
        progress.failed = progress.failed.take().filter(|_| is_known).or(reported);
        return Choice::Failed;
    }

    if let Some((runner, build)) = builds().find(|(_, build)| build.on_trial) {
        let has_passed = build.has_lasted && wanted.runs_on(build) && (runner.works || progress.began_down);
        progress.turn = Some(runner.machine.clone());
        return Choice::Trying { machine: runner.machine.clone(), step: has_passed.then_some(UpdateStep::Keep) };
    }
    let on_turn = all.iter().find(|runner| Some(&runner.machine) == progress.turn.as_ref());
    if let Some(runner) = on_turn.filter(|runner| runner.build.is_none()) {
        return Choice::Trying { machine: runner.machine.clone(), step: None };
    }

    // Whoever has the turn keeps it, since its report may be older than the step that it was sent.
    let is_due = |(_, build): &(&Runner, &BuildReport)| !wanted.runs_on(build) && obstacle(wanted, build).is_none();
    let due = on_turn.and_then(|runner| Some((runner, runner.build.as_ref()?))).filter(is_due);
    progress.turn = due.map(|(runner, _)| runner.machine.clone());
    let next = || builds().filter(is_due).min_by_key(|(runner, _)| !runner.works);
    let Some((runner, build)) = due.or_else(next) else { return finish(progress, wanted, all) };
    let machine = runner.machine.clone();
    if let Some(unrest) = unrest.filter(|_| !is_way_back) {
        return Choice::Waiting(unrest.into());
    }
    // On a machine that does not work as it is, a good build would fail its trial and halt the fleet.
    let mut needed = all.iter().filter(|other| other.is_essential).chain([runner]);
    if let Some(Runner { machine, .. }) = needed.find(|other| !other.works && !is_way_back) {
        return Choice::Waiting(format!("machine {machine} is out of reach, or does not serve"));
    }
    if build.fetched.as_ref() == wanted.sha256.get(&build.arch) && build.problem.is_none() {
        // Later reports may be of the restart that this step brings about.
        if due.is_none() {
            progress.began_down = !runner.works;
        }
        return Choice::Next { machine, step: UpdateStep::Try };
    }
    match &build.problem {
        Some(cause) => Choice::CannotFetch { machine, cause: clipped(cause) },
        None => Choice::Next { machine, step: UpdateStep::Fetch },
    }
}

fn obstacle(wanted: &Build, build: &BuildReport) -> Option<String> {
    let is_listed = wanted.sha256.contains_key(&build.arch);
    let unlisted = || (!is_listed).then(|| format!("there is no checksum for {}", build.arch));
    build.fixed.clone().or_else(unlisted).as_deref().map(clipped)
}

fn finish(progress: &mut Progress, wanted: &Build, all: &[Runner]) -> Choice {
    let (mut left, mut is_running) = (BTreeMap::<_, Vec<_>>::new(), false);
    for runner in all {
        let cause = match &runner.build {
            Some(build) if wanted.runs_on(build) => {
                is_running = true;
                None
            }
            Some(build) => obstacle(wanted, build),
            None => None,
        };
        if let Some(cause) = cause {
            left.entry(cause).or_default().push(runner.machine.clone());
        }
    }
    if is_running {
        let replaced = progress.proven.replace(wanted.clone()).filter(|old| old.sha256 != wanted.sha256);
        // A build that has been taken back is no way back.
        let has_gone_back = progress.former.take_if(|former| former.sha256 == wanted.sha256).is_some();
        progress.former = replaced.filter(|_| !has_gone_back).or(progress.former.take());
        progress.began_down = false;
    }
    Choice::Done { is_running, left }
}
