//! Machines that die or are deleted.

use super::{each, grace};
use crate::harness::prelude::*;

fn short_grace() -> Value {
    grace("5s")
}

pub fn member_lost() -> Result<()> {
    let store = Manifest::control_plane("lost")?.create()?;
    store.control_plane_comes_up()?;
    let (load, ids, machines) = (Load::tolerant(store)?, store.member_ids()?, store.machines()?);

    let blinking = store.follower()?;
    lab::fault(format!("power off {blinking}"))?;
    store.comes_to_say(condition::PROGRESSING, &["MemberUnhealthy", &blinking])?;
    lab::fault(format!("power on {blinking}"))?;
    store.converges()?;
    store.keeps_members(&ids).context("a member that was back in time was not left alone")?;

    let lost = store.leader()?;
    store.change(short_grace())?;
    lab::fault(format!("power off {lost}"))?;
    until("a new Machine is made", || {
        store.machines()?.into_iter().find(|name| !machines.contains(name)).context("there is none")
    })?;
    ensure!(!store.has_member(&lost)?, "the lost member was not removed first");
    store.replaces(&[lost])?;
    load.finish()
}

pub fn replacement_stops() -> Result<()> {
    let store = Manifest::standalone("stops")?.create()?;
    let (load, lost) = (Load::tolerant(store)?, store.follower()?);
    // No new machine can fetch its agent.
    lab::fault("service stop mirror")?;
    store.change(short_grace())?;
    store.change(json!({"remediation": {"joinTimeout": "10s", "maxAttempts": 2}}))?;
    lab::fault(format!("power off {lost}"))?;
    store.comes_to_say(condition::PROGRESSING, &["=True BackingOff"])?;
    store.comes_to_say(condition::PROGRESSING, &["=False ReplacementStopped", annotation::RETRY])?;
    let machines = store.machines()?;
    // Longer than the next pause would have been.
    stays(25, "no more machines are made", || store.keeps(&machines))?;

    store.change(json!({"remediation": {"joinTimeout": "10m"}}))?;
    lab::fault("service start mirror")?;
    store.annotate(annotation::RETRY, "1")?;
    store.replaces(&[lost])?;
    load.finish()
}

pub fn machine_deleted() -> Result<()> {
    let store = Manifest::standalone("deleted")?.create()?;
    let (load, leader) = (Load::planned(store)?, store.leader()?);
    let is_running = || anyhow::Ok(Kind::LAB_MACHINE.find(&leader)?.is_some_and(|m| !m.is_deleting()));

    lab::fault("manager stop")?;
    Kind::MACHINE.delete(&leader)?;
    stays(3, "the hook holds the machine, even with no manager", || {
        ensure!(is_running()?, "its InfraMachine is being deleted");
        Ok(())
    })?;
    lab::fault("manager start")?;
    until("the machine is let go", || {
        ensure!(!is_running()?, "it is running");
        Ok(())
    })?;
    ensure!(!store.has_member(&leader)?, "the member was not removed first");
    store.replaces(&[leader])?;

    for count in [2, 3] {
        let doomed = &store.machines()?[..count];
        doomed.iter().try_for_each(|machine| Kind::MACHINE.delete(machine))?;
        store.replaces(doomed)?;
    }
    load.finish()
}

pub fn no_quorum() -> Result<()> {
    let store = Manifest::standalone("no-quorum")?.create()?;
    let (load, ids, machines) = (Load::tolerant(store)?, store.member_ids()?, store.machines()?);
    let (survivor, down) = machines.split_first().context("there are no Machines")?;
    each(down, "power off")?;
    let answers = format!("{survivor}: etcd answers");
    let words = ["NoQuorum", &answers, &down[0], &down[1], "unreachable", "Bring back"];
    store.comes_to_say(condition::AVAILABLE, &words)?;

    store.change(short_grace())?;
    store.change(json!({"replicas": 1}))?;
    stays(10, "nothing is deleted, past the grace and even when asked to shrink", || store.keeps(&machines))?;
    store.change(json!({"replicas": 3, "remediation": null}))?;
    each(down, "power on")?;
    load.finish()?;
    store.keeps_members(&ids)
}
