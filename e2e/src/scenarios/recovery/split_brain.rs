//! Clients never reach two stores: not when old members return, and not in a partition.

use capi_etcd::domain::ports;

use super::{PAST_THE_GRACE, each, grace, on_quorum_loss, others};
use crate::harness::{Restore, prelude::*, runbook};

pub fn old_members_return() -> Result<()> {
    let store = Manifest::standalone("return")?.create()?;
    let (before, site) = (store.baseline()?, aws::Site::of(store)?);
    let old = others(store, &store.leader()?)?;
    let addresses = old.iter().map(|name| Store::address(name)).collect::<Result<Vec<_>>>()?;
    // The hook stands in for an infrastructure provider that cannot reach these machines either.
    old.iter().try_for_each(|machine| hold_machine(machine))?;
    each(&old, "power off")?;
    store.comes_to_say(condition::PROGRESSING, &["NoQuorum"])?;
    let restore = Restore::start(store, "survivor", "survivor")?;
    store.comes_to_say(condition::PROGRESSING, &["WaitingForProof"])?;
    runbook::run(store, "confirm", &[("NAME", &restore.name)])?;
    store.comes_to_take_writes()?;
    until("the old members have left the endpoint", || {
        let targets = site.targets()?;
        ensure!(!addresses.iter().any(|old| targets.contains(old)), "the targets are {targets:?}");
        Etcd::of(store)?.put("witness", "new store")
    })?;

    // With no manager to stop them, the two are a majority of the old store.
    lab::fault("manager stop")?;
    each(&old, "power on")?;
    until("the old store takes a write", || lab::on(&old[0], "etcdctl put witness 'old store'"))?;
    let are_shut_out = || {
        store.holds("witness", Some("new store"))?;
        old.iter().try_for_each(|machine| {
            ensure!(!store.has_member(machine)?, "{machine} has joined the new store");
            Ok(())
        })
    };
    stays(3, "every new connection leads to the new store", are_shut_out)?;
    lab::fault("manager start")?;
    stays(4, "that holds with a manager that hears both stores", are_shut_out)?;

    old.iter().try_for_each(|machine| release_machine(machine))?;
    restore.succeeds()?;
    before.gives_way()?;
    store.converges()?;
    ensure!(store.status()?["keptMachines"] == json!(old), "the status is {}", store.status()?);
    for machine in &old {
        until("its etcd is stopped, and its data is there", || {
            lab::on(machine, "if systemctl is-active etcd; then exit 1; fi; grep -rq 'old store' /var/lib/etcd/member")
        })?;
    }
    store.gives_up(&old)?;
    store.holds("witness", Some("new store"))
}

pub fn minority_in_sight() -> Result<()> {
    let store = Manifest::control_plane("minority")?.create()?;
    store.control_plane_comes_up()?;
    let (load, before, history) = (Load::tolerant(store)?, store.baseline()?, store.history()?);
    let (ids, visible) = (store.member_ids()?, store.follower()?);
    for hidden in others(store, &visible)? {
        drop_incoming(&hidden, &format!("tcp dport {}", ports::AGENT))?;
        drop_incoming(&hidden, &format!("ip saddr {}", Store::address(&visible)?))?;
        drop_incoming(&visible, &format!("ip saddr {}", Store::address(&hidden)?))?;
    }
    store.comes_to_say(condition::PROGRESSING, &["NoQuorum"])?;
    load.gets_through()?;
    on_quorum_loss(store, "Recover")?;
    stays(PAST_THE_GRACE, "a minority in sight starts nothing", || before.is_left_alone())?;
    load.gets_through()?;

    lab::fault("manager cut")?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    stays(PAST_THE_GRACE, "nothing in sight starts nothing", || before.is_left_alone())?;
    load.gets_through()?;

    store.change(grace("5m"))?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    for machine in &before.machines {
        lab::on(machine, "nft delete table inet scenario")?;
    }
    lab::fault("manager mend")?;
    load.finish()?;
    for version in history.versions()? {
        let progress = version.condition(condition::PROGRESSING);
        let has_begun = ["Restoring", "WaitingForProof"].contains(&progress["reason"].text());
        ensure!(!has_begun, "a recovery was begun: {progress}");
    }
    store.keeps_members(&ids)?;
    before.is_undisturbed()
}

/// Adds a rule to the machine's own firewall.
fn drop_incoming(machine: &str, packets: &str) -> Result<()> {
    let script = format!(
        "nft add table inet scenario
        nft add chain inet scenario input '{{ type filter hook input priority 0; }}'
        nft add rule inet scenario input {packets} drop"
    );
    say(format!("{machine} drops {packets}"));
    lab::on(machine, &script).map(drop)
}
