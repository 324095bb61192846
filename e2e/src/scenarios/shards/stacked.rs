//! A running cluster on stacked etcd gets an events store, under the CA that it already has.

use crate::harness::{Shard, Workload, prelude::*};

const CLUSTER: Store = Store { name: "grafted" };
const EVENTS: Shard = Shard::new(CLUSTER.name, &["events"], "grafted-events");
const CUSTOM: Shard = Shard { name: "grafted-reports", resources: &["reports.example.com"], ..EVENTS };

pub fn run() -> Result<()> {
    Manifest::flavor(CLUSTER.name, "stacked")?.apply()?;
    let workload = Workload::of(CLUSTER)?;
    let (first, ca) = (CLUSTER.first_control_plane_machine()?, ca_data()?);

    EVENTS.apply()?;
    EVENTS.store_manifest()?.create()?;
    let message = EVENTS.comes_to_say("OverridesDiffer", &[])?;
    CUSTOM.apply()?;
    CUSTOM.comes_to_say("NeedsMainStore", &[])?;
    CLUSTER.control_plane_stays(&first)?;
    CLUSTER.has_overrides(&[]).context("Verify writes nothing")?;

    run_command_in(&message)?;
    EVENTS.comes_to_say("RollingControlPlane", &[])?;
    CLUSTER.has_overrides(&[&format!("/events#{}", aws::Site::of(EVENTS.store)?.url())])?;
    let second = CLUSTER.control_plane_replaces(&first)?;
    EVENTS.becomes_ready()?;
    let probes = lab::on(&second, "grep -c exclude=etcd-override-0 /etc/kubernetes/manifests/kube-apiserver.yaml")?;
    ensure!(probes == "3", "{probes} of the API server's probes leave the shard out");
    let key = workload.comes_to_record("witness")?;
    ensure!(Etcd::of(EVENTS.store)?.get(&key)?.is_some(), "{key} is not in the shard");
    ensure!(stacked_etcd_holds(&second, "/registry/namespaces/default")?, "the search finds nothing at all");
    ensure!(!stacked_etcd_holds(&second, &key)?, "{key} is in the stacked etcd");

    EVENTS.delete()?;
    run_command_in(&EVENTS.comes_to_say("StillInUse", &["run: "])?)?;
    CLUSTER.has_overrides(&[])?;
    stays(3, "the shard waits for the machine that uses it", || EVENTS.says("StillInUse", &[]).map(drop))?;

    ensure!(ca_data()? == ca, "the control plane's CA has changed");
    Kind::SECRET.absent(&secret::control_plane_client(CLUSTER.name))?;
    let untouchable = [secret::control_plane_ca(CLUSTER.name), CLUSTER.control_plane()];
    let mut writes = manager_writes()?;
    writes.retain(|write| write.split(['/', '?']).any(|part| untouchable.iter().any(|name| name == part)));
    ensure!(writes.is_empty(), "{writes:#?}");
    Ok(())
}

fn ca_data() -> Result<Value> {
    Ok(Kind::SECRET.get(&secret::control_plane_ca(CLUSTER.name))?["data"].clone())
}

fn run_command_in(message: &str) -> Result<()> {
    let (_, command) = message.split_once("run: ").context("the message holds no command")?;
    say(command);
    lab::host(&["sh", "-ec", command]).map(drop)
}

fn stacked_etcd_holds(machine: &str, key: &str) -> Result<bool> {
    let credentials = "--cacert etcd/ca.crt --cert apiserver-etcd-client.crt --key apiserver-etcd-client.key";
    let get = format!("/opt/lab/etcd/etcdctl --endpoints https://127.0.0.1:2379 {credentials} get --keys-only {key}");
    Ok(lab::on(machine, &format!("cd /etc/kubernetes/pki; {get}"))? == key)
}
