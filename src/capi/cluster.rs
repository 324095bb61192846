use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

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

    /// Takes over from an InfraCluster that is ready what Cluster API is about to copy, on either contract.
    pub fn anticipate(&mut self, infra: &Value) {
        let status = &infra["status"];
        if status["initialization"]["provisioned"] != true && status["ready"] != true {
            return;
        }
        let named = |(name, domain): (&String, &Value)| json!({"name": name, "controlPlane": domain["controlPlane"]});
        self.0.data["status"]["failureDomains"] = match &status["failureDomains"] {
            Value::Object(by_name) => by_name.iter().map(named).collect(),
            list => list.clone(),
        };
        self.0.data["status"]["initialization"]["infrastructureProvisioned"] = true.into();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failure_domains_are_taken_from_an_infra_cluster_on_either_contract_once_it_is_ready() {
        let anticipated = |status| {
            let mut cluster = Cluster(DynamicObject::new("one", &crate::capi::core_resource("Cluster")));
            cluster.anticipate(&json!({"status": status}));
            cluster.is_provisioned().then(|| cluster.failure_domains())
        };
        let list = json!([{"name": "a", "controlPlane": true}, {"name": "b"}]);
        let map = json!({"a": {"controlPlane": true}, "b": {}});
        let provisioned = json!({"initialization": {"provisioned": true}, "failureDomains": list});
        assert_eq!(anticipated(provisioned).unwrap(), ["a"]);
        assert_eq!(anticipated(json!({"ready": true, "failureDomains": map})).unwrap(), ["a"]);
        assert_eq!(anticipated(json!({"ready": true})).unwrap(), [""; 0]);
        assert_eq!(anticipated(json!({"ready": false, "failureDomains": map})), None);
    }
}
