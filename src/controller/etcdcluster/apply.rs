//! Carrying out a decision whose state is stored. One part's error does not skip the others.

use std::time::Duration;

use super::{decide::Decision, observe::Observed, prepare::Members};
use crate::{
    api::{Reason, find_condition, names::condition::ENDPOINT_READY},
    controller::{
        runtime::error::{Error, Errors, RETRY_AFTER_ERROR},
        scope::{Scope, secrets::Secrets, state_secret::Persisted, status::Summary},
        services::{
            machines,
            migration::{self, Installer},
        },
    },
    plan::Step,
    protocol::Operation,
};

/// etcd refuses some steps for a few seconds, and no report says when it will stop.
const AFTER_STEP: Duration = Duration::from_millis(300);

/// Returns why a step of the plan did not work.
pub async fn apply(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &Persisted,
    seen: &Observed<'_>,
    decision: &Decision,
    summary: &mut Summary,
    errors: &mut Errors,
) -> Option<String> {
    let (Members { links, machines, enrolments, sessions, .. }, plan) = (&seen.members, &decision.members.plan);
    let others = decision.rotation.iter().flat_map(|rotation| &rotation.note).chain(&decision.update.note);
    enrolments
        .iter()
        .chain(&plan.notes)
        .chain(&decision.migration.notes)
        .chain(others)
        .for_each(|note| scope.tell(note.clone()));
    for (name, link) in links {
        let Some(document) = decision.documents.changed.get(name) else { continue };
        let held = sessions.get(name).and_then(|session| session.as_ref().ok()?.desired.as_ref());
        // A gateway answers what is open, and its GOAWAY takes in the requests that a proxy would hold.
        let stops = held.is_some_and(|held| !held.order.process.gateway && document.order.stops_member_of(&held.order));
        if stops && state.membership.work.as_ref().is_some_and(|work| work.machine == *name) {
            seen.endpoint.spare_lingering(state).await;
            scope.context.limiter.rest(&scope.key);
        }
        link.desire(document.clone());
    }
    // Nothing is made that could not be removed again.
    if errors.ok(hold_secrets(secrets, state).await).is_some() && decision.may_drive_endpoint {
        seen.endpoint.drive(state, summary);
    } else if !decision.may_drive_endpoint && find_condition(&summary.status.conditions, ENDPOINT_READY).is_some() {
        summary.set(ENDPOINT_READY, None, Reason::NotObserved, "it is left alone until the store is seen to serve");
    }
    let failure = errors.ok(perform_all(scope, secrets, state, seen, &plan.steps, summary).await).flatten();
    errors.ok(release_strangers(scope, secrets, seen).await);
    errors.ok(machines::resume(scope, seen.cluster, machines).await);

    errors.ok(seen.control_plane.wire().await);
    let is_marked = errors.ok(seen.control_plane.mark_in_use(state).await).is_some();
    // Until settings that cannot be used are mended, the last script stays.
    if let Some(downloads) = seen.downloads.as_ref().ok().filter(|_| is_marked && decision.may_publish_endpoint) {
        errors.ok(seen.endpoint.publish(secrets, state, &seen.agent, downloads).await);
    }
    if let (Some(consumers), Some(publication), true) = (&seen.consumers, &decision.publication, is_marked) {
        seen.control_plane.publish(secrets, state, consumers, publication, errors).await;
    }
    if let (Some(migration), true) = (&seen.migration, is_marked) {
        let installer =
            Installer { authorities: &seen.members.authorities, agent: &seen.agent, downloads: &seen.downloads };
        errors.ok(migration.apply(secrets, state, decision.migration.step, &installer).await);
        decision.migration.step.iter().for_each(|_| summary.wake_in(AFTER_STEP));
    }
    errors.ok(migration::tidy(scope, secrets, state).await);
    // While the settings cannot be used the store has not converged, so no download is ordered.
    decision.update.apply(scope, state, seen.downloads.clone().unwrap_or_default());
    failure
}

async fn hold_secrets(secrets: &mut Secrets<'_>, state: &Persisted) -> Result<(), Error> {
    for name in state.held_secrets() {
        secrets.hold(name, true).await?;
    }
    Ok(())
}

/// Machines that the state does not know. Their user has deleted them, or the reconcile would have halted.
async fn release_strangers(scope: &Scope<'_>, secrets: &mut Secrets<'_>, seen: &Observed<'_>) -> Result<(), Error> {
    let Members { machines, facts, .. } = &seen.members;
    for name in machines.keys().filter(|name| !facts.contains_key(*name)) {
        machines::delete(scope, secrets, machines, name, None).await?;
    }
    Ok(())
}

async fn perform_all(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &Persisted,
    seen: &Observed<'_>,
    steps: &[Step],
    summary: &mut Summary,
) -> Result<Option<String>, Error> {
    let mut failure = None;
    for step in steps {
        failure = failure.or(perform(scope, secrets, state, seen, step).await?);
        summary.wake_in(if matches!(step, Step::Etcd { .. }) { AFTER_STEP } else { RETRY_AFTER_ERROR });
    }
    Ok(failure)
}

/// Returns why the step did not work, if that should not stop the next.
async fn perform(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &Persisted,
    seen: &Observed<'_>,
    step: &Step,
) -> Result<Option<String>, Error> {
    let Members { machines, links, .. } = &seen.members;
    let result = match (step, &seen.factory) {
        (Step::CreateMachine(name), Ok(factory)) => factory.create(secrets, state, name).await,
        (Step::CreateMachine(_), Err((_, message))) => return Ok(Some(message.clone())),
        (Step::DeleteMachine(name), _) => {
            let made_from = state.membership.machines.get(name).map(|record| &record.template);
            machines::delete(scope, secrets, machines, name, made_from).await.map(drop)
        }
        (Step::Etcd { via, members, operation }, _) => {
            let Some(link) = links.get(via) else { return Ok(None) };
            let asking = link.perform(members.clone(), operation.clone());
            let drops_writes = matches!(operation, Operation::MoveLeader { .. });
            let failure = if drops_writes { seen.endpoint.holding(asking).await } else { asking.await }.err();
            tracing::info!(member = via, ?operation, failure, "asked etcd");
            return Ok(failure);
        }
    };
    match result {
        Err(error) if error.is_race() => Err(error),
        other => Ok(other.err().map(|error| error.to_string())),
    }
}
