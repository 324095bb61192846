//! One reconcile's view of its EtcdCluster, and the writes that many parts need.

pub mod main_store;
pub mod metrics;
mod outlook;
pub mod secrets;
pub mod state_secret;
pub mod status;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use serde_json::json;

use super::runtime::{
    Context, Key,
    error::Error,
    patch::{merge, with_cluster_owner},
    requeue::Pace,
    watches::Link,
};
use crate::{
    api::{EtcdCluster, Reason, names},
    capi::{self, CLUSTER_LABEL, Cluster, Machine, Reference, WATCH_LABEL},
    plan::Note,
    protocol::CallOut,
    state::State,
};

pub struct Scope<'a> {
    pub context: &'a Context,
    pub key: Key,
    /// Without its status, which is only a report.
    pub etcd: EtcdCluster,
    pub name: String,
    pub namespace: String,
    pub now: Timestamp,
    pub pace: Pace,
}

impl Scope<'_> {
    pub fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        capi::api(&self.context.client, &self.namespace, resource)
    }

    pub fn etcd_api(&self) -> Api<DynamicObject> {
        self.api(&ApiResource::erase::<EtcdCluster>(&()))
    }

    pub async fn cluster_machines(&self, label: &str) -> Result<Vec<Machine>, Error> {
        Ok(Machine::list(&self.context.client, &self.namespace, &self.etcd.spec.cluster_name, label).await?)
    }

    pub fn annotation(&self, name: &str) -> String {
        self.etcd.annotations().get(name).cloned().unwrap_or_default()
    }

    pub fn selector(&self) -> String {
        format!("{}={}", names::NAME_LABEL, self.name)
    }

    /// The metadata of an object that this EtcdCluster makes.
    pub fn metadata(&self, name: &str) -> ObjectMeta {
        let mut labels = BTreeMap::from([
            (names::NAME_LABEL.to_owned(), self.name.clone()),
            (CLUSTER_LABEL.to_owned(), self.etcd.spec.cluster_name.clone()),
        ]);
        labels.extend(self.etcd.labels().get_key_value(WATCH_LABEL).map(|(k, v)| (k.clone(), v.clone())));
        ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(self.namespace.clone()),
            labels: Some(labels),
            owner_references: self.etcd.controller_owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        }
    }

    /// Where the store's agents and proxies call, if the manager has an address.
    pub fn call_out(&self, state: &State) -> Option<CallOut> {
        let switchboard = self.context.settings.switchboard.as_ref()?;
        Some(CallOut { manager: switchboard.address.clone(), store: state.membership.instance.clone() })
    }

    /// By name, since a move or a restore changes UIDs.
    pub fn is_owner(&self, owner: &OwnerReference) -> bool {
        owner.kind == EtcdCluster::kind(&()) && owner.name == self.name
    }

    pub fn is_ours(&self, object: &impl ResourceExt) -> bool {
        object.labels().get(names::NAME_LABEL) == Some(&self.name)
            || object.owner_references().iter().any(|owner| self.is_owner(owner))
    }

    /// Adds the finalizer, and the Cluster as an owner, which `clusterctl move` and deletion follow.
    pub async fn adopt(&self, cluster: &Cluster) -> Result<(), Error> {
        let mut finalizers = self.etcd.finalizers().to_vec();
        if !finalizers.iter().any(|finalizer| finalizer == names::FINALIZER) {
            finalizers.push(names::FINALIZER.into());
        }
        let owners = with_cluster_owner(self.etcd.owner_references(), cluster);
        let label = &self.etcd.spec.cluster_name;
        if finalizers != self.etcd.finalizers()
            || owners != self.etcd.owner_references()
            || self.etcd.labels().get(CLUSTER_LABEL) != Some(label)
        {
            let metadata = json!({
                "resourceVersion": self.etcd.resource_version(), "finalizers": finalizers,
                "ownerReferences": owners, "labels": {CLUSTER_LABEL: label},
            });
            merge(&self.etcd_api(), &self.name, json!({"metadata": metadata})).await?;
        }
        Ok(())
    }

    /// Cluster API takes a second or more to say that the infrastructure is ready. Machines that are there by then
    /// begin to boot at once.
    pub async fn look_ahead(&self, cluster: &mut Cluster) -> Result<(), Error> {
        if let Some(Reference { group, kind, name }) = cluster.infrastructure().filter(|_| !cluster.is_provisioned())
            && let Some(resource) = capi::contract_resource(&self.context.client, &group, &kind).await?
        {
            self.context.watches.await_infrastructure(&self.key);
            let infra = self.api(&resource).get_opt(&name).await?;
            self.context.watches.watch(&resource, Link::Awaited);
            infra
                .filter(|infra| infra.metadata.deletion_timestamp.is_none())
                .inspect(|infra| cluster.anticipate(&infra.data));
        }
        Ok(())
    }

    pub fn tell(&self, note: Note) {
        if self.context.events.is_news(&self.key, &note) {
            self.context.events.tell(self.etcd.object_ref(&()), note);
        }
    }

    pub fn note(&self, reason: Reason, message: String) {
        self.tell(Note { warning: false, reason, message });
    }

    pub fn warn(&self, reason: Reason, message: String) {
        self.tell(Note { warning: true, reason, message });
    }
}

pub async fn cluster_of(client: &Client, etcd: &EtcdCluster) -> Result<Option<Cluster>, Error> {
    let clusters = capi::api(client, &etcd.namespace().unwrap_or_default(), &capi::core_resource("Cluster"));
    Ok(clusters.get_opt(&etcd.spec.cluster_name).await?.map(Cluster))
}

pub fn is_paused(etcd: &EtcdCluster, cluster: Option<&Cluster>) -> bool {
    // clusterctl replaces all annotations with this one, and has deleted the state by then.
    let has_moved =
        etcd.annotations().contains_key(capi::DELETE_FOR_MOVE) && etcd.metadata.deletion_timestamp.is_none();
    has_moved || etcd.annotations().contains_key(capi::PAUSED) || cluster.is_some_and(Cluster::is_paused)
}

/// Whether its deletion is to pass the guards.
pub fn is_forced(object: &impl ResourceExt) -> bool {
    object.annotations().get(names::annotation::FORCE_DELETE).is_some_and(|value| value == "true")
}
