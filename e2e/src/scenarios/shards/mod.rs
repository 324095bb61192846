//! Some resources of a Cluster in another store: a dedicated one, a shared one, or kine.

mod bad_input;
mod events;
mod isolation;
mod kine;
mod live_events;
mod moves;
mod outage;
mod rotate;
mod shared;
mod stacked;
mod tenants;

use super::Scenario;
use crate::harness::prelude::*;

pub const ALL: &[Scenario] = &[
    ("shard-events", events::run),
    ("shard-move", moves::run),
    ("shard-move-lost", moves::to_a_lost_store),
    ("shard-live-events", live_events::run),
    ("shard-tenants", tenants::run),
    ("shard-stacked", stacked::run),
    ("shard-outage", outage::run),
    ("shard-shared", shared::run),
    ("shard-kine", kine::run),
    ("shard-bad-input", bad_input::run),
    ("shard-rotate", rotate::run),
];

const GATEWAY: &str = "capi-etcd-gateway.service";
const COMPACTION_INTERVAL: &str = "etcd-compaction-interval";

/// A control plane on a store of one member, which the provider may wire to its shards.
pub fn wired_cluster(name: &'static str) -> Result<Manifest> {
    Ok(Manifest::control_plane(name)?.etcd(json!({"replicas": 1, "controlPlaneWiring": "Apply"})))
}

/// The shipped template with an events store. Each store has one member.
pub fn events_cluster(name: &'static str) -> Result<Manifest> {
    let one = json!({"replicas": 1});
    Ok(Manifest::flavor(name, "events")?.etcd(one.clone()).merge("EtcdCluster", "-events", one))
}

fn shared_store(name: &'static str, namespaces: &[&str]) -> Result<Manifest> {
    Ok(Manifest::standalone(name)?.etcd(json!({"replicas": 1, "sharing": {"allowedNamespaces": namespaces}})))
}

pub fn only_machine(store: Store) -> Result<String> {
    let mut machines = store.machines()?;
    ensure!(machines.len() == 1, "{} has the Machines {machines:?}", store.name);
    Ok(machines.remove(0))
}

fn runs_gateway(store: Store) -> Result<bool> {
    Ok(lab::on(&only_machine(store)?, &format!("systemctl show -P ActiveState {GATEWAY}"))? == "active")
}

/// Checks that a key is in one store and not in the other.
fn lives_in(key: &str, home: Store, other: Store) -> Result<()> {
    ensure!(Etcd::of(home)?.get(key)?.is_some(), "{key} is not in {}", home.name);
    other.holds(key, None).with_context(|| format!("in {}", other.name))
}

/// On a machine, etcdctl goes past the gateway.
pub fn own_keys(store: Store, prefix: &str) -> Result<String> {
    lab::on(&store.leader()?, &format!("etcdctl get --prefix --keys-only {prefix}"))
}

fn holds_none(store: Store, prefix: &str) -> Result<()> {
    let keys = Etcd::of(store)?.keys(prefix)?;
    ensure!(keys.is_empty(), "{} holds {keys:?}", store.name);
    Ok(())
}
