//! Reading and changing the KubeadmControlPlane for a migration.

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::wiring::{self, Wiring};
use crate::{
    api::{Reason, names::annotation::KEEP},
    capi::{self, CLUSTER_LABEL, Cluster, ControlPlane, Machine, PAUSED},
    controller::runtime::{
        MANAGER,
        error::{Error, halted},
        patch::merge,
    },
    domain::Redacted,
    plan::migration::{self, Shape},
};

/// Cluster API ignores the annotation's value, so this one tells our pause from a user's.
const HELD: &str = "etcd-migration";
const FINALIZER: &str = "kubeadm.controlplane.cluster.x-k8s.io";

pub struct Object<'a> {
    pub client: &'a Client,
    pub found: &'a ControlPlane,
    pub wiring: &'a Wiring<'a>,
}

fn api(client: &Client, object: &DynamicObject) -> Api<DynamicObject> {
    capi::api(client, &object.namespace().unwrap_or_default(), &ControlPlane::resource())
}

/// The object as it is to be made again.
fn successor(old: &DynamicObject, wiring: &Wiring<'_>) -> DynamicObject {
    let ObjectMeta { name, namespace, labels, annotations, owner_references, .. } = old.metadata.clone();
    let metadata = ObjectMeta { name, namespace, labels, annotations, owner_references, ..ObjectMeta::default() };
    let mut new = DynamicObject { types: old.types.clone(), metadata, data: json!({"spec": old.data["spec"]}) };
    let config = &old.data["spec"]["kubeadmConfigSpec"];
    new.data["spec"]["kubeadmConfigSpec"] = wiring.shaped(config, Shape::After);
    new.annotations_mut().entry(PAUSED.into()).or_insert(HELD.into());
    new.annotations_mut().insert(KEEP.into(), wiring.kept(config, Shape::After));
    new
}

fn parse(saved: &Redacted) -> Result<DynamicObject, Error> {
    let damaged =
        |_| halted(Reason::StateLost, "the KubeadmControlPlane that was saved in the state Secret is damaged");
    serde_json::from_str(saved.expose()).map_err(damaged)
}

pub async fn create(client: &Client, cluster: &Cluster, saved: &Redacted, wiring: &Wiring<'_>) -> Result<(), Error> {
    let mut new = successor(&parse(saved)?, wiring);
    // In a restored management cluster the Cluster has another UID, and the garbage collector would take the object.
    for owner in new.owner_references_mut().iter_mut().filter(|owner| owner.kind == "Cluster") {
        owner.uid = cluster.0.uid().unwrap_or_default();
    }
    let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
    Ok(api(client, &new).create(&params, &new).await.map(drop)?)
}

