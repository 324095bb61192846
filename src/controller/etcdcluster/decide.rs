//! From what was observed to the next state, by way of the planners. Nothing here does I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{observe::Observed, prepare::Members, spec};
use crate::{
    api::{Obstacle, Reason},
    controller::{
        runtime::error::{Error, Errors},
        scope::Scope,
        services::{
            Services,
            agent_config::{self, Shared},
            agent_update, backups,
            certificates::rotation::{self, Rotation},
            control_plane::Publication,
            drills, links, migration,
            sharding::{self, gateway_config},
        },
    },
    link::Sessions,
    plan::{self, Intent, Observation, Plan, Wait, agent_update::Unrest},
    protocol::{BackupReason, BackupRequest, Desired},
    state::{Role, State},
};

/// What is to be done once the next state is stored.
pub struct Decision {
    pub members: MemberPlan,
    pub documents: Documents,
    pub drill: plan::drill::Plan,
    pub migration: plan::migration::Plan,
    pub may_drive_endpoint: bool,
    pub may_publish_endpoint: bool,
    /// These two are `None` if an error kept them from being planned.
    pub publication: Option<Publication>,
    pub rotation: Option<Rotation>,
    pub update: agent_update::Step,
    /// Why the store is not as wanted. `None` means converged.
    pub wait: Option<Wait>,
}

pub struct MemberPlan {
    pub intent: Intent,
    pub seen: Observation,
    pub plan: Plan,
}

pub struct Documents {
    /// By machine, those that differ from what their agents hold.
    pub changed: BTreeMap<String, Desired>,
    pub backup_obstacle: Option<Obstacle>,
    pub renew_at: Vec<Timestamp>,
}

impl Decision {
    /// Whether nothing would be left half done without a manager.
    pub fn is_at_rest(&self) -> bool {
        self.wait.as_ref().is_none_or(|wait| wait.reason() == Reason::Left) && !self.update.is_updating()
    }
}

pub fn decide(
    scope: &Scope<'_>,
    services: &Services,
    seen: &Observed<'_>,
    state: &mut State,
    refusal: Option<Wait>,
    errors: &mut Errors,
) -> Result<Decision, Error> {
    let Members { authorities, links, sessions, .. } = &seen.members;
    let unwanted = seen.control_plane.refusal.clone().filter(|_| state.membership.cluster.is_none());
    seen.endpoint.claim(state);
    let mut members = members(scope, seen, state, unwanted.as_ref())?;
    let observed = seen.migration.as_ref().filter(|_| members.plan.membership.is_sure());
    let migration = observed.map(|it| it.plan(&mut state.migration, &mut members.plan, &members.seen));
    let migration = migration.unwrap_or_default();
    let before = std::mem::replace(&mut state.membership, members.plan.membership.clone());
    plan::shards::after_restore(state, before.first_revision);
    members.plan.backup = members.plan.backup.take().or(migration.backup.clone());
    let is_settled = members.plan.wait.is_none() && state.migration.is_none() && state.membership.is_sure();
    let drill = drills::plan(scope, state, &members.seen, is_settled);
    let documents = documents(scope, seen, state, &members.plan)?;

    // Until a takeover is through, the membership is no guide to what agents or the endpoint should do.
    let is_sure = state.membership.is_sure();
    if is_sure {
        seen.endpoint.aim(state, members.plan.view.is_some());
    }
    // Proxies refuse an old roster by themselves.
    let may_steer = scope.etcd.spec.endpoint.is_proxied() || state.membership.may_steer(&members.seen);
    let may_publish_endpoint = is_sure && unwanted.is_none();

    let has_applied = |name: &str| agent_config::has_applied(sessions, name) && !documents.changed.contains_key(name);
    let lagging_member = plan::rotation::lagging_member(&state.membership, &state.trust, has_applied);
    let gateways_follow = plan::shards::check_gateways(state, &sharding::gateways(sessions), |_| true).is_ok();
    if lagging_member.is_none() && is_sure && gateways_follow {
        state.shards.follows = seen.tenants.followed(scope, state);
    }

    let publication =
        seen.consumers.as_ref().and_then(|consumers| errors.ok(seen.control_plane.plan(consumers, authorities, state)));
    // It comes after all that was made from the trust, which it may change for the next reconcile.
    let mut rotation = None;
    if state.migration.is_some() {
        rotation = Some(Rotation::default());
    } else if let (Some(publication), Some(users_ca), Some(lagging_store)) =
        (&publication, &seen.users_ca, &seen.lagging_store)
    {
        let lagging_proxy = seen.endpoint.laggard(state, &seen.agent, seen.downloads.as_ref().ok());
        let laggard = lagging_member.or(publication.plan.laggard.clone()).or(lagging_proxy);
        let laggard = laggard.or(lagging_store.clone());
        rotation = errors.ok(rotation::plan(scope, authorities, users_ca, state, laggard, &members.intent.window));
    }

    // The order is that in which reasons are shown.
    let unserved_tenant = unreadable_tenant(seen, state).filter(|_| gateway_config::lacks_a_tenant(state, sessions));
    let obstacle = seen.endangered_secret.clone().or(seen.downloads.clone().err()).or(unserved_tenant);
    let unplanned = rotation.is_none().then(|| (Reason::InternalError, String::new()));
    let later = (publication.as_ref().and_then(|publication| publication.plan.wait.clone()))
        .or(rotation.as_ref().and_then(Rotation::wait))
        .or(obstacle.or(unplanned).as_ref().map(Wait::blocked));
    let wait = refusal.or(migration.wait_beside(&members.plan)).or(later.clone()).or(members.intent.window.complaint());

    let is_kept = |name: &str| state.membership.machines.get(name).is_some_and(|record| record.role == Role::Kept);
    let agents = links.iter().filter(|(name, _)| !is_kept(name)).map(|(name, link)| (name.as_str(), link, true));
    let runners: Vec<_> = agents.chain(seen.endpoint.proxies()).collect();
    let unrest = Unrest {
        wait: wait.as_ref(),
        later: later.as_ref(),
        is_working: state.membership.work.is_some(),
        is_before_migration: state.migration.is_none() && wait == migration.wait && seen.downloads.is_ok(),
        migration_needs_update: migration.needs_newer_agents,
        window: &members.intent.window,
    };
    let update = agent_update::plan(scope, &services.rollouts, state, runners.into_iter(), unrest.cause());
    let may_drive_endpoint = may_publish_endpoint && may_steer;
    Ok(Decision {
        members,
        documents,
        drill,
        migration,
        may_drive_endpoint,
        may_publish_endpoint,
        publication,
        rotation,
        update,
        wait,
    })
}

