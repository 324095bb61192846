//! The Cluster controller: stamps the stores that a Cluster's class asks for, and reports on the
//! Cluster how its main store is.

mod desired;
mod objects;
mod topology;

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::{
        controller::{self, Action},
        reflector::ObjectRef,
        watcher,
    },
};
use serde_json::json;

use super::{
    runtime::{Context, bounded, conditions::Verdict, error::Error, limiter::News, patch::apply_status, watches},
    scope::main_store,
};
use crate::{
    api::{
        EtcdCluster, EtcdClusterTemplate, EtcdShard, Reason, find_condition,
        names::condition::{AVAILABLE, ETCD_AVAILABLE, ETCD_STAMPED},
    },
    capi::{self, CLUSTER_LABEL, Cluster, TOPOLOGY_LABEL, core_resource},
    plan::Note,
};

type Metadata = PartialObjectMeta<DynamicObject>;

pub async fn run(context: Arc<Context>, selection: watcher::Config) {
    let watched = |resource: &ApiResource| -> Api<Metadata> {
        match &context.settings.namespace {
            Some(namespace) => Api::namespaced_with(context.client.clone(), namespace, resource),
            None => Api::all_with(context.client.clone(), resource),
        }
    };
    let key = |name: &str, object: &Metadata| {
        ObjectRef::<Metadata>::new_with(name, core_resource("Cluster")).within(&object.namespace().unwrap_or_default())
    };
    let mut clusters = watches::controller(watched(&core_resource("Cluster")), selection, core_resource("Cluster"));
    for resource in [ApiResource::erase::<EtcdCluster>(&()), ApiResource::erase::<EtcdShard>(&())] {
        let its_cluster = move |object: Metadata| object.labels().get(CLUSTER_LABEL).map(|name| key(name, &object));
        clusters = clusters.watches_with(watched(&resource), resource, watches::config(), its_cluster);
    }
    for resource in [ApiResource::erase::<EtcdClusterTemplate>(&()), core_resource("ClusterClass")] {
        let known = clusters.store();
        let all_with_a_class = move |_: Metadata| {
            let found = known.state().into_iter().filter(|cluster| cluster.labels().contains_key(TOPOLOGY_LABEL));
            found.map(|cluster| key(&cluster.name_any(), &cluster)).collect::<Vec<_>>()
        };
        clusters = clusters.watches_with(watched(&resource), resource, watches::config(), all_with_a_class);
    }
    let retry = |_, error: &Error, context: Arc<Context>| Action::requeue(error.retry_in(context.pace()));
    let mut results = clusters.run(in_turn, retry, context).boxed();
    while let Some(result) = results.next().await {
        if let Err(controller::Error::QueueError(error)) = result {
            tracing::warn!(%error, "cannot watch Clusters, their classes or their stores");
        }
    }
}

async fn in_turn(object: Arc<Metadata>, context: Arc<Context>) -> Result<Action, Error> {
    let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
    let span = tracing::info_span!("reconcile", namespace, cluster = name);
    context.limiter.take(News::default(), || bounded(span, Box::pin(reconcile(&context, &namespace, &name)))).await
}

async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<Action, Error> {
    let resource = core_resource("Cluster");
    let clusters = capi::api(&context.client, namespace, &resource);
    let Some(cluster) = clusters.get_opt(name).await?.map(Cluster).filter(|cluster| !cluster.is_paused()) else {
        return Ok(Action::await_change());
    };
    let main = main_store::adopted(&context.client, namespace, name).await?;
    let outcome = topology::stamp(context, &cluster, main.as_ref()).await;
    let stamped = match &outcome {
        Err(error) if error.is_race() => return outcome.map(|_| Action::await_change()),
        // For all we know, this Cluster has nothing to do with us.
        Err(Error::Kube(_)) if main.is_none() => return outcome.map(|_| Action::await_change()),
        Err(error) => {
            let (reason, message) = error.obstacle();
            Some(Verdict::new(ETCD_STAMPED, false, reason, message))
        }
        Ok(remark) => remark.as_ref().map(|remark| Verdict::new(ETCD_STAMPED, true, Reason::Stamped, remark)),
    };

    let mut earlier = conditions(&cluster.0);
    earlier.retain(|condition| [ETCD_AVAILABLE, ETCD_STAMPED].contains(&condition.type_.as_str()));
    let is_ours = main.is_some() || stamped.is_some() || !earlier.is_empty();
    let verdicts = is_ours.then(|| availability(main.as_ref())).into_iter().chain(stamped.clone());
    let generation = cluster.0.metadata.generation;
    let ours: Vec<_> = verdicts.map(|verdict| verdict.after(&earlier, generation, Timestamp::now())).collect();
    if ours.len() != earlier.len() || !ours.iter().all(|condition| earlier.contains(condition)) {
        apply_status(&clusters, &resource, name, json!({"conditions": ours})).await?;
    }

    let Some(Verdict { status, reason, message, .. }) = stamped else { return Ok(Action::await_change()) };
    if status == Some(false) && earlier.iter().all(|old| old.reason != reason.as_str()) {
        context.events.tell(cluster.0.object_ref(&resource), Note { warning: true, reason, message });
    }
    match outcome {
        // Infrastructure templates are not watched.
        Err(Error::Halted { reason: Reason::TemplateNotFound, .. }) => Ok(Action::requeue(context.pace().poll())),
        Ok(_) | Err(Error::Halted { .. }) => Ok(Action::requeue(context.pace().resync())),
        Err(error) => Err(error),
    }
}

fn conditions(object: &DynamicObject) -> Vec<Condition> {
    serde_json::from_value(object.data["status"]["conditions"].clone()).unwrap_or_default()
}

fn availability(store: Option<&EtcdCluster>) -> Verdict {
    let Some(store) = store else {
        return Verdict::new(
            ETCD_AVAILABLE,
            false,
            Reason::StoreNotFound,
            "there is no EtcdCluster of role ControlPlane",
        );
    };
    let available = store.status.as_ref().and_then(|status| find_condition(&status.conditions, AVAILABLE));
    let cause = available.map_or("it is new", |available| &available.message);
    let message = format!("EtcdCluster {}: {cause}", store.name_any());
    match available.map(|available| available.status.as_str()) {
        Some("True") => Verdict::new(ETCD_AVAILABLE, true, Reason::Available, ""),
        Some("False") => Verdict::new(ETCD_AVAILABLE, false, Reason::NotAvailable, message),
        _ => Verdict::new(ETCD_AVAILABLE, None, Reason::AvailableUnknown, message),
    }
}
