//! One reconcile's view of its EtcdCluster, and the writes that many parts need.

use std::{collections::BTreeMap, fmt::Debug};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Context, Key, MANAGER, error::Error, pace::Pace, state::State};
use crate::{
    api::{EtcdCluster, Reason, names},
    capi::{self, CLUSTER_LABEL, Cluster, Machine, WATCH_LABEL},
    link::Calls,
    plan::Note,
    protocol::{Call, CallOut, Caller},
};

pub struct Scope<'a> {
    pub(super) context: &'a Context,
    pub key: Key,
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

    pub async fn cluster(&self) -> Result<Option<Cluster>, Error> {
        Ok(self.api(&capi::core_resource("Cluster")).get_opt(&self.etcd.spec.cluster_name).await?.map(Cluster))
    }

    pub async fn cluster_machines(&self, label: &str) -> Result<Vec<Machine>, Error> {
        Ok(Machine::list(&self.context.client, &self.namespace, &self.etcd.spec.cluster_name, label).await?)
    }

    pub fn is_paused(&self, cluster: Option<&Cluster>) -> bool {
        // clusterctl replaces all annotations with this one, and has deleted the state by then.
        let has_moved = self.etcd.annotations().contains_key(capi::DELETE_FOR_MOVE)
            && self.etcd.metadata.deletion_timestamp.is_none();
        has_moved || self.etcd.annotations().contains_key(capi::PAUSED) || cluster.is_some_and(Cluster::is_paused)
    }

    pub fn annotation(&self, name: &str) -> String {
        self.etcd.annotations().get(name).cloned().unwrap_or_default()
    }

    pub fn is_forced(&self) -> bool {
        self.annotation(names::annotation::FORCE_DELETE) == "true"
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
        Some(CallOut { manager: switchboard.address.clone(), store: state.ledger.instance.clone() })
    }

    pub fn calls(&self, state: &State, callers: impl IntoIterator<Item = Caller>) -> Option<Calls> {
        let switchboard = self.context.settings.switchboard.clone()?;
        let call = |caller| Call { store: state.ledger.instance.clone(), caller };
        Some(Calls { switchboard, expected: callers.into_iter().map(call).collect() })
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

    pub fn tell(&self, note: Note) {
        self.context.events.tell(self.etcd.object_ref(&()), note);
    }

    pub fn note(&self, reason: Reason, message: String) {
        self.tell(Note { warning: false, reason, message });
    }

    pub fn warn(&self, reason: Reason, message: String) {
        self.tell(Note { warning: true, reason, message });
    }
}

pub fn with_cluster_owner(owners: &[OwnerReference], cluster: &Cluster) -> Vec<OwnerReference> {
    let mut owners = owners.to_vec();
    if !owners.iter().any(|owner| Some(&owner.uid) == cluster.0.metadata.uid.as_ref()) {
        owners.retain(|owner| owner.kind != "Cluster" || owner.name != cluster.0.name_any());
        owners.extend(cluster.0.owner_ref(&capi::core_resource("Cluster")));
    }
    owners
}

pub async fn merge<K: Resource + Clone + DeserializeOwned + Debug>(
    api: &Api<K>,
    name: &str,
    patch: Value,
) -> kube::Result<K> {
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    api.patch(name, &params, &Patch::Merge(patch)).await
}

/// Applies a status that holds only our fields, and leaves other writers' alone.
pub async fn apply_status(
    api: &Api<DynamicObject>,
    resource: &ApiResource,
    name: &str,
    status: Value,
) -> Result<(), Error> {
    let patch = json!({"apiVersion": resource.api_version, "kind": resource.kind, "status": status});
    let params = PatchParams::apply(MANAGER).force();
    super::error::unless_gone(api.patch_status(name, &params, &Patch::Apply(patch)).await)
}
