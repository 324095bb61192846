//! Writes to objects that others write too.

use std::fmt::Debug;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    MANAGER,
    error::{Error, unless_gone},
};
use crate::capi::{self, Cluster};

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
    unless_gone(api.patch_status(name, &params, &Patch::Apply(patch)).await)
}
