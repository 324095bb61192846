//! Deleting a Cluster leaves nothing behind, and etcd serves until the workers are gone.

use crate::harness::{closely, prelude::*};

const JOIN_SECONDS: u64 = 300;

pub fn run() -> Result<()> {
    let store =
        Manifest::control_plane("delete")?.merge("MachineDeployment", "-md-0", json!({"replicas": 1})).create()?;
    halfway_through_creation()?;
    store.control_plane_comes_up()?;
    let worker = until("a worker has joined", || {
        let workers = Kind::MACHINE.list("cluster.x-k8s.io/deployment-name=delete-md-0")?;
        let joined = workers.iter().find(|worker| worker["status"]["nodeRef"].is_object());
        Ok(joined.context("no worker has a Node")?.name().to_owned())
    })?;

    // The hook stands in for a worker that takes long to go.
    hold_machine(&worker)?;
    let machines = store.machines()?;
    start_deleting_cluster(store.name)?;
    store.comes_to_say(condition::DELETING, &["=True"])?;
    stays(3, "etcd serves the API server while the worker is there", || {
        store.workload_kubectl(&["get", "node", &worker])?;
        store.keeps(&machines)
    })?;
    release_machine(&worker)?;

    until("the etcd Machines are being deleted", || {
        let all = Kind::MACHINE.list(&store.selector())?;
        ensure!(all.len() < machines.len() || all.iter().any(Json::is_deleting), "none is");
        Ok(())
    })?;
    let left = aws::Site::of(store)?.resources()?;
    ensure!(left.is_empty(), "these must go before the Machines, or the network cannot: {left:?}");
    leaves_nothing(store)
}

/// The control plane asks each new API server when its certificates expire, and hangs if the store is gone by then.
pub fn just_after_a_join() -> Result<()> {
    let store = Manifest::control_plane("joining")?.etcd(json!({"replicas": 1})).create()?;
    let first = store.first_control_plane_machine()?;
    store.control_plane_comes_up()?;
    Kind::CONTROL_PLANE.patch(&store.control_plane(), json!({"spec": {"replicas": 2}}))?;
    let joined = closely(JOIN_SECONDS, "a second control-plane machine has a Node", || {
        let mut machines = Kind::MACHINE.list(&store.control_plane_selector())?.into_iter();
        machines.find(|machine| machine.name() != first && machine["status"]["nodeRef"].is_object()).context("none has")
    })?;
    start_deleting_cluster(store.name)?;
    say(format!("its certificatesExpiryDate was {}", joined["status"]["certificatesExpiryDate"]));
    leaves_nothing(store)
}

fn halfway_through_creation() -> Result<()> {
    // With its agent never started, this store is sure to be unfinished.
    let store = Manifest::standalone("halfway")?
        .etcd(json!({"machineTemplate": {"preEtcdCommands": ["sleep infinity"]}}))
        .apply()?;
    store.first_machine()?;
    until("the balancer is begun beside the machines", || aws::Site::of(store)?.balancer())?;
    ensure!(store.status()?["endpoints"].is_null(), "the store is already published");
    Kind::CLUSTER.delete(store.name)?;
    leaves_nothing(store)
}

fn leaves_nothing(store: Store) -> Result<()> {
    store.vanishes()?;
    until("the Cluster is gone, and every Secret named after it", || {
        Kind::CLUSTER.absent(store.name)?;
        let mut secrets = Kind::SECRET.names("")?;
        secrets.retain(|name| name.starts_with(&format!("{}-", store.name)));
        ensure!(secrets.is_empty(), "{secrets:?}");
        Ok(())
    })
}
