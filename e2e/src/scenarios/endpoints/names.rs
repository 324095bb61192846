//! DNS alone: three names that follow the members, on each back end.

use jiff::Timestamp;

use super::{deletion_leaves, journey, keyed_domain, no_balancer, object_name, replaces_its_leader};
use crate::harness::{
    dns::{self, Domain, Record},
    prelude::*,
};

const DEFAULT_TTL: u32 = 5;

pub fn rfc2136() -> Result<()> {
    let domain = keyed_domain("rfc2136")?;
    let store = Manifest::flavor("rfc2136", "dns")?.etcd(domain.rfc2136()?).apply()?;
    until("there is a control-plane Machine", || store.control_plane_machines()?.pop().context("there is none"))?;
    domain.every_name_serves().context("the control plane was begun before its names worked")?;
    domain.ownership_record()?;
    have_the_default_ttl(&domain)?;

    // These stay through every repointing, too.
    let foreign = [Record::foreign_address(&domain.under("d")), Record::foreign_text(&domain.under("a"), "a note")];
    foreign.iter().try_for_each(Record::write)?;
    store.control_plane_comes_up()?;
    journey::run(store, &|machines| domain.leads_to(machines))?;
    domain.every_name_serves()?;
    deletion_leaves(store, &foreign)?;
    store.vanishes()
}

pub fn route53() -> Result<()> {
    let store = Manifest::standalone("route53")?
        .machines(json!({"ipFamily": "DualStack"}))
        .etcd(no_balancer())
        .etcd(json!({"replicas": 1}))
        .create()?;
    let domain = Domain::of(store)?;
    follow_the_members(store, &domain)?;
    let families: Vec<_> = dns::resolve(&domain.under("a"))?.iter().map(|address| address.is_ipv6()).collect();
    ensure!(families == [false, true], "a name lacks its A or its AAAA record");
    let foreign = Record::foreign_address(&domain.under("d"));
    foreign.write_to_route53()?;

    let load = Load::tolerant(store)?;
    replaces_its_leader(store)?;
    follow_the_members(store, &domain)?;
    store.change(json!({"replicas": 3}))?;
    follow_the_members(store, &domain)?;
    load.finish()?;

    deletion_leaves(store, std::slice::from_ref(&foreign))?;
    let left = aws::Site::of(store)?.resources()?;
    ensure!(matches!(&left[..], [only] if only.contains(&foreign.name)), "Route 53 holds {left:?}");
    Ok(())
}

pub fn external_dns() -> Result<()> {
    lab::install("external-dns")?;
    let domain = Domain::of(Store { name: "external-dns" })?.swept_at_exit();
    let settings = json!({"labels": {"example.com/zone": "inner"}, "annotations": {"example.com/note": "kept"}});
    let store =
        Manifest::standalone("external-dns")?.etcd(no_balancer()).etcd(super::external_dns(settings)).apply()?;
    store.comes_to_say(condition::ENDPOINT_READY, &["=False", "two minutes"])?;
    let made: Timestamp =
        Kind::DNS_ENDPOINT.get(&object_name(store))?["metadata"]["creationTimestamp"].text().parse()?;
    within(180, "the store is available", || store.says(condition::AVAILABLE, &["=True"]))?;
    let waited = Timestamp::now().duration_since(made);
    ensure!(
        waited.as_secs() >= 120,
        "its names were looked up after {waited:#}, when resolvers may cache their absence"
    );
    domain.every_name_serves().context("the store was published before external-dns had made its names")?;
    follow_the_members(store, &domain)?;
    have_the_default_ttl(&domain)?;
    let metadata = &Kind::DNS_ENDPOINT.get(&object_name(store))?["metadata"];
    ensure!(metadata["labels"]["example.com/zone"] == "inner", "{metadata}");
    ensure!(metadata["annotations"]["example.com/note"] == "kept", "{metadata}");
    let foreign = Record::foreign_address(&domain.under("d"));
    foreign.write()?;

    let load = Load::planned(store)?;
    replaces_its_leader(store)?;
    follow_the_members(store, &domain)?;
    load.finish()?;

    deletion_leaves(store, &[foreign])?;
    Kind::DNS_ENDPOINT.absent(&object_name(store))?;
    store.vanishes()
}

fn follow_the_members(store: Store, domain: &Domain) -> Result<()> {
    store.converges_with("the names lead to the members", || domain.leads_to(&store.machines()?))?;
    domain.every_name_serves()
}

fn have_the_default_ttl(domain: &Domain) -> Result<()> {
    let records = domain.records()?;
    let ttls: Vec<_> = records.iter().filter(|record| record.kind == "A").map(|record| record.ttl).collect();
    ensure!(ttls == [DEFAULT_TTL; 3], "the records are {records:#?}");
    Ok(())
}
