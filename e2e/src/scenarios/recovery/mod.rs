//! Backups, restores, and coming back from lost quorum.

mod backup;
mod bad_backup;
mod big_backup;
mod lost_quorum;
mod management;
mod object_stores;
mod restore;
mod split_brain;

use std::collections::BTreeSet;

use super::{
    Scenario,
    operations::{each, grace},
};
use crate::harness::{prelude::*, runbook};

pub const ALL: &[Scenario] = &[
    ("backup", backup::run),
    ("restore", restore::under_an_api_server),
    ("restore-new-cluster", restore::new_cluster),
    ("restore-from-once", restore::from_once),
    ("no-member-starts", restore::no_member_starts),
    ("two-lost", lost_quorum::two_lost),
    ("all-lost", lost_quorum::all_lost),
    ("ephemeral", lost_quorum::ephemeral),
    ("old-members-return", split_brain::old_members_return),
    ("minority-in-sight", split_brain::minority_in_sight),
    ("break-glass", management::break_glass),
    ("stale-management", management::stale),
    ("bad-backup", bad_backup::run),
    ("object-stores", object_stores::run),
    ("big-backup", big_backup::run),
];

const GRACE_SECONDS: u64 = 5;
/// Long enough for the provider to have acted, if it were going to.
const PAST_THE_GRACE: u64 = 2 * GRACE_SECONDS;
const MIB: usize = 1 << 20;

/// Sets the mode, with a short grace.
fn on_quorum_loss(store: Store, mode: &str) -> Result<()> {
    let period = format!("{GRACE_SECONDS}s");
    runbook::run(store, "mode", &[("MODE", mode), ("GRACE", &period)]).map(drop)
}

fn others(store: Store, machine: &str) -> Result<Vec<String>> {
    Ok(store.machines()?.into_iter().filter(|other| other != machine).collect())
}

fn destroy(store: Store, machine: &str) -> Result<()> {
    runbook::run(store, "prove", &[("KIND", "labmachine"), ("MACHINE", machine)]).map(drop)
}

fn has_set_aside(machine: &str, text: &str) -> Result<()> {
    let found = lab::on(machine, &format!("grep -rqF '{text}' /var/lib/etcd/set-aside-*"));
    found.map(drop).with_context(|| format!("{machine} has not set its old data aside"))
}

/// Writes `count` keys of 1 MiB, in each of which `noise` bytes cannot be compressed.
fn fill_with_noise(store: Store, count: usize, noise: usize) -> Result<()> {
    let mut etcd = Etcd::of(store)?;
    (0..count).try_for_each(|number| {
        let mut value = vec![b'x'; MIB];
        fastrand::fill(&mut value[..noise]);
        etcd.put(&format!("noise/{number}"), value)
    })
}

fn create_config_map(store: Store, name: &str) -> Result<()> {
    store.workload_kubectl(&["create", "configmap", name]).map(drop)
}

/// Checks that these are all the ConfigMaps, apart from the one that Kubernetes makes.
fn are_exactly(mut found: BTreeSet<String>, wanted: &[&str]) -> Result<()> {
    found.remove("kube-root-ca.crt");
    let wanted: BTreeSet<_> = wanted.iter().map(ToString::to_string).collect();
    ensure!(found == wanted, "the ConfigMaps are {found:?}, not {wanted:?}");
    Ok(())
}

/// Lists come from the API server's cache, which a naive restore leaves as it was.
fn comes_to_list(store: Store, wanted: &[&str]) -> Result<()> {
    until(&format!("the API server lists {wanted:?}"), || {
        let names = "--output=jsonpath={.items[*].metadata.name}";
        let listed = store.workload_kubectl(&["get", "configmaps", names])?;
        are_exactly(listed.split_whitespace().map(Into::into).collect(), wanted)
    })
}
