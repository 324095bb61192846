//! Machines go down and come back, by plan and by accident.

use capi_etcd::domain::peer_name;

use super::{each, grace, restarted_last};
use crate::harness::prelude::*;

pub fn reboot() -> Result<()> {
    let store = Manifest::standalone("reboot")?.create()?;
    let (load, ids, machines) = (Load::planned(store)?, store.member_ids()?, store.machines()?);
    let boots = || -> Result<Vec<_>> { machines.iter().map(|name| lab::boot_id(name)).collect() };
    let (before, leader) = (boots()?, store.leader()?);
    lab::fault("service stop mirror")?;
    store.annotate(annotation::REBOOT, "kernel-patch")?;
    store.comes_to_say(condition::PROGRESSING, &["RebootingMember"])?;
    store.converges()?;
    let after = boots()?;
    ensure!(after.iter().all(|boot| !before.contains(boot)), "not every machine has rebooted");
    restarted_last(store, &leader)?;

    lab::fault("manager start")?;
    stays(3, "one request makes one reboot, even for a new manager", || {
        ensure!(boots()? == after, "a machine has rebooted again");
        Ok(())
    })?;

    let (refusing, began) = (&machines[0], jiff::Timestamp::now());
    lab::on(refusing, "systemctl mask reboot.target")?;
    store.annotate(annotation::REBOOT, "second-patch")?;
    store.converges_with("the others reboot", || {
        let kept: Vec<_> = boots()?.iter().map(|boot| after.contains(boot)).collect();
        ensure!(kept == [true, false, false] && lab::started(refusing, "etcd.service")? > began, "{kept:?}");
        let events = store.events()?;
        let words = format!("member {refusing}: its machine has not rebooted");
        ensure!(events.iter().any(|event| event["type"] == "Warning" && event["message"].text().contains(&words)));
        Ok(())
    })?;
    let started = lab::started(refusing, "etcd.service")?;
    lab::on(refusing, "systemctl unmask reboot.target")?;
    stays(3, "a reboot that was refused is not tried again", || {
        ensure!(lab::started(refusing, "etcd.service")? == started, "{refusing} was stopped again");
        Ok(())
    })?;
    store.keeps_members(&ids)?;
    load.finish()
}

pub fn power_cut() -> Result<()> {
    let store = Manifest::standalone("power-cut")?
        .machines(json!({"dataDisk": {"sizeMiB": 512}}))
        .etcd(json!({"machineTemplate": {"dataDisk": {"device": "/dev/labdata"}}}))
        .create()?;
    let (load, ids, machines) = (Load::tolerant(store)?, store.member_ids()?, store.machines()?);
    lab::fault("manager stop")?;
    lab::fault("service stop dns")?;
    lab::fault("service stop mirror")?;
    lab::on(&machines[0], "cd /var/lib/etcd; echo kept >synced; sync synced; echo lost >unsynced")?;
    each(&machines, "power off")?;
    each(&machines, "power on")?;
    until("etcd is back by itself", || store.every_member_serves())?;
    let left = lab::on(&machines[0], "cat /var/lib/etcd/*synced")?;
    ensure!(left == "kept", "the cut must lose just what was not synced, and has left {left:?}");

    let (machine, peer) = (&machines[0], peer_name(&machines[1]));
    lab::on(machine, &format!("grep -qF {peer} /etc/hosts; sed -i /{peer}/d /etc/hosts"))?;
    until("a peer's name is back in the hosts file", || lab::on(machine, &format!("grep -F {peer} /etc/hosts")))?;

    lab::fault("service start dns")?;
    load.gets_through()?;
    lab::fault("manager start")?;
    // A new generation tells the new manager's report from the one that the old one left.
    store.change(grace("6m"))?;
    load.finish()?;
    store.keeps_members(&ids)
}
