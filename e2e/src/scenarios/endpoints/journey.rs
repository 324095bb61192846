//! What a control plane lives through on an endpoint that has no balancer, without ever changing.

use super::super::operations::{each, replace_all_now};
use crate::harness::prelude::*;

/// Checks that clients are led to these machines and no others.
type LeadsTo<'a> = &'a dyn Fn(&[String]) -> Result<()>;

/// For a store of three whose control plane is up. The control plane ends with one more machine.
pub fn run(store: Store, leads_to: LeadsTo) -> Result<()> {
    let before = Kind::CONTROL_PLANE.get(&store.control_plane())?;
    let endpoints = &before["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]["external"]["endpoints"];
    ensure!(*endpoints == store.status()?["endpoints"], "the control plane lists {endpoints}");
    let settles = || store.converges_with("clients are led to the members", || leads_to(&store.machines()?));
    settles()?;

    let (load, old) = (Load::planned(store)?, store.machines()?);
    replace_all_now(store)?;
    store.replaces(&old)?;
    settles()?;
    for replicas in [5, 3] {
        store.change(json!({"replicas": replicas}))?;
        settles()?;
        store.members_match_machines()?;
    }
    load.finish()?;

    let (load, ids) = (Load::tolerant(store)?, store.member_ids()?);
    the_leader_freezes(store, &load, leads_to)?;
    settles()?;
    every_address_changes(store, leads_to)?;
    load.finish()?;
    store.keeps_members(&ids)?;

    let after = Kind::CONTROL_PLANE.get(&store.control_plane())?;
    let generations = [&before, &after].map(|version| &version["metadata"]["generation"]);
    ensure!(generations[0] == generations[1], "the control plane's spec has changed to {}", after["spec"]);
    a_machine_joins(store)?;
    settles()
}

fn the_leader_freezes(store: Store, load: &Load, leads_to: LeadsTo) -> Result<()> {
    let (frozen, mut others) = (store.leader()?, store.machines()?);
    others.retain(|machine| *machine != frozen);
    lab::fault(format!("freeze {frozen}"))?;
    until("clients are led to the other two", || leads_to(&others))?;
    load.gets_through()?;
    lab::fault(format!("thaw {frozen}"))
}

fn every_address_changes(store: Store, leads_to: LeadsTo) -> Result<()> {
    let machines = store.machines()?;
    let old = machines.iter().map(|machine| Store::address(machine)).collect::<Result<Vec<_>>>()?;
    each(&machines, "power off")?;
    each(&machines, "readdress")?;
    each(&machines, "power on")?;
    store.converges_with("clients are led to the new addresses, and every member serves", || {
        for machine in &machines {
            ensure!(!old.contains(&Store::address(machine)?), "{machine} still has its old address");
        }
        leads_to(&machines)?;
        store.every_member_serves()
    })?;
    until("the API server has found them", || store.workload_kubectl(&["get", "configmaps"])).map(drop)
}

fn a_machine_joins(store: Store) -> Result<()> {
    let mut machines = store.control_plane_machines()?;
    machines.push(store.control_plane_grows()?);
    machines.sort();
    // To grow, the control plane has had to look at its machines afresh.
    until("the control plane finds no machine to replace", || {
        let now = store.control_plane_machines()?;
        ensure!(now == machines, "its Machines are {now:?}, not {machines:?}");
        let control_plane = Kind::CONTROL_PLANE.get(&store.control_plane())?;
        ensure!(control_plane["status"]["upToDateReplicas"] == machines.len(), "{}", control_plane["status"]);
        Ok(())
    })
}
