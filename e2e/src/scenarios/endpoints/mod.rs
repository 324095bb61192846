//! Every way for clients to reach a store, and for machines to reach the manager.

mod bad_input;
mod journey;
mod names;
mod no_route;
mod proxy;
mod proxy_handover;
mod refusals;
mod service;

use super::Scenario;
use crate::harness::{
    dns::{Domain, Record},
    prelude::*,
};

pub const ALL: &[Scenario] = &[
    ("endpoint-dns", names::rfc2136),
    ("endpoint-route53", names::route53),
    ("endpoint-external-dns", names::external_dns),
    ("endpoint-service", service::run),
    ("endpoint-proxy", proxy::run),
    ("proxy-handover", proxy_handover::run),
    ("endpoint-bad-input", bad_input::run),
    ("no-route", no_route::run),
];

fn no_balancer() -> Value {
    json!({"endpoint": {"loadBalancer": null}})
}

pub fn service_balancer(service: Value) -> Value {
    json!({"endpoint": {"loadBalancer": {"aws": null, "service": service}}})
}

fn external_dns(settings: Value) -> Value {
    json!({"endpoint": {"dns": {"route53": null, "externalDNS": settings}}})
}

/// Where a store that is yet to be made keeps its records on the DNS server, with the key for it.
pub fn keyed_domain(name: &'static str) -> Result<Domain> {
    let domain = Domain::of(Store { name })?.swept_at_exit();
    domain.give_key()?;
    Ok(domain)
}

/// The name of the store's Service or DNSEndpoint.
fn object_name(store: Store) -> String {
    format!("{}-etcd", store.name)
}

fn replaces_its_leader(store: Store) -> Result<()> {
    let leader = store.leader()?;
    Kind::MACHINE.delete(&leader)?;
    store.replaces(&[leader])
}

/// Deletes the Cluster, and expects just `foreign` to be left on the DNS server.
fn deletion_leaves(store: Store, foreign: &[Record]) -> Result<()> {
    let (domain, left) = (Domain::of(store)?, foreign.iter().cloned().collect());
    start_deleting_cluster(store.name)?;
    until("the EtcdCluster is gone", || Kind::ETCD_CLUSTER.absent(store.name))?;
    until("its records are gone, and no others", || domain.holds(&left))
}
