//! Planned work under writers that count every error.

use super::replace_all_now;
use crate::{
    harness::{Reports, Shard, crowd::Crowd, prelude::*, x509},
    scenarios::provider_upgrade,
};

const EXTRA_NAME: &str = "etcd.example.test";

pub fn behind_the_proxy() -> Result<()> {
    let store = Manifest::flavor("seamless", "proxy")?.etcd(json!({"version": "v3.6.17"})).create()?;
    store.control_plane_comes_up()?;
    let change = |spec| store.change(spec).and_then(|()| store.converges());
    let shard = Shard::new(store.name, Reports::RESOURCE, "seamless-reports");
    let old = store.machines()?;
    let work: [(&str, &dyn Fn() -> Result<()>); 8] = [
        ("restart", &|| lab::cli(&["restart", store.name]).map(drop)),
        ("defrag", &|| lab::cli(&["defrag", store.name]).map(drop)),
        ("upgrade", &|| change(json!({"version": "v3.7.4"}))),
        ("replacement", &|| {
            replace_all_now(store).and_then(|()| store.converges_with("all are new", || store.gives_up(&old)))
        }),
        ("new certificates", &|| {
            change(json!({"certificates": {"extraSANs": [EXTRA_NAME]}})).and_then(|()| all_serve_extra_name(store))
        }),
        ("update of agents and the proxy", &|| provider_upgrade::update(store)),
        ("gateways", &|| {
            shard.store_manifest()?.create()?;
            shard.apply().and_then(|()| shard.becomes_ready()).and_then(|_| store.converges())
        }),
        ("restart behind gateways", &|| lab::cli(&["restart", store.name]).map(drop)),
    ];
    let mut noticed = Vec::new();
    for (name, work) in work {
        let crowd = Crowd::start(store)?;
        work()?;
        let count = crowd.finish()?;
        say(format!("figure: {name}: {count:?}"));
        if count.writes == 0 || !count.errors.is_empty() || count.relists > 0 {
            noticed.push(name);
        }
    }
    ensure!(noticed.is_empty(), "clients have noticed: {noticed:?}");
    Ok(())
}

fn all_serve_extra_name(store: Store) -> Result<()> {
    for machine in store.machines()? {
        let names = x509::names_served_at(Store::address(&machine)?)?;
        ensure!(names.contains(EXTRA_NAME), "{machine} serves {names}");
    }
    Ok(())
}
