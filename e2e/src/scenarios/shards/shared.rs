//! Two clusters in two namespaces keep their events in one store.

use super::{GATEWAY, holds_none, isolation, only_machine, shared_store, wired_cluster};
use crate::harness::{Shard, Workload, namespace, prelude::*};

const STORE: Store = Store { name: "shared" };
const A: Shard = Shard {
    namespace: "team-a",
    name: "events",
    cluster: "tenant-a",
    resources: &["events"],
    store: STORE,
    wiring: Some("Apply"),
};
const B: Shard = Shard { namespace: "team-b", cluster: "tenant-b", ..A };

pub fn run() -> Result<()> {
    shared_store(STORE.name, &[A.namespace])?.apply()?;
    for tenant in [A, B] {
        namespace::create(tenant.namespace)?;
        tenant.apply()?;
        wired_cluster(tenant.cluster)?.apply_in(tenant.namespace)?;
    }
    A.becomes_ready()?;
    STORE.converges()?;
    let (before, machine) = (STORE.baseline()?, only_machine(STORE)?);
    let gateway_started = lab::started(&machine, GATEWAY)?;

    B.comes_to_say("StoreNotAllowed", &[B.namespace])?;
    in_cluster(B, |main| {
        main.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=False WaitingForShard"])?;
        Kind::SECRET.absent(&secret::control_plane_client(main.name))
    })?;
    STORE.change(json!({"sharing": {"allowedNamespaces": [A.namespace, B.namespace]}}))?;
    B.becomes_ready()?;

    let (a, b) = (in_cluster(A, Workload::of)?, in_cluster(B, Workload::of)?);
    for (tenant, workload) in [(A, &a), (B, &b)] {
        let overrides = format!("/events#https://{}:2379", tenant.tenant_name()?);
        ensure!(tenant.overrides()? == overrides, "{}", tenant.object()?["status"]);
        in_cluster(tenant, |main| main.has_overrides(&[&overrides]))?;
        lands_under_its_prefix(tenant, workload, tenant.cluster)?;
    }
    refused(a.all("", "Event").get(B.cluster), &["not found"])?;
    isolation::holds(A, B)?;
    b.all("", "Event").get(B.cluster).context("after all that its neighbour tried")?;
    let flags = lab::on(&machine, "cat /proc/$(pgrep -x etcd)/cmdline")?;
    ensure!(flags.contains("--auto-compaction-retention="), "the store does not compact itself: {flags:?}");
    isolation::floods_are_limited(A, B)?;

    lands_under_its_prefix(A, &a, "kept")?;
    let (departed, name) = (B.identity()?, B.tenant_name()?);
    in_cluster(B, |main| namespace::delete_cluster(main.name))?;
    B.delete()?;
    B.vanishes()?;
    until("the deleted tenant's keys are gone", || holds_none(STORE, &B.tenant_prefix()))?;
    until("its certificate opens nothing", || STORE.turns_away(&name, &departed))?;
    a.all("", "Event").get("kept")?;
    lands_under_its_prefix(A, &a, "alone")?;

    ensure!(lab::started(&machine, GATEWAY)? == gateway_started, "the gateway has restarted");
    before.is_undisturbed()
}

/// Runs `steps` on the main store of a tenant's Cluster.
fn in_cluster<T>(tenant: Shard, steps: impl FnOnce(Store) -> Result<T>) -> Result<T> {
    namespace::enter(tenant.namespace, || steps(Store { name: tenant.cluster }))
}

fn lands_under_its_prefix(tenant: Shard, workload: &Workload, event: &str) -> Result<()> {
    let key = workload.comes_to_record(event)?;
    let mut stored = Etcd::of(STORE)?.keys("/")?;
    stored.retain(|stored| stored.ends_with(&key));
    ensure!(stored.iter().eq([&format!("{}{key}", tenant.tenant_prefix())]), "{key} is stored as {stored:?}");
    in_cluster(tenant, |main| holds_none(main, "/registry/events/"))
}
