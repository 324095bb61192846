//! What a placeholder Node and its Lease look like. It has no address, capacity or operating system,
//! so that little else takes an interest in it.

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::{Node, NodeCondition, NodeSpec, NodeStatus, Taint},
    },
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

use crate::api::names::PLACEHOLDER;

/// The second keeps the Node out of the count by which Kubernetes decides that a zone is down.
const LABELS: [&str; 2] =
    ["node.kubernetes.io/exclude-from-external-load-balancers", "node.kubernetes.io/exclude-disruption"];
/// Cluster API wants all four before it calls a Machine healthy.
const CONDITIONS: [(&str, &str); 4] =
    [("Ready", "True"), ("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False")];
const LEASE_SECONDS: i32 = 40;

fn taints() -> [Taint; 2] {
    ["NoSchedule", "NoExecute"].map(|effect| Taint {
        key: PLACEHOLDER.into(),
        effect: effect.into(),
        ..Taint::default()
    })
}

fn condition((kind, status): (&str, &str), now: Timestamp) -> NodeCondition {
    NodeCondition {
        type_: kind.into(),
        status: status.into(),
        reason: Some("Placeholder".into()),
        message: Some("this Node stands for an etcd machine, which runs no kubelet".into()),
        last_heartbeat_time: Some(Time(now)),
        last_transition_time: Some(Time(now)),
    }
}

pub fn node(store: &str, name: &str, provider_id: &str, now: Timestamp) -> Node {
    let labels = LABELS.map(|key| (key, "")).into_iter().chain([(PLACEHOLDER, store)]);
    Node {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some(labels.map(|(key, value)| (key.into(), value.into())).collect()),
            ..ObjectMeta::default()
        },
        spec: Some(NodeSpec {
            provider_id: Some(provider_id.into()),
            unschedulable: Some(true),
            taints: Some(taints().into()),
            ..NodeSpec::default()
        }),
        status: Some(NodeStatus {
            conditions: Some(CONDITIONS.map(|wanted| condition(wanted, now)).into()),
            ..NodeStatus::default()
        }),
    }
}

/// The Node owns it, so it goes with the Node.
pub fn lease(node: &Node, now: Timestamp) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: Some(node.name_any()),
            owner_references: node.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(node.name_any()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            renew_time: Some(MicroTime(now)),
            ..LeaseSpec::default()
        }),
    }
}

/// A merge patch for a Node that has lost its cordon or a taint.
pub fn mend_spec(node: &Node) -> Option<Value> {
    let spec = node.spec.as_ref()?;
    let held = spec.taints.clone().unwrap_or_default();
    let mut missing = taints().to_vec();
    missing.retain(|ours| !held.iter().any(|taint| taint.key == ours.key && taint.effect == ours.effect));
    (!missing.is_empty() || spec.unschedulable != Some(true)).then(|| {
        let taints = [held, missing].concat();
        json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"unschedulable": true, "taints": taints}})
    })
}

/// A strategic patch for a Node that was marked unknown while its Lease was not renewed.
pub fn mend_status(node: &Node, now: Timestamp) -> Option<Value> {
    let held = node.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    let wrong =
        CONDITIONS.into_iter().filter(|(kind, status)| !held.iter().any(|c| c.type_ == *kind && c.status == *status));
    let conditions: Vec<_> = wrong.map(|wanted| condition(wanted, now)).collect();
    (!conditions.is_empty()).then(|| json!({"metadata": {"uid": node.uid()}, "status": {"conditions": conditions}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn changed(pointer: &str, value: Value) -> Node {
        let mut object = json!(node("prod", "m.etcd.invalid", "lab://m", NOW));
        *object.pointer_mut(pointer).unwrap() = value;
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn a_new_node_needs_no_mending() {
        let node = node("prod", "m.etcd.invalid", "lab://m", NOW);
        assert_eq!((mend_spec(&node), mend_status(&node, NOW)), (None, None));
    }

    #[test]
    fn the_cordon_and_our_taints_come_back_beside_those_of_others() {
        let uncordoned = mend_spec(&changed("/spec/unschedulable", json!(false))).unwrap();
        assert_eq!(uncordoned["spec"], json!({"unschedulable": true, "taints": taints()}));

        let theirs = json!({"key": "theirs", "effect": "NoSchedule"});
        let untainted = mend_spec(&changed("/spec/taints", json!([theirs]))).unwrap();
        assert_eq!(untainted["spec"]["taints"], json!([theirs, taints()[0], taints()[1]]));
    }

    #[test]
    fn only_a_condition_that_is_wrong_is_written() {
        let patch = mend_status(&changed("/status/conditions/0/status", json!("Unknown")), NOW).unwrap();
        assert_eq!(patch["status"]["conditions"], json!([condition(("Ready", "True"), NOW)]));
    }
}
