//! A Cluster that refers to an RKE2ControlPlane gets RKE2's datastore Secret. RKE2 itself is not there.

use crate::harness::{prelude::*, x509};

pub fn run() -> Result<()> {
    let proxied = rke2_cluster("rke2-proxy", "proxy")?;
    let store = rke2_cluster("rke2", "default")?;
    let name = secret::rke2_datastore(store.name);
    // RKE2 makes a CA of its own under this name.
    objects::write_secret(&secret::control_plane_ca(store.name), json!({"tls.crt": "theirs"}))?;

    proxied.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=False ProxyUnsupported"])?;
    within(300, "the Secret is published", || Kind::SECRET.get(&name))?;
    // One try, at once.
    let first = read_with(&name).context("the gate opened early")?;
    store.converges()?;
    ensure!(read_with(&name)? == first, "a certificate that is not due was replaced");
    Kind::SECRET.absent(&secret::control_plane_client(store.name))?;
    ensure!(
        objects::read_secret(&secret::control_plane_ca(store.name), "tls.crt")? == "theirs",
        "RKE2's CA has changed"
    );
    proxied.keeps(&[])?;
    Kind::SECRET.absent(&secret::rke2_datastore(proxied.name))?;

    store.annotate(annotation::ROTATE_CA, "1")?;
    store.converges_with("the CAs are rotated", || {
        ensure!(store.event_reasons()?.contains("RotatedCA"), "{}", store.status()?);
        Ok(())
    })?;
    let (cas, second) = (objects::read_secret(&name, "ca.pem")?, until("the Secret works", || read_with(&name))?);
    ensure!(x509::count(&cas) == 1 && !x509::is_signed_by(&first, &cas)?, "the old CA is still trusted");
    ensure!(x509::is_signed_by(&second, &cas)?, "the new CA has not signed the certificate");
    Ok(())
}

fn rke2_cluster(name: &'static str, flavor: &str) -> Result<Store> {
    let of_kind = |kind: &str| json!({"controlPlaneRef": {"kind": kind}});
    let manifest =
        Manifest::flavor(name, flavor)?.etcd(json!({"replicas": 1})).merge("Cluster", "", of_kind("RKE2ControlPlane"));
    let store = manifest.only(&["Cluster", "LabCluster", "LabMachineTemplate", "EtcdCluster"]).apply()?;
    // Cluster API cannot delete a Cluster that refers to a kind which is not installed.
    at_exit(move || Kind::CLUSTER.patch(name, json!({"spec": of_kind("KubeadmControlPlane")})));
    Ok(store)
}

/// Reads from the store with the keys that RKE2 takes, and returns the client certificate.
fn read_with(secret: &str) -> Result<String> {
    let part = |key| objects::read_secret(secret, key);
    let identity = Identity { certificate: part("cert.pem")?, key: part("key.pem")? };
    Etcd::connect(&part("endpoint")?, &part("ca.pem")?, &identity)?.get("any")?;
    Ok(identity.certificate)
}
