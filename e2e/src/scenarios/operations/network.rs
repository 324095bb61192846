//! Addresses that change, links that break, and IPv6.

use super::{each, grace};
use crate::harness::prelude::*;

pub fn readdress_one() -> Result<()> {
    let store = Manifest::standalone("readdress-one")?.create()?;
    let moved = [store.leader()?];
    survives_moving(store, &moved, || each(&moved, "readdress"))
}

pub fn readdress_all() -> Result<()> {
    let store = Manifest::standalone("readdress-all")?.create()?;
    let moved = store.machines()?;
    survives_moving(store, &moved, || {
        each(&moved, "power off")?;
        each(&moved, "readdress")?;
        each(&moved, "power on")
    })
}

fn survives_moving(store: Store, moved: &[String], fault: impl FnOnce() -> Result<()>) -> Result<()> {
    let (load, ids, machines) = (Load::tolerant(store)?, store.member_ids()?, store.machines()?);
    let old = moved.iter().map(|machine| Store::address(machine)).collect::<Result<Vec<_>>>()?;
    let site = aws::Site::of(store)?;
    fault()?;
    store.converges_with("the endpoint is repointed, and every member serves", || {
        let targets = site.targets()?;
        ensure!(!old.iter().any(|address| targets.contains(address)), "the targets are {targets:?}");
        site.leads_to(&machines)?;
        store.every_member_serves()
    })?;
    store.keeps_members(&ids)?;
    load.finish()
}

pub fn partition() -> Result<()> {
    let store = Manifest::standalone("partition")?.create()?;
    let (load, ids, machines) = (Load::tolerant(store)?, store.member_ids()?, store.machines()?);
    let site = aws::Site::of(store)?;
    for (fault, cure) in [("freeze", "thaw"), ("isolate", "rejoin")] {
        let victim = store.leader()?;
        lab::fault(format!("{fault} {victim}"))?;
        store.comes_to_say(condition::PROGRESSING, &["MemberUnhealthy", &victim])?;
        load.gets_through()?;
        // Registering it again would take an NLB minutes, and its health check keeps clients away.
        stays(8, "it stays a target", || site.leads_to(&machines))?;
        lab::fault(format!("{cure} {victim}"))?;
        store.converges_with("it serves again", || store.every_member_serves())?;
    }

    lab::fault("manager cut")?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    store.change(grace("5s"))?;
    stays(10, "a manager that is cut off changes nothing, even past the grace", || {
        store.keeps(&machines)?;
        site.leads_to(&machines)?;
        store.members_match_machines()
    })?;
    store.change(grace("5m"))?;
    lab::fault("manager mend")?;
    load.finish()?;
    store.keeps_members(&ids)
}

pub fn ipv6() -> Result<()> {
    lab::fault(format!("manager start --mirror={}", lab::setting("LAB_MIRROR_URL_IPV6")?))?;
    for (name, machines, balancer) in [("ipv6", "IPv6", "IPv6"), ("dual-stack", "DualStack", "IPv4")] {
        let store = Manifest::standalone(name)?
            .machines(json!({"ipFamily": machines}))
            .etcd(json!({"endpoint": {"loadBalancer": {"aws": {"ipFamily": balancer}}}}))
            .create()?;
        let (load, leader) = (Load::planned(store)?, store.leader()?);
        Kind::MACHINE.delete(&leader)?;
        store.replaces(&[leader])?;
        until("the balancer leads to them", || aws::Site::of(store)?.leads_to(&store.machines()?))?;
        load.finish()?;
        Kind::CLUSTER.delete(name)?;
        store.vanishes()?;
    }
    Ok(())
}
