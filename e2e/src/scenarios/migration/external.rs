//! From an etcd that its user runs, as Git would ask for it: called off once, and then to a store with a DNS name.

use capi_etcd::domain::{ports, url_at};

use super::{api_servers_use, apply_store, control_plane, etcd_of, reaches, settles, witnesses::Witnesses};
use crate::harness::{manifest::kubectl, prelude::*};

const CLUSTER: Store = Store { name: "lodger" };
const CONNECTION: &str = "lodger-old-etcd";

pub fn run() -> Result<()> {
    // The last series, with a CA of its own whose key the migration never sees.
    let old = Manifest::standalone("landlord")?.etcd(json!({"replicas": 1, "version": "v3.5.36"})).create()?;
    let url = url_at(old.first_machine()?.1, ports::CLIENT);
    let part = |key| objects::read_secret(&secret::connection(old.name), key);
    let (ca, certificate, key) = (part("ca.crt")?, part("tls.crt")?, part("tls.key")?);
    objects::write_secret(&secret::control_plane_ca(CLUSTER.name), json!({"tls.crt": ca}))?;
    objects::write_secret(
        &secret::control_plane_client(CLUSTER.name),
        json!({"tls.crt": certificate, "tls.key": key}),
    )?;
    let wiring = json!({"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": {"endpoints": [url]}}}}});
    let git = Manifest::control_plane(CLUSTER.name)?.merge("KubeadmControlPlane", "-control-plane", wiring);
    git.only(&["Cluster", "LabCluster", "LabMachineTemplate", "KubeadmControlPlane"]).apply()?;
    CLUSTER.control_plane_comes_up()?;
    settles(CLUSTER)?;
    let before = control_plane(CLUSTER)?;

    let adopt = json!({"adopt": {"from": "External", "connectionSecretName": CONNECTION}});
    apply_store(CLUSTER, "default", json!({"replicas": 1, "withoutBackups": true, "adopt": adopt["adopt"]}))?;
    reaches(CLUSTER, &["CannotMigrate", CONNECTION, "does not exist"])?;
    // As a file from Windows would have it.
    let connect = |url: &str| {
        let ca = format!("\u{feff}{}", ca.replace('\n', "\r\n"));
        objects::write_secret(
            CONNECTION,
            json!({"endpoints": format!("{url}/\r\n"), "ca.crt": ca, "tls.crt": certificate, "tls.key": key}),
        )
    };
    connect("https://etcd.elsewhere.invalid:2379")?;
    reaches(CLUSTER, &["CannotMigrate", "may be another etcd"])?;
    ensure!(CLUSTER.machines()?.is_empty(), "machines were made for a migration that is refused");
    let witnesses = Witnesses::start(CLUSTER)?;
    connect(&url)?;

    say("Git puts the old object back");
    reaches(CLUSTER, &["Bridging", "has not joined yet"])?;
    let mut reverted = control_plane(CLUSTER)?;
    (reverted["spec"], reverted["metadata"]["annotations"]) =
        (before["spec"].clone(), before["metadata"]["annotations"].clone());
    reverted["metadata"]["resourceVersion"] = Value::Null;
    refused(kubectl(&["replace"], &[reverted]), &["could not reach etcd without", "install-bridge.sh"])?;

    Etcd::of(old)?.put("/other-application/key", "value")?;
    reaches(CLUSTER, &["MigrationStopped", "/other-application/"])?;
    CLUSTER.change(json!({"adopt": null}))?;
    reaches(CLUSTER, &["Undoing"])?;
    within(600, "the migration is undone", || CLUSTER.says(condition::PROGRESSING, &["ControlPlaneInitialized"]))?;
    let now = control_plane(CLUSTER)?;
    ensure!(
        now["spec"] == before["spec"] && now["metadata"]["annotations"] == before["metadata"]["annotations"],
        "{now}"
    );
    ensure!(CLUSTER.machines()?.is_empty() && CLUSTER.status()?["endpoints"].is_null(), "the copy is left");
    api_servers_use(CLUSTER, &url, false)?;
    witnesses.finish()?;

    settles(CLUSTER)?;
    let witnesses = Witnesses::start(CLUSTER)?;
    CLUSTER.change(adopt)?;
    reaches(CLUSTER, &["=True Adopted"])?;
    witnesses.finish_unnoticed()?;
    CLUSTER.converges()?;
    let ours = aws::Site::of(CLUSTER)?.url();
    api_servers_use(CLUSTER, &ours, false)?;
    let now = control_plane(CLUSTER)?;
    ensure!(
        now["metadata"]["uid"] == before["metadata"]["uid"] && etcd_of(&now)["external"]["endpoints"] == json!([ours]),
        "{now}"
    );
    refused(git.only(&["KubeadmControlPlane"]).apply(), &["could not reach etcd without", &ours])?;
    CLUSTER.holds("/other-application/key", Some("value"))?;
    ensure!(objects::read_secret("lodger-etcd-before-adoption", "tls.crt")? == ca, "the old CA is not kept");

    let mut old_etcd = Etcd::through(old, &url)?;
    ensure!(old_etcd.get("/registry/namespaces/default")?.is_some(), "the old etcd is not whole");
    refused(old_etcd.put("any", "thing"), &["corrupt cluster"])?;
    lab::on(&old.first_machine()?.0, "etcdctl alarm disarm")?;
    old_etcd.put("any", "thing")
}
