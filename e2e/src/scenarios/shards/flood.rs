//! What a flood of Events does to ordinary writes and to the main store, with and without a shard.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use super::{events_cluster, only_machine, wired_cluster};
use crate::harness::{Workload, namespace, prelude::*};

const SENDERS: usize = 20;
const EVENTS_EACH: usize = 500;
const MESSAGE_BYTES: usize = 1000;
const QUIET_WRITES: usize = 300;
const PAUSE: Duration = Duration::from_millis(10);

/// One cluster at a time, so that neither takes the other's processor.
pub fn run() -> Result<()> {
    let plain = wired_cluster("flooded")?.apply()?;
    measure("without a shard", plain, plain)?;
    namespace::delete_cluster(plain.name)?;
    measure("with a shard", events_cluster("spared")?.apply()?, Store { name: "spared-events" })
}

fn measure(case: &str, main: Store, events: Store) -> Result<()> {
    let workload = Workload::of(main)?;
    main.converges()?;
    main.control_plane_stays(&main.first_control_plane_machine()?)?;
    workload.comes_to_record("first")?;
    let quiet = time_writes(&workload, "quiet", |done| done < QUIET_WRITES)?;
    let (before, started) = (size_mib(main)?, Instant::now());
    let flooded = during_a_flood(&workload)?;
    let (sent, seconds) = (SENDERS * EVENTS_EACH, started.elapsed().as_secs_f64());
    let stored = Etcd::of(events)?.keys("/registry/events/default/flood-")?.len();
    ensure!(stored == sent, "{} holds {stored} of {sent} Events", events.name);

    say(format!("figure: {case}, {sent} Events of {MESSAGE_BYTES} bytes took {seconds:.1} s"));
    say(format!("figure: {case}, ordinary writes before the flood: {}", summary(quiet)?));
    say(format!("figure: {case}, ordinary writes during it: {}", summary(flooded)?));
    say(format!("figure: {case}, the main store grew from {before:.1} to {:.1} MiB", size_mib(main)?));
    Ok(())
}

fn during_a_flood(workload: &Workload) -> Result<Vec<Duration>> {
    let message = "x".repeat(MESSAGE_BYTES);
    let send =
        |sender| (0..EVENTS_EACH).try_for_each(|n| workload.record_event(&format!("flood-{sender}-{n}"), &message));
    thread::scope(|scope| {
        let senders: Vec<_> = (0..SENDERS).map(|sender| scope.spawn(move || send(sender))).collect();
        let times = time_writes(workload, "flooded", |_| !senders.iter().any(|sender| sender.is_finished()));
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender does not panic"))?;
        times
    })
}

fn time_writes(workload: &Workload, prefix: &str, goes_on: impl Fn(usize) -> bool) -> Result<Vec<Duration>> {
    let (config_maps, mut times) = (workload.all("", "ConfigMap"), Vec::new());
    while goes_on(times.len()) {
        let started = Instant::now();
        config_maps.create(&format!("{prefix}-{}", times.len()), json!({}))?;
        times.push(started.elapsed());
        sleep(PAUSE);
    }
    Ok(times)
}

fn summary(mut times: Vec<Duration>) -> Result<String> {
    times.sort_unstable();
    let percentile = |percent: usize| times.get(times.len() * percent / 100).context("no write was timed");
    Ok(format!("p50 {:.1?}, p99 {:.1?}, of {}", percentile(50)?, percentile(99)?, times.len()))
}

fn size_mib(store: Store) -> Result<f64> {
    let status = Store::etcd_status(&only_machine(store)?)?;
    Ok(status["dbSize"].as_f64().context("etcd reports no size")? / f64::from(1 << 20))
}
