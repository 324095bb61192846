//! The gate in front of KubeadmControlPlane opens only when that is safe.

use crate::harness::prelude::*;

pub fn run() -> Result<()> {
    // First, so that its control plane boots while the others are checked.
    let applied = miswired("apply", "Apply")?;
    let store = applied.create()?;
    is_wired(store)?;
    verify_holds_the_gate()?;
    stacked_etcd_is_left_alone()?;

    store.control_plane_comes_up()?;
    store.annotate(annotation::FORCE_DELETE, "true")?;
    Kind::ETCD_CLUSTER.delete(store.name)?;
    store.vanishes()?;
    applied.only(&["EtcdCluster"]).apply()?;
    store.comes_to_say(condition::PROGRESSING, &["=False ControlPlaneInitialized"])?;
    stays(3, "an initialised Cluster gets no empty store", || store.keeps(&[]))
}

fn miswired(name: &'static str, wiring: &str) -> Result<Manifest> {
    let elsewhere = format!("https://elsewhere.{}:2379", lab::setting("LAB_DNS_ZONE")?);
    let etcd = json!({"etcd": {"external": {"endpoints": [elsewhere]}}});
    let spec = json!({"kubeadmConfigSpec": {"clusterConfiguration": etcd}});
    Ok(Manifest::control_plane(name)?.etcd(json!({"replicas": 1, "controlPlaneWiring": wiring})).merge(
        "KubeadmControlPlane",
        "-control-plane",
        spec,
    ))
}

fn etcd_settings(store: Store) -> Result<Value> {
    let control_plane = Kind::CONTROL_PLANE.get(&store.control_plane())?;
    Ok(control_plane["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"].clone())
}

fn is_wired(store: Store) -> Result<()> {
    store.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=True Wired"])?;
    let settings = etcd_settings(store)?;
    ensure!(settings["external"]["endpoints"] == json!([aws::Site::of(store)?.url()]), "{settings}");
    until("the gate is open", || store.control_plane_machines()?.pop().context("no Machine yet"))?;
    Ok(())
}

fn verify_holds_the_gate() -> Result<()> {
    let store = miswired("verify", "Verify")?.without_booting_the_control_plane().apply()?;
    let before = etcd_settings(store)?;
    until("the store serves", || Etcd::of(store)?.get("any"))?;
    let message = store.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=False EndpointsDiffer"])?;
    stays(3, "Verify holds the gate and writes nothing", || {
        Kind::SECRET.absent(&secret::control_plane_client(store.name))?;
        ensure!(store.control_plane_machines()?.is_empty(), "there is a control-plane Machine");
        ensure!(etcd_settings(store)? == before, "it is now {}", etcd_settings(store)?);
        Ok(())
    })?;
    let (_, patch) = message.split_once("run: ").context("the message holds no command")?;
    lab::host(&["sh", "-ec", patch])?;
    is_wired(store)
}

fn stacked_etcd_is_left_alone() -> Result<()> {
    let store = Manifest::flavor("stacked", "stacked")?.without_booting_the_control_plane().apply()?;
    let own_ca = secret::control_plane_ca(store.name);
    let ca = until("the control plane has made its own CA", || Identity::in_secret(&own_ca))?;
    let before = etcd_settings(store)?;
    Manifest::control_plane(store.name)?
        .without_booting_the_control_plane()
        .etcd(json!({"controlPlaneWiring": "Apply"}))
        .only(&["EtcdCluster", "LabMachineTemplate"])
        .apply()?;
    store.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=False StackedEtcd"])?;
    stays(3, "a stacked control plane is untouched", || {
        ensure!(etcd_settings(store)? == before, "it is now {}", etcd_settings(store)?);
        let now = Identity::in_secret(&own_ca)?;
        ensure!(now.certificate == ca.certificate && now.key == ca.key, "its CA has changed");
        let mut writes = manager_writes()?;
        writes.retain(|write| write.contains(&store.control_plane()));
        ensure!(writes.is_empty(), "{writes:#?}");
        store.keeps(&[])
    })
}
