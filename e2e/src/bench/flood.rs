//! What a flood of Events does to ordinary writes and to the main store, with and without a shard.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use super::{Sheet, Side, percentile, sides};
use crate::{
    harness::{Workload, prelude::*},
    scenarios::shards::{events_cluster, only_machine, wired_cluster},
};

const SENDERS: usize = 20;
const EVENTS_EACH: usize = 500;
const MESSAGE_BYTES: usize = 1000;
const QUIET_WRITES: usize = 300;
const PAUSE: Duration = Duration::from_millis(10);
const BASELINE: &str = "no shard";

struct Case {
    main: Store,
    events: Store,
    workload: Workload,
}

pub fn run(sheet: &mut Sheet) -> Result<()> {
    let (plain, sharded) = (wired_cluster("flooded")?.apply()?, events_cluster("spared")?.apply()?);
    let (plain, sharded) = (Case::ready(plain, plain)?, Case::ready(sharded, Store { name: "spared-events" })?);
    sheet.note(format!("{SENDERS} senders make {EVENTS_EACH} Events each, with messages of {MESSAGE_BYTES} bytes."));
    for run in 0..sheet.runs {
        for side in sides(run) {
            if matches!(side, Side::Ours) { &sharded } else { &plain }.measure(sheet, run, side)?;
        }
    }
    Ok(())
}

impl Case {
    fn ready(main: Store, events: Store) -> Result<Self> {
        let workload = Workload::of(main)?;
        main.converges()?;
        main.control_plane_stays(&main.first_control_plane_machine()?)?;
        workload.comes_to_record("first")?;
        Ok(Self { main, events, workload })
    }

    fn measure(&self, sheet: &mut Sheet, run: usize, side: Side) -> Result<()> {
        let quiet = time_writes(&self.workload, &format!("quiet-{run}"), |done| done < QUIET_WRITES)?;
        let (before, started) = (size_mib(self.main)?, Instant::now());
        let flooded = during_a_flood(&self.workload, run)?;
        let (sent, seconds) = (SENDERS * EVENTS_EACH, started.elapsed().as_secs_f64());
        let stored = Etcd::of(self.events)?.keys(&format!("/registry/events/default/flood-{run}-"))?.len();
        ensure!(stored == sent, "{} holds {stored} of {sent} Events", self.events.name);

        for (name, unit, sample) in [
            ("Main store's growth", "MiB", size_mib(self.main)? - before),
            ("p99 of ordinary writes before the flood", "ms", percentile(quiet, 99)?),
            ("p50 of ordinary writes in the flood", "ms", percentile(flooded.clone(), 50)?),
            ("p99 of ordinary writes in the flood", "ms", percentile(flooded, 99)?),
            ("The flood lasts", "s", seconds),
        ] {
            side.record(sheet.figure(name, unit), BASELINE, sample);
        }
        Ok(())
    }
}

fn during_a_flood(workload: &Workload, run: usize) -> Result<Vec<f64>> {
    let (message, prefix) = ("x".repeat(MESSAGE_BYTES), format!("flood-{run}"));
    let send =
        |sender| (0..EVENTS_EACH).try_for_each(|n| workload.record_event(&format!("{prefix}-{sender}-{n}"), &message));
    thread::scope(|scope| {
        let senders: Vec<_> = (0..SENDERS).map(|sender| scope.spawn(move || send(sender))).collect();
        let times = time_writes(workload, &prefix, |_| !senders.iter().any(|sender| sender.is_finished()));
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender does not panic"))?;
        times
    })
}

/// In milliseconds.
fn time_writes(workload: &Workload, prefix: &str, goes_on: impl Fn(usize) -> bool) -> Result<Vec<f64>> {
    let (config_maps, mut times) = (workload.all("", "ConfigMap"), Vec::new());
    while goes_on(times.len()) {
        let started = Instant::now();
        config_maps.create(&format!("{prefix}-{}", times.len()), json!({}))?;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
        sleep(PAUSE);
    }
    Ok(times)
}

fn size_mib(store: Store) -> Result<f64> {
    let status = Store::etcd_status(&only_machine(store)?)?;
    Ok(status["dbSize"].as_f64().context("etcd reports no size")? / f64::from(1 << 20))
}
