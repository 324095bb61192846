use kube::{ResourceExt, api::DynamicObject};

use super::{PAUSED, Reference, items, text};

pub struct Cluster(pub DynamicObject);

impl Cluster {
    pub fn is_paused(&self) -> bool {
        self.0.data["spec"]["paused"] == true || self.0.annotations().contains_key(PAUSED)
    }

    pub fn is_deleting(&self) -> bool {
        self.0.metadata.deletion_timestamp.is_some()
    }

    /// Whether Cluster API has begun to delete, which a `BeforeClusterDelete` hook can hold up.
    /// Unlike the hook's annotation, the condition is there whether or not hooks are turned on.
    pub fn has_passed_delete_hook(&self) -> bool {
        items(&self.0.data["status"]["conditions"]).any(|condition| {
            condition["type"] == "Deleting"
                && condition["status"] == "True"
                && condition["reason"] != "WaitingForBeforeDeleteHook"
        })
    }

    pub fn has_topology(&self) -> bool {
        self.0.data["spec"]["topology"].is_object()
    }

    /// The namespace and name of its ClusterClass.
    pub fn class(&self) -> Option<(String, String)> {
        let reference = &self.0.data["spec"]["topology"]["classRef"];
        text(&reference["namespace"]).or(self.0.namespace()).zip(text(&reference["name"]))
    }

    pub fn is_provisioned(&self) -> bool {
        self.0.data["status"]["initialization"]["infrastructureProvisioned"] == true
    }

    pub fn is_initialized(&self) -> bool {
        self.0.data["status"]["initialization"]["controlPlaneInitialized"] == true
    }

    pub fn infrastructure(&self) -> Option<Reference> {
        Reference::read(&self.0.data["spec"]["infrastructureRef"])
    }

    pub fn control_plane(&self) -> Option<Reference> {
        Reference::read(&self.0.data["spec"]["controlPlaneRef"])
    }

    pub fn topology_version(&self) -> Option<String> {
        text(&self.0.data["spec"]["topology"]["version"])
    }

    /// Those meant for control planes. By marking none, OpenStack's provider asks that none be named.
    pub fn failure_domains(&self) -> Vec<String> {
        let marked = items(&self.0.data["status"]["failureDomains"]).filter(|domain| domain["controlPlane"] == true);
        marked.filter_map(|domain| text(&domain["name"])).collect()
    }
}
