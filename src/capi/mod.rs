//! Cluster API's objects, as far as this provider reads them.
//!
//! They are untyped: only a few fields matter, and a field that we cannot parse in someone else's
//! object must not stop us.

mod aws_cluster;
mod aws_identity;
mod class;
mod cluster;
mod contract;
mod control_plane;
mod infrastructure;
mod machine;

pub use aws_cluster::AwsCluster;
pub use aws_identity::{AwsChain, AwsIdentityError, AwsRole, aws_identity_ref};
pub use class::{ClusterClass, TOPOLOGY_LABEL};
pub use cluster::Cluster;
pub use contract::{clone_template, contract_resource};
pub use control_plane::{ApiServer, ControlPlane};
pub use infrastructure::{complaint, is_terminated};
pub use machine::{Machine, addresses};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::Value;

pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const WATCH_LABEL: &str = "cluster.x-k8s.io/watch-filter";
pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
pub const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
/// With these, deleting a Machine does not wait for its Node's cluster.
pub const NODE_EXCLUSIONS: [&str; 2] =
    ["machine.cluster.x-k8s.io/exclude-node-draining", "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"];
pub const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

pub fn core_resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", kind))
}

pub fn api(client: &Client, namespace: &str, resource: &ApiResource) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, resource)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A reference in contract v1beta2's form.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl Reference {
    fn read(value: &Value) -> Option<Self> {
        Some(Self { group: text(&value["apiGroup"])?, kind: text(&value["kind"])?, name: text(&value["name"])? })
    }
}
