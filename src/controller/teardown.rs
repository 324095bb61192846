//! Deletion. Cluster API waits for our Machines before it deletes the control plane, so etcd cannot
//! go last. It serves until the real workers are gone; then go the endpoint, machines and Secrets.

use std::time::Duration;

use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    error::{Error, contained, halted, unless_gone},
    front,
    keep::keep,
    last_backup, machines, orphan,
    scope::{Scope, merge},
    secrets::Secrets,
    shards::holds,
    state::State,
    status::Summary,
};
use crate::{
    api::names::{FINALIZER, NAME_LABEL, annotation, condition, secret},
    capi::{CLUSTER_LABEL, CONTROL_PLANE_LABEL, Cluster, DELETE_FOR_MOVE, core_resource},
};

/// Workers and InfraMachines that go cause no event that we watch.
const POLL: Duration = Duration::from_secs(1);

pub async fn teardown(scope: &Scope<'_>, cluster: Option<&Cluster>, summary: &mut Summary) -> Result<(), Error> {
    let deleting = scope.etcd.metadata.deletion_timestamp.is_some();
    let mut secrets = Secrets::list(scope).await?;
    if scope.etcd.annotations().contains_key(DELETE_FOR_MOVE) {
        return if deleting { release(scope, &mut secrets).await } else { Ok(()) };
    }
    let cluster_lives = cluster.is_some_and(|cluster| !cluster.is_deleting());
    let is_disowned = !cluster.is_some_and(Cluster::is_deleting) && is_orphaning(scope, &mut secrets).await?;
    let state = contained(State::load(scope, &mut secrets).await)?;
    if orphan::applies(scope, &state).await? {
        let state = state.ok().flatten();
        if !is_disowned && !orphan::is_ready(scope, cluster, state.as_ref(), summary).await? {
            return Ok(());
        }
        orphan::let_go(scope, state.as_ref()).await?;
        return release(scope, &mut secrets).await;
    }
    if is_disowned {
        return release(scope, &mut secrets).await;
    }
    if let Err((reason, message)) = &state
        && scope.etcd.spec.sharing.is_some()
        && !scope.is_forced()
    {
        return Err(halted(reason, format!("other Clusters may be using this store, so it keeps running. {message}")));
    }
    let state = state.ok().flatten();
    if let Some(state) = &state
        && let Some(message) = holds::on_deletion(scope, state).await?
    {
        return refuse(scope, cluster, message, summary).await;
    }
    if cluster_lives && !scope.annotation(annotation::IN_USE).is_empty() && !scope.is_forced() {
        let (name, force) = (&scope.etcd.spec.cluster_name, annotation::FORCE_DELETE);
        let message = format!(
            "this EtcdCluster is in use, so its machines keep running; set deletionPolicy to Orphan and then apply it again to keep it, or delete Cluster {name}, or annotate the EtcdCluster with {force}=true to destroy its data"
        );
        return refuse(scope, cluster, message, summary).await;
    }

    let stage = match cluster.filter(|cluster| cluster.is_deleting()) {
        Some(cluster) => waiting_for_workers(scope, cluster).await?,
        None => None,
    };
    let stage = match stage {
        Some(stage) => Some(stage),
        None => {
            summary.set(condition::AVAILABLE, false, "Deleting", "the store is being deleted");
            dismantle(scope, cluster, &mut secrets, state, summary).await?
        }
    };
    let message = stage.clone().unwrap_or("waiting for the Cluster to be gone".into());
    summary.set(condition::DELETING, true, "Deleting", message.clone());
    summary.working("Deleting", message);
    if stage.is_some() {
        summary.wake_in(POLL);
    } else if deleting {
        // The state goes last: without it, the rest would look like a store whose state was lost.
        let state = secret::state(&scope.name);
        for name in secrets.owned().iter().filter(|name| **name != state).chain([&state]) {
            secrets.delete(name).await?;
        }
        release(scope, &mut secrets).await?;
    }
    Ok(())
}

/// Whether the EtcdCluster was deleted in the foreground, where every Machine that we made would be
/// deleted at once.
pub fn cascades(scope: &Scope<'_>) -> bool {
    scope.etcd.finalizers().iter().any(|finalizer| finalizer == "foregroundDeletion")
}

