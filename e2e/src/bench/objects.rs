//! Data like a Kubernetes cluster's: repeated field names around random names, IDs and digests.

use etcd_client::{Txn, TxnOp};
use fastrand::Rng;

use crate::harness::{blocking::call, prelude::*};

pub const PREFIX: &str = "/registry/pods/";
/// Below etcd's limits for one transaction.
const BATCH: usize = 100;

/// Writes objects until the database has that size, and returns how many.
pub fn fill(etcd: &mut Etcd, bytes: i64) -> Result<usize> {
    let (mut random, mut count) = (Rng::with_seed(0), 0);
    while call(etcd.client.status())?.db_size() < bytes {
        let put = |number| TxnOp::put(format!("{PREFIX}team-{}/pod-{number}", number % 200), pod(&mut random), None);
        call(etcd.client.txn(Txn::new().and_then((count..count + BATCH).map(put).collect::<Vec<_>>())))?;
        count += BATCH;
    }
    Ok(count)
}

fn hex(random: &mut Rng, length: usize) -> String {
    (0..length).map(|_| random.digit(16)).collect()
}

fn pod(random: &mut Rng) -> String {
    let containers: Vec<_> = (0..4).map(|_| container(random)).collect();
    let metadata = json!({
        "name": format!("worker-{}", hex(random, 15)),
        "uid": hex(random, 32),
        "labels": {"app.kubernetes.io/name": "worker", "pod-template-hash": hex(random, 10)},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": hex(random, 32)}],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}}).to_string()
}

fn container(random: &mut Rng) -> Value {
    let variable = |number| json!({"name": format!("SETTING_{number}"), "value": hex(random, 12)});
    let variables: Vec<_> = (0..6).map(variable).collect();
    json!({
        "name": format!("container-{}", hex(random, 4)),
        "image": format!("registry.example.com/team/worker@sha256:{}", hex(random, 64)),
        "containerID": format!("containerd://{}", hex(random, 64)),
        "env": variables,
        "resources": {"requests": {"cpu": format!("{}m", random.u16(..4000)), "memory": "512Mi"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": random.u16(1024..)}, "periodSeconds": 10},
        "volumeMounts": [{"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    })
}
