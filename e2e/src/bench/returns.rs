//! How soon a store is back from a power cut, and a member from a change of address.

use std::time::Duration;

use capi_etcd::domain::ports;
use jiff::Timestamp;

use super::{Sheet, Side, Target, floor, seconds, sides};
use crate::harness::{blocking::call_within, closely, prelude::*};

/// Short, since a request that began before the member was back may never be answered.
const ATTEMPT: Duration = Duration::from_millis(500);

fn write_through(store: Store, machine: &str) -> Result<impl FnMut() -> Result<()>> {
    let url = Etcd::url(Store::address(machine)?);
    let etcd = Etcd::through(store, &url)?;
    Ok(move || call_within(ATTEMPT, etcd.client.clone().put("probe", "written", None)).map(drop))
}

pub fn power_cut(sheet: &mut Sheet) -> Result<()> {
    let store = Manifest::standalone("power-cut")?.create()?;
    let machines = store.machines()?;
    let mut write = write_through(store, &machines[0])?;
    for run in 0..sheet.runs {
        for side in sides(run) {
            let agents = |verb: &str| {
                machines.iter().try_for_each(|name| {
                    lab::on(name, &format!("systemctl {verb} {}; sync", lab::AGENT_UNIT)).map(drop)
                })
            };
            if matches!(side, Side::Baseline) {
                agents("disable")?;
            }
            lab::together("power off", &machines)?;
            let writable = std::thread::scope(|scope| {
                let booting = scope.spawn(|| lab::together("power on", &machines));
                closely(floor::LIMIT_SECONDS, "the store takes a write", &mut write)?;
                let writable = Timestamp::now();
                booting.join().ok().context("powering on has panicked")?.map(|()| writable)
            })?;
            until("every member serves", || store.every_member_serves())?;
            let starts = machines.iter().map(|name| lab::started(name, "etcd.service")).collect::<Result<Vec<_>>>()?;
            let first = starts.into_iter().min().context("there are no Machines")?;
            let figure = sheet.figure("A power cut of all: the first etcd's start, to writable", "s");
            side.record(figure.aim(Target::AtMost(5.0)), "without agents", seconds(first, writable));
            agents("enable --now")?;
            store.converges()?;
        }
    }
    Ok(())
}

pub fn readdress(sheet: &mut Sheet) -> Result<()> {
    let store = Manifest::standalone("readdress")?.create()?;
    for run in 0..sheet.runs {
        let machine = if run % 2 == 0 { store.leader()? } else { store.follower()? };
        let (old, began) = (Store::address(&machine)?, Timestamp::now());
        lab::fault(format!("readdress {machine}"))?;
        until("its Machine has the new address", || {
            ensure!(Store::address(&machine)? != old, "it has {old}");
            Ok(())
        })?;
        let what = format!("it takes a write on port {} there", ports::CLIENT);
        closely(floor::LIMIT_SECONDS, &what, write_through(store, &machine)?)?;
        let figure = sheet.figure("A running member's new address, to a write through it", "s");
        figure.aim(Target::AtMost(15.0)).sample(seconds(began, Timestamp::now()));
        store.converges_with("every member serves", || store.every_member_serves())?;
    }
    Ok(())
}
