//! Wiring a KubeadmControlPlane to the store, and waking it.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{ControlPlaneScope, patch};
use crate::{
    api::{
        Endpoint, Obstacle, Reason, Wiring,
        names::{annotation, secret},
    },
    bootstrap::PROXY_INSTALLER_PATH,
    capi::{ControlPlane, core_resource},
    controller::{
        runtime::{conditions::Verdict, error::Error, patch::merge},
        scope::{secrets::Secrets, status},
    },
    domain::sha256_hex,
};

/// A patch that the control plane needs.
pub struct Change {
    reason: Reason,
    complaint: &'static str,
    done: &'static str,
    patch: Value,
}

impl Change {
    /// What the owner has to do.
    pub fn advice(&self, control_plane: &ControlPlane) -> String {
        patch::advice(control_plane, self.complaint, &self.patch)
    }
}

/// What `control_plane` needs in order to use the EtcdCluster named `store`.
pub fn changes(control_plane: &ControlPlane, store: &str, endpoint: &Endpoint) -> Vec<Change> {
    let mut changes = Vec::new();
    let script = control_plane.script_patch(&secret::proxy(store), secret::PROXY_KEY, PROXY_INSTALLER_PATH);
    // The proxy comes first: a machine made in between must be able to use the endpoints.
    if endpoint.is_proxied() && !script.is_empty() {
        let (complaint, done) = ("does not install the proxy", "added the proxy to");
        changes.push(Change { reason: Reason::ProxyMissing, complaint, done, patch: script.into() });
    }
    if control_plane.endpoints() != Some(endpoint.urls()) {
        let (complaint, done) = ("lists other etcd endpoints", "set the etcd endpoints of");
        let patch = ControlPlane::endpoints_patch(&endpoint.urls());
        changes.push(Change { reason: Reason::EndpointsDiffer, complaint, done, patch });
    }
    changes
}

impl ControlPlaneScope<'_> {
    pub(super) fn kubeadm_obstacle(&self) -> Option<Obstacle> {
        let scope = self.scope;
        let Some(control_plane) = &self.control_plane else {
            let (cluster, connection) = (&scope.etcd.spec.cluster_name, secret::connection(&scope.name));
            let message = format!(
                "Cluster {cluster} has no KubeadmControlPlane; any other control plane can use Secret {connection}"
            );
            return Some((Reason::ControlPlaneNotFound, message));
        };
        let change = self.changes.first().filter(|_| scope.etcd.spec.control_plane_wiring == Wiring::Verify)?;
        Some((change.reason, change.advice(control_plane)))
    }

    /// Makes the changes, if the spec allows that.
    pub async fn wire(&self) -> Result<(), Error> {
        let (scope, Some(control_plane)) = (self.scope, &self.control_plane) else { return Ok(()) };
        for Change { complaint, done, patch, .. } in &self.changes {
            let wiring = scope.etcd.spec.control_plane_wiring;
            if patch::wire(&scope.context.client, control_plane, wiring, complaint, patch.clone()).await?.is_none() {
                scope.note(
                    Reason::ControlPlaneWired,
                    format!("{done} KubeadmControlPlane {}", control_plane.0.name_any()),
                );
            }
        }
        Ok(())
    }

    pub(super) async fn roll(&self, control_plane: &ControlPlane, after: Timestamp) -> Result<(), Error> {
        let (scope, after) = (self.scope, json!({"rollout": {"after": after}}));
        if self.cluster.has_topology() {
            let patch = json!({"spec": {"topology": {"controlPlane": after}}});
            merge(&scope.api(&core_resource("Cluster")), &self.cluster.0.name_any(), patch).await?;
        } else {
            merge(&scope.api(&ControlPlane::resource()), &control_plane.0.name_any(), json!({"spec": after})).await?;
        }
        Ok(())
    }

    /// Copies the store's `Available` to the control plane, which cannot see external etcd itself.
    pub async fn report_health(&self, available: Option<&Verdict>) -> Result<(), Error> {
        let control_plane =
            self.control_plane.as_ref().filter(|kcp| self.refusal.is_none() && !kcp.resets_etcd_health());
        let (Some(control_plane), Some(available)) = (control_plane, available) else { return Ok(()) };
        let reason = match available.status {
            Some(true) => Reason::Healthy,
            Some(false) => Reason::NotHealthy,
            None => Reason::HealthUnknown,
        };
        let healthy = Verdict { kind: "EtcdClusterHealthy", reason, ..available.clone() };
        status::write_conditions(self.scope, &ControlPlane::resource(), &control_plane.0, &[healthy]).await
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
