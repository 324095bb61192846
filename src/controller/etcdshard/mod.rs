//! The EtcdShard controller: admits a shard, places it in its store, and leads the Cluster there.
//!
//! Each step passes or halts with the reason that the shard's condition shows, and every reconcile
//! goes through all of them again.

mod overrides;
mod resources;
mod routed;
mod shard;
mod store;

pub use resources::Resource;

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use kube::{
    Api, Resource as _, ResourceExt,
    api::ApiResource,
    core::PartialObjectMeta,
    runtime::{
        controller::{self, Action, Config},
        watcher,
    },
};
use serde_json::json;

use self::{overrides::Overrides, routed::Routing, shard::Shard, store::Store};
use super::{
    runtime::{
        bounded,
        conditions::Verdict,
        error::{Error, halted},
        patch::{apply_status, merge, with_cluster_owner},
        requeue::Pace,
        watches,
    },
    services::{Services, sharding::store_of},
};
use crate::{
    api::{EtcdShard, EtcdShardStatus, Reason, names::condition},
    capi::{self, CLUSTER_LABEL, Cluster, ControlPlane, DELETE_FOR_MOVE, PAUSED, core_resource},
    plan::Note,
    state::shards::ShardId,
};

/// Waits that end by themselves, of which no watch tells.
const PASSING: [Reason; 4] =
    [Reason::Moving, Reason::WaitingForStore, Reason::WaitingForGateway, Reason::RollingControlPlane];
const PASSING_POLL: Duration = Duration::from_secs(1);
/// Finds a lost override before a machine without it can serve.
const OVERRIDE_RESYNC: Duration = Duration::from_secs(5);

pub async fn run(services: Arc<Services>, selection: watcher::Config) {
    let context = &services.context;
    // One at a time, so that two shards never both take a resource or a tenant's number.
    let controller = watches::controller(context.watched::<PartialObjectMeta<EtcdShard>>(), selection, ());
    let retry = |_, error: &Error, services: Arc<Services>| Action::requeue(error.retry_in(services.context.pace()));
    let results = controller.with_config(Config::default().concurrency(1)).run(traced, retry, services.clone());
    results
        .for_each(async |result| {
            if let Err(controller::Error::ObjectNotFound(gone)) = result {
                forget(&services, &gone.namespace.unwrap_or_default(), &gone.name);
            }
        })
        .await;
}

fn forget(services: &Services, namespace: &str, name: &str) {
    services.context.settings.metrics.forget_shard(namespace, name);
    services.shards.forget_shard(namespace, name);
}

async fn traced(object: Arc<PartialObjectMeta<EtcdShard>>, services: Arc<Services>) -> Result<Action, Error> {
    let id = ShardId { namespace: object.namespace().unwrap_or_default(), name: object.name_any() };
    let span = tracing::info_span!("reconcile", namespace = id.namespace, shard = id.name);
    bounded(span, Box::pin(reconcile(&services, id))).await
}

