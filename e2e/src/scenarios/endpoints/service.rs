//! A Service of the management cluster as the balancer, behind a name that RFC 2136 keeps.

use std::{collections::BTreeSet, net::IpAddr};

use super::{deletion_leaves, keyed_domain, object_name, replaces_its_leader, service_balancer};
use crate::harness::{
    dns::{self, Domain, Record},
    prelude::*,
};

pub fn run() -> Result<()> {
    lab::fault("manager start --endpoint-resync=2s")?;
    let domain = keyed_domain("service")?;
    let settings = json!({"labels": {"example.com/pool": "inner"}, "annotations": {"example.com/note": "kept"}});
    let store = Manifest::standalone("service")?.etcd(domain.rfc2136()?).etcd(service_balancer(settings)).create()?;
    ensure!(store.status()?["endpoints"] == json!([aws::Site::of(store)?.url()]), "{}", store.status()?);
    let service = Kind::SERVICE.get(&object_name(store))?;
    ensure!(service["spec"]["type"] == "LoadBalancer" && service["spec"]["selector"].is_null(), "{service}");
    ensure!(service["metadata"]["labels"]["example.com/pool"] == "inner", "{service}");
    ensure!(service["metadata"]["annotations"]["example.com/note"] == "kept", "{service}");
    until("the name leads to the members", || leads_to_the_members(store, &domain))?;
    let foreign = [Record::foreign_address(&domain.under("d")), Record::foreign_text(&domain.name, "a note")];
    foreign.iter().try_for_each(Record::write)?;

    let load = Load::planned(store)?;
    replaces_its_leader(store)?;
    until("the name leads to the new members", || leads_to_the_members(store, &domain))?;
    load.finish()?;

    Kind::SERVICE.delete(service.name())?;
    until("the Service is made again, and the name follows it", || {
        let uid = &Kind::SERVICE.get(service.name())?["metadata"]["uid"];
        ensure!(*uid != service["metadata"]["uid"], "the old one is still there");
        leads_to_the_members(store, &domain)?;
        Etcd::of(store)?.put("through", "the new Service")
    })?;

    deletion_leaves(store, &foreign)?;
    until("the Service and its EndpointSlices are gone", || {
        ensure!(slices(store)?.is_empty(), "there are EndpointSlices");
        Kind::SERVICE.absent(service.name())
    })?;
    store.vanishes()
}

fn slices(store: Store) -> Result<Vec<Value>> {
    Kind::ENDPOINT_SLICE.list(&format!("kubernetes.io/service-name={}", object_name(store)))
}

fn leads_to_the_members(store: Store, domain: &Domain) -> Result<()> {
    let service = Kind::SERVICE.get(&object_name(store))?;
    let given = service["status"]["loadBalancer"]["ingress"][0]["ip"].text();
    let (given, resolved) = (given.parse().context("the Service has no address")?, dns::resolve(&domain.name)?);
    ensure!(resolved == BTreeSet::from([given]), "the name has {resolved:?}, and the Service {given}");

    let slices = slices(store)?;
    let ready = slices.iter().flat_map(|s| s["endpoints"].items()).filter(|e| e["conditions"]["ready"] != false);
    let targets: BTreeSet<IpAddr> = ready.map(|e| e["addresses"][0].text().parse()).collect::<Result<_, _>>()?;
    let members = store.machines()?.iter().map(|machine| Store::address(machine)).collect::<Result<BTreeSet<_>>>()?;
    ensure!(targets == members, "the ready endpoints are {targets:?}, not {members:?}");
    Ok(())
}
