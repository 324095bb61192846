//! Taking a store down: its last backup, its endpoint, and then its machines. A stage that changes
//! the state ends the reconcile.

use kube::api::DeleteParams;
use serde_json::json;

use super::{last_backup, release_named_secrets};
use crate::{
    api::{
        Reason, Role,
        names::{annotation, condition},
    },
    capi::Cluster,
    controller::{
        etcdcluster::persist,
        runtime::{
            error::{Error, unless_gone},
            patch::merge,
        },
        scope::{Scope, secrets::Secrets, state_secret::Persisted, status::Summary},
        services::{Services, endpoint, machines, sharding::blockers},
    },
};

/// Returns what it waits for. The endpoint goes first, or it would race the network's teardown.
pub async fn next_stage(
    scope: &Scope<'_>,
    services: &Services,
    cluster: Option<&Cluster>,
    secrets: &mut Secrets<'_>,
    state: Option<Persisted>,
    summary: &mut Summary,
) -> Result<Option<String>, Error> {
    if let Some(state) = &state
        && let Some(stage) = last_backup::take(scope, services, secrets, state).await?
    {
        return Ok(Some(stage));
    }
    // Cluster API deletes each Node with its Machine.
    services.disconnect(&scope.key);
    let is_abandoned = scope.annotation(annotation::ABANDON_ENDPOINT) == "true";
    if let Some(state) = state.as_ref().filter(|state| state.claim.is_some() && !is_abandoned) {
        if let Some(stage) = endpoint::remove(scope, &services.endpoints.worker, secrets, state).await? {
            return Ok(Some(stage));
        }
        let mut next = (**state).clone();
        next.claim = None;
        return persist::write(scope, secrets, state, next).await.map(|_| Some("removing the endpoint".into()));
    }
    summary.set(condition::ENDPOINT_READY, false, Reason::Deleting, "");
    let state = commit(scope, secrets, state, cluster.is_some_and(Cluster::is_deleting)).await?;
    delete_machines(scope, cluster, secrets, state.as_ref()).await
}

/// Marks the point of no return. The EtcdCluster goes before its Cluster, which can then be made again at once.
async fn commit(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: Option<Persisted>,
    is_with_cluster: bool,
) -> Result<Option<Persisted>, Error> {
    if scope.etcd.metadata.deletion_timestamp.is_none() {
        unless_gone(scope.etcd_api().delete(&scope.name, &DeleteParams::default()).await)?;
    }
    let state = match state {
        Some(stored) => {
            let mut next = stored.clone();
            (next.dismantling, next.held_credentials, next.held_dns_credentials) = (true, None, None);
            Some(persist::write(scope, secrets, &stored, next).await?)
        }
        None => release_named_secrets(scope, secrets).await.map(|()| None)?,
    };
    if scope.etcd.spec.role == Role::ControlPlane && is_with_cluster {
        blockers::end_with_cluster(scope).await?;
    }
    if !scope.annotation(annotation::IN_USE).is_empty() {
        let patch = json!({"metadata": {"annotations": {annotation::IN_USE: null}}});
        unless_gone(merge(&scope.etcd_api(), &scope.name, patch).await)?;
    }
    Ok(state)
}

async fn delete_machines(
    scope: &Scope<'_>,
    cluster: Option<&Cluster>,
    secrets: &mut Secrets<'_>,
    state: Option<&Persisted>,
) -> Result<Option<String>, Error> {
    let membership = state.map(|state| &state.membership);
    let machines = machines::list(scope, membership).await?;
    if membership.is_none()
        && !scope.etcd.spec.endpoint.is_proxied()
        && machines.values().any(|machine| !machine.is_deleting())
    {
        scope.warn(
            Reason::EndpointLeftBehind,
            "without the state Secret the balancer and DNS name cannot be proved ours, and are left".into(),
        );
    }
    let records = membership.map(|membership| &membership.machines);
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
