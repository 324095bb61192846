//! `deletionPolicy: Orphan`: letting go of a store that runs on.
//!
//! Only Secrets and Machines need to be touched. An InfraMachine has its Machine as a second owner,
//! and the endpoint's objects have no owner. The labels and the state stay, so an EtcdCluster of the
//! same name takes the store back.

use jiff::SignedDuration;
use k8s_openapi::{
    api::core::v1::{Namespace, Secret},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, ListParams, ObjectMeta},
};
use serde_json::{Value, json};

use super::{cascades, refuse};
use crate::{
    api::{
        DeletionPolicy, Obstacle, Reason,
        names::{
            FINALIZER, PLACEHOLDER, PRE_TERMINATE_HOOK,
            annotation::{FORCE_DELETE, IN_USE},
            condition, secret,
        },
    },
    capi::{Cluster, core_resource},
    controller::{
        etcdcluster::normal::reconcile_normal,
        runtime::{
            error::{Error, unless_gone},
            patch::merge,
        },
        scope::{Scope, is_forced, state_secret::Persisted, status::Summary},
        services::{Services, machines},
    },
    state::State,
};

/// How long placeholder Nodes may take to go. The workload cluster may be down for good.
const NODE_PATIENCE: SignedDuration = SignedDuration::from_secs(30);

/// A store that was never published has nothing to keep. Nor can one be kept whose namespace is
/// being deleted, since its Machines go with that.
pub async fn applies(scope: &Scope<'_>, state: &Result<Option<Persisted>, Obstacle>) -> Result<bool, Error> {
    let may_be_published = match state {
        Ok(state) => state.as_ref().is_some_and(|state| state.membership.published),
        Err(_) => true,
    };
    if scope.etcd.spec.deletion_policy != DeletionPolicy::Orphan
        || (!may_be_published && scope.annotation(IN_USE).is_empty())
    {
        return Ok(false);
    }
    let namespace = Api::<Namespace>::all(scope.context.client.clone()).get_metadata(&scope.namespace).await?;
    Ok(namespace.metadata.deletion_timestamp.is_none())
}

/// Keeps the store until it can do without a manager, and returns whether it can now.
pub async fn is_ready(
    scope: &Scope<'_>,
    services: &Services,
    cluster: Option<&Cluster>,
    state: Option<&State>,
    summary: &mut Summary,
) -> Result<bool, Error> {
    let Some(cluster) = cluster else { return Ok(true) };
    if cluster.is_deleting() {
        let message = format!(
            "deletionPolicy is Orphan, but the machines cannot outlive Cluster {}, so it waits; set deletionPolicy to Delete to destroy the store",
            cluster.0.name_any()
        );
        return refuse(scope, services, Some(cluster), message, summary).await.map(|()| false);
    }
    if is_forced(&scope.etcd) {
        return Ok(true);
    }
    let escape = format!("annotate the EtcdCluster with {FORCE_DELETE}=true to let go of the store as it is");
    let has_gateway_shards = state.is_some_and(|State { shards, .. }| {
        shards.orders().is_routing() || shards.placements.values().any(|placement| placement.tenant.is_some())
    });
    let objection = if cascades(scope) {
        Some(
            "deletion in the foreground has reached the Machines, which only their hooks keep running; take a backup, then",
        )
    } else {
        has_gateway_shards.then_some(
            "only the provider can renew the certificates of tenants and routes; delete those EtcdShards, or",
        )
    };
    if let Some(objection) = objection {
        return refuse(scope, services, Some(cluster), format!("{objection} {escape}"), summary).await.map(|()| false);
    }

    // Half a change would stay half done: a member stopped, a learner, two CAs, or an agent on trial.
    summary.set(
        condition::DELETING,
        true,
        Reason::Orphaning,
        format!("waiting for the store to converge; or {escape}"),
    );
    let is_at_rest = reconcile_normal(scope, services, cluster, None, summary).await?;
    summary.poll();
    if !is_at_rest {
        return Ok(false);
    }
    if services.nodes.is_at_work(&scope.key) || summary.verdict(condition::NODES_REGISTERED).is_some() {
        let since = scope.etcd.metadata.deletion_timestamp.as_ref().map_or(scope.now, |time| time.0);
        if scope.now.duration_since(since) < NODE_PATIENCE {
            return Ok(false);
        }
        scope.warn(Reason::NodesLeftBehind, format!("delete the Nodes with the label {PLACEHOLDER}={}", scope.name));
    }
    Ok(true)
}

