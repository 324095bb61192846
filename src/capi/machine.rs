use std::net::IpAddr;

use jiff::Timestamp;
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::Value;

use super::{CLUSTER_LABEL, PAUSED, Reference, api, core_resource, infrastructure::quoted, items, text};
use crate::domain::is_routable;

pub struct Machine(pub DynamicObject);

impl Machine {
    /// Those of a Cluster that have `label`.
    pub async fn list(client: &Client, namespace: &str, cluster: &str, label: &str) -> kube::Result<Vec<Self>> {
        let selection = ListParams::default().labels(&format!("{CLUSTER_LABEL}={cluster},{label}"));
        Ok(api(client, namespace, &core_resource("Machine")).list(&selection).await?.into_iter().map(Self).collect())
    }

    pub fn is_deleting(&self) -> bool {
        self.0.metadata.deletion_timestamp.is_some()
    }

    pub fn is_marked_for_deletion(&self) -> bool {
        self.0.annotations().contains_key("cluster.x-k8s.io/delete-machine")
    }

    pub fn is_marked_for_remediation(&self) -> bool {
        self.0.annotations().contains_key("cluster.x-k8s.io/remediate-machine")
    }

    /// Whether Cluster API last found it paused, though it has no pause of its own.
    pub fn was_paused_with_cluster(&self) -> bool {
        let mut conditions = items(&self.0.data["status"]["conditions"]);
        !self.0.annotations().contains_key(PAUSED)
            && conditions.any(|condition| condition["type"] == "Paused" && condition["status"] == "True")
    }

    pub fn is_provisioned(&self) -> bool {
        self.0.data["status"]["initialization"]["infrastructureProvisioned"] == true
    }

    /// Cluster API's copy of the InfraMachine's `Ready` condition, if that is false.
    pub fn infrastructure_complaint(&self) -> Option<String> {
        let mut conditions = items(&self.0.data["status"]["conditions"]);
        conditions.find(|c| c["type"] == "InfrastructureReady" && c["status"] == "False").and_then(quoted)
    }

    pub fn host_names(&self) -> Vec<String> {
        let named = items(&self.0.data["status"]["addresses"]).filter(|entry| entry["type"] == "Hostname");
        named.filter_map(|entry| text(&entry["address"])).chain(self.node()).chain([self.0.name_any()]).collect()
    }

    pub fn created(&self) -> Timestamp {
        self.0.creation_timestamp().map_or(Timestamp::MIN, |time| time.0)
    }

    pub fn provider_id(&self) -> Option<String> {
        text(&self.0.data["spec"]["providerID"])
    }

    pub fn node(&self) -> Option<String> {
        text(&self.0.data["status"]["nodeRef"]["name"])
    }

    pub fn has_version(&self) -> bool {
        !self.0.data["spec"]["version"].is_null()
    }

    pub fn has_bootstrap_data(&self) -> bool {
        !self.0.data["spec"]["bootstrap"]["dataSecretName"].is_null()
    }

    /// Whether KubeadmControlPlane has read the expiry of its API server's certificate.
    pub fn is_inspected(&self) -> bool {
        !self.0.data["status"]["certificatesExpiryDate"].is_null()
    }

    pub fn infrastructure(&self) -> Option<Reference> {
        Reference::read(&self.0.data["spec"]["infrastructureRef"])
    }

    pub fn bootstrap_config(&self) -> Option<Reference> {
        Reference::read(&self.0.data["spec"]["bootstrap"]["configRef"])
    }

    /// Where the machine is, which the infrastructure provider may have decided otherwise.
    pub fn failure_domain(&self) -> Option<String> {
        text(&self.0.data["status"]["failureDomain"]).or(text(&self.0.data["spec"]["failureDomain"]))
    }
}

/// The usable addresses of a Machine or an InfraMachine: internal before external, IPv4 first.
pub fn addresses(object: &Value) -> Vec<IpAddr> {
    let mut found: Vec<_> = items(&object["status"]["addresses"])
        // Hetzner's provider has given them with a prefix length.
        .filter_map(|entry| {
            Some((entry["type"] != "InternalIP", entry["address"].as_str()?.split('/').next()?.parse().ok()?))
        })
        .filter(|(_, address)| is_routable(*address))
        .collect();
    found.sort_by_key(|(external, address)| (*external, address.is_ipv6()));
    let mut seen = std::collections::BTreeSet::new();
    found.into_iter().map(|(_, address)| address).filter(|address| seen.insert(*address)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pause_of_its_own_is_told_from_the_clusters() {
        let was_paused = |status: &str, annotations: Value| {
            let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "Paused", "status": status}]);
            let object = json!({"metadata": {"annotations": annotations}, "status": {"conditions": conditions}});
            Machine(serde_json::from_value(object).unwrap()).was_paused_with_cluster()
        };
        assert!(was_paused("True", json!({})));
        assert!(!was_paused("False", json!({})));
        assert!(!was_paused("True", json!({PAUSED: ""})));
    }

    #[test]
    fn addresses_are_ranked_and_those_that_lead_nowhere_dropped() {
        let entries = [
            ("ExternalIP", "192.0.2.1/26"),
            ("InternalIP", "fd00::1"),
            ("InternalDNS", "host.internal"),
            ("InternalIP", "fe80::1"),
            ("InternalIP", "127.0.0.1"),
            ("InternalIP", "10.0.0.1"),
            ("ExternalIP", "10.0.0.1"),
        ];
        let entries = entries.map(|(kind, address)| json!({"type": kind, "address": address}));
        let found = addresses(&json!({"status": {"addresses": entries}}));
        assert_eq!(format!("{found:?}"), "[10.0.0.1, fd00::1, 192.0.2.1]");
    }
}
