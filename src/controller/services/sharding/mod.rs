//! What an EtcdCluster and the EtcdShards that use it need to know of each other.

pub mod blockers;
pub mod exchange;
pub mod gateway_config;

use std::collections::BTreeSet;

use kube::{Api, ResourceExt, api::ListParams};

use crate::{
    api::{
        EtcdShard,
        names::{FINALIZER, annotation::STORES},
    },
    controller::runtime::{Context, error::Error},
    link::Sessions,
    plan::shards::{Gateway, Gateways},
};

pub fn is_claimed(shard: &EtcdShard) -> bool {
    shard.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

pub async fn of_cluster(context: &Context, namespace: &str, cluster: &str) -> Result<Vec<EtcdShard>, Error> {
    let api = Api::<EtcdShard>::namespaced(context.client.clone(), namespace);
    let mut shards = api.list(&ListParams::default()).await?.items;
    shards.retain(|shard| shard.spec.cluster_name == cluster);
    Ok(shards)
}

/// The namespace and name of a shard's store.
pub fn store_of(shard: &EtcdShard) -> (String, String) {
    let reference = &shard.spec.store_ref;
    (reference.namespace.clone().or(shard.namespace()).unwrap_or_default(), reference.name.clone())
}

/// The stores that may hold a routed shard's keys, each as `NAMESPACE/NAME`.
pub fn noted_stores(shard: &EtcdShard) -> BTreeSet<String> {
    shard.annotations().get(STORES).iter().flat_map(|all| all.split(',')).map(String::from).collect()
}

/// The one that is named, and those that are noted.
pub fn stores_of(shard: &EtcdShard) -> BTreeSet<(String, String)> {
    let split = |id: String| id.split_once('/').map(|(namespace, name)| (namespace.into(), name.into()));
    noted_stores(shard).into_iter().filter_map(split).chain([store_of(shard)]).collect()
}

pub fn gateways(sessions: &Sessions) -> Gateways<'_> {
    let gateways = sessions.iter().map(|(name, session)| {
        let gateway = session.as_ref().map_err(String::as_str).and_then(|session| {
            Ok(Gateway {
                orders: session.desired.as_ref().map(|held| &held.shards),
                report: session.report.shards.as_ref().ok_or("what answers is no agent")?,
                problem: session.report.problem.as_deref(),
                protocol: session.report.protocol,
            })
        });
        (name.as_str(), gateway)
    });
    gateways.collect()
}
