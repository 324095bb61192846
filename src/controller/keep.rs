//! One round of keeping a store: observe, plan, store the decision, act, report.

use std::time::Duration;

use super::{
    RETRY_AFTER_ERROR,
    agents::{self, Links},
    backups,
    blueprint::Blueprint,
    database,
    documents::{self, Sessions, Shared},
    downloads,
    error::{Error, contained},
    front::Front,
    handover::Handover,
    intent,
    keyring::Keyring,
    machines::{self, Machines},
    nodes,
    requests::Requests,
    rotation,
    scope::Scope,
    secrets::Secrets,
    shards::{
        holds,
        orders::{self, Orders},
    },
    spread,
    state::State,
    status::Summary,
    takeover, updates,
};
use crate::{
    api::{Obstacle, Reason},
    capi::Cluster,
    plan::{self, Observation, Step, rotation::Ca},
};

/// etcd refuses some steps for a few seconds, and no report says when it will stop.
const AFTER_STEP: Duration = Duration::from_millis(300);

pub async fn keep(scope: &Scope<'_>, cluster: &Cluster, summary: &mut Summary) -> Result<(), Error> {
    let context = scope.context;
    let (mut secrets, mut requests) =
        futures::try_join!(Secrets::list(scope), Requests::list(&context.client, &scope.namespace, &scope.name))?;
    let secrets = &mut secrets;
    let state = State::load(scope, secrets).await?;
    let machines = machines::list(scope, state.as_ref().map(|state| &state.ledger)).await?;
    let mut state = match state {
        Some(state) => state,
        None => State::create(scope, secrets, !machines.is_empty()).await?,
    };
    let mut keyring = Keyring::load(scope, secrets, &mut state.trust).await?;
    requests.admit(scope, &mut state);
    state.save(scope, secrets).await?;

    // Observe.
    let handover = Handover::observe(scope, secrets, cluster, &state).await?;
    let front = Front::locate(scope, secrets, cluster, &keyring, &mut state).await?;
    let template = intent::template(&scope.etcd.spec.machine_template);
    let control_cas = keyring.bundle(&state.trust, Ca::Control);
    let blueprint = contained(Blueprint::load(scope, secrets, cluster, &state, &template, control_cas).await)?;
    let mut facts = machines::observe(scope, &machines, &state.ledger).await?;
    let remains = machines::remains(scope, secrets, &machines, &state.ledger).await?;
    let links = context.agents.connect(scope, &state, &facts, keyring.signer(&state.trust, Ca::Control)?).await;
    let mut sessions = agents::sessions(&links);
    documents::enrol(scope, &mut state, &mut sessions);
    for (name, machine) in &mut facts {
        machine.seen_at = sessions.get(name).and_then(|session| Some(session.as_ref().ok()?.address));
    }
    if takeover::catch_up(scope, &mut state, &keyring, &template, &sessions)? {
        requests.refuse_restores(scope, &mut state, "it may be as stale as the state Secret was; make a new one");
        summary.wake_in(Duration::ZERO);
        return state.save(scope, secrets).await;
    }
    takeover::check_state(scope, secrets, &state, &machines).await?;
    let is_new = state.ledger.cluster.is_none();
    if is_new {
        requests.refuse_restores(
            scope,
            &mut state,
            "the store did not exist yet; spec.restoreFrom starts one from a backup",
        );
    }
    requests.refuse_if_self_hosted(scope, &mut state).await?;
    let database = database::Wanted::read(scope, secrets, &state).await?;
    let intent = intent::intent(scope, cluster, &state, &database, requests.wishes(scope, secrets, &state).await?)?;
    let unwanted = handover.refusal.clone().filter(|_| is_new);
    let shards = Orders::load(scope, &state).await;
    let unserved_tenant = shards.unreadable(&state);
    // A member that replaces one that has failed is worth more than one that serves every tenant.
    let is_whole = state.ledger.machines.values().filter(|record| record.role.is_voter()).count() >= intent.replicas;
    let seen = Observation {
        now: scope.now,
        machines: facts,
        remains,
        agents: sessions.iter().map(|(name, session)| (name.clone(), session.clone().map(|s| s.report))).collect(),
        endpoint: (front.observe(&state))
            .map(|endpoint| plan::Endpoint { uninformed: endpoint.uninformed.or(unserved_tenant.clone()), ..endpoint }),
        cannot_provision: (unwanted.clone())
            .or(database.obstacle())
            .or(unserved_tenant.clone().filter(|_| is_whole).map(|message| (Reason::TenantCAUnreadable, message)))
            .or(blueprint.as_ref().err().cloned())
            .or(front.cannot_provision(&state).filter(|_| is_new)),
        cannot_found: unwanted.clone().or(front.cannot_found(&state)),
        witness: context.witnesses.ask(scope, secrets, &state, &sessions).await?,
    };

    // Plan, and store the decision.
    let plan = plan::plan(&intent, &state.ledger, &seen);
    super::moving::follow(scope, &plan).await?;
    state.ledger = plan.ledger.clone();
    let wanted_backups = requests.backups().chain(plan.backup.clone()).collect();
    if let Ok(blueprint) = &blueprint {
        state.shared_role = blueprint.shared_role().map(str::to_owned);
    }
    let (backups, backup_obstacle) =
        backups::settings(scope, secrets, &state, &sessions, wanted_backups, requests.pins()).await?;
    let backup_obstacle = backup_obstacle.or(backups::check_identity(scope, secrets).await?);
    let seed_access = requests.seed_access(scope, secrets, &state).await?;
    let verifying = !state.ledger.published && front.can_be_verified(&state);
    let verify = if verifying { scope.etcd.spec.endpoint.urls() } else { Vec::new() };
    let databases = database.with_held(&sessions);
    let downloads = contained(downloads::read(scope, secrets).await)?;
    let shared = Shared { verify, backups, shards, databases, seed_access, downloads: downloads.clone().ok() };
    // Until a takeover is through, the ledger is no guide to what agents or the endpoint should do.
    let is_sure = state.ledger.is_sure();
    let recipients = if is_sure { &sessions } else { &Sessions::new() };
    if is_sure {
        front.aim(&mut state, plan.view.is_some());
    }
    let changed = documents::changed(scope, &mut state, &keyring, recipients, &shared, summary)?;
    let lagging_member = documents::laggard(&state, &intent.process.trust, &sessions, &changed);
    if lagging_member.is_none() && is_sure && orders::straggler(&state, &sessions, |_| true).is_none() {
        state.shards.follows = shared.shards.followed(scope, &state);
    }
    state.save(scope, secrets).await?;

    // Act.
    plan.notes.iter().cloned().for_each(|note| scope.tell(note));
    for (name, desired) in changed {
        if let Some(link) = links.get(&name) {
            link.desire(desired);
        }
    }
    // Proxies refuse an old roster by themselves.
    let may_drive = if scope.etcd.spec.endpoint.is_proxied() { is_sure } else { state.ledger.may_steer(&seen) };
    if may_drive && unwanted.is_none() {
        front.drive(&state, summary);
    }
    let mut failure = None;
    for step in &plan.steps {
        failure = failure.or(perform(scope, secrets, &state, &machines, &blueprint, &links, step).await?);
        summary.wake_in(if matches!(step, Step::Etcd { .. }) { AFTER_STEP } else { RETRY_AFTER_ERROR });
    }
    // A repair needs this even if publishing fails, and the status must not depend on Cluster API's webhook.
    let resumed = machines::resume(scope, cluster, &machines).await;

    // Report and publish.
    summary.describe(scope, &intent, &seen, &plan, failure);
    summary.measure(scope, &sessions, &plan, &keyring, &state.trust);
    spread::describe(scope, &state.ledger, &seen, summary);
    backups::describe(scope, &state, &sessions, backup_obstacle, summary);
    handover.mark_in_use(&state).await?;
    if is_sure && unwanted.is_none() {
        front.publish(secrets, &state).await?;
    }
    let laggard =
        lagging_member.or(handover.publish(secrets, &keyring, &mut state, summary).await?).or(front.laggard(&state));
    let laggard = laggard.or(holds::on_rotation(scope, &state).await?);
    rotation::rotate(scope, secrets, &mut keyring, &mut state, laggard, summary).await?;
    state.save(scope, secrets).await?;
    if let Some((reason, message)) = secrets.endangered().or(downloads.err()) {
        summary.blocked(reason, message);
    }
    if let Some(message) = unserved_tenant.filter(|_| orders::lacks_a_tenant(&state, &sessions)) {
        summary.blocked(Reason::TenantCAUnreadable, message);
    }
    summary.converged_unless_said();
    if requests.report(scope, secrets, &state, &sessions, &plan).await? {
        summary.poll();
    }
    nodes::keep(scope, secrets, &machines, |name| state.pins.contains_key(name), summary).await?;
    machines::update(scope, cluster, &machines, &intent, &plan).await?;
    resumed?;
    let mut links = links;
    links.retain(|name, _| state.ledger.machines.get(name).is_none_or(|record| record.role != plan::Role::Kept));
    updates::roll(scope, secrets, &mut state, (&links, &front), summary).await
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
            tracing::info!(member = via, ?operation, failure, "asked etcd");
            return Ok(failure);
        }
    };
    match result {
        Err(error) if error.is_race() => Err(error),
        other => Ok(other.err().map(|error| error.to_string())),
    }
}
