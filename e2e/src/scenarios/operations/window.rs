//! The maintenance window, and the work that does not wait for it.

use jiff::{SignedDuration, Timestamp, tz};

use super::{grace, restarted_last};
use crate::harness::prelude::*;

pub fn run() -> Result<()> {
    let store = Manifest::standalone("window")?.etcd(json!({"version": "v3.6.17"})).create()?;
    let (load, machines) = (Load::tolerant(store)?, store.machines()?);
    let window = |schedule: &str, zone| json!({"schedule": schedule, "duration": "10m", "timeZone": zone});
    store.change(json!({"maintenanceWindow": window("0 2 * * *", "Kathmandu"), "version": "v3.7.4"}))?;
    store.comes_to_say(condition::PROGRESSING, &["=False InvalidSpec", "timeZone", "\"Kathmandu\""])?;

    let open_at = |time: Timestamp| {
        let local = time.to_zoned(tz::Offset::from_seconds(345 * 60)?.to_time_zone());
        store.change(
            json!({"maintenanceWindow": window(&local.strftime("%S %M %H * * *").to_string(), "Asia/Kathmandu")}),
        )
    };
    let tomorrow = Timestamp::now() + SignedDuration::from_hours(12);
    open_at(tomorrow)?;
    store.comes_to_say(
        condition::ROLLING_OUT,
        &["=False WaitingForWindow", &format!("{tomorrow:.0}"), "new settings"],
    )?;
    store.is_converged()?;

    let (leader, began) = (store.leader()?, Timestamp::now());
    ensure!(lab::cli(&["restart", store.name])?.contains("Every member is restarted"));
    restarted_last(store, &leader)?;
    for machine in &machines {
        ensure!(lab::started(machine, "etcd.service")? > began, "{machine} has not restarted");
    }
    let mut etcd = Etcd::of(store)?;
    etcd.fill("waste/", 24)?;
    etcd.delete("waste/")?;
    etcd.compact()?;
    lab::cli(&["defrag", store.name])?;
    for machine in &machines {
        let status = Store::etcd_status(machine)?;
        ensure!(status["dbSize"].as_u64().is_some_and(|bytes| bytes < 8 << 20), "{machine}: {status}");
    }

    store.change(grace("10s"))?;
    lab::fault(format!("power off {}", machines[0]))?;
    store.converges_with("the lost member is replaced", || store.gives_up(&machines[..1]))?;
    store.change(grace("5m"))?;
    ensure!(store.status()?["version"] == "v3.6.17", "{}", store.status()?);
    for machine in store.machines()? {
        ensure!(Store::etcd_status(&machine)?["version"] == "3.6.17", "{machine} has not waited");
    }

    let soon = Timestamp::from_second(Timestamp::now().as_second() + 10)?;
    open_at(soon)?;
    store.converges_with("the upgrade is done", || {
        ensure!(store.status()?["version"] == "v3.7.4");
        Ok(())
    })?;
    for machine in store.machines()? {
        ensure!(lab::started(&machine, "etcd.service")? > soon, "{machine} was early");
    }
    load.finish()
}
