//! Changing a KubeadmControlPlane, or asking its owner to.

use kube::{
    Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    api::Wiring,
    capi::{self, ControlPlane},
    controller::runtime::{MANAGER, error::Error},
};

/// `patch` is a merge patch, or a list of JSON patch operations. Returns what its owner has to do,
/// unless it was applied.
pub async fn wire(
    client: &Client,
    control_plane: &ControlPlane,
    wiring: Wiring,
    complaint: &str,
    mut patch: Value,
) -> Result<Option<String>, Error> {
    let (name, namespace) = (control_plane.0.name_any(), control_plane.0.namespace().unwrap_or_default());
    if wiring == Wiring::Verify {
        return Ok(Some(advice(control_plane, complaint, &patch)));
    }
    let patch = match patch.as_array_mut() {
        // Operations on lists fit only the version that they were made from.
        Some(operations) => {
            let version = control_plane.0.resource_version();
            operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
            Patch::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?)
        }
        None => Patch::Merge(patch),
    };
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    capi::api(client, &namespace, &ControlPlane::resource()).patch(&name, &params, &patch).await?;
    Ok(None)
}

/// What the owner has to do.
pub fn advice(control_plane: &ControlPlane, complaint: &str, patch: &Value) -> String {
    let (name, namespace) = (control_plane.0.name_any(), control_plane.0.namespace().unwrap_or_default());
    let kind = if patch.is_array() { "json" } else { "merge" };
    let text = patch.to_string().replace('\'', r"'\''");
    format!(
        "KubeadmControlPlane {name} {complaint}; change its source to match, or run: kubectl patch kubeadmcontrolplane -n {namespace} {name} --type {kind} -p '{text}'"
    )
}
