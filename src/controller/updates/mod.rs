//! Bringing agents and proxies to the manager's build, or to the one that the spec pins.

mod choice;
mod fleet;
#[cfg(test)]
mod tests;

pub use self::{choice::Progress, fleet::Fleet};

use std::collections::BTreeMap;

use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};

use self::{
    choice::{Build, Choice, Failure, Runner, choose, short},
    fleet::{Phase, Refusal, Standing},
};
use super::{
    Context, Key,
    agents::Links,
    downloads,
    error::{Error, contained},
    front::Front,
    lock,
    scope::Scope,
    secrets::Secrets,
    state::State,
    status::Summary,
};
use crate::{
    api::{
        AgentPin, EtcdCluster, Reason,
        names::{
            annotation,
            condition::{AGENTS_UP_TO_DATE, PROGRESSING},
        },
    },
    bootstrap::AgentSource,
    capi::WATCH_LABEL,
    link::{Builds, Link, Session},
    protocol::{Downloads, Update, UpdateStep},
};

const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];
const STORES_A_PAGE: u32 = 100;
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
pub fn source(scope: &Scope<'_>, state: &State) -> AgentSource {
    let settings = &scope.context.settings;
    let wanted = wanted(&settings.agent, scope.etcd.spec.agent.as_ref());
    let has_failed = || {
        state.updates.failed.as_ref().is_some_and(|failure| wanted.includes(&failure.build.sha256))
            || lock(&scope.context.fleet).casualty(&wanted).is_some()
    };
    let build = state.updates.proven.as_ref().filter(|proven| **proven != wanted && has_failed()).unwrap_or(&wanted);
    let sha256: BTreeMap<_, _> =
        ARCHITECTURES.into_iter().filter_map(|arch| Some((arch, build.sha256.get(arch)?.clone()))).collect();
    AgentSource {
        sizes: sha256.iter().filter_map(|(arch, sum)| Some((*arch, settings.builds.size(sum)?))).collect(),
        sha256,
        manager: scope.call_out(state).map(|call_out| call_out.manager),
        url_prefix: build.url_prefix.clone(),
        members: state.ledger.serving().filter_map(|(_, record)| record.addresses.first().copied()).collect(),
    }
}

/// Comes once `summary` knows whether the store has converged. It holds up nothing else.
/// A store that waits does not poll, since the whole fleet may be waiting for hours.
pub async fn roll(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &mut State,
    (agents, front): (&Links, &Front<'_>),
    summary: &mut Summary,
) -> Result<(), Error> {
    let (context, spec) = (scope.context, &scope.etcd.spec);
    if spec.machine_template.agent_path.is_some() {
        summary.unset(AGENTS_UP_TO_DATE);
        stand(scope, state, Phase::Idle);
        return Ok(());
    }
    let wanted = wanted(&context.settings.agent, spec.agent.as_ref());
    let (mut runners, mut links) = (Vec::new(), BTreeMap::new());
    let mut is_backing_up = false;
    let machines = agents.iter().map(|(machine, link)| (machine.as_str(), link, true));
    for (machine, link, is_essential) in machines.chain(front.proxies()) {
        let session = link.session().ok();
        is_backing_up |= session.as_ref().is_some_and(|session| session.report.backups.running);
        runners.push(runner(machine, is_essential, session));
        links.insert(machine, link);
    }
    let progress =
        summary.verdict(PROGRESSING).map(|verdict| verdict.reason).filter(|reason| *reason != Reason::Converged);
    let unrest = progress.map(|reason| format!("the store has not converged ({reason})"));
    let unrest = unrest.or(is_backing_up.then(|| "a backup is being taken".into()));
    let (retry, before) = (scope.annotation(annotation::RETRY), state.updates.clone());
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
            summary.poll();
            (Phase::Updating, Some(false), Reason::Updating, message)
        }
        Choice::Next { machine, step } => {
            recall(context).await?;
            let leave = lock(&context.fleet).admit(&scope.key, &wanted);
            match leave {
                Ok(()) => {
                    let message = format!("machine {machine} is next");
                    if step == UpdateStep::Try {
                        state.updates.turn = Some(machine.clone());
                    }
                    order = Some((machine, step));
                    summary.poll();
                    (Phase::Updating, Some(false), Reason::Updating, message)
                }
                Err(refusal) => {
                    let (reason, message) = match refusal {
                        Refusal::Halted(store) => {
                            (Reason::RolloutHalted, format!("the new build has failed on EtcdCluster {store}"))
                        }
                        Refusal::Queued => (Reason::Queued, "other stores are being updated first".into()),
                    };
                    (Phase::Queued, Some(false), reason, message)
                }
            }
        }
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
    if let Some(failure) = state.updates.failed.as_ref().filter(|failure| Some(*failure) != before.failed.as_ref()) {
        scope.warn(Reason::UpdateFailed, failure.to_string());
    }
    stand(scope, state, phase);
    // A failure stays on show while it halts the fleet, also on a store that has been pinned since.
    let ours = self::wanted(&context.settings.agent, None);
    let counts = |failure: &&Failure| [&wanted, &ours].iter().any(|build| build.includes(&failure.build.sha256));
    let message = match state.updates.failed.as_ref().filter(counts) {
        Some(failure) => format!("{failure}. {message}"),
        None => message,
    };
    summary.set(AGENTS_UP_TO_DATE, status, reason, message);
    if state.updates != before {
        state.save(scope, secrets).await?;
    }
    if let Some((machine, step)) = order
        && let Some(link) = links.get(machine.as_str())
    {
        // While the settings cannot be used the store has not converged, so no download is ordered.
        let downloads = contained(downloads::read(scope, secrets).await)?.unwrap_or_default();
        send(link, &context.settings.builds, &wanted, step, retry, downloads);
    }
    Ok(())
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

fn stand(scope: &Scope<'_>, state: &State, phase: Phase) {
    let failed = state.updates.failed.as_ref().map(|failure| failure.build.sha256.clone());
    let next = lock(&scope.context.fleet).note(&scope.key, Standing { phase, failed });
    next.iter().for_each(|key| scope.context.watches.trigger(key)());
}

/// Reads from status, once, what the last manager knew of the fleet.
async fn recall(context: &Context) -> Result<(), Error> {
    let resource = ApiResource::erase::<EtcdCluster>(&());
    let api: Api<DynamicObject> = match &context.settings.namespace {
        Some(namespace) => Api::namespaced_with(context.client.clone(), namespace, &resource),
        None => Api::all_with(context.client.clone(), &resource),
    };
    let mut params = ListParams::default().limit(STORES_A_PAGE);
    params.label_selector = context.settings.watch_filter.as_ref().map(|value| format!("{WATCH_LABEL}={value}"));
    while !lock(&context.fleet).is_complete {
        let page = api.list(&params).await?;
        let mut fleet = lock(&context.fleet);
        for store in &page.items {
            let mut conditions = store.data["status"]["conditions"].as_array().into_iter().flatten();
            let Some(found) = conditions.find(|found| found["type"] == AGENTS_UP_TO_DATE) else { continue };
            let phase = if found["reason"] == Reason::Updating.as_str() { Phase::Updating } else { Phase::Idle };
            let failed = found["message"].as_str().and_then(Failure::blamed_in).map(str::to_owned);
            let key = Key::new(&store.name_any()).within(&store.namespace().unwrap_or_default());
            fleet.recall(key, Standing { phase, failed });
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        fleet.is_complete |= params.continue_token.is_none();
    }
    Ok(())
}
