//! One reconcile: observe, plan, store, act, report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Api, ResourceExt, runtime::controller::Action};
use tracing::Instrument;

use super::{
    Context, Key, Watched,
    agents::Links,
    balancer::Balancer,
    blueprint::Blueprint,
    documents::{self, Sessions},
    error::{Error, Obstacle, contained, halted},
    handover::Handover,
    intent::intent,
    keyring::Keyring,
    machines::{self, Machines},
    rotation,
    scope::Scope,
    secrets::Secrets,
    state::State,
    status::Summary,
    teardown::teardown,
};
use crate::{
    api::{
        EtcdCluster,
        names::{annotation, condition},
    },
    capi::{Cluster, PAUSED, core_resource},
    plan::{self, Observation, Step, rotation::Ca},
};

const RECONCILE_TIMEOUT: Duration = Duration::from_secs(90);
/// etcd refuses some steps for a few seconds, and no report says when it will stop.
const AFTER_STEP: Duration = Duration::from_millis(300);

pub async fn reconcile(object: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
    let span = tracing::info_span!("reconcile", namespace, name);
    let work = async {
        let key = Key::from_obj(&object);
        let api = Api::<EtcdCluster>::namespaced(context.client.clone(), &namespace);
        let Some(etcd) = api.get_opt(&name).await? else {
            context.forget(&key);
            return Ok(Action::await_change());
        };
        let mut summary = Summary::new(&etcd);
        let scope = Scope { context: &context, key, etcd, name, namespace, now: Timestamp::now() };
        let outcome = dispatch(&scope, &mut summary).await;
        match outcome {
            Err(error) if error.is_race() => return Err(error),
            Err(ref error) => summary.fail(error),
            Ok(()) => {}
        }
        let wake = summary.write(&scope).await?;
        outcome.map(|()| Action::requeue(wake))
    };
    let bounded = async {
        let result = tokio::time::timeout(RECONCILE_TIMEOUT, work).await.unwrap_or(Err(Error::TimedOut));
        // A halt is in the status, and has had its Event.
        result.inspect_err(|error| {
            if !error.is_race() && !matches!(error, Error::Halted { .. }) {
                tracing::warn!(%error, "will try again");
            }
        })
    };
    bounded.instrument(span).await
}

async fn dispatch(scope: &Scope<'_>, summary: &mut Summary) -> Result<(), Error> {
    let name = &scope.etcd.spec.cluster_name;
    scope.context.watches.follow_cluster(&scope.key, name);
    let cluster = scope.api(&core_resource("Cluster")).get_opt(name).await?.map(Cluster);
    if scope.etcd.annotations().contains_key(PAUSED) || cluster.as_ref().is_some_and(Cluster::is_paused) {
        scope.context.agents.forget(&scope.key);
        scope.context.passes.forget(&scope.key);
        summary.set(condition::PAUSED, true, "Paused", "the EtcdCluster or its Cluster is paused");
        return Ok(());
    }
    summary.set(condition::PAUSED, false, "NotPaused", "");
    if scope.etcd.metadata.deletion_timestamp.is_some() || cluster.as_ref().is_some_and(Cluster::is_deleting) {
        return teardown(scope, cluster.as_ref(), summary).await;
    }
    summary.set(condition::DELETING, false, "NotDeleting", "");
    let missing = || {
        halted(
            "ClusterNotFound",
            format!("Cluster {name}, named in spec.clusterName, does not exist in namespace {}", scope.namespace),
        )
    };
    let cluster = cluster.ok_or_else(missing)?;
    scope.adopt(&cluster).await?;
    keep(scope, &cluster, summary).await
}

