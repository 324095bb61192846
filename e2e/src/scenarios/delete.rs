//! Deleting a Cluster leaves nothing behind, and etcd serves until the workers are gone.

use crate::harness::prelude::*;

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
