//! Deletion. Cluster API waits for our Machines before it deletes the control plane, so etcd cannot
//! go last. It serves until the real workers are gone; then go the endpoint, machines and Secrets.

mod dismantle;
mod last_backup;
mod orphan;

use std::time::Duration;

use jiff::SignedDuration;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::normal::reconcile_normal;
use crate::{
    api::{
        Reason,
        names::{FINALIZER, NAME_LABEL, annotation, condition, secret},
    },
    capi::{CLUSTER_LABEL, CONTROL_PLANE_LABEL, Cluster, ControlPlane, DELETE_FOR_MOVE, Machine, core_resource},
    controller::{
        runtime::{
            error::{Error, contained, halted, unless_gone},
            patch::merge,
        },
        scope::{Scope, is_forced, secrets::Secrets, state_secret, status::Summary},
        services::{Services, endpoint, migration, sharding::blockers},
    },
    plan::{
        Wait,
        deletion::{self, Circumstances, Fate},
    },
};

/// Workers and InfraMachines that go cause no event that we watch.
const POLL: Duration = Duration::from_secs(1);
/// A control plane that is broken must go all the same.
const CONTROL_PLANE_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

pub async fn reconcile_delete(
    scope: &Scope<'_>,
    services: &Services,
    cluster: Option<&Cluster>,
    summary: &mut Summary,
) -> Result<(), Error> {
    let deleting = scope.etcd.metadata.deletion_timestamp.is_some();
    let mut secrets = Secrets::list(scope).await?;
    if scope.etcd.annotations().contains_key(DELETE_FOR_MOVE) {
        return if deleting { release(scope, services, &mut secrets).await } else { Ok(()) };
    }
    let going = cluster.filter(|cluster| cluster.is_deleting());
    let state = contained(state_secret::load(scope, &mut secrets).await)?;
    let is_in_use = !scope.annotation(annotation::IN_USE).is_empty();
    if let Some((cluster, migration)) = cluster.zip(state.iter().flatten().find_map(|state| state.migration.as_ref())) {
        // The cluster lives on, so its bridges and any fence go first.
        if migration.is_copy() && going.is_none() && !cascades(scope) {
            summary.set(condition::DELETING, true, Reason::Undoing, "the migration is undone first");
            return reconcile_normal(scope, services, cluster, None, summary).await.map(|_| summary.wake_in(POLL));
        }
        if (going.is_some() || is_forced(&scope.etcd))
            && let Some(stage) = migration::let_go(scope, cluster, migration).await?
        {
            summary.set(condition::DELETING, true, Reason::Deleting, stage);
            summary.wake_in(POLL);
            return Ok(());
        }
    }
    let facts = Circumstances {
        has_begun: state.iter().flatten().any(|state| state.dismantling),
        is_orphaning: orphan::applies(scope, &state).await?,
        is_disowned: going.is_none() && is_disowned(scope, &mut secrets).await?,
        is_forced: is_forced(&scope.etcd),
        user: cluster.filter(|_| going.is_none() && is_in_use).map(|cluster| cluster.0.name_any()),
        tenant: match &state {
            Ok(Some(state)) => blockers::on_deletion(&scope.context.client, &scope.etcd, state).await?,
            Err((_, message)) if scope.etcd.spec.sharing.is_some() && !is_forced(&scope.etcd) => {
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
            if !facts.is_disowned && !orphan::is_ready(scope, services, cluster, state.as_deref(), summary).await? {
                return Ok(());
            }
            orphan::let_go(scope, state.as_deref()).await?;
            return release(scope, services, &mut secrets).await;
        }
        (Fate::Disowned, _) => return release(scope, services, &mut secrets).await,
        (Fate::Refused(message), Err((reason, _))) => return Err(halted(reason, message)),
        (Fate::Refused(message), Ok(_)) => return refuse(scope, services, cluster, message, summary).await,
        (Fate::Serves(stage), _) => Some(stage),
        (Fate::Dismantled, state) => {
            summary.set(condition::AVAILABLE, false, Reason::Deleting, "the store is being deleted");
            dismantle::next_stage(scope, services, cluster, &mut secrets, state.ok().flatten(), summary).await?
        }
    };
    let message = stage.clone().unwrap_or("deleting the Secrets".into());
    summary.set(condition::DELETING, true, Reason::Deleting, message.clone());
    summary.progress(Some(&Wait::Underway { reason: Reason::Deleting, message }), None);
    if stage.is_some() {
        summary.wake_in(POLL);
    } else if deleting {
        // The state goes last: without it, the rest would look like a store whose state was lost.
        let state = secret::state(&scope.name);
        for name in secrets.owned().iter().filter(|name| **name != state).chain([&state]) {
            secrets.delete(name).await?;
        }
        release(scope, services, &mut secrets).await?;
    }
    Ok(())
}

/// Whether the EtcdCluster was deleted in the foreground, where every Machine that we made would be
/// deleted at once.
fn cascades(scope: &Scope<'_>) -> bool {
    scope.etcd.finalizers().iter().any(|finalizer| finalizer == "foregroundDeletion")
}

/// Says why the store is not deleted, and goes on keeping it if that can be done.
async fn refuse(
    scope: &Scope<'_>,
    services: &Services,
    cluster: Option<&Cluster>,
    message: String,
    summary: &mut Summary,
) -> Result<(), Error> {
    let reason = Reason::DeletionRefused;
    let Some(cluster) = cluster.filter(|_| !cascades(scope)) else { return Err(halted(reason, message)) };
    reconcile_normal(scope, services, cluster, Some(Wait::Blocked { reason, message }), summary).await.map(drop)
}

/// Without a state, the spec is the only guide to which of the user's Secrets are held.
async fn release_named_secrets(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<(), Error> {
    for name in endpoint::needed_secrets(&scope.etcd.spec.endpoint).iter().flatten() {
        secrets.hold(name, false).await?;
    }
    Ok(())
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
    let is_new = |machine: &Machine| machine.node().is_some() && !machine.is_inspected() && !machine.is_deleting();
    let new = scope.cluster_machines(CONTROL_PLANE_LABEL).await?.into_iter().find(is_new);
    Ok(new.map(|machine| format!("serving until control-plane machine {} has been inspected", machine.0.name_any())))
}

async fn release(scope: &Scope<'_>, services: &Services, secrets: &mut Secrets<'_>) -> Result<(), Error> {
    release_named_secrets(scope, secrets).await?;
    let others: Vec<_> = scope.etcd.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).collect();
    if others.len() != scope.etcd.finalizers().len() {
        let metadata = json!({"resourceVersion": scope.etcd.resource_version(), "finalizers": others});
        unless_gone(merge(&scope.etcd_api(), &scope.name, json!({"metadata": metadata})).await)?;
    }
    services.forget(&scope.key);
    Ok(())
}
