//! A store that is let go serves on, has its certificates renewed as the manual says, and is taken back.

use capi_etcd::{
    api::names::{FINALIZER, PRE_TERMINATE_HOOK},
    domain::ports,
};
use jiff::{SignedDuration, Timestamp};

use crate::harness::{prelude::*, runbook, x509};

/// Longer than the provider's year, which tells a renewed certificate from the one before.
const DAYS: i64 = 800;

pub fn run() -> Result<()> {
    let manifest = Manifest::control_plane("orphan")?;
    let store = manifest.create()?;
    let etcd_cluster = manifest.only(&["EtcdCluster"]);
    // Only an EtcdCluster removes the balancer and the DNS name.
    at_exit(move || take_back(store, &etcd_cluster));
    store.control_plane_comes_up()?;
    let (machines, members, site) = (store.machines()?, store.member_ids()?, aws::Site::of(store)?);
    let (secrets, resources) = (Kind::SECRET.names(&store.selector())?, site.resources()?);
    let load = Load::tolerant(store)?;

    runbook::run(store, "orphan", &[])?;
    Kind::ETCD_CLUSTER.absent(store.name)?;
    stays(5, "all of the store is there, and nothing holds it", || {
        store.keeps(&machines)?;
        ensure!(Kind::LAB_MACHINE.names(&store.selector())? == machines, "an InfraMachine is gone");
        let left = Kind::SECRET.list(&store.selector())?;
        let names: Vec<_> = left.iter().map(Json::name).collect();
        ensure!(names == secrets, "the Secrets are {names:?}, not {secrets:?}");
        ensure!(site.resources()? == resources, "AWS has {:?}, not {resources:?}", site.resources()?);
        site.leads_to(&machines)?;
        left.iter().chain(&Kind::MACHINE.list(&store.selector())?).try_for_each(is_free)
    })?;

    lab::fault("manager stop")?;
    let lab = std::path::absolute("e2e/lab")?;
    let on = format!(r#"() {{ '{}' exec "$1" bash -euc "$(cat)"; }}"#, lab.display());
    let days = DAYS.to_string();
    runbook::run(store, "renew-by-hand", &[("CLUSTER", store.name), ("DAYS", &days), ("BASH_FUNC_on%%", &on)])?;
    // An agent looks at the files every second.
    stays(3, "the agents run, and leave the new certificates in force", || {
        machines.iter().try_for_each(|machine| has_new_certificates(machine))
    })?;
    for name in [secret::connection(store.name), secret::control_plane_client(store.name)] {
        is_renewed(&name, &objects::read_secret(&name, "tls.crt")?)?;
    }
    for machine in store.control_plane_machines()? {
        is_renewed(&machine, &lab::on(&machine, "cat /etc/kubernetes/pki/apiserver-etcd-client.crt")?)?;
    }
    until("a client gets in with the renewed Secret", || Etcd::of(store)?.put("renewed", "by hand"))?;
    // Only a new connection shows that the peers accept each other's new certificates.
    lab::on(&machines[0], "systemctl restart etcd")?;
    until("every member serves its renewed admin", || store.every_member_serves())?;
    load.gets_through()?;

    take_back(store, &manifest.only(&["EtcdCluster"]))?;
    store.converges()?;
    store.keeps(&machines)?;
    store.keeps_members(&members)?;
    load.loses_nothing()?;

    store.change(json!({"deletionPolicy": "Orphan"}))?;
    let foreground = ["kubectl", "delete", "etcdcluster", store.name, "--cascade=foreground", "--dry-run=server"];
    refused(lab::host(&foreground), &["--cascade=background"])?;
    start_deleting_cluster(store.name)?;
    store.comes_to_say(condition::PROGRESSING, &["DeletionRefused", "set deletionPolicy to Delete"])?;
    store.every_member_serves()?;
    store.change(json!({"deletionPolicy": "Delete"}))?;
    store.vanishes()
}

fn is_free(object: &Value) -> Result<()> {
    let metadata = &object["metadata"];
    let is_held = metadata["ownerReferences"].items().iter().any(|owner| owner["kind"] == "EtcdCluster")
        || metadata["finalizers"].items().iter().any(|finalizer| finalizer == FINALIZER)
        || !metadata["annotations"][PRE_TERMINATE_HOOK].is_null();
    ensure!(!is_held && !object.is_deleting(), "{metadata}");
    Ok(())
}

fn is_renewed(what: &str, certificate: &str) -> Result<()> {
    let expiry = x509::expiry(certificate).with_context(|| what.to_owned())?;
    ensure!(expiry > Timestamp::now() + SignedDuration::from_hours(24 * (DAYS - 1)), "{what} expires at {expiry}");
    Ok(())
}

fn has_new_certificates(machine: &str) -> Result<()> {
    lab::on(machine, "systemctl is-active capi-etcd-agent")?;
    for port in [ports::CLIENT, ports::PEER] {
        let served =
            lab::on(machine, &format!("openssl s_client -connect 127.0.0.1:{port} </dev/null | openssl x509"))?;
        is_renewed(&format!("port {port} of {machine}"), &served)?;
    }
    for file in ["peer-client.crt", "admin.crt"] {
        is_renewed(&format!("{file} of {machine}"), &lab::on(machine, &format!("cat /etc/capi-etcd/pki/{file}"))?)?;
    }
    Ok(())
}

fn take_back(store: Store, etcd_cluster: &Manifest) -> Result<()> {
    if store.machines()?.is_empty() {
        return Ok(());
    }
    lab::fault("manager start")?;
    if Kind::ETCD_CLUSTER.find(store.name)?.is_none() {
        etcd_cluster.apply()?;
    }
    store.change(json!({"deletionPolicy": "Delete"}))?;
    until("an EtcdCluster of the same name holds the Machines again", || {
        for machine in Kind::MACHINE.list(&store.selector())? {
            let metadata = &machine["metadata"];
            let owners: Vec<_> = metadata["ownerReferences"].items().iter().map(|owner| owner["kind"].text()).collect();
            ensure!(owners == ["EtcdCluster"] && !metadata["annotations"][PRE_TERMINATE_HOOK].is_null(), "{metadata}");
        }
        Ok(())
    })
}
