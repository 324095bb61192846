//! Wiring a KubeadmControlPlane to the store, and waking it.

use kube::ResourceExt;
use serde_json::json;

use super::Handover;
use crate::{
    api::{
        Obstacle, Reason,
        names::{annotation, secret},
    },
    bootstrap::PROXY_INSTALLER_PATH,
    capi::ControlPlane,
    controller::{error::Error, scope::merge, secrets::Secrets, state::State, wiring},
    domain::sha256_hex,
};

impl Handover<'_> {
    /// Returns why the control plane cannot use the store yet.
    pub(super) async fn wire(&self, state: &State) -> Result<Option<Obstacle>, Error> {
        let scope = self.scope;
        if self.refusal.is_some() {
            return Ok(self.refusal.clone());
        }
        let Some(control_plane) = &self.control_plane else {
            let (cluster, connection) = (&scope.etcd.spec.cluster_name, secret::connection(&scope.name));
            return Ok(Some((
                Reason::ControlPlaneNotFound,
                format!(
                    "Cluster {cluster} has no KubeadmControlPlane; any other control plane can use Secret {connection}"
                ),
            )));
        };
        let (name, endpoint) = (control_plane.0.name_any(), &scope.etcd.spec.endpoint);
        let script = control_plane.script_patch(&secret::proxy(&scope.name), secret::PROXY_KEY, PROXY_INSTALLER_PATH);
        let mut changes = Vec::new();
        // The proxy comes first: a machine made in between must be able to use the endpoints.
        if endpoint.is_proxied() && !script.is_empty() {
            changes.push((Reason::ProxyMissing, "does not install the proxy", "added the proxy to", script.into()));
        }
        if control_plane.endpoints() != Some(endpoint.urls()) {
            let patch = ControlPlane::endpoints_patch(&endpoint.urls());
            changes.push((Reason::EndpointsDiffer, "lists other etcd endpoints", "set the etcd endpoints of", patch));
        }
        for (reason, complaint, done, patch) in changes {
            let wiring = scope.etcd.spec.control_plane_wiring;
            if let Some(message) = wiring::wire(&scope.context.client, control_plane, wiring, complaint, patch).await? {
                return Ok(Some((reason, message)));
            }
            scope.note(Reason::ControlPlaneWired, format!("{done} KubeadmControlPlane {name}"));
        }
        self.wait_for_store(state).await
    }

    /// KCP does not watch Secrets, and backs off for up to 1000 s while one is missing.
    pub(super) async fn wake(
        &self,
        secrets: &mut Secrets<'_>,
        control_plane: &ControlPlane,
        names: &[String],
    ) -> Result<(), Error> {
        let mut versions = Vec::new();
        for name in names {
            versions.push(secrets.get(name).await?.map(|secret| (secret.uid(), secret.data.clone())));
        }
        let mark = sha256_hex(json!(versions).to_string())[..16].to_owned();
        if control_plane.0.annotations().get(annotation::PUBLISHED) != Some(&mark) {
            let patch = json!({"metadata": {"annotations": {annotation::PUBLISHED: mark}}});
            merge(&self.scope.api(&ControlPlane::resource()), &control_plane.0.name_any(), patch).await?;
        }
        Ok(())
    }
}