async fn reconcile(services: &Services, id: ShardId) -> Result<Action, Error> {
    let context = &*services.context;
    let api = Api::<EtcdShard>::namespaced(context.client.clone(), &id.namespace);

    let Some(object) = api.get_opt(&id.name).await? else {
        forget(services, &id.namespace, &id.name);
        return Ok(Action::await_change());
    };
    let others = |resource| capi::api(&context.client, &id.namespace, &resource);
    let cluster = others(core_resource("Cluster")).get_opt(&object.spec.cluster_name).await?.map(Cluster);
    // A shard that went with its Cluster is nothing to a new one of that name.
    let cluster = cluster.filter(|Cluster(cluster)| {
        let owner = object.owner_references().iter().find(|owner| owner.kind == "Cluster");
        object.metadata.deletion_timestamp.is_none()
            || owner.is_none_or(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref())
    });
    let mut control_plane = None;
    if let Some(reference) = cluster.as_ref().and_then(Cluster::control_plane).filter(|r| r.kind == ControlPlane::KIND)
    {
        control_plane = others(ControlPlane::resource()).get_opt(&reference.name).await?.map(ControlPlane);
    }
    let is_deleting = object.metadata.deletion_timestamp.is_some();
    let is_paused = object.annotations().contains_key(PAUSED) || cluster.as_ref().is_some_and(Cluster::is_paused);
    if is_paused || is_deleting {
        context.settings.metrics.forget_shard(&id.namespace, &id.name);
    }
    let parsed = resources::parse(&object.spec.resources);
    let resources = parsed.clone().unwrap_or_default();
    let mut shard = Shard { context, services, object, id, resources, cluster, control_plane };
    let resync = next_look(
        shard.precious().is_some() && shard.noted_stores().is_empty() && !shard.is_custom(),
        is_paused,
        context.pace(),
    );
    if is_paused {
        return Ok(Action::requeue(resync));
    }
    if let Some(cluster) = shard.cluster.as_ref().filter(|_| !is_deleting) {
        let object = &shard.object;
        let (owners, label) = (with_cluster_owner(object.owner_references(), cluster), &object.spec.cluster_name);
        if owners != object.owner_references() || object.labels().get(CLUSTER_LABEL) != Some(label) {
            let metadata = json!({
                "resourceVersion": object.resource_version(), "ownerReferences": owners, "labels": {CLUSTER_LABEL: label},
            });
            shard.object = merge(&api, &shard.id.name, json!({"metadata": metadata})).await?;
        }
    }

    let before = shard.object.status.take().unwrap_or_default();
    let mut status = before.clone();
    let outcome = match parsed {
        _ if is_deleting => match release(&shard).await {
            Ok(()) => return shard.set_claimed(false).await.map(|()| Action::await_change()),
            refused => refused,
        },
        Ok(_) => establish(&shard, &mut status).await,
        Err((reason, message)) => Err(halted(reason, message)),
    };
    let verdict = match &outcome {
        Err(error) if error.is_race() => return outcome.map(|()| Action::await_change()),
        Err(error) => {
            let (reason, message) = error.obstacle();
            Verdict::new(condition::READY, false, reason, message)
        }
        Ok(()) => Verdict::new(condition::READY, true, Reason::Ready, ""),
    };
    if !is_deleting {
        context.settings.metrics.set_shard(&shard.id.namespace, &shard.id.name, outcome.is_ok());
    }
    services.shards.set_ready(&shard.object, if outcome.is_ok() { Ok(()) } else { Err(verdict.message.clone()) });
    let is_passing = PASSING.contains(&verdict.reason);
    if !is_passing && before.conditions.first().is_none_or(|old| old.reason != verdict.reason.as_str()) {
        let message = if outcome.is_ok() { "the shard is in place".into() } else { verdict.message.clone() };
        context
            .events
            .tell(shard.object.object_ref(&()), Note { warning: outcome.is_err(), reason: verdict.reason, message });
    }
    status.conditions = vec![verdict.after(&before.conditions, shard.object.metadata.generation, Timestamp::now())];
    if status != before {
        let resource = ApiResource::erase::<EtcdShard>(&());
        let api = capi::api(&context.client, &shard.id.namespace, &resource);
        apply_status(&api, &resource, &shard.id.name, json!(status)).await?;
    }
    if is_passing { Ok(Action::requeue(PASSING_POLL)) } else { outcome.map(|()| Action::requeue(resync)) }
}

/// No watch tells a shard that its Cluster's pause has ended, and the control plane may roll at once.
fn next_look(guards_override: bool, is_paused: bool, pace: Pace) -> Duration {
    match (guards_override, is_paused) {
        (true, _) => OVERRIDE_RESYNC,
        (false, true) => pace.poll(),
        (false, false) => pace.resync(),
    }
}

async fn establish(shard: &Shard<'_>, status: &mut EtcdShardStatus) -> Result<(), Error> {
    let (cluster, (namespace, name)) = (&shard.object.spec.cluster_name, store_of(&shard.object));
    match &shard.cluster {
        None => {
            return Err(halted(Reason::ClusterNotFound, format!("Cluster {cluster} does not exist in this namespace")));
        }
        Some(found) if found.is_deleting() => {
            return Err(halted(Reason::Deleting, format!("Cluster {cluster} is being deleted")));
        }
        Some(_) => {}
    }
    let mut main = shard.open_main().await?;
    // Whatever keeps the shard from a new store, its move to an earlier one must end.
    if let Some(main) = main.as_mut().filter(|main| main.state.shards.moves.contains_key(&shard.id.to_string())) {
        let mut stores = shard.open_holders().await?;
        if stores.iter().all(|store| store.id() != format!("{namespace}/{name}")) {
            Routing { shard, main, stores: &mut stores }.call_off().await?;
        }
    }
    let missing =
        || halted(Reason::StoreNotFound, format!("EtcdCluster {name} does not exist in namespace {namespace}"));
    let etcd = shard.find_store().await?.ok_or_else(missing)?;
    let store = Store::open(shard.services, etcd.clone()).await?;
    let placement = store.as_ref().and_then(|store| shard.placement(store));
    if placement.is_none() {
        shard.check_allowed(&etcd)?;
        shard.check_overlap().await?;
    }
    status.endpoints = shard.urls(&etcd);
    let unborn = || halted(Reason::WaitingForStore, format!("EtcdCluster {name} has not been started"));
    if shard.is_routed(main.as_ref(), placement.is_some()) {
        status.overrides = None;
        let needed = || {
            let message = format!(
                "custom resources are routed by a gateway on the main store, and Cluster {cluster} has no EtcdCluster of role ControlPlane"
            );
            halted(Reason::NeedsMainStore, message)
        };
        let main = main.as_mut().filter(|main| !main.state.is_left()).ok_or_else(needed)?;
        shard.set_claimed(true).await?;
        return Box::pin(route(shard, main, store.ok_or_else(unborn)?)).await;
    }
    status.overrides = Some(Overrides::value(shard, &etcd).join(","));
    let overrides = Overrides::observe(shard, &etcd, main.as_ref()).await?;
    overrides.admit(main.as_ref(), placement)?;
    shard.set_claimed(true).await?;
    let mut store = store.ok_or_else(unborn)?;
    // A place without a note is an override for good, and a main store may yet turn up.
    if main.is_none() && shard.placement(&store).is_none() {
        store.check_available()?;
    }
    shard.place(&mut store).await?;
    if overrides.is_in_use() {
        shard.amend(&mut store, |placement| placement.used = true).await?;
    }
    overrides.add().await?;
    store.check_not_full(&shard.id.to_string())
}

