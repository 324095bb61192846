//! `top` finds the Events that fill a running cluster. They move with no rollout, and nothing else needs their store.

use super::{only_machine, own_keys};
use crate::harness::{Shard, Workload, prelude::*};

const MAIN: Store = Store { name: "drowning" };
const EVENTS: Shard = Shard::new(MAIN.name, &["events"], "drowning-events");
const FLOOD: usize = 300;

pub fn run() -> Result<()> {
    Manifest::control_plane(MAIN.name)?.etcd(json!({"replicas": 1})).apply()?;
    EVENTS.store_manifest()?.etcd(json!({"onQuorumLoss": "Rebuild", "remediation": {"gracePeriod": "1h"}})).apply()?;
    let (machine, workload) = (MAIN.first_control_plane_machine()?, Workload::of(MAIN)?);
    (0..FLOOD).try_for_each(|number| workload.record_event(&format!("old-{number}"), &"x".repeat(4000)))?;
    MAIN.converges()?;

    let printed = lab::cli(&["top", MAIN.name, "--for=3s"])?;
    say(&printed);
    let first: Vec<_> = printed.lines().nth(1).unwrap_or_default().split_whitespace().collect();
    let ["events", size, "MiB", keys, _] = first[..] else { anyhow::bail!("{first:?}") };
    // The flood's messages alone take 1.14 MiB.
    ensure!((1.14..1.4).contains(&size.parse::<f64>()?) && keys.parse::<usize>()? >= FLOOD, "{first:?}");
    let (_, advice) = printed.split_once("---").context("it advises no shard")?;
    lab::host_with_input(&["kubectl", "apply", "-f", "-"], advice)?;
    EVENTS.becomes_ready()?;
    ensure!(own_keys(MAIN, "/registry/events/")?.is_empty(), "the main store has kept Events");
    until("an Event from before is served", || workload.all("", "Event").get("old-0"))?;
    for key in ["/registry/events/default/old-0".to_owned(), workload.comes_to_record("new")?] {
        expires_within_the_hour(&key)?;
    }

    let store_machine = only_machine(EVENTS.store)?;
    lab::fault(format!("freeze {store_machine}"))?;
    let is_refused = || refused(workload.record_event("lost", ""), &["shard does not answer"]);
    until("Events are refused", is_refused)?;
    stays(5, "none is left to wait", is_refused)?;
    let api_server = || lab::on(&machine, "pgrep -x kube-apiserver");
    let old = api_server()?;
    lab::on(&machine, &format!("kill -KILL {old}"))?;
    until("a new API server is ready", || {
        ensure!(api_server()? != old, "the old one runs");
        MAIN.workload_kubectl(&["get", "--raw", "/readyz"])
    })?;
    workload.all("", "ConfigMap").create("meanwhile", json!({}))?;
    lab::fault(format!("thaw {store_machine}"))?;
    expires_within_the_hour(&workload.comes_to_record("thawed")?)?;

    say("the store is rebuilt under a lease that the API server still uses");
    lab::fault(format!("power off {store_machine}"))?;
    EVENTS.store.change(json!({"remediation": {"gracePeriod": "5s"}}))?;
    Kind::LAB_MACHINE.delete(&store_machine)?;
    EVENTS.store.comes_to_take_writes()?;
    expires_within_the_hour(&workload.comes_to_record("rebuilt")?)?;
    MAIN.has_overrides(&[])?;
    MAIN.control_plane_stays(&machine)
}

fn expires_within_the_hour(key: &str) -> Result<()> {
    let mut shard = Etcd::of(EVENTS.store)?;
    let answer = shard.ask(async |etcd| etcd.get(key, None).await)?;
    let lease = answer.kvs().first().with_context(|| format!("{key} is not in the shard"))?.lease();
    let left = shard.ask(async |etcd| etcd.lease_time_to_live(lease, None).await)?.ttl();
    ensure!((3000..=3661).contains(&left), "{key} has {left} s left");
    Ok(())
}
