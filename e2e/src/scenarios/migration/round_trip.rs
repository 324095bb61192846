//! One machine, with encrypted Secrets and an Events override: adopted with one command, used, and given back.

use super::{
    api_servers_use, backups, control_plane, etcd_of, migrate, reaches, settles, stacked_etcdctl, witnesses::Witnesses,
};
use crate::harness::{Proxy, Restore, Shard, Workload, prelude::*};

const CLUSTER: Store = Store { name: "settled" };
const EVENTS: Shard = Shard::new(CLUSTER.name, &["events"], "settled-events");

pub fn run() -> Result<()> {
    let earlier = json!({"version": lab::setting("LAB_EARLIER_KUBERNETES_VERSION")?});
    let manifest = Manifest::flavor(CLUSTER.name, "stacked")?.merge("KubeadmControlPlane", "-control-plane", earlier);
    manifest.encrypting_secrets().apply()?;
    let workload = Workload::of(CLUSTER)?;
    EVENTS.apply()?;
    EVENTS.store_manifest()?.etcd(json!({"replicas": 1, "controlPlaneWiring": "Apply"})).create()?;
    within(600, "the shard is in use", || EVENTS.says("Ready", &[]))?;
    settles(CLUSTER)?;
    CLUSTER.workload_kubectl(&["create", "secret", "generic", "password", "--from-literal=word=hunter2"])?;
    let is_whole = |event: &str| {
        let word = CLUSTER.workload_kubectl(&["get", "secret", "password", "-o=jsonpath={.data.word}"])?;
        ensure!(word == "aHVudGVyMg==", "the Secret has {word}");
        let key = workload.comes_to_record(event)?;
        ensure!(Etcd::of(EVENTS.store)?.get(&key)?.is_some(), "{key} is not in the shard");
        EVENTS.becomes_ready()
    };
    let etcd_ca = || objects::read_secret(&secret::control_plane_ca(CLUSTER.name), "tls.crt");
    let ca = etcd_ca()?;

    adopt()?;
    is_whole("adopted")?;
    let stored = Etcd::of(CLUSTER)?.get("/registry/secrets/default/password")?.unwrap_or_default();
    ensure!(stored.starts_with("k8s:enc:secretbox"), "the Secret is not encrypted in the store");
    is_ordinary()?;

    give_back()?;
    is_whole("back")?;
    ensure!(etcd_ca()? == ca, "the etcd CA has changed");
    Ok(())
}

fn adopt() -> Result<()> {
    let ((folder, backup), before) = (backups(CLUSTER)?, control_plane(CLUSTER)?);
    refused(migrate(CLUSTER, &[]), &["exit status: 7", "FAIL", "--without-backups"])?;
    refused(migrate(CLUSTER, &["--to", "stacked"]), &["no EtcdCluster to leave"])?;
    let flags = ["--backup-url", backup["url"].text(), "--backup-secret", backup["credentialsSecretName"].text()];
    refused(migrate(CLUSTER, &[&flags[..], &["--etcd-version=v3.5.36"]].concat()), &["newer than v3.5.36"])?;
    let printed = migrate(CLUSTER, &[&flags[..], &["--dry-run"]].concat())?;
    say(&printed);
    let wanted = [
        "the old etcd: 3.6",
        "routes:",
        "the manager's rights:",
        "rolled 2 times",
        "cannot be called off",
        "set clusterConfiguration.etcd",
    ];
    ensure!(wanted.iter().all(|words| printed.contains(words)), "{printed}");
    Kind::ETCD_CLUSTER.absent(CLUSTER.name)?;
    ensure!(control_plane(CLUSTER)?["spec"] == before["spec"], "a dry run has changed the control plane");

    let witnesses = Witnesses::start(CLUSTER)?;
    std::thread::scope(|threads| {
        let command = threads.spawn(|| migrate(CLUSTER, &flags));
        reaches(CLUSTER, &["Bridging"])?;
        ensure!(!folder.backups()?.is_empty(), "no backup came first");
        let old = within(600, "a machine with a bridge is held", || {
            CLUSTER.says(condition::MIGRATED, &["RollingControlPlane"])?;
            CLUSTER.control_plane_machines()?.into_iter().find(|name| has_member(name)).context("none")
        })?;
        hold_machine(&old)?;
        within(600, "it is replaced", || Kind::MACHINE.get(&old)?.is_deleting().then_some(()).context("not yet"))?;
        lab::fault(format!("power off {old}"))?;
        lab::fault(format!("power on {old}"))?;
        until("the old store is whole after a reboot", || {
            ensure!(
                !stacked_etcdctl(&old, "get --keys-only /registry/namespaces/default")?.is_empty(),
                "it lacks a key"
            );
            Ok(())
        })?;
        for write in ["put any thing", "del /registry/namespaces/default"] {
            refused(stacked_etcdctl(&old, write), &["corrupt cluster"])?;
        }
        release_machine(&old)?;
        command.join().expect("the command does not panic").map(say)
    })?;
    witnesses.finish_unnoticed()?;
    CLUSTER.converges()?;
    api_servers_use(CLUSTER, Proxy::URL, false)?;
    let after = control_plane(CLUSTER)?;
    ensure!(after["metadata"]["uid"] != before["metadata"]["uid"] && etcd_of(&after)["local"].is_null(), "{after}");
    refused(migrate(CLUSTER, &["--cancel"]), &["the switch has been made"])
}

