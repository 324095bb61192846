//! What a real provider does to a new store: it is slow, it fails, and its addresses mislead.

use std::net::IpAddr;

use crate::harness::{prelude::*, x509};

const MANAGER: &str = "10.77.0.2:2382";
const CAUSE: &str = "the image is still being imported";

/// Hosts that take longer than `joinTimeout`, on an image with no curl.
pub fn slow() -> Result<()> {
    let store = Manifest::flavor("slow", "proxy")?
        .without_booting_the_control_plane()
        .machines(json!({"stuckBecause": CAUSE}))
        .etcd(json!({
            "remediation": {"joinTimeout": "10s"},
            "machineTemplate": {"preEtcdCommands": ["rm /usr/bin/curl"]},
        }))
        .apply()?;
    store.comes_to_say(condition::PROGRESSING, &["WaitingForMachine", "its LabMachine says: Stuck", CAUSE])?;
    let machines = until("there are three Machines", || <[_; 3]>::try_from(store.machines()?).ok().context("not yet"))?;
    stays(15, "no machine is given up", || store.keeps(&machines))?;

    store.change(json!({"remediation": {"joinTimeout": "10m"}}))?;
    let version = lab::setting("LAB_KUBERNETES_VERSION")?;
    for machine in &machines {
        let given = &Kind::MACHINE.get(machine)?["spec"]["version"];
        ensure!(*given == version, "{machine} has the version {given}, and the control plane {version}");
        Kind::LAB_MACHINE.patch(machine, json!({"spec": {"stuckBecause": null}}))?;
    }
    store.comes_to_say(condition::AVAILABLE, &["=True"])?;
    let flags = lab::on(&machines[0], "tr '\\0' ' ' </proc/$(systemctl show -P MainPID etcd)/cmdline")?;
    ensure!(flags.contains(" --watch-progress-notify-interval=5s "), "etcd runs as {flags}");
    store.keeps(&machines)
}

pub fn addresses() -> Result<()> {
    for bad in [json!({"network": {"cidrs": ["10.77.0.0"]}}), json!({"certificates": {"extraSANs": ["https://a:1"]}})] {
        refused(Manifest::standalone("decoys")?.etcd(bad).dry_run(), &["such as"])?;
    }
    let manifest = Manifest::standalone("decoys")?.machines(json!({"reports": "Decoy", "ipFamily": "DualStack"}));
    let store = manifest.etcd(json!({"certificates": {"extraSANs": ["Extra.Example.com.", "192.0.2.7"]}})).create()?;
    let (machines, ids) = (store.machines()?, store.member_ids()?);
    // The decoy is the only other IPv4 address that the provider reports.
    store.members_match_machines()?;
    let address = all_go_by(store, |address| !address.to_string().starts_with("10.99."))?;
    let names = x509::names_served_at(address)?;
    ensure!(names.contains("DNS:extra.example.com") && names.contains("IP Address:192.0.2.7"), "{names}");

    let load = Load::planned(store)?;
    store.change(json!({"network": {"cidrs": ["10.99.0.0/16"]}}))?;
    store.comes_to_say(condition::PROGRESSING, &["AddressOutsideCIDRs", "not all other members reach"])?;
    store.change(json!({"network": {"cidrs": ["fd77::/64"]}}))?;
    store.converges()?;
    all_go_by(store, |address| address.is_ipv6())?;
    load.finish()?;
    store.keeps_members(&ids)?;
    store.keeps(&machines)?;
    Kind::CLUSTER.delete(store.name)?;
    store.vanishes()?;

    // No address that the provider reports leads anywhere.
    lab::fault(format!("manager start --manager-address={MANAGER}"))?;
    let store = Manifest::standalone("misplaced")?.machines(json!({"reports": "Wrong"})).create()?;
    all_go_by(store, |address| address.to_string().starts_with("10.77."))?;
    store.members_match_machines()
}

/// Returns one of the addresses.
fn all_go_by(store: Store, is_right: impl Fn(IpAddr) -> bool) -> Result<IpAddr> {
    let addresses = store.members()?.into_iter().map(|member| Ok(member.address.context("no address")?.parse()?));
    let addresses: Vec<IpAddr> = addresses.collect::<Result<_>>()?;
    ensure!(
        addresses.len() == 3 && addresses.iter().all(|address| is_right(*address)),
        "the members are at {addresses:?}"
    );
    Ok(addresses[0])
}

/// One member of each architecture, from the files of `make release`, on a kernel of its own.
pub fn qemu() -> Result<()> {
    let release = lab::folder()?.with_file_name("tools").join("guests/release/SHA256SUMS");
    lab::fault(format!("manager start --agent-checksums={}", release.display()))?;
    for (name, arch) in [("on-amd64", "amd64"), ("on-arm64", "arm64")] {
        let spec = json!({"replicas": 1, "etcd": {"binaries": {"directory": "/opt/etcd"}}});
        let store = Manifest::standalone(name)?.machines(json!({"emulated": arch})).etcd(spec).apply()?;
        within(600, &format!("{name} has converged"), || store.is_converged())?;
        let mut etcd = Etcd::of(store)?;
        etcd.put("arch", arch)?;
        ensure!(etcd.get("arch")?.as_deref() == Some(arch), "the write is not there");
        Kind::CLUSTER.delete(name)?;
        store.vanishes()?;
    }
    Ok(())
}
