//! Data like a Kubernetes cluster's: repeated field names around random names, IDs and digests.

use etcd_client::{GetOptions, KeyValue, Txn, TxnOp};
use fastrand::Rng;

use crate::harness::{blocking::call, prelude::*};

pub const PREFIX: &str = "/registry/pods/";
/// Below etcd's limits for one transaction.
const BATCH: usize = 100;
const LARGEST_ANSWER: usize = 64 << 20;

/// Writes objects until the database has that size, and returns how many.
pub fn fill(etcd: &mut Etcd, bytes: i64) -> Result<usize> {
    fill_under(etcd, PREFIX, bytes)
}

pub fn fill_under(etcd: &mut Etcd, prefix: &str, bytes: i64) -> Result<usize> {
    let (mut random, mut count) = (Rng::with_seed(0), 0);
    while call(etcd.client.status())?.db_size() < bytes {
        let put = |number| TxnOp::put(format!("{prefix}team-{}/pod-{number}", number % 200), pod(&mut random), None);
        call(etcd.client.txn(Txn::new().and_then((count..count + BATCH).map(put).collect::<Vec<_>>())))?;
        count += BATCH;
    }
    Ok(count)
}

/// Writes `count` objects, and returns the prefix of their keys.
pub fn fill_namespace(etcd: &mut Etcd, namespace: &str, count: usize) -> Result<String> {
    let (mut random, prefix) = (Rng::with_seed(1), format!("{PREFIX}{namespace}/"));
    for first in (0..count).step_by(BATCH) {
        let put = |number| TxnOp::put(format!("{prefix}pod-{number}"), pod(&mut random), None);
        let puts: Vec<_> = (first..count.min(first + BATCH)).map(put).collect();
        call(etcd.client.txn(Txn::new().and_then(puts)))?;
    }
    Ok(prefix)
}

/// The first KiB of each of `count` objects.
pub fn values(count: usize) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(2);
    (0..count).map(|_| pod(&mut random).bytes().take(1024).collect()).collect()
}

/// In order of key.
pub fn read(store: Store, prefix: &str) -> Result<Vec<KeyValue>> {
    let mut client = Etcd::of(store)?.client.kv_client().max_decoding_message_size(LARGEST_ANSWER);
    Ok(call(client.get(prefix, Some(GetOptions::new().with_prefix())))?.kvs().to_vec())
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
