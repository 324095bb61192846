//! What a migration needs read and done. `plan::migration` decides.

pub mod checks;
mod handover;
mod installer;
mod object;
pub mod wiring;

pub use installer::Installer;

use std::{collections::BTreeMap, time::Duration};

use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use self::{checks::Survey, object::Object, wiring::Wiring};
use super::{endpoint::StoreEndpoint, machines::on_host};
use crate::{
    api::{
        Obstacle, Reason,
        names::{annotation, condition, secret},
    },
    capi::{CLUSTER_LABEL, CONTROL_PLANE_LABEL, Cluster, ControlPlane, core_resource},
    controller::{
        runtime::{error::Error, patch::merge, watches::Link},
        scope::{Scope, secrets::Secrets, state_secret::Persisted, status::Summary},
    },
    domain::{ports, url_at},
    plan::{
        self,
        migration::{self, Consumer, Plan, Seen, Step},
        recovery::{Policy, Wishes},
    },
    protocol::{Copying, Login, Origin},
    state::{
        State,
        migration::{Migration, Phase, Way},
    },
};

/// No watch tells of a grace that ends, or of a KubeadmConfig.
const POLL: Duration = Duration::from_secs(2);

pub struct Observed<'a> {
    scope: &'a Scope<'a>,
    cluster: &'a Cluster,
    wanted: Option<Way>,
    obstacle: Option<Obstacle>,
    control_plane: Option<ControlPlane>,
    seen: Option<migration::ControlPlane>,
    machines: BTreeMap<String, Consumer>,
    urls: Vec<String>,
    /// For an external source.
    login: Result<Option<Login>, String>,
    has_secrets: bool,
    is_unpublished: bool,
}

/// `None` for a store that has nothing to do with a migration.
pub async fn observe<'a>(
    scope: &'a Scope<'a>,
    secrets: &mut Secrets<'_>,
    cluster: &'a Cluster,
    endpoint: &StoreEndpoint<'_>,
    state: &State,
) -> Result<Option<Observed<'a>>, Error> {
    let is_due = |way: &Way| state.migration.is_some() || way.is_leaving() || state.membership.cluster.is_none();
    let wanted =
        checks::asked(&scope.etcd.spec).filter(is_due).filter(|_| scope.etcd.metadata.deletion_timestamp.is_none());
    if wanted.is_none() && state.migration.is_none() {
        return Ok(None);
    }
    scope.context.watches.watch(&ControlPlane::resource(), Link::OfCluster);
    scope.context.watches.watch_cluster_machines(CONTROL_PLANE_LABEL);
    let control_plane = control_plane(scope, cluster).await?;
    let mut observed = Observed {
        scope,
        cluster,
        wanted,
        obstacle: None,
        control_plane,
        seen: None,
        machines: BTreeMap::new(),
        urls: Vec::new(),
        login: Ok(None),
        has_secrets: false,
        is_unpublished: scope.annotation(annotation::IN_USE).is_empty(),
    };
    match (&state.migration, observed.wanted.clone()) {
        (Some(migration), _) => observed.follow(secrets, endpoint, state, migration).await?,
        (None, Some(way)) => {
            let refusal = observed.survey(state, &way).await?;
            observed.obstacle = refusal.map(|message| (Reason::CannotMigrate, message));
        }
        (None, None) => {}
    }
    Ok(Some(observed))
}

async fn control_plane(scope: &Scope<'_>, cluster: &Cluster) -> Result<Option<ControlPlane>, Error> {
    let Some(reference) = cluster.control_plane().filter(|found| found.kind == ControlPlane::KIND) else {
        return Ok(None);
    };
    Ok(scope.api(&ControlPlane::resource()).get_opt(&reference.name).await?.map(ControlPlane))
}

/// Deletes the bridges' keys once no machine is made with them any more.
pub async fn tidy(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &Persisted) -> Result<(), Error> {
    let name = secret::bridge(&scope.name);
    let is_over = state.migration.is_none() || state.is_left();
    if is_over && secrets.owned().contains(&name) { secrets.delete(&name).await } else { Ok(()) }
}

/// For a store that is deleted midway. A control plane that is paused or missing would keep its Cluster from ever going.
/// Returns what it waits for.
pub async fn let_go(scope: &Scope<'_>, cluster: &Cluster, migration: &Migration) -> Result<Option<String>, Error> {
    let client = &scope.context.client;
    let wiring = Wiring { store: &scope.name, spec: &scope.etcd.spec, way: &migration.way, copy: migration.key() };
    match (control_plane(scope, cluster).await?, &migration.saved) {
        (None, Some(saved)) if !scope.cluster_machines(CONTROL_PLANE_LABEL).await?.is_empty() => {
            object::create(client, cluster, saved, &wiring).await?;
        }
        (Some(found), _) => {
            let object = Object { client, found: &found, wiring: &wiring };
            match (object.is_held(), found.0.finalizers().iter().any(|finalizer| finalizer == "orphan")) {
                (false, _) => return Ok(None),
                (true, false) => object.resume().await?,
                (true, true) => {}
            }
        }
        (None, _) => return Ok(None),
    }
    Ok(Some("giving the control plane back to its controller".into()))
}