fn has_member(machine: &str) -> bool {
    lab::on(machine, "test -e /etc/kubernetes/manifests/etcd.yaml").is_ok()
}

/// An upgrade, a restore and a scale-up.
fn is_ordinary() -> Result<()> {
    let (old, next) = (CLUSTER.first_control_plane_machine()?, lab::setting("LAB_KUBERNETES_VERSION")?);
    let runs = || anyhow::Ok(CLUSTER.workload_kubectl(&["get", "--raw", "/version"])?.contains(&format!("\"{next}\"")));
    ensure!(!runs()?, "it runs {next} already");
    Kind::CONTROL_PLANE.patch(&CLUSTER.control_plane(), json!({"spec": {"version": next}}))?;
    CLUSTER.control_plane_replaces(&old)?;
    ensure!(runs()?, "it does not run {next}");
    settles(CLUSTER)?;

    lab::cli(&["snapshot", "save", CLUSTER.name])?;
    CLUSTER.workload_kubectl(&["create", "configmap", "too-late"])?;
    Restore::start(CLUSTER, "back", "latest")?.succeeds()?;
    until("the restore has undone the last write", || {
        refused(CLUSTER.workload_kubectl(&["get", "configmap", "too-late"]), &["not found"])
    })?;
    CLUSTER.control_plane_grows()?;
    refused(migrate(CLUSTER, &["--to", "stacked"]), &["needs an odd number"])?;
    Kind::CONTROL_PLANE.patch(&CLUSTER.control_plane(), json!({"spec": {"replicas": 1}}))?;
    settles(CLUSTER)?;
    CLUSTER.converges()
}

fn give_back() -> Result<()> {
    let witnesses = Witnesses::start(CLUSTER)?;
    say(migrate(CLUSTER, &["--to", "stacked"])?);
    witnesses.finish_unnoticed()?;
    api_servers_use(CLUSTER, "https://127.0.0.1:2379", true)?;
    settles(CLUSTER)?;
    let member = CLUSTER.machines()?.remove(0);
    refused(lab::on(&member, "etcdctl put any thing"), &["corrupt cluster"])?;
    ensure!(!lab::on(&member, "ls /var/lib/etcd")?.contains("landing"), "the landing is left");
    Kind::ETCD_CLUSTER.delete(CLUSTER.name)?;
    CLUSTER.vanishes()?;
    say("Git still has the EtcdCluster that adopted it");
    super::apply_store(CLUSTER, "proxy", json!({"withoutBackups": true, "adopt": {"from": "Stacked"}}))?;
    reaches(CLUSTER, &["CannotMigrate", "was given back"])?;
    CLUSTER.api_server_writes(&CLUSTER.first_control_plane_machine()?)
}
