//! A repair and a deletion go on as soon as the Cluster's pause ends.

use capi_etcd::api::names::PRE_TERMINATE_HOOK;

use crate::harness::prelude::*;

pub fn run() -> Result<()> {
    let store = Manifest::standalone("pause")?.create()?;

    let old = [store.follower()?];
    pause_while_going(store, &old, || Kind::MACHINE.delete(&old[0]))?;
    store.replaces(&old)?;

    pause_while_going(store, &store.machines()?, || Kind::CLUSTER.delete(store.name))?;
    store.vanishes()
}

/// Pauses the Cluster when only Cluster API has work left on these Machines, until it has nothing queued for them.
fn pause_while_going(store: Store, machines: &[String], delete: impl FnOnce() -> Result<()>) -> Result<()> {
    let each = |check: fn(&Value) -> bool| {
        machines.iter().try_for_each(|name| {
            ensure!(check(&Kind::MACHINE.get(name)?), "not {name}");
            Ok(())
        })
    };
    let is_paused = |machine: &Value| machine.condition(condition::PAUSED)["status"] == "True";

    machines.iter().try_for_each(|name| hold_machine(name))?;
    delete()?;
    until("the manager has let the Machines go", || {
        each(|machine| machine.is_deleting() && machine["metadata"]["annotations"][PRE_TERMINATE_HOOK].is_null())
    })?;
    store.pause()?;
    until("Cluster API has seen the pause", || {
        ensure!(is_paused(&Kind::CLUSTER.get(store.name)?), "it has not");
        Ok(())
    })?;
    machines.iter().try_for_each(|name| release_machine(name))?;
    until("the Machines are paused", || each(is_paused))?;
    stays(5, "they stay", || each(is_paused))?;
    store.unpause()?;
    until("they are gone", || machines.iter().try_for_each(|name| Kind::MACHINE.absent(name)))
}
