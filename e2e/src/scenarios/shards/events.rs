//! Overrides that are declared with a cluster cost no rollout, and that of events can go and come later.

use super::{events_cluster, holds_none, lives_in, only_machine, runs_gateway};
use crate::harness::{Shard, Workload, prelude::*};

const MAIN: Store = Store { name: "split" };
const EVENTS: Shard = Shard::new(MAIN.name, &["events"], "split-events").overriding();
const LEASES: Shard = Shard::new(MAIN.name, &["leases.coordination.k8s.io"], "split-leases").overriding();

pub fn run() -> Result<()> {
    let url = |store| aws::Site::of(store).map(|site| site.url());
    let events = format!("/events#{}", url(EVENTS.store)?);
    let leases = format!("coordination.k8s.io/leases#{}", url(LEASES.store)?);
    let users_own = format!("/podtemplates#{}", url(MAIN)?);
    let is_wired_to = |overrides: &[&str]| {
        let (arguments, own) = (MAIN.api_server_arguments()?, json!({"name": "event-ttl", "value": "2h"}));
        ensure!(arguments.len() == 2 && arguments.contains(&own), "the arguments are {}", json!(arguments));
        MAIN.has_overrides(overrides)
    };

    LEASES.apply()?;
    events_cluster(MAIN.name)?
        .etcd(json!({"controlPlaneWiring": "Apply"}))
        .api_server_argument("event-ttl", "2h")
        .api_server_argument("etcd-servers-overrides", &users_own)
        .apply()?;
    LEASES.store_manifest()?.apply()?;
    let first = MAIN.first_control_plane_machine()?;
    // One try, at once.
    is_wired_to(&[&events, &leases, &users_own]).context("the gate opened early")?;
    for (shard, overrides) in [(EVENTS, &events), (LEASES, &leases)] {
        shard.connect()?.get("any").context("the gate opened early")?;
        shard.becomes_ready()?;
        ensure!(shard.overrides()? == *overrides, "{}", shard.object()?["status"]);
    }
    let workload = Workload::of(MAIN)?;
    keys_are_only_in_their_shards(&workload)?;
    MAIN.control_plane_stays(&first)?;

    say("events move out");
    EVENTS.delete()?;
    EVENTS.comes_to_say("StillInUse", &[])?;
    until("the override is taken out", || is_wired_to(&[&leases, &users_own]))?;
    stays(3, "the shard waits for the machine that uses it", || EVENTS.says("StillInUse", &[]).map(drop))?;
    let second = MAIN.control_plane_replaces(&first)?;
    EVENTS.vanishes()?;
    lives_in(&workload.comes_to_record("moved-out")?, MAIN, EVENTS.store)?;

    say("events move in");
    EVENTS.apply()?;
    EVENTS.comes_to_say("RollingControlPlane", &[])?;
    let third = MAIN.control_plane_replaces(&second)?;
    EVENTS.becomes_ready()?;
    is_wired_to(&[&events, &leases, &users_own])?;
    lives_in(&workload.comes_to_record("moved-in")?, EVENTS.store, MAIN)?;

    say("leases do not move out");
    LEASES.delete()?;
    until("the shard says why it stays", || LEASES.says("StillInUse", &[]).or_else(|_| LEASES.says("HoldsData", &[])))?;
    let without = json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": null}}}});
    refused(Kind::CONTROL_PLANE.patch(&MAIN.control_plane(), without), &["would vanish", &leases])?;
    MAIN.control_plane_stays(&third)?;
    is_wired_to(&[&events, &leases, &users_own])?;
    workload.all("coordination.k8s.io", "Lease").get("witness").map(drop)
}

fn keys_are_only_in_their_shards(workload: &Workload) -> Result<()> {
    lives_in(&workload.comes_to_record("witness")?, EVENTS.store, MAIN)?;
    workload.all("events.k8s.io", "Event").get("witness").context("through the newer API")?;
    workload.all("coordination.k8s.io", "Lease").create("witness", json!({}))?;
    lives_in("/registry/leases/default/witness", LEASES.store, MAIN)?;
    workload.all("", "ConfigMap").create("witness", json!({}))?;
    lives_in("/registry/configmaps/default/witness", MAIN, EVENTS.store)?;

    for (shard, prefix) in [(EVENTS, "/registry/events/"), (LEASES, "/registry/leases/")] {
        holds_none(MAIN, prefix)?;
        let mut strays = Etcd::of(shard.store)?.keys("/registry/")?;
        strays.retain(|key| !key.starts_with(prefix));
        ensure!(strays.is_empty(), "{} also holds {strays:?}", shard.name);
    }
    for store in [MAIN, EVENTS.store] {
        ensure!(!runs_gateway(store)?, "{} routes nothing, but runs a gateway", store.name);
    }
    // To an API server behind a proxy that has been given a shard's address, this would be the main store.
    let as_main = "timeout 20 etcdctl --endpoints 127.0.0.1:2379 get any";
    lab::on(&only_machine(MAIN)?, as_main)?;
    refused(lab::on(&only_machine(EVENTS.store)?, as_main), &["not 127.0.0.1"])?;
    lab::on(&only_machine(EVENTS.store)?, "etcdctl get any")?;
    say("each resource is in its own store and in no other, with no gateway");
    Ok(())
}
