//! Whatever follows from the spec and the CAs comes back by itself. A CA does not.

use crate::harness::{objects::LostSecret, prelude::*};

pub fn run() -> Result<()> {
    lab::fault("manager start --endpoint-resync=2s")?;
    let store = Manifest::control_plane("heal")?.without_booting_the_control_plane().create()?;
    store.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=True"])?;
    Etcd::of(store)?.put("kept", "data")?;
    let machines = store.machines()?;
    secrets_come_back(store)?;
    the_endpoint_comes_back(store)?;
    for ca in ["main", "peer", "control"] {
        a_lost_ca_is_not_replaced(store, ca)?;
    }
    store.keeps(&machines)?;
    serves(store)
}

/// Reads with each set of published credentials.
fn serves(store: Store) -> Result<()> {
    let cas = objects::read_secret(&secret::control_plane_ca(store.name), "tls.crt")?;
    let identity = Identity::in_secret(&secret::control_plane_client(store.name))?;
    let api_server = Etcd::connect(&aws::Site::of(store)?.url(), &cas, &identity)?;
    for mut client in [api_server, Etcd::of(store)?] {
        ensure!(client.get("kept")?.is_some(), "the key is gone");
    }
    Ok(())
}

fn secrets_come_back(store: Store) -> Result<()> {
    let published = [secret::connection, secret::control_plane_ca, secret::control_plane_client];
    for name in published.map(|name| name(store.name)) {
        Kind::SECRET.delete(&name)?;
        until("it is back", || serves(store))?;
        Kind::SECRET.patch(&name, json!({"stringData": {"tls.crt": "scribble"}}))?;
        until("an edit of it is undone", || serves(store))?;
    }
    Ok(())
}

fn the_endpoint_comes_back(store: Store) -> Result<()> {
    let (site, machines) = (aws::Site::of(store)?, store.machines()?);
    let (_, address) = store.first_machine()?;
    let whole = || {
        site.listener()?;
        site.alias()?;
        site.leads_to(&machines)?;
        serves(store)
    };
    site.delete_listener()?;
    until("a deleted listener is back", whole)?;
    site.deregister(address)?;
    until("a deregistered target is back", whole)?;
    site.delete_alias()?;
    until("a deleted record is back", whole)?;
    site.point_at(address)?;
    until("an edited record is put right", whole)?;
    site.delete_balancer()?;
    until("a deleted balancer is back, under the same name", whole)
}

fn a_lost_ca_is_not_replaced(store: Store, ca: &str) -> Result<()> {
    let name = secret::authority(store.name, ca);
    let lost = LostSecret::lose(&name)?;
    store.comes_to_say(condition::PROGRESSING, &["=False CALost", &name])?;
    stays(2, "no new CA is made, and the store serves", || {
        Kind::SECRET.absent(&name)?;
        serves(store)
    })?;
    lost.restore()?;
    store.converges()
}