async fn route<'a>(shard: &Shard<'a>, main: &mut Store<'a>, mut store: Store<'a>) -> Result<(), Error> {
    if main.state.migration.is_some() {
        return Err(main.waiting("is being migrated"));
    }
    if shard.placement(&store).is_none() {
        // An override that comes with the shard has time to arrive.
        store.check_available()?;
    }
    let mut noted = shard.noted_stores();
    noted.insert(store.id());
    shard.note_stores(noted).await?;
    // A move must be able to end while its target is down.
    let placed = shard.place(&mut store).await;
    if !main.state.shards.moves.contains_key(&shard.id.to_string()) || shard.placement(&store).is_none() {
        placed?;
    }
    let mut stores = shard.open_holders().await?;
    stores.retain(|other| other.id() != store.id());
    stores.insert(0, store);
    Routing { shard, main, stores: &mut stores }.lead_to(Some(0)).await?;
    for earlier in &mut stores[1..] {
        shard.evict(earlier).await?;
    }
    shard.note_stores([stores[0].id()].into()).await?;
    if let Some(resource) = shard.overridden().filter(|_| !shard.is_custom()) {
        let message =
            format!("the main store routes {resource} here, so remove the KubeadmControlPlane's override of it");
        return Err(halted(Reason::Overlap, message));
    }
    stores[0].check_not_full(&shard.id.to_string())
}

/// Passes once nothing depends on the shard, and its store has forgotten it.
async fn release(shard: &Shard<'_>) -> Result<(), Error> {
    if shard.object.annotations().contains_key(DELETE_FOR_MOVE) {
        return Ok(());
    }
    let is_going = shard.cluster.as_ref().is_some_and(Cluster::is_deleting);
    if is_going && !shard.open_main().await?.is_some_and(|main| main.state.dismantling) {
        return Err(halted(Reason::StillInUse, "it serves until its Cluster or the main store is gone"));
    }
    let mut stores = shard.open_holders().await?;
    if shard.cluster.is_some() && !is_going {
        let mut main = shard.open_main().await?;
        let is_routed = shard.is_routed(main.as_ref(), !stores.is_empty());
        if let Some(main) = main.as_mut().filter(|_| is_routed) {
            Routing { shard, main, stores: &mut stores }.lead_to(None).await?;
        } else if let Some(store) = stores.iter_mut().find(|store| !shard.is_leaving(store)) {
            if !is_routed {
                Overrides::observe(shard, &store.etcd, main.as_ref()).await?.remove().await?;
            }
            if !shard.is_forced()
                && let Some(resource) = shard.find_data(store).await?
            {
                let message = format!("the store still holds {resource}; delete them, or else the Cluster");
                return Err(halted(Reason::HoldsData, message));
            }
        }
    }
    for store in &mut stores {
        shard.evict(store).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_pause_is_not_left_to_the_resync() {
        let seconds = |guards_override, is_paused| next_look(guards_override, is_paused, Pace::draw(1)).as_secs();
        assert_eq!([seconds(false, false), seconds(false, true)], [30, 3]);
        assert_eq!(next_look(true, true, Pace::draw(1000)), Duration::from_secs(5));
    }
}
