use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use super::{items, text};

/// A KubeadmControlPlane.
pub struct ControlPlane(pub DynamicObject);

impl ControlPlane {
    pub const KIND: &str = "KubeadmControlPlane";

    pub fn resource() -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("controlplane.cluster.x-k8s.io", "v1beta2", Self::KIND))
    }

    /// In the form that we publish them. `None` means stacked etcd.
    pub fn endpoints(&self) -> Option<Vec<String>> {
        let external = &self.0.data["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]["external"];
        let canonical = |url: String| url.to_ascii_lowercase().replace(".:", ":");
        external.is_object().then(|| items(&external["endpoints"]).filter_map(text).map(canonical).collect())
    }

    pub fn endpoints_patch(endpoints: &[String]) -> Value {
        json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": {"endpoints": endpoints}}}}}})
    }

    pub fn is_initialized(&self) -> bool {
        self.0.data["status"]["initialization"]["controlPlaneInitialized"] == true
    }

    /// While KCP cannot look into the workload cluster, it sets `EtcdClusterHealthy` to Unknown in
    /// every reconcile, for external etcd too, and with the same words as for its own components.
    pub fn resets_etcd_health(&self) -> bool {
        let says = |kind: &str| {
            let condition = items(&self.0.data["status"]["conditions"]).find(|c| c["type"] == kind)?;
            (condition["status"] == "Unknown").then(|| &condition["message"])
        };
        says("EtcdClusterHealthy").is_some_and(|message| says("ControlPlaneComponentsHealthy") == Some(message))
    }

    pub fn rollout_after(&self) -> Option<Timestamp> {
        self.0.data["spec"]["rollout"]["after"].as_str()?.parse().ok()
    }
}
