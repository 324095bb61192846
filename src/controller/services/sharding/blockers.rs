//! What shards hold up in an EtcdCluster's reconcile.

use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{exchange::Exchange, is_claimed, of_cluster, stores_of};
use crate::{
    api::{EtcdCluster, EtcdShard, Obstacle, Reason, Role, names::annotation::FORCE_DELETE},
    capi::{self, Cluster, core_resource},
    controller::{
        runtime::{
            Key,
            error::{Error, contained, unless_gone},
        },
        scope::{Scope, is_forced, state_secret},
    },
    state::{State, shards::cluster_id, trust::Ca},
};

/// A shard that is declared with its Cluster is in place before any API server starts.
pub async fn on_gate(scope: &Scope<'_>, exchange: &Exchange) -> Result<Option<Obstacle>, Error> {
    let shards = of_cluster(scope.context, &scope.namespace, &scope.etcd.spec.cluster_name).await?;
    Ok(shards.iter().find_map(|shard| {
        let cause = exchange.check_ready(shard).err()?;
        let message = format!("the control plane is held until EtcdShard {} is ready: {cause}", shard.name_any());
        Some((Reason::WaitingForShard, message))
    }))
}

/// Why a store may not be deleted: it has a shard of a Cluster that lives on.
pub async fn on_deletion(client: &Client, etcd: &EtcdCluster, state: &State) -> Result<Option<String>, Error> {
    for placement in state.shards.placements.values().filter(|placement| !placement.leaving) {
        let clusters = capi::api(client, &placement.shard.namespace, &core_resource("Cluster"));
        let (shard, name) = (&placement.shard, &placement.cluster);
        let advice = match clusters.get_opt(name).await?.map(Cluster) {
            Some(cluster) if !cluster.is_deleting() => format!("delete that shard, or its Cluster {name}"),
            None if placement.tenant.is_some() && !is_forced(etcd) => format!(
                "its Cluster {name} may have been moved; if it is gone, annotate the EtcdCluster with {FORCE_DELETE}=true"
            ),
            _ => continue,
        };
        return Ok(Some(format!("this store holds EtcdShard {shard}, so it keeps running; {advice}")));
    }
    Ok(None)
}

/// Without its main store, a Cluster that is being deleted has no use for its shards.
pub async fn end_with_cluster(scope: &Scope<'_>) -> Result<(), Error> {
    let api = Api::<EtcdShard>::namespaced(scope.context.client.clone(), &scope.namespace);
    for shard in of_cluster(scope.context, &scope.namespace, &scope.etcd.spec.cluster_name).await? {
        if shard.metadata.deletion_timestamp.is_none() {
            unless_gone(api.delete(&shard.name_any(), &Default::default()).await)?;
        }
    }
    Ok(())
}

/// A store that serves this Cluster, and has not caught up with a rotation of its main CA.
pub async fn on_rotation(scope: &Scope<'_>, state: &State) -> Result<Option<String>, Error> {
    let (spec, client) = (&scope.etcd.spec, &scope.context.client);
    if spec.role != Role::ControlPlane || !state.trust.is_rotating(Ca::Main) {
        return Ok(None);
    }
    let beside = Api::<EtcdCluster>::namespaced(client.clone(), &scope.namespace).list(&ListParams::default()).await?;
    let dedicated =
        beside.iter().filter(|other| other.spec.role == Role::Shard && other.spec.cluster_name == spec.cluster_name);
    let mut stores: Vec<_> = dedicated.map(|other| (scope.namespace.clone(), other.name_any())).collect();
    let dedicated_count = stores.len();
    let shards = of_cluster(scope.context, &scope.namespace, &spec.cluster_name).await?;
    stores.extend(shards.iter().flat_map(stores_of));

    let (id, wanted) = (cluster_id(&scope.namespace, &spec.cluster_name), state.trust.lent());
    let mut laggard = None;
    for (index, (namespace, name)) in stores.iter().enumerate() {
        let Ok(Some(theirs)) = contained(state_secret::read(client, namespace, name).await)? else {
            // It may be in another management cluster, and serve on under the old CA.
            if shards.iter().any(|shard| is_claimed(shard) && stores_of(shard).contains(&stores[index])) {
                laggard = Some(format!("EtcdCluster {namespace}/{name}, whose state cannot be read"));
            }
            continue;
        };
        let mut placements = theirs.shards.placements.values();
        let serves = index < dedicated_count
            || placements.any(|p| !p.leaving && cluster_id(&p.shard.namespace, &p.cluster) == id);
        if serves && theirs.shards.follows.get(&id) != Some(&wanted) {
            scope.context.watches.trigger(&Key::new(name).within(namespace))();
            laggard = Some(format!("EtcdCluster {namespace}/{name}"));
        }
    }
    Ok(laggard)
}