/// What the planner of the members has to heed. Returns why the store may not be given data.
pub fn constrain(migration: &Migration, wishes: &mut Wishes) -> Option<Obstacle> {
    if migration.way.is_leaving() || migration.is_copy() {
        wishes.policy = Policy::Halt;
    }
    if !migration.is_copy() {
        return None;
    }
    wishes.restore_from = Some(Origin::Live { key: migration.key() });
    let message = || "the migration has stopped, or was called off".into();
    (!migration.wants_a_copy()).then(|| (Reason::MigrationStopped, message()))
}

impl Observed<'_> {
    fn wiring<'a>(&'a self, migration: &'a Migration) -> Wiring<'a> {
        Wiring { store: &self.scope.name, spec: &self.scope.etcd.spec, way: &migration.way, copy: migration.key() }
    }

    /// Returns why it cannot begin.
    async fn survey(&mut self, state: &State, way: &Way) -> Result<Option<String>, Error> {
        let (scope, client) = (self.scope, &self.scope.context.client);
        let Some(found) = &self.control_plane else {
            return Ok(Some(format!("Cluster {} has no KubeadmControlPlane", scope.etcd.spec.cluster_name)));
        };
        if !way.is_leaving() && self.cluster.0.annotations().contains_key(annotation::GIVEN_BACK) {
            return Ok(Some(format!(
                "this Cluster was given back to stacked etcd, so this manifest may be an old one; to adopt it again, remove its annotation {}",
                annotation::GIVEN_BACK
            )));
        }
        let survey = Survey::read(client, &scope.etcd.spec, way, found, Some(state)).await?;
        if let Some(refusal) = survey.findings().into_iter().find_map(|(_, finding)| finding.err()) {
            return Ok(Some(refusal));
        }
        if way.is_leaving() && state.handouts.is_empty() {
            return Ok(Some(
                "the control plane has not been given this store, so there is nothing to give back".into(),
            ));
        }
        self.urls = survey.urls().unwrap_or_default();
        let wiring = Wiring { store: &scope.name, spec: &scope.etcd.spec, way, copy: String::new() };
        match (Object { client, found, wiring: &wiring }).rehearse().await {
            Err(Error::Kube(kube::Error::Api(status))) if matches!(status.code, 400 | 403 | 422) => {
                Ok(Some(format!("the KubeadmControlPlane could not be changed as needed: {}", status.message)))
            }
            other => other.map(|()| None),
        }
    }

    async fn follow(
        &mut self,
        secrets: &mut Secrets<'_>,
        endpoint: &StoreEndpoint<'_>,
        state: &State,
        migration: &Migration,
    ) -> Result<(), Error> {
        let (scope, client) = (self.scope, &self.scope.context.client);
        let machines = scope.cluster_machines(CONTROL_PLANE_LABEL).await?;
        let selector = format!("{CLUSTER_LABEL}={},{CONTROL_PLANE_LABEL}", scope.etcd.spec.cluster_name);
        let configs =
            scope.api(&ControlPlane::config_resource()).list(&ListParams::default().labels(&selector)).await?;
        let (wiring, mut consumers) = (self.wiring(migration), BTreeMap::new());
        for machine in &machines {
            let (name, made_from) = (machine.0.name_any(), machine.bootstrap_config().map(|reference| reference.name));
            let config =
                configs.iter().find(|config| config.metadata.name == made_from).map(|config| &config.data["spec"]);
            let consumer = Consumer {
                address: on_host(scope, machine).await?.0.first().copied(),
                node: machine.node(),
                is_deleting: machine.is_deleting(),
                has_bridge: config.is_none_or(wiring::has_bridge),
                is_bridged: config.is_some_and(|config| wiring.is_bridged(config)),
                is_stacked: config.is_some_and(wiring::is_stacked),
                bridge: endpoint.bridge_on(&name),
            };
            consumers.insert(name, consumer);
        }
        let seen = match &self.control_plane {
            Some(found) => Some(Object { client, found, wiring: &wiring }.observe(&machines).await?),
            None => None,
        };
        (self.seen, self.machines) = (seen, consumers);
        if let Way::FromExternal(name) = &migration.way {
            self.login = checks::connection(name, secrets.get(name).await?).map(|(_, login)| Some(login));
        }
        let obstacle = self.login.clone().err().or(checks::routed(state).filter(|_| migration.way.is_leaving()));
        self.obstacle = obstacle.map(|message| (Reason::CannotMigrate, message));
        self.has_secrets = handover::is_done(scope, secrets, &migration.way).await?;
        for name in self.published_secrets().iter().filter(|_| migration.phase == Phase::Clearing) {
            self.is_unpublished &= secrets.get(name).await?.is_none_or(|found| !scope.is_ours(found));
        }
        Ok(())
    }

    fn published_secrets(&self) -> [String; 2] {
        [secret::connection(&self.scope.name), secret::proxy(&self.scope.name)]
    }

    fn stacked_urls(&self, port: u16) -> impl Iterator<Item = String> {
        let joined = self.machines.values().filter(|machine| machine.node.is_some());
        joined.filter_map(move |machine| Some(url_at(machine.address?, port)))
    }

    pub fn plan(&self, record: &mut Option<Migration>, members: &mut plan::Plan, seen: &plan::Observation) -> Plan {
        let (scope, spec) = (self.scope, &self.scope.etcd.spec);
        let seen = Seen {
            now: scope.now,
            wanted: self.wanted.clone(),
            obstacle: self.obstacle.clone(),
            prefix: self.control_plane.as_ref().map(|found| wiring::prefix(found.config())).unwrap_or_default(),
            urls: self.urls.clone(),
            grace: spec.remediation.grace_period.0,
            retry: scope.annotation(annotation::RETRY),
            has_backups: spec.backup.is_some(),
            store: members.wait.clone(),
            healthy: members.healthy.clone(),
            terminated: seen.witness.terminated.clone(),
            agents: &seen.agents,
            control_plane: self.seen.clone(),
            machines: self.machines.clone(),
            has_secrets: self.has_secrets,
            is_unpublished: self.is_unpublished,
        };
        migration::plan(record, &mut members.membership, &seen)
    }

    /// What every agent is told. Only the copier is to keep the goal, the landing and the operation.
    pub fn order(&self, state: &State) -> Option<Copying> {
        let migration = state.migration.as_ref().filter(|migration| !migration.has_switched())?;
        let is_external = matches!(migration.way, Way::FromExternal(_));
        Some(Copying {
            key: migration.key(),
            fence: migration.fence(migration.attempt),
            stale_fences: (1..migration.attempt).map(|attempt| migration.fence(attempt)).collect(),
            goal: migration.goal(),
            prefix: migration.prefix.clone(),
            urls: if is_external { migration.urls.clone() } else { self.stacked_urls(ports::CLIENT).collect() },
            login: self.login.clone().unwrap_or_default(),
            is_leaving: migration.way.is_leaving(),
            landing: migration.landing.as_ref().map(|(_, address)| *address),
            operation: migration.operation.clone(),
        })
    }

    pub async fn apply(
        &self,
        secrets: &mut Secrets<'_>,
        state: &Persisted,
        step: Option<Step>,
        installer: &Installer<'_>,
    ) -> Result<(), Error> {
        let (scope, client) = (self.scope, &self.scope.context.client);
        let Some(migration) = &state.migration else { return Ok(()) };
        if step == Some(Step::Unpublish) {
            for name in self.published_secrets().iter().filter(|_| migration.phase == Phase::Clearing) {
                secrets.delete(name).await?;
            }
            if migration.phase == Phase::Left {
                let patch = json!({"metadata": {"annotations": {annotation::GIVEN_BACK: "true"}}});
                merge(&scope.api(&core_resource("Cluster")), &scope.etcd.spec.cluster_name, patch).await?;
            }
            let patch = json!({"metadata": {"annotations": {annotation::IN_USE: null}}});
            return Ok(merge(&scope.etcd_api(), &scope.name, patch).await.map(drop)?);
        }
        let (wiring, saved) = (self.wiring(migration), migration.saved.as_ref());
        let Some(found) = &self.control_plane else {
            let Some(saved) = saved.filter(|_| step == Some(Step::Create)) else { return Ok(()) };
            return object::create(client, self.cluster, saved, &wiring).await;
        };
        if migration.phase == Phase::Bridging {
            self.publish_installer(secrets, (state, migration), found, installer).await?;
        }
        let object = Object { client, found, wiring: &wiring };
        match step {
            Some(Step::Wire(shape)) => object.wire(shape, saved, false).await,
            Some(Step::Pause) => object.pause().await,
            Some(Step::Resume) => object.resume().await,
            Some(Step::HandOverSecrets) => {
                handover::perform(scope, secrets, self.cluster, (installer.authorities, state), &migration.way).await
            }
            Some(Step::Delete) => object.delete(false).await,
            Some(Step::RemoveFinalizer) => object.remove_finalizer().await,
            Some(Step::Create | Step::Unpublish) | None => Ok(()),
        }
    }
}

pub fn report(scope: &Scope<'_>, state: &State, plan: &Plan, summary: &mut Summary) {
    let is_adopting = scope.etcd.spec.adopt.as_ref().is_some_and(|adopt| adopt.from.is_some());
    match &plan.wait {
        Some(wait) => summary.set(condition::MIGRATED, state.is_left(), wait.reason(), wait.to_string()),
        None if is_adopting && !state.handouts.is_empty() => {
            summary.set(condition::MIGRATED, true, Reason::Adopted, "the control plane runs on this store")
        }
        None => summary.unset(condition::MIGRATED),
    }
    if let Some(migration) = state.migration.as_ref().filter(|migration| migration.has_control_plane()) {
        summary.set(condition::CONTROL_PLANE_WIRED, false, migration.phase.reason(), "see the condition Migrated");
    }
    if state.is_left() {
        summary.status.endpoints.clear();
    } else if state.migration.is_some() {
        summary.wake_in(POLL);
    }
}
