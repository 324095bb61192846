//! Bringing agents and proxies to the manager's build, or to the one that the spec pins.

mod fleet;
mod rollouts;
#[cfg(test)]
mod tests;

pub use rollouts::Rollouts;

use std::collections::BTreeMap;

use self::fleet::{Phase, Refusal};
use crate::{
    api::{
        AgentPin, Reason,
        names::{annotation, condition::AGENTS_UP_TO_DATE},
    },
    bootstrap::AgentSource,
    controller::{
        runtime::conditions::Verdict,
        scope::{Scope, state_secret::Persisted, status::Summary},
    },
    link::{Builds, Link, Session},
    plan::{
        Note,
        agent_update::{Choice, Runner, choose},
    },
    protocol::{Downloads, Update, UpdateStep},
    state::{
        State,
        agent_update::{Build, Failure, short},
    },
};

const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];
const MAX_NAMED_MACHINES: usize = 10;
const MAX_NAMED_CAUSES: usize = 5;

fn wanted(ours: &AgentSource, pin: Option<&AgentPin>) -> Build {
    let Some(AgentPin { version, sha256 }) = pin else {
        let sha256 = ours.sha256.iter().map(|(arch, sum)| ((*arch).to_owned(), sum.to_ascii_lowercase())).collect();
        return Build { url_prefix: ours.url_prefix.clone(), sha256 };
    };
    // Each release has a folder, beside the others.
    let beside = |(folder, file): (&str, &str)| Some(format!("{}/{version}/{file}", folder.rsplit_once('/')?.0));
    let sums = ARCHITECTURES.into_iter().zip([&sha256.amd64, &sha256.arm64]);
    Build {
        url_prefix: ours.url_prefix.rsplit_once('/').and_then(beside).unwrap_or_default(),
        sha256: sums.filter_map(|(arch, sum)| Some((arch.to_owned(), sum.as_ref()?.to_ascii_lowercase()))).collect(),
    }
}

/// What a new machine gets. It has nothing to fall back to, so not a build that has failed.
pub fn source(scope: &Scope<'_>, rollouts: &Rollouts, state: &State) -> AgentSource {
    let settings = &scope.context.settings;
    let wanted = wanted(&settings.agent, scope.etcd.spec.agent.as_ref());
    let has_failed = || {
        state.updates.failed.as_ref().is_some_and(|failure| wanted.includes(&failure.build.sha256))
            || rollouts.has_failed(&wanted)
    };
    let build = state.updates.proven.as_ref().filter(|proven| **proven != wanted && has_failed()).unwrap_or(&wanted);
    let sha256: BTreeMap<_, _> =
        ARCHITECTURES.into_iter().filter_map(|arch| Some((arch, build.sha256.get(arch)?.clone()))).collect();
    AgentSource {
        sizes: sha256.iter().filter_map(|(arch, sum)| Some((*arch, settings.builds.size(sum)?))).collect(),
        sha256,
        manager: scope.call_out(state).map(|call_out| call_out.manager),
        url_prefix: build.url_prefix.clone(),
        members: state.membership.serving().filter_map(|(_, record)| record.addresses.first().copied()).collect(),
    }
}

/// What one store does next about its agents and proxies.
#[derive(Default)]
pub struct Step {
    pub note: Option<Note>,
    condition: Option<Verdict>,
    order: Option<(Link, UpdateStep)>,
    /// The condition then stays as it is.
    is_undecided: bool,
}