impl Object<'_> {
    fn annotation(&self, name: &str) -> Option<&str> {
        self.found.0.annotations().get(name).map(String::as_str)
    }

    pub fn is_held(&self) -> bool {
        self.annotation(PAUSED) == Some(HELD)
    }

    /// The policy goes by the old value if the annotation is missing, so it is emptied before it is removed.
    fn kept(&self, shape: Shape) -> Option<String> {
        let kept = self.wiring.kept(self.found.config(), shape);
        (!kept.is_empty() || self.annotation(KEEP).is_some_and(|held| !held.is_empty())).then_some(kept)
    }

    fn has(&self, shape: Shape) -> bool {
        let config = self.found.config();
        self.wiring.shaped(config, shape) == *config && self.kept(shape).as_deref() == self.annotation(KEEP)
    }

    pub async fn observe(&self, machines: &[Machine]) -> Result<migration::ControlPlane, Error> {
        let object = &self.found.0;
        let is_deleting = object.metadata.deletion_timestamp.is_some();
        Ok(migration::ControlPlane {
            json: Redacted::new(json!(object).to_string()),
            is_stacked: wiring::is_stacked(self.found.config()),
            replicas: object.data["spec"]["replicas"].as_u64().unwrap_or(1) as usize,
            shapes: [Shape::Before, Shape::Bridged, Shape::After]
                .into_iter()
                .filter(|shape| self.has(*shape))
                .collect(),
            is_held: self.is_held(),
            has_stopped: self.annotation(PAUSED).is_some() && self.found.complaint("Paused").is_none(),
            has_dependents: !is_deleting || self.has_dependents(machines).await?,
            is_deleting,
        })
    }

    async fn has_dependents(&self, machines: &[Machine]) -> Result<bool, Error> {
        let object = &self.found.0;
        let selection = ListParams::default().labels(&format!("{CLUSTER_LABEL}={}", self.wiring.spec.cluster_name));
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &object.namespace().unwrap_or_default());
        let secrets = secrets.list_metadata(&selection).await?.items;
        let mut owners = (secrets.iter().flat_map(|secret| secret.owner_references()))
            .chain(machines.iter().flat_map(|machine| machine.0.owner_references()));
        Ok(object.finalizers().iter().any(|finalizer| finalizer == "orphan")
            || owners.any(|owner| Some(&owner.uid) == object.metadata.uid.as_ref()))
    }

    async fn patch_metadata(&self, mut metadata: Value) -> Result<(), Error> {
        let object = &self.found.0;
        metadata["resourceVersion"] = json!(object.resource_version());
        Ok(merge(&api(self.client, object), &object.name_any(), json!({"metadata": metadata})).await.map(drop)?)
    }

    pub async fn pause(&self) -> Result<(), Error> {
        match self.annotation(PAUSED) {
            Some(_) => Ok(()),
            None => self.patch_metadata(json!({"annotations": {PAUSED: HELD}})).await,
        }
    }

    pub async fn resume(&self) -> Result<(), Error> {
        self.patch_metadata(json!({"annotations": {PAUSED: null}})).await
    }

    /// `saved` is the object that this one may have replaced.
    pub async fn wire(&self, shape: Shape, saved: Option<&Redacted>, dry_run: bool) -> Result<(), Error> {
        let object = &self.found.0;
        let mut annotations = object.annotations().clone();
        annotations.retain(|name, value| name != KEEP && (name != PAUSED || value != HELD));
        annotations.extend(self.kept(shape).map(|kept| (KEEP.into(), kept)));
        let mut fields = vec![
            ("/metadata/resourceVersion", json!(object.resource_version())),
            ("/metadata/annotations", json!(annotations)),
            ("/spec/kubeadmConfigSpec", self.wiring.shaped(self.found.config(), shape)),
        ];
        // Whoever creates an object owns all of its fields. Git or a ClusterClass could then never remove one again.
        if let Some(old) = saved.filter(|_| self.is_held()).map(parse).transpose()? {
            fields.extend(old.metadata.managed_fields.map(|owners| ("/metadata/managedFields", json!(owners))));
        }
        let patch =
            fields.into_iter().map(|(path, value)| json!({"op": "add", "path": path, "value": value})).collect();
        let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
        let params = PatchParams { field_manager: Some(MANAGER.into()), dry_run, ..PatchParams::default() };
        Ok(api(self.client, object).patch(&object.name_any(), &params, &patch).await.map(drop)?)
    }

    pub async fn delete(&self, dry_run: bool) -> Result<(), Error> {
        let object = &self.found.0;
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: object.resource_version() });
        let params = DeleteParams { preconditions, dry_run, ..DeleteParams::orphan() };
        Ok(api(self.client, object).delete(&object.name_any(), &params).await.map(drop)?)
    }

    pub async fn remove_finalizer(&self) -> Result<(), Error> {
        let others: Vec<_> = self.found.0.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).collect();
        self.patch_metadata(json!({"finalizers": others})).await
    }

    /// Has the API server try each change, with its webhooks and policies, and keep none.
    pub async fn rehearse(&self) -> Result<(), Error> {
        self.wire(Shape::Bridged, None, true).await?;
        if wiring::is_stacked(self.found.config()) == self.wiring.way.is_leaving() {
            return self.wire(Shape::After, None, true).await;
        }
        self.delete(true).await?;
        let (new, params) = (successor(&self.found.0, self.wiring), PostParams { dry_run: true, field_manager: None });
        match api(self.client, &new).create(&params, &new).await {
            // That is found out last.
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }
}
