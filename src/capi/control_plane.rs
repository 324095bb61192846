use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use super::{items, text};

/// A KubeadmControlPlane.
pub struct ControlPlane(pub DynamicObject);

impl ControlPlane {
    pub const KIND: &str = "KubeadmControlPlane";

    pub fn resource() -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(
            "controlplane.cluster.x-k8s.io",
            "v1beta2",
            Self::KIND,
        ))
    }

    /// `None` means stacked etcd.
    pub fn endpoints(&self) -> Option<Vec<String>> {
        let external =
            &self.0.data["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]["external"];
        external.is_object().then(|| items(&external["endpoints"]).filter_map(text).collect())
    }

    pub fn endpoints_patch(endpoints: &[String]) -> Value {
        json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": {"endpoints": endpoints}}}}}})
    }

    pub fn is_initialized(&self) -> bool {
        self.0.data["status"]["initialization"]["controlPlaneInitialized"] == true
    }

    pub fn rollout_after(&self) -> Option<Timestamp> {
        self.0.data["spec"]["rollout"]["after"].as_str()?.parse().ok()
    }
}
