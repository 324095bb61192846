//! A member with bad data rejoins under a new ID, on the same machine.

use std::{fs, os::unix::fs::FileExt};

use super::grace;
use crate::harness::prelude::*;

const DATABASE: &str = "/var/lib/etcd/member/snap/db";
const GENUINE: &str = "this value is genuine";
const ALTERED: &str = "this value is altered";

pub fn run() -> Result<()> {
    let often = json!([{"name": "compact-hash-check-time", "value": "2s"}]);
    let store = Manifest::standalone("bad-data")?.etcd(json!({"etcd": {"extraArgs": often}})).create()?;
    let load = Load::tolerant(store)?;
    silently_altered(store)?;
    wiped(store)?;
    unreadable(store)?;
    load.finish()
}

fn rejoins_after(store: Store, damage: impl FnOnce(&str) -> Result<()>) -> Result<String> {
    let (machines, machine, mut ids) = (store.machines()?, store.follower()?, store.member_ids()?);
    let old = ids.remove(&machine);
    damage(&machine)?;
    let mut new = None;
    store.converges_with(&format!("{machine} has rejoined under a new ID"), || {
        new = store.member_ids()?.remove(&machine);
        ensure!(new.is_some() && new != old, "its ID is {new:?}");
        Ok(())
    })?;
    ids.extend(new.map(|id| (machine.clone(), id)));
    store.keeps_members(&ids)?;
    store.keeps(&machines)?;
    Ok(machine)
}

fn has_set_aside(machine: &str, text: &str) -> Result<()> {
    let found = lab::on(machine, &format!("grep -rqF '{text}' /var/lib/etcd/set-aside-*"));
    found.map(drop).context("the bad data was not set aside")
}

fn wiped(store: Store) -> Result<()> {
    let damage = |machine: &str| {
        lab::fault(format!("power off {machine}"))?;
        fs::remove_dir_all(lab::on_disk(machine, "/var/lib/etcd/member")?)?;
        lab::fault(format!("power on {machine}"))
    };
    rejoins_after(store, damage).map(drop)
}

/// etcd cannot start on it, so the member is repaired once its grace is over.
pub fn unreadable(store: Store) -> Result<()> {
    let machine = rejoins_after(store, |machine| {
        lab::fault(format!("power off {machine}"))?;
        fs::write(lab::on_disk(machine, DATABASE)?, "no database ".repeat(10_000))?;
        lab::fault(format!("power on {machine}"))?;
        // A machine whose agent is not back when the grace ends would be replaced instead.
        until("its agent reports", || {
            let message = store.says(condition::PROGRESSING, &["MemberUnhealthy", machine])?;
            lab::on(machine, "ss -Htn state established sport = :2382 | grep -q .")?;
            ensure!(!message.contains("unreachable"), "{message}");
            Ok(())
        })?;
        store.change(grace("5s"))
    })?;
    store.change(grace("5m"))?;
    has_set_aside(&machine, "no database")
}

fn alter(machine: &str) -> Result<()> {
    let path = lab::on_disk(machine, DATABASE)?;
    let (bytes, file) = (fs::read(&path)?, fs::File::options().write(true).open(&path)?);
    let places: Vec<_> = (0..).zip(bytes.windows(GENUINE.len())).filter(|(_, at)| *at == GENUINE.as_bytes()).collect();
    ensure!(!places.is_empty(), "the value is not in the file");
    places.into_iter().try_for_each(|(offset, _)| Ok(file.write_all_at(ALTERED.as_bytes(), offset)?))
}

/// The altered member is back first, so it is the good ones that find a difference and exit.
pub fn altered_in_a_power_cut() -> Result<()> {
    let store = Manifest::standalone("diverged")?.create()?;
    let (machines, old) = (store.machines()?, store.member_ids()?);
    let (altered, good) = machines.split_first().context("there are no Machines")?;
    let read = |machine| lab::on(machine, "etcdctl get --print-value-only witness");
    Etcd::of(store)?.put("witness", GENUINE)?;
    until("the value is in every file", || {
        machines.iter().try_for_each(|name| lab::on(name, &format!("grep -qF '{GENUINE}' {DATABASE}; sync")).map(drop))
    })?;
    lab::fault("manager stop")?;
    // One good member is behind, and so cannot tell the altered one that it differs.
    lab::fault(format!("power off {}", good[1]))?;
    until("the others go on", || lab::on(altered, "etcdctl put later 'a later value'"))?;
    until("that is in its file", || lab::on(altered, &format!("grep -qF 'a later value' {DATABASE}; sync")))?;
    lab::together("power off", &machines[..2])?;
    alter(altered)?;
    lab::fault(format!("power on {altered}"))?;
    until("the altered member runs", || lab::on(altered, "curl -fs localhost:2381/metrics >/dev/null"))?;
    lab::together("power on", good)?;
    for machine in good {
        ensure!(until("a good member serves, with no manager", || read(machine))? == GENUINE, "{machine} is altered");
    }
    lab::fault("manager start")?;
    store.comes_to_say(condition::PROGRESSING, &["MemberUnhealthy", altered, "data inconsistency"])?;
    refused(read(altered), &["deadline exceeded"])?;

    store.change(grace("10s"))?;
    store.converges_with("it has rejoined", || {
        ensure!(store.member_ids()?.get(altered).is_some_and(|id| Some(id) != old.get(altered)), "it has its old ID");
        Ok(())
    })?;
    ensure!(read(altered)? == GENUINE, "the repaired member is still altered");
    has_set_aside(altered, ALTERED)
}

/// The file is altered under the running member, so that the check at start-up cannot catch it.
fn silently_altered(store: Store) -> Result<()> {
    let (history, mut etcd) = (store.history()?, Etcd::of(store)?);
    etcd.put("witness", GENUINE)?;
    // Later writes then go to other pages, and never copy this one while it is being altered.
    for number in 0..16 {
        etcd.put(&format!("padding/{number}"), vec![b'x'; 4096])?;
    }
    etcd.put("last", "the padding is on disk")?;
    let machine = rejoins_after(store, |machine| {
        until("the value is in the member's file", || {
            lab::on(machine, &format!("grep -qF 'the padding is on disk' {DATABASE}"))
        })?;
        alter(machine)?;
        let read = lab::on(machine, "etcdctl get --print-value-only witness")?;
        ensure!(read == ALTERED, "the damage did not take: the member reads {read:?}");
        etcd.compact()
    })?;
    history
        .first(|v| v.condition(condition::PROGRESSING)["message"].text().contains("hash check"))
        .context("no condition named the hash check")?;
    let read = lab::on(&machine, "etcdctl get --print-value-only witness")?;
    ensure!(read == GENUINE, "the repaired member reads {read:?}");
    has_set_aside(&machine, ALTERED)
}