/// Takes away all that would delete the store's objects with the EtcdCluster, or wait for it later.
pub async fn let_go(scope: &Scope<'_>, state: Option<&State>) -> Result<(), Error> {
    let api = scope.api(&ApiResource::erase::<Secret>(&()));
    let mut secrets = api.list_metadata(&ListParams::default().labels(&scope.selector())).await?.items;
    // The state goes first: that it has no owner tells a manager which restarts to carry on.
    secrets.sort_by_key(|found| found.name_any() != secret::state(&scope.name));
    for found in &secrets {
        if let Some(patch) = disowned(&found.metadata, |owner| scope.is_owner(owner)) {
            unless_gone(merge(&api, &found.name_any(), patch).await)?;
        }
    }
    let api = scope.api(&core_resource("Machine"));
    for (name, machine) in machines::list(scope, state.map(|state| &state.membership)).await? {
        if let Some(patch) = disowned(&machine.0.metadata, |owner| scope.is_owner(owner)) {
            unless_gone(merge(&api, &name, patch).await)?;
        }
    }
    scope.note(Reason::Orphaned, "the store runs on without a manager; nothing renews its certificates".into());
    Ok(())
}

/// A merge patch, unless nothing of ours is on the object.
fn disowned(metadata: &ObjectMeta, is_ours: impl Fn(&OwnerReference) -> bool) -> Option<Value> {
    let mut patch = json!({});
    let owners = metadata.owner_references.as_deref().unwrap_or_default();
    if owners.iter().any(&is_ours) {
        patch["ownerReferences"] = json!(owners.iter().filter(|owner| !is_ours(owner)).collect::<Vec<_>>());
    }
    // On an object that is being deleted, these are all that keeps a CA or a member's data.
    if metadata.deletion_timestamp.is_none() {
        let finalizers = metadata.finalizers.as_deref().unwrap_or_default();
        if finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
            patch["finalizers"] = json!(finalizers.iter().filter(|other| *other != FINALIZER).collect::<Vec<_>>());
        }
        if metadata.annotations.as_ref().is_some_and(|all| all.contains_key(PRE_TERMINATE_HOOK)) {
            patch["annotations"] = json!({PRE_TERMINATE_HOOK: null});
        }
    }
    (patch != json!({})).then(|| {
        patch["resourceVersion"] = json!(metadata.resource_version);
        json!({"metadata": patch})
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(kind: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "name": "prod", "uid": kind})
    }

    fn patch(metadata: Value) -> Option<Value> {
        let patch = disowned(&serde_json::from_value(metadata).unwrap(), |owner| owner.kind == "EtcdCluster");
        patch.map(|patch| patch["metadata"].clone())
    }

    fn held() -> Value {
        json!({
            "resourceVersion": "7", "ownerReferences": [owner("EtcdCluster"), owner("Cluster")],
            "finalizers": [FINALIZER, "theirs"], "annotations": {PRE_TERMINATE_HOOK: "", "theirs": ""},
        })
    }

    #[test]
    fn our_owner_finalizer_and_hook_go_and_those_of_others_stay() {
        let expected = json!({
            "resourceVersion": "7", "ownerReferences": [owner("Cluster")],
            "finalizers": ["theirs"], "annotations": {PRE_TERMINATE_HOOK: null},
        });
        assert_eq!(patch(held()), Some(expected));
        assert_eq!(patch(json!({"ownerReferences": [owner("Cluster")], "finalizers": ["theirs"]})), None);
    }

    #[test]
    fn what_is_being_deleted_keeps_its_finalizer_and_hook() {
        let mut deleted = held();
        deleted["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert_eq!(patch(deleted), Some(json!({"resourceVersion": "7", "ownerReferences": [owner("Cluster")]})));
    }
}
