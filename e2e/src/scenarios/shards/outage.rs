//! The events store of the shipped template is destroyed and rebuilt, and the cluster carries on.

use std::collections::BTreeSet;

use capi_etcd::protocol::COMPACTION_KEY;

use super::{COMPACTION_INTERVAL, events_cluster, lives_in, only_machine};
use crate::{
    harness::{Shard, Workload, prelude::*},
    scenarios::operations::grace,
};

const MAIN: Store = Store { name: "outage" };
const EVENTS: Shard = Shard::new(MAIN.name, &["events"], "outage-events");
const COMPACTION_SECONDS: u64 = 3;
const COMPACTIONS: usize = 3;

pub fn run() -> Result<()> {
    events_cluster(MAIN.name)?.api_server_argument(COMPACTION_INTERVAL, &format!("{COMPACTION_SECONDS}s")).apply()?;
    let (machine, workload) = (MAIN.first_control_plane_machine()?, Workload::of(MAIN)?);
    let mut pods = 0;
    let mut create_pod = || {
        pods += 1;
        let spec = json!({"containers": [{"name": "main", "image": "lab.internal/programs"}]});
        workload.all("", "Pod").create(&format!("pod-{pods}"), json!({"spec": spec})).map(drop)
    };
    until("pods can be created", &mut create_pod)?;
    let pod = until("the API server's Pod is ready", ready_api_server)?;
    let mut carries_on = || {
        let (now, id) = (ready_api_server()?, "/status/containerStatuses/0/containerID");
        ensure!(now.pointer(id) == pod.pointer(id), "the API server has restarted: {}", now["status"]);
        create_pod()
    };
    let old_event = workload.comes_to_record("before")?;
    lives_in(&old_event, EVENTS.store, MAIN)?;
    // An API server panics over a missing key only if it has seen that key.
    compacts(1, &mut carries_on)?;
    EVENTS.store.converges()?;

    let (before, lost) = (EVENTS.store.baseline()?, only_machine(EVENTS.store)?);
    lab::fault(format!("power off {lost}"))?;
    until("the API server's own /readyz fails", || refused(raw("/readyz"), &["[-]etcd-override-0 failed"]))?;
    stays(COMPACTION_SECONDS * COMPACTIONS as u64, "it stays ready, and takes pods", &mut carries_on)?;
    probes_pass_and_check_the_main_store(&pod)?;

    EVENTS.store.change(grace("5s"))?;
    Kind::LAB_MACHINE.delete(&lost)?;
    EVENTS.store.comes_to_take_writes()?;
    EVENTS.store.change(grace("5m"))?;
    before.gives_way()?;
    EVENTS.store.holds(&old_event, None)?;
    lives_in(&workload.comes_to_record("after")?, EVENTS.store, MAIN)?;
    compacts(COMPACTIONS, &mut carries_on)?;

    let panics = lab::on(&machine, "sed -nE '/panic: |Observed a panic/p' /var/log/pods/*_kube-apiserver-*/*/*.log")?;
    ensure!(panics.is_empty(), "the API server has panicked: {panics}");
    EVENTS.becomes_ready()?;
    MAIN.control_plane_stays(&machine)
}

fn raw(path: &str) -> Result<String> {
    MAIN.workload_kubectl(&["get", "--raw", path])
}

fn ready_api_server() -> Result<Value> {
    let words = ["get", "pods", "--namespace=kube-system", "--selector=component=kube-apiserver", "--output=json"];
    let pod = serde_json::from_str::<Value>(&MAIN.workload_kubectl(&words)?)?["items"][0].clone();
    ensure!(pod.condition("Ready")["status"] == "True", "the API server is not ready: {}", pod["status"]);
    Ok(pod)
}

/// The kubelet would take 80 s to act on a failing liveness probe, so the probes are also made here.
fn probes_pass_and_check_the_main_store(pod: &Value) -> Result<()> {
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = pod["spec"]["containers"][0][probe]["httpGet"]["path"].text();
        let checks = raw(&format!("{path}&verbose")).context(probe)?;
        ensure!(checks.contains("[+]etcd ok"), "the {probe} leaves out the main store: {checks}");
    }
    Ok(())
}

/// Waits until the API server has compacted the events store that often, checking all the while.
fn compacts(times: usize, check: &mut impl FnMut() -> Result<()>) -> Result<()> {
    let (mut etcd, mut marks) = (Etcd::of(EVENTS.store)?, BTreeSet::new());
    until(&format!("the events store has been compacted {times} more times"), || {
        if let Err(error) = check() {
            return Ok(Err(error));
        }
        marks.extend(etcd.get(COMPACTION_KEY)?);
        ensure!(marks.len() > times, "{COMPACTION_KEY} has been {marks:?}");
        Ok(Ok(()))
    })?
}