/// `machines` has each agent and proxy, and whether no other may be restarted while that one does not work.
/// `unrest` is why the store must not be disturbed now.
pub fn plan<'a>(
    scope: &Scope<'_>,
    rollouts: &Rollouts,
    state: &mut State,
    machines: impl Iterator<Item = (&'a str, &'a Link, bool)>,
    unrest: Option<String>,
) -> Step {
    let (context, spec) = (scope.context, &scope.etcd.spec);
    if spec.machine_template.agent_path.is_some() {
        rollouts.note(scope, state, Phase::Idle);
        return Step::default();
    }
    let wanted = wanted(&context.settings.agent, spec.agent.as_ref());
    let (mut runners, mut links) = (Vec::new(), BTreeMap::new());
    let mut is_backing_up = false;
    for (machine, link, is_essential) in machines {
        let session = link.session().ok();
        is_backing_up |= session.as_ref().is_some_and(|session| session.report.backups.running);
        runners.push(runner(machine, is_essential, session));
        links.insert(machine, link);
    }
    let unrest = unrest.or(is_backing_up.then(|| "a backup is being taken".into()));
    let (retry, failed_before) = (scope.annotation(annotation::RETRY), state.updates.failed.clone());
    let choice = choose(&mut state.updates, (&wanted, spec.agent.is_some()), &retry, &runners, unrest.as_deref());

    let mut order = None;
    let (phase, status, reason, message) = match choice {
        Choice::Failed => {
            let advice = format!("No store tries it until the annotation {} of this one changes", annotation::RETRY);
            (Phase::Idle, Some(false), Reason::UpdateFailed, advice)
        }
        Choice::Trying { machine, step } => {
            let message = format!("machine {machine} is trying a new build");
            order = step.map(|step| (machine, step));
            (Phase::Updating, Some(false), Reason::Updating, message)
        }
        Choice::Next { machine, step } => match rollouts.admit(&scope.key, state, &wanted) {
            Ok(()) => {
                let message = format!("machine {machine} is next");
                if step == UpdateStep::Try {
                    state.updates.turn = Some(machine.clone());
                }
                order = Some((machine, step));
                (Phase::Updating, Some(false), Reason::Updating, message)
            }
            Err(Refusal::Halted(store)) => {
                let message = format!("the new build has failed on EtcdCluster {store}");
                (Phase::Queued, Some(false), Reason::RolloutHalted, message)
            }
            Err(Refusal::Undecided) => return Step { is_undecided: true, ..Step::default() },
            Err(Refusal::Queued) => {
                (Phase::Queued, Some(false), Reason::Queued, "other stores are being updated first".into())
            }
        },
        Choice::CannotFetch { machine, cause } => {
            let message = format!("machine {machine} cannot get the new build ready, and keeps trying: {cause}");
            order = Some((machine, UpdateStep::Fetch));
            (Phase::Idle, Some(false), Reason::DownloadFailed, message)
        }
        Choice::Waiting(cause) => {
            (Phase::Idle, Some(false), Reason::WaitingForStore, format!("no update starts while {cause}"))
        }
        Choice::Done { is_running, left } => {
            let sum = wanted.sha256.values().next().filter(|_| is_running);
            let phase = sum.map_or(Phase::Idle, |sum| Phase::Runs(short(sum).into()));
            match (left.is_empty(), is_running, &spec.agent) {
                (false, ..) => (phase, Some(false), Reason::CannotUpdate, by_hand(&left)),
                (_, false, _) => (phase, None, Reason::NoAgentSeen, String::new()),
                (.., Some(pin)) => (phase, Some(true), Reason::Pinned, format!("spec.agent pins {}", pin.version)),
                (.., None) => (phase, Some(true), Reason::UpToDate, String::new()),
            }
        }
    };
    rollouts.note(scope, state, phase);
    let failed = state.updates.failed.as_ref();
    // A failure stays on show while it halts the fleet, also on a store that has been pinned since.
    let ours = self::wanted(&context.settings.agent, None);
    let counts = |failure: &&Failure| [&wanted, &ours].iter().any(|build| build.includes(&failure.build.sha256));
    let message = failed.filter(counts).map(|failure| format!("{failure}. {message}")).unwrap_or(message);
    let news = failed.filter(|_| failed != failed_before.as_ref());
    Step {
        note: news.map(|failure| Note { warning: true, reason: Reason::UpdateFailed, message: failure.to_string() }),
        condition: Some(Verdict::new(AGENTS_UP_TO_DATE, status, reason, message)),
        order: order.and_then(|(machine, step)| Some(((*links.get(machine.as_str())?).clone(), step))),
        is_undecided: false,
    }
}

impl Step {
    pub fn is_updating(&self) -> bool {
        self.is_undecided || self.condition.as_ref().is_some_and(|condition| condition.reason == Reason::Updating)
    }

    /// The state says whose turn it is.
    pub fn apply(&self, scope: &Scope<'_>, _: &Persisted, downloads: Downloads) {
        let Some((link, step)) = &self.order else { return };
        let settings = &scope.context.settings;
        let wanted = wanted(&settings.agent, scope.etcd.spec.agent.as_ref());
        send(link, &settings.builds, &wanted, *step, scope.annotation(annotation::RETRY), downloads);
    }

    /// A store that waits does not poll, since the whole fleet may be waiting for hours.
    pub fn report(&self, summary: &mut Summary) {
        match &self.condition {
            Some(condition) => summary.put(condition.clone()),
            None if self.is_undecided => {}
            None => summary.unset(AGENTS_UP_TO_DATE),
        }
        if self.is_updating() {
            summary.poll();
        }
    }
}

fn runner(machine: &str, is_essential: bool, session: Option<Session>) -> Runner {
    let works = session.as_ref().is_some_and(|Session { desired, report, .. }| {
        let serves = match &report.proxy {
            Some(proxy) => !proxy.ready.is_empty(),
            None => report.view().is_some() && desired.as_ref().is_some_and(|d| d.generation == report.generation),
        };
        serves && report.problem.is_none()
    });

    Runner { machine: machine.into(), works, is_essential, build: session.and_then(|s| s.report.build) }
}

/// A report picks one of the build's files, and has no other say in what is run.
fn send(link: &Link, builds: &Builds, wanted: &Build, step: UpdateStep, retry: String, downloads: Downloads) {
    let arch = link.session().ok().and_then(|session| Some(session.report.build?.arch));
    if let Some((arch, sha256)) = arch.and_then(|arch| wanted.sha256.get_key_value(&arch)) {
        link.update(Update {
            step,
            url: if wanted.url_prefix.is_empty() { String::new() } else { format!("{}{arch}", wanted.url_prefix) },
            sha256: sha256.clone(),
            carried: builds.size(sha256).is_some(),
            retry,
            downloads,
        });
    }
}

fn by_hand(left: &BTreeMap<String, Vec<String>>) -> String {
    let groups = left.iter().take(MAX_NAMED_CAUSES).map(|(cause, machines)| {
        let named = machines[..machines.len().min(MAX_NAMED_MACHINES)].join(", ");
        let more = if machines.len() > MAX_NAMED_MACHINES { " and more" } else { "" };
        format!("{named}{more} ({cause})")
    });
    format!(
        "the agent or proxy works on as it is on {}. Replace etcd machines with spec.rollout.after and others with \
         their own rollout, or update them by hand as docs/operations/upgrade.md says",
        groups.collect::<Vec<_>>().join("; ")
    )
}
