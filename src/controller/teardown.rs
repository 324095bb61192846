//! Deletion. Cluster API waits for our Machines before it deletes the control plane, so etcd cannot
//! go last. It serves until the real workers are gone; then go the endpoint, machines and Secrets.

use std::time::Duration;

use jiff::SignedDuration;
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
    api::{
        Reason, Role,
        names::{FINALIZER, NAME_LABEL, annotation, condition, secret},
    },
    capi::{CLUSTER_LABEL, CONTROL_PLANE_LABEL, Cluster, ControlPlane, DELETE_FOR_MOVE, Machine, core_resource},
    plan::deletion::{self, Circumstances, Fate},
};

/// Workers and InfraMachines that go cause no event that we watch.
const POLL: Duration = Duration::from_secs(1);
/// A control plane that is broken must go all the same.
const CONTROL_PLANE_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

pub async fn teardown(scope: &Scope<'_>, cluster: Option<&Cluster>, summary: &mut Summary) -> Result<(), Error> {
    let deleting = scope.etcd.metadata.deletion_timestamp.is_some();
    let mut secrets = Secrets::list(scope).await?;
    if scope.etcd.annotations().contains_key(DELETE_FOR_MOVE) {
        return if deleting { release(scope, &mut secrets).await } else { Ok(()) };
    }
    let going = cluster.filter(|cluster| cluster.is_deleting());
    let state = contained(State::load(scope, &mut secrets).await)?;
    let is_in_use = !scope.annotation(annotation::IN_USE).is_empty();
    let facts = Circumstances {
        has_begun: state.iter().flatten().any(|state| state.dismantling),
        is_orphaning: orphan::applies(scope, &state).await?,
        is_disowned: going.is_none() && is_disowned(scope, &mut secrets).await?,
        is_forced: scope.is_forced(),
        user: cluster.filter(|_| going.is_none() && is_in_use).map(|cluster| cluster.0.name_any()),
        tenant: match &state {
            Ok(Some(state)) => holds::on_deletion(scope, state).await?,
            Err((_, message)) if scope.etcd.spec.sharing.is_some() && !scope.is_forced() => {
                Some(format!("other Clusters may be using this store, so it keeps running. {message}"))
            }
            _ => None,
        },
        last_use: match going {
            Some(cluster) => last_use(scope, cluster).await?,
            None => None,
        },
    };
    let stage = match (deletion::fate(&facts), state) {
        (Fate::Orphaned, state) => {
            let state = state.ok().flatten();
            if !facts.is_disowned && !orphan::is_ready(scope, cluster, state.as_ref(), summary).await? {
                return Ok(());
            }
            orphan::let_go(scope, state.as_ref()).await?;
            return release(scope, &mut secrets).await;
        }
        (Fate::Disowned, _) => return release(scope, &mut secrets).await,
        (Fate::Refused(message), Err((reason, _))) => return Err(halted(reason, message)),
        (Fate::Refused(message), Ok(_)) => return refuse(scope, cluster, message, summary).await,
        (Fate::Serves(stage), _) => Some(stage),
        (Fate::Dismantled, state) => {
            summary.set(condition::AVAILABLE, false, Reason::Deleting, "the store is being deleted");
            dismantle(scope, cluster, &mut secrets, state.ok().flatten(), summary).await?
        }
    };
    let message = stage.clone().unwrap_or("deleting the Secrets".into());
    summary.set(condition::DELETING, true, Reason::Deleting, message.clone());
    summary.working(Reason::Deleting, message);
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
    let Some(cluster) = cluster.filter(|_| !cascades(scope)) else {
        return Err(halted(Reason::DeletionRefused, message));
    };
    summary.blocked(Reason::DeletionRefused, message);
    keep(scope, cluster, summary).await
}

/// `kubectl delete --cascade=orphan` asks for everything to be left as it is.
async fn is_disowned(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<bool, Error> {
    let state = secrets.get(&secret::state(&scope.name)).await?;
    Ok(scope.etcd.finalizers().iter().any(|finalizer| finalizer == "orphan")
        || state.is_some_and(|state| state.owner_references().is_empty()))
}

async fn last_use(scope: &Scope<'_>, cluster: &Cluster) -> Result<Option<String>, Error> {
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
    // KubeadmControlPlane asks each new API server for its certificate's expiry with no timeout, and
    // deletes nothing while that hangs on a store that is gone.
    let since = cluster.0.metadata.deletion_timestamp.as_ref().map_or(scope.now, |time| time.0);
    if cluster.control_plane().is_none_or(|reference| reference.kind != ControlPlane::KIND)
        || scope.now.duration_since(since) > CONTROL_PLANE_PATIENCE
    {
        return Ok(None);
    }
    let is_new = |machine: &Machine| {
        let status = &machine.0.data["status"];
        status["nodeRef"].is_object() && status["certificatesExpiryDate"].is_null() && !machine.is_deleting()
    };
    let new = scope.cluster_machines(CONTROL_PLANE_LABEL).await?.into_iter().find(is_new);
    Ok(new.map(|machine| format!("serving until control-plane machine {} has been inspected", machine.0.name_any())))
}

/// Marks the point of no return. The EtcdCluster goes before its Cluster, which can then be made again at once.
async fn commit(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: Option<&mut State>,
    is_with_cluster: bool,
) -> Result<(), Error> {
    if scope.etcd.metadata.deletion_timestamp.is_none() {
        unless_gone(scope.etcd_api().delete(&scope.name, &Default::default()).await)?;
    }
    if let Some(state) = state {
        state.dismantling = true;
        state.save(scope, secrets).await?;
    }
    if scope.etcd.spec.role == Role::ControlPlane && is_with_cluster {
        holds::end_with_cluster(scope).await?;
    }
    if !scope.annotation(annotation::IN_USE).is_empty() {
        let patch = json!({"metadata": {"annotations": {annotation::IN_USE: null}}});
        unless_gone(merge(&scope.etcd_api(), &scope.name, patch).await)?;
    }
    Ok(())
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
    summary.set(condition::ENDPOINT_READY, false, Reason::Deleting, "");
    commit(scope, secrets, state.as_mut(), cluster.is_some_and(Cluster::is_deleting)).await?;

    let ledger = state.as_ref().map(|state| &state.ledger);
    let machines = machines::list(scope, ledger).await?;
    if ledger.is_none()
        && !scope.etcd.spec.endpoint.is_proxied()
        && machines.values().any(|machine| !machine.is_deleting())
    {
        scope.warn(
            Reason::EndpointLeftBehind,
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