fn unreadable_tenant(seen: &Observed<'_>, state: &State) -> Option<Obstacle> {
    seen.tenants.unreadable(state).map(|message| (Reason::TenantCAUnreadable, message))
}

/// `unwanted` is why the Cluster must not be given a new store.
fn members(
    scope: &Scope<'_>,
    observed: &Observed<'_>,
    state: &mut State,
    unwanted: Option<&Obstacle>,
) -> Result<MemberPlan, Error> {
    let Observed { members: Members { facts, sessions, requests, .. }, endpoint, database, factory, .. } = observed;
    let is_new = state.membership.cluster.is_none();
    if is_new {
        requests.refuse_restores(
            scope,
            state,
            "the store did not exist yet; spec.restoreFrom starts one from a backup",
        );
    } else if state.migration.as_ref().is_some_and(|migration| migration.way.is_leaving() || migration.is_copy()) {
        requests.refuse_restores(scope, state, "the cluster's data is being migrated, or has left this store");
    } else if let Some(cause) = observed.self_hosted {
        requests.refuse_whole_restores(scope, state, cause);
    }
    let mut wishes = observed.wishes.clone();
    wishes.restores.retain(|restore| !state.membership.restores.contains_key(&restore.name));
    let halt = state.migration.as_ref().and_then(|migration| migration::constrain(migration, &mut wishes));
    let (halt, wants_machines) =
        (halt.filter(|_| is_new), state.migration.as_ref().is_some_and(|m| m.wants_machines()));
    let intent = spec::intent(scope, observed.cluster, state, database, wishes)?;

    let unserved_tenant = unreadable_tenant(observed, state);
    let uninformed = unserved_tenant.clone().map(|(_, message)| message);
    // A member that replaces one that has failed is worth more than one that serves every tenant.
    let is_whole =
        state.membership.machines.values().filter(|record| record.role.is_voter()).count() >= intent.replicas;
    let seen = Observation {
        now: scope.now,
        machines: facts.clone(),
        remains: observed.remains.clone(),
        agents: links::reports(sessions),
        endpoint: endpoint
            .observe(state)
            .map(|seen| plan::Endpoint { uninformed: seen.uninformed.or(uninformed), ..seen }),
        cannot_provision: (unwanted.cloned())
            .or(halt.clone().filter(|_| !wants_machines))
            .or(database.obstacle())
            .or(unserved_tenant.filter(|_| is_whole))
            .or(factory.as_ref().err().cloned())
            .or(endpoint.cannot_provision(state).filter(|_| is_new)),
        cannot_bootstrap: unwanted.cloned().or(halt).or(endpoint.cannot_bootstrap(state)),
        witness: observed.witness.clone(),
    };
    let plan = plan::plan(&intent, &state.membership, &seen);
    if let Ok(factory) = factory {
        state.shared_role = factory.shared_role().map(str::to_owned);
    }
    Ok(MemberPlan { intent, seen, plan })
}

fn documents(scope: &Scope<'_>, seen: &Observed<'_>, state: &mut State, plan: &Plan) -> Result<Documents, Error> {
    let Members { authorities, sessions, requests, .. } = &seen.members;
    let of_shards =
        state.shards.backups.values().map(|id| BackupRequest { id: id.clone(), reason: BackupReason::Requested });
    let wanted = requests.backups().chain(plan.backup.clone()).chain(of_shards).collect();
    let (backups, obstacle) =
        backups::settings(scope, &seen.backup_credentials, state, sessions, wanted, requests.pins());
    let verifying = !state.membership.published && seen.endpoint.can_be_verified(state);
    let shared = Shared {
        verify: if verifying { scope.etcd.spec.endpoint.urls() } else { Vec::new() },
        backups,
        shards: &seen.tenants,
        databases: seen.database.with_held(sessions),
        seed_access: seen.accesses.needed(state)?,
        downloads: seen.downloads.clone().ok(),
        copying: seen.migration.as_ref().and_then(|migration| migration.order(state)),
    };
    let recipients = if state.membership.is_sure() { sessions } else { &Sessions::new() };
    let mut renew_at = Vec::new();
    let changed = agent_config::changed(scope, state, authorities, recipients, &shared, &mut renew_at)?;
    Ok(Documents { changed, backup_obstacle: obstacle.or(seen.unfit_identity.clone()), renew_at })
}
