//! A running cluster moves into a store, and back.

mod class;
mod external;
mod faults;
mod round_trip;
pub mod witnesses;

use capi_etcd::api::names::condition::MIGRATED;

use super::Scenario;
use crate::harness::{Folder, bucket_credentials, prelude::*};

pub const ALL: &[Scenario] = &[
    ("migrate", round_trip::run),
    ("migrate-external", external::run),
    ("migrate-class", class::run),
    ("migrate-faults", faults::adopt),
    ("migrate-back-faults", faults::leave),
];

/// Two rollouts of three machines, on a busy host.
const LIMIT_SECONDS: u64 = 1500;

/// It has no time limit of its own, since the command has one.
pub fn migrate(cluster: Store, words: &[&str]) -> Result<String> {
    let script = r#"exec clusterctl etcd migrate "$@" --timeout "$0" 2> >(tee >(cat >&2))"#;
    let mut command = std::process::Command::new("bash");
    let output = command.args(["-c", script, &format!("{LIMIT_SECONDS}s"), cluster.name]).args(words);
    let output = output.stderr(std::process::Stdio::inherit()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{}: {printed}", output.status);
    Ok(printed)
}

/// Waits until a migration could begin.
pub fn settles(cluster: Store) -> Result<()> {
    within(LIMIT_SECONDS, "the control plane is healthy and up to date", || {
        let object = Kind::CONTROL_PLANE.get(&cluster.control_plane())?;
        let (spec, status) = (&object["spec"], &object["status"]);
        ensure!(status["observedGeneration"] == object["metadata"]["generation"], "its status is stale");
        ensure!([&status["replicas"], &status["upToDateReplicas"]] == [&spec["replicas"]; 2], "it is changing");
        for kind in ["Initialized", "MachinesUpToDate", "ControlPlaneComponentsHealthy", "EtcdClusterHealthy"] {
            let is_asked = kind != "EtcdClusterHealthy" || etcd_of(&object)["external"].is_null();
            ensure!(!is_asked || object.condition(kind)["status"] == "True", "{}", object.condition(kind));
        }
        Ok(())
    })
}

fn etcd_of(control_plane: &Value) -> &Value {
    &control_plane["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]
}

fn control_plane(cluster: Store) -> Result<Value> {
    Kind::CONTROL_PLANE.get(&cluster.control_plane())
}

/// Returns a folder, and a `spec.backup` for it.
pub fn backups(cluster: Store) -> Result<(Folder, Value)> {
    let (folder, name) = (Folder::new(cluster.name)?, format!("{}-backup-credentials", cluster.name));
    objects::write_secret(&name, Value::from_iter(bucket_credentials()?))?;
    at_exit(move || match Kind::ETCD_CLUSTER.find(cluster.name)? {
        Some(_) => cluster.change(json!({"backup": null})),
        None => Ok(()),
    });
    let spec = json!({"url": folder.url, "credentialsSecretName": name});
    Ok((folder, spec))
}

/// The EtcdCluster of a flavor, and its machine template, for a Cluster that exists.
pub fn apply_store(cluster: Store, flavor: &str, spec: Value) -> Result<Store> {
    Manifest::flavor(cluster.name, flavor)?.etcd(spec).only(&["EtcdCluster", "LabMachineTemplate"]).apply()
}

/// Prints each stage on the way.
fn reaches(store: Store, words: &[&str]) -> Result<()> {
    let mut last = Value::Null;
    within(LIMIT_SECONDS, &format!("the migration says {words:?}"), || {
        let message = store.object()?.condition(MIGRATED)["message"].clone();
        if message != last {
            say(message.text());
            last = message;
        }
        store.says(MIGRATED, words).map(drop)
    })
}

/// On a control-plane machine, against its own member.
fn stacked_etcdctl(machine: &str, words: &str) -> Result<String> {
    let credentials = "--cacert etcd/ca.crt --cert etcd/healthcheck-client.crt --key etcd/healthcheck-client.key";
    lab::on(
        machine,
        &format!(
            "cd /etc/kubernetes/pki; /opt/lab/etcd/etcdctl --endpoints https://127.0.0.1:2379 {credentials} {words}"
        ),
    )
}

/// Checks what each API server was started with, and that it takes a write.
fn api_servers_use(cluster: Store, servers: &str, has_members: bool) -> Result<()> {
    for machine in cluster.control_plane_machines()? {
        let flags = lab::on(&machine, "grep -e --etcd-servers= /etc/kubernetes/manifests/kube-apiserver.yaml")?;
        ensure!(flags == format!("- --etcd-servers={servers}"), "{machine} has {flags}");
        let pods = lab::on(&machine, "ls /etc/kubernetes/manifests")?;
        ensure!(pods.contains("etcd.yaml") == has_members, "{machine} has the static Pods {pods}");
        until(&format!("{machine} takes a write"), || cluster.api_server_writes(&machine))?;
    }
    Kind::SECRET.absent(&secret::bridge(cluster.name))
}