/// Says why the store is not deleted, and goes on keeping it if that can be done.
pub async fn refuse(
    scope: &Scope<'_>,
    cluster: Option<&Cluster>,
    message: String,
    summary: &mut Summary,
) -> Result<(), Error> {
    let Some(cluster) = cluster.filter(|_| !cascades(scope)) else { return Err(halted("DeletionRefused", message)) };
    summary.blocked("DeletionRefused", message);
    keep(scope, cluster, summary).await
}

/// `kubectl delete --cascade=orphan` asks for everything to be left as it is.
async fn is_orphaning(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<bool, Error> {
    let state = secrets.get(&secret::state(&scope.name)).await?;
    Ok(scope.etcd.finalizers().iter().any(|finalizer| finalizer == "orphan")
        || state.is_some_and(|state| state.owner_references().is_empty()))
}

async fn waiting_for_workers(scope: &Scope<'_>, cluster: &Cluster) -> Result<Option<String>, Error> {
    if cluster.has_topology() && !cluster.has_passed_delete_hook() {
        return Ok(Some("serving until the Cluster's BeforeClusterDelete hook has passed".into()));
    }
    let selector = format!("{CLUSTER_LABEL}={},!{CONTROL_PLANE_LABEL},!{NAME_LABEL}", scope.etcd.spec.cluster_name);
    for kind in ["Machine", "MachineSet", "MachineDeployment", "MachinePool"] {
        match scope.api(&core_resource(kind)).list_metadata(&ListParams::default().labels(&selector)).await {
            Ok(workers) if !workers.items.is_empty() => {
                return Ok(Some(format!("serving until the Cluster's worker {kind}s are gone")));
            }
            other => unless_gone(other)?,
        }
    }
    Ok(None)
}

/// Returns what it waits for. The endpoint goes first, or it would race the network's teardown.
async fn dismantle(
    scope: &Scope<'_>,
    cluster: Option<&Cluster>,
    secrets: &mut Secrets<'_>,
    mut state: Option<State>,
    summary: &mut Summary,
) -> Result<Option<String>, Error> {
    if let Some(state) = &mut state
        && let Some(stage) = last_backup::take(scope, secrets, state).await?
    {
        return Ok(Some(stage));
    }
    scope.context.agents.forget(&scope.key);
    scope.context.proxies.forget(&scope.key);
    // Cluster API deletes each Node with its Machine.
    scope.context.nodes.forget(&scope.key);
    if let Some(state) = &mut state
        && scope.annotation(annotation::ABANDON_ENDPOINT) != "true"
        && let Some(stage) = front::remove(scope, secrets, state).await?
    {
        return Ok(Some(stage));
    }
    front::release_secrets(scope, secrets, state.as_mut()).await?;
    summary.set(condition::ENDPOINT_READY, false, "Deleting", "");

    let ledger = state.as_ref().map(|state| &state.ledger);
    let machines = machines::list(scope, ledger).await?;
    if ledger.is_none()
        && !scope.etcd.spec.endpoint.is_proxied()
        && machines.values().any(|machine| !machine.is_deleting())
    {
        scope.warn(
            "EndpointLeftBehind",
            "without the state Secret the balancer and DNS name cannot be proved ours, and are left".into(),
        );
    }
    let records = ledger.map(|ledger| &ledger.machines);
    let names: std::collections::BTreeSet<_> =
        machines.keys().chain(records.into_iter().flat_map(|all| all.keys())).collect();
    let mut remaining = None;
    for name in names {
        let made_from = records.and_then(|all| all.get(name)).map(|record| &record.template);
        if !machines::delete(scope, secrets, &machines, name, made_from).await? {
            remaining = Some(format!("deleting machine {name}"));
        }
    }
    if let Some(cluster) = cluster {
        machines::resume(scope, cluster, &machines).await?;
    }
    Ok(remaining)
}

async fn release(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<(), Error> {
    front::release_secrets(scope, secrets, None).await?;
    let others: Vec<_> = scope.etcd.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).collect();
    if others.len() != scope.etcd.finalizers().len() {
        let metadata = json!({"resourceVersion": scope.etcd.resource_version(), "finalizers": others});
        unless_gone(merge(&scope.etcd_api(), &scope.name, json!({"metadata": metadata})).await)?;
    }
    scope.context.forget(&scope.key);
    Ok(())
}
