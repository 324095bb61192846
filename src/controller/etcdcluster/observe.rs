//! Reading all else that a decision depends on.

use std::collections::BTreeSet;

use super::{prepare::Members, spec};
use crate::{
    api::Obstacle,
    bootstrap::AgentSource,
    capi::Cluster,
    controller::{
        runtime::error::{Error, Errors, contained},
        scope::{Scope, secrets::Secrets},
        services::{
            Services,
            agent_config::database,
            agent_update, backups,
            certificates::rotation::{self, UsersCa},
            control_plane::{Consumers, ControlPlaneScope},
            downloads,
            endpoint::StoreEndpoint,
            machines::{self, factory::Factory},
            migration,
            requests::Accesses,
            sharding::{blockers, gateway_config::Orders},
        },
    },
    plan::recovery::{Wishes, Witness},
    protocol::Downloads,
    state::{State, trust::Ca},
};

pub struct Observed<'a> {
    pub cluster: &'a Cluster,
    pub members: Members,
    pub remains: BTreeSet<String>,
    pub factory: Result<Factory<'a>, Obstacle>,
    pub agent: AgentSource,
    pub downloads: Result<Downloads, Obstacle>,
    pub endpoint: StoreEndpoint<'a>,
    pub control_plane: ControlPlaneScope<'a>,
    pub migration: Option<migration::Observed<'a>>,
    pub database: database::Wanted,
    pub tenants: Orders,
    pub witness: Witness,
    pub wishes: Wishes,
    pub self_hosted: Option<&'static str>,
    pub accesses: Accesses,
    pub backup_credentials: backups::Credentials,
    pub unfit_identity: Option<Obstacle>,
    pub endangered_secret: Option<Obstacle>,
    // A repair must not wait for these, so each is `None` if it could not be read.
    pub consumers: Option<Consumers>,
    pub users_ca: Option<UsersCa>,
    /// Another store that has not caught up with a rotation.
    pub lagging_store: Option<Option<String>>,
}

pub async fn observe<'a>(
    scope: &'a Scope<'a>,
    services: &'a Services,
    cluster: &'a Cluster,
    secrets: &mut Secrets<'_>,
    state: &State,
    members: Members,
    errors: &mut Errors,
) -> Result<Observed<'a>, Error> {
    let Members { authorities, machines, sessions, requests, .. } = &members;
    let control_plane = ControlPlaneScope::observe(scope, secrets, cluster, state).await?;
    let agent = agent_update::source(scope, &services.rollouts, state);
    let (template, control_cas) =
        (spec::template(&scope.etcd.spec.machine_template), authorities.bundle(&state.trust, Ca::Control));
    let endpoint = StoreEndpoint::locate(scope, &services.endpoints, secrets, cluster, authorities, state).await?;
    let lacks_installer = endpoint.lacks_installer();
    Ok(Observed {
        remains: machines::remains(scope, secrets, machines, &state.membership).await?,
        factory: contained(Factory::load(scope, secrets, cluster, state, &template, control_cas, agent.clone()).await)?,
        downloads: contained(downloads::read(scope, secrets).await)?,
        database: database::Wanted::read(scope, secrets, state).await?,
        migration: migration::observe(scope, secrets, cluster, &endpoint, state).await?,
        tenants: Orders::load(scope, state).await,
        witness: services.probes.ask(scope, secrets, state, sessions).await?,
        wishes: requests.wishes(scope, secrets, state).await?,
        self_hosted: requests.self_hosted(scope, state).await?,
        accesses: Accesses::read(scope, secrets, requests, state).await?,
        backup_credentials: backups::credentials(scope, secrets).await?,
        unfit_identity: backups::check_identity(scope, secrets).await?,
        consumers: errors.ok(control_plane.consumers(secrets, &services.shards, lacks_installer, state).await),
        users_ca: errors.ok(rotation::observe(scope, secrets, state).await),
        lagging_store: errors.ok(blockers::on_rotation(scope, state).await),
        endangered_secret: secrets.endangered(),
        cluster,
        members,
        agent,
        endpoint,
        control_plane,
    })
}