async fn keep(scope: &Scope<'_>, cluster: &Cluster, summary: &mut Summary) -> Result<(), Error> {
    let secrets = &mut Secrets::list(scope).await?;
    let state = State::load(scope, secrets).await?;
    let machines = machines::list(scope, state.as_ref().map(|state| &state.ledger)).await?;
    let mut state = match state {
        Some(state) => state,
        None => State::create(scope, secrets, !machines.is_empty()).await?,
    };
    let mut keyring = Keyring::load(scope, secrets, &mut state.trust).await?;
    state.save(scope, secrets).await?;
    let intent = intent(scope, cluster, &state)?;

    // Observe.
    let handover = Handover::observe(scope, secrets, cluster, &state).await?;
    let balancer = Balancer::locate(scope, secrets, cluster, &mut state).await?;
    let control_cas = keyring.bundle(&state.trust, Ca::Control);
    let blueprint = contained(Blueprint::load(scope, secrets, cluster, &intent.template, control_cas).await)?;
    let facts = machines::observe(scope, &machines, &state.ledger).await?;
    let remains = machines::remains(scope, secrets, &machines, &state.ledger).await?;
    let links = scope.context.agents.connect(scope, &state, &facts, keyring.signer(&state.trust, Ca::Control)?).await;
    let mut sessions: Sessions = links.iter().map(|(name, link)| (name.clone(), link.session())).collect();
    documents::enrol(scope, &mut state, &mut sessions)?;
    let is_new = state.ledger.cluster.is_none();
    if is_new && !scope.annotation(annotation::IN_USE).is_empty() {
        let message =
            "the state Secret is from before this store existed, so nothing is changed; restore its newest copy";
        return Err(halted("StateStale", message));
    }
    let unwanted = handover.refusal.clone().filter(|_| is_new);
    let seen = Observation {
        now: scope.now,
        machines: facts,
        remains,
        agents: sessions.iter().map(|(name, session)| (name.clone(), session.clone().map(|s| s.report))).collect(),
        endpoint: balancer.observe(&state),
        cannot_provision: (unwanted.clone())
            .or(blueprint.as_ref().err().cloned())
            .or(balancer.cannot_provision(&state).filter(|_| is_new)),
        cannot_found: unwanted.clone().or(balancer.cannot_found(&state)),
    };

    // Plan, and store the decision.
    let plan = plan::plan(&intent, &state.ledger, &seen);
    state.ledger = plan.ledger.clone();
    let verify = balancer.urls_to_verify(&state);
    let changed = documents::changed(scope, &mut state, &keyring, &sessions, &verify, summary)?;
    let lagging_member = documents::laggard(&state, &intent.process.trust, &sessions, &changed);
    state.save(scope, secrets).await?;

    // Act.
    plan.notes.iter().cloned().for_each(|note| scope.tell(note));
    for (name, desired) in changed {
        links.get(&name).into_iter().for_each(|link| link.desire(desired.clone()));
    }
    if unwanted.is_none() {
        balancer.drive(&state, summary);
    }
    let mut failure = None;
    for step in &plan.steps {
        failure = failure.or(perform(scope, secrets, &state, &machines, &blueprint, &links, step).await?);
        summary.wake_in(if matches!(step, Step::Etcd { .. }) { AFTER_STEP } else { super::RETRY_AFTER_ERROR });
    }
    plan.wake_at.into_iter().for_each(|time| summary.wake_at(time, scope.now));
    summary.describe(scope, &intent, &seen, &plan, failure);
    let lagging_consumer = handover.publish(secrets, &keyring, &mut state, summary).await?;
    rotation::rotate(scope, secrets, &mut keyring, &mut state, lagging_member.or(lagging_consumer), summary).await?;
    state.save(scope, secrets).await?;
    if let Some(name) = secrets.terminating() {
        let message = format!(
            "Secret {name} cannot be made again, and only a finalizer keeps it; save it, pause the EtcdCluster, remove the finalizer and create it again"
        );
        summary.blocked("SecretTerminating", message);
    }
    summary.converged_unless_said();
    machines::update(scope, &machines, &intent, &plan).await
}

/// Returns why the step did not work, if that should not stop the rest of the reconcile.
async fn perform(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &State,
    machines: &Machines,
    blueprint: &Result<Blueprint<'_>, Obstacle>,
    links: &Links,
    step: &Step,
) -> Result<Option<String>, Error> {
    let result = match (step, blueprint) {
        (Step::CreateMachine(name), Ok(blueprint)) => blueprint.create(secrets, state, name).await,
        (Step::CreateMachine(_), Err((_, message))) => return Ok(Some(message.clone())),
        (Step::DeleteMachine(name), _) => {
            let made_from = state.ledger.machines.get(name).map(|record| &record.template);
            machines::delete(scope, secrets, machines, name, made_from).await.map(drop)
        }
        (Step::Etcd { via, members, operation }, _) => {
            let Some(link) = links.get(via) else { return Ok(None) };
            let failure = link.perform(members.clone(), operation.clone()).await.err();
            tracing::info!(via, ?operation, failure, "asked etcd");
            return Ok(failure);
        }
    };
    match result {
        Err(error) if error.is_race() => Err(error),
        other => Ok(other.err().map(|error| error.to_string())),
    }
}
