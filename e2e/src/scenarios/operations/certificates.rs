//! Certificates renew before they expire, and are replaced if they did.

use std::fs;

use jiff::{SignedDuration, Timestamp};

use super::each;
use crate::harness::{prelude::*, x509};

const LEAVES: [&str; 4] = ["server", "peer-server", "peer-client", "admin"];
/// Its last third has to be enough for the control plane to roll.
const VALIDITY: SignedDuration = SignedDuration::from_mins(4);

/// When each certificate on the machines expires. It works on machines that are off.
fn expiries(store: Store) -> Result<Vec<Timestamp>> {
    let mut expiries = Vec::new();
    for machine in store.machines()? {
        let folder = lab::on_disk(&machine, "/etc/capi-etcd/pki")?;
        for leaf in LEAVES {
            expiries.push(x509::expiry(&fs::read_to_string(folder.join(format!("{leaf}.crt")))?)?);
        }
    }
    Ok(expiries)
}

fn all_renewed(store: Store, old: &[Timestamp]) -> Result<()> {
    let new = expiries(store)?;
    ensure!(new.iter().zip(old).all(|(new, old)| new > old), "they expire at {new:?}");
    Ok(())
}

fn client_expiry(secret: &str) -> Result<Timestamp> {
    x509::expiry(&Identity::in_secret(secret)?.certificate)
}

fn reported_expiry(store: Store) -> Result<Timestamp> {
    Ok(store.status()?["clientCertificateExpiry"].text().parse()?)
}

pub fn rotate() -> Result<()> {
    let store = Manifest::control_plane("certs")?
        .etcd(json!({"certificates": {"validity": format!("{}s", VALIDITY.as_secs())}}))
        .create()?;
    let (leaves, connection) = (expiries(store)?, secret::connection(store.name));
    let consumer = client_expiry(&connection)?;
    store.control_plane_comes_up()?;
    let load = Load::planned(store)?.rolling_the_control_plane();
    let starts = || -> Result<Vec<_>> {
        store.machines()?.iter().map(|machine| lab::started(machine, "etcd.service")).collect()
    };
    let (started, old) = (starts()?, store.control_plane_machines()?);
    let in_use = expiry_in_use(store)?;
    ensure!(reported_expiry(store)? == in_use, "the copy in use expires at {in_use}");

    let first_expiry = *leaves.iter().min().context("there are no certificates")?;
    within(VALIDITY.as_secs().unsigned_abs(), "the consumers' certificate is renewed", || {
        ensure!(client_expiry(&connection)? > consumer, "it expires at {consumer}");
        Ok(())
    })?;
    let left = consumer.duration_since(Timestamp::now());
    ensure!(left < VALIDITY / 2, "it was renewed with {left:#} of {VALIDITY:#} left");
    until("every certificate on the machines is renewed", || all_renewed(store, &leaves))?;
    ensure!(Timestamp::now() < first_expiry, "one had expired by then");

    store.converges_with("the control plane has rolled", || {
        old.iter().try_for_each(|machine| Kind::MACHINE.absent(machine))?;
        let (now, reported) = (expiry_in_use(store)?, reported_expiry(store)?);
        ensure!(now > in_use && reported == now, "{now} is in use, and {reported} reported");
        Ok(())
    })?;
    store.announces("RollingControlPlane")?;
    let control_plane = Kind::CONTROL_PLANE.get(&store.control_plane())?;
    let asked: Timestamp = control_plane["spec"]["rollout"]["after"].text().parse()?;
    ensure!(asked < in_use, "the rollout was asked for at {asked}, after the expiry at {in_use}");
    ensure!(starts()? == started, "etcd was restarted");
    load.finish()
}

/// Reads the API server's own copy.
fn expiry_in_use(store: Store) -> Result<Timestamp> {
    let machine = store.control_plane_machines()?.pop().context("there is no control plane")?;
    x509::expiry(&lab::on(&machine, "cat /etc/kubernetes/pki/apiserver-etcd-client.crt")?)
}

pub fn expired() -> Result<()> {
    let store = Manifest::standalone("expired")?.etcd(json!({"certificates": {"validity": "1m"}})).create()?;
    let (load, ids, machines) = (Load::tolerant(store)?, store.member_ids()?, store.machines()?);
    lab::fault("manager stop")?;
    each(&machines, "power off")?;
    let old = expiries(store)?;
    let consumer = client_expiry(&secret::connection(store.name))?;
    let last = old.iter().copied().fold(consumer, Timestamp::max);
    until("every certificate has expired", || {
        ensure!(Timestamp::now() > last + SignedDuration::from_secs(1), "one lasts until {last}");
        Ok(())
    })?;
    each(&machines, "power on")?;
    lab::fault("manager start")?;
    until("all are replaced", || all_renewed(store, &old))?;
    store.converges_with("every member serves", || store.every_member_serves())?;
    store.keeps_members(&ids)?;
    load.finish()
}
