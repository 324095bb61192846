//! Endpoints that the API refuses. These EtcdClusters have no Cluster, so nothing is made for them.

use super::{external_dns, no_balancer, service_balancer};
use crate::harness::{dns::Domain, prelude::*};

fn dns(dns: Value) -> Value {
    json!({"endpoint": {"dns": dns}})
}

fn balancer(balancer: Value) -> Value {
    json!({"endpoint": {"loadBalancer": balancer}})
}

pub fn at_apply() -> Result<()> {
    let manifest = Manifest::standalone("refused")?.only(&["EtcdCluster"]);
    let rfc2136 = |server: &str| json!({"server": server, "zone": "lab.internal", "tsigSecretName": "key"});
    let identity = |kind: &str| json!({"kind": kind, "name": "one"});
    let two_ways = json!({"identityRef": identity("AWSClusterRoleIdentity"), "credentialsSecretName": "keys"});
    let mistakes = [
        ("endpoint.dns is required", json!({"endpoint": null})),
        ("loadBalancer needs dns", json!({"role": "ControlPlane", "endpoint": {"dns": null}})),
        ("exactly one of route53", dns(json!({"route53": null}))),
        ("exactly one of route53", dns(json!({"rfc2136": rfc2136("ns.lab.internal")}))),
        ("exactly one of route53", dns(json!({"externalDNS": {}}))),
        ("exactly one of aws and service", balancer(json!({"aws": null}))),
        ("exactly one of aws and service", balancer(json!({"service": {}}))),
        ("cannot be combined", dns(json!({"route53": two_ways}))),
        ("cannot be combined", balancer(json!({"aws": two_ways}))),
        ("aws.identityRef.kind", balancer(json!({"aws": {"identityRef": identity("Secret")}}))),
        ("dns.ttl", dns(json!({"ttl": 0}))),
        ("dns.ttl", dns(json!({"ttl": 3600}))),
        ("rfc2136.server", dns(json!({"route53": null, "rfc2136": rfc2136("udp://ns.lab.internal")}))),
        ("externalDNS.resolver", external_dns(json!({"resolver": "one, two"}))),
    ];
    for (words, spec) in mistakes {
        refused(manifest.clone().etcd(spec.clone()).dry_run(), &[words]).context(spec)?;
    }
    manifest.clone().etcd(dns(json!({"route53": null, "rfc2136": rfc2136("[fd77::1]:53")}))).dry_run()?;
    manifest.etcd(json!({"role": "ControlPlane", "endpoint": null})).dry_run()?;
    say("endpoints that cannot work are refused, and a control plane's store needs none");
    Ok(())
}

pub fn of_changes() -> Result<()> {
    const FIXED: &str = "cannot be added or removed";
    let proxied = Manifest::flavor("fixed-proxy", "proxy")?.only(&["EtcdCluster"]).apply()?;
    refused(proxied.change(dns(json!({"name": "etcd.lab.internal", "externalDNS": {}}))), &[FIXED])?;

    let store = Manifest::standalone("fixed-service")?
        .etcd(Domain::of(Store { name: "fixed-service" })?.rfc2136()?)
        .etcd(service_balancer(json!({"loadBalancerClass": "example.com/one"})))
        .only(&["EtcdCluster"])
        .apply()?;
    let changes = [
        (FIXED, no_balancer()),
        ("externalDNS is immutable", dns(json!({"rfc2136": null, "externalDNS": {}}))),
        ("aws and service is immutable", balancer(json!({"service": null, "aws": {}}))),
        ("loadBalancerClass is immutable", service_balancer(json!({"loadBalancerClass": "example.com/two"}))),
        ("loadBalancerClass is immutable", service_balancer(json!({"loadBalancerClass": null}))),
        ("ipFamily is immutable", service_balancer(json!({"ipFamily": "IPv6"}))),
    ];
    for (words, spec) in changes {
        refused(store.change(spec.clone()), &[words]).context(spec)?;
    }
    store.change(dns(json!({"ttl": 10, "rfc2136": {"tsigSecretName": "another"}})))
}
