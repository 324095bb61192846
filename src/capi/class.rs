use kube::api::DynamicObject;
use serde_json::Value;

use super::{Cluster, items};

/// On a Cluster, once Cluster API has made its objects from its class.
pub const TOPOLOGY_LABEL: &str = "topology.cluster.x-k8s.io/owned";

pub struct ClusterClass(pub DynamicObject);

impl ClusterClass {
    /// A variable as the class's patches see it, even before Cluster API has stored its default.
    pub fn variable<'a>(&'a self, cluster: &'a Cluster, name: &str) -> Option<&'a Value> {
        let find = |list: &'a Value| items(list).find(|variable| variable["name"] == name);
        match find(&cluster.0.data["spec"]["topology"]["variables"]) {
            Some(given) => given.get("value"),
            None => find(&self.0.data["spec"]["variables"])?["schema"]["openAPIV3Schema"].get("default"),
        }
    }
}
