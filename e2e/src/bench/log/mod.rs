//! Continuous backup: what it costs, what it loses, and how fast it is replayed.

mod load;
mod loss;
mod replay;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::runtime::watcher::Config;

use self::load::Writers;
use super::{Sheet, Side, Target, big::LIMIT_SECONDS, seconds, sides};
use crate::harness::{Backups, Folder, Restore, prelude::*};

/// Two default intervals, so that each round pays for as many uploads.
const ROUND: Duration = Duration::from_secs(10);
const ROUNDS_PER_RUN: usize = 2;
/// For the leader's agent to hear of a change, and to finish an upload.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub fn run(sheet: &mut Sheet) -> Result<()> {
    let (store, writers) = (Manifest::standalone("log")?.create()?, Writers::prepare());
    let backups = backed_up(store)?;
    for round in 0..sheet.runs * ROUNDS_PER_RUN {
        for side in sides(round) {
            let rate = throughput(store, &backups.folder, &writers, matches!(side, Side::Ours))?;
            let figure = sheet.figure("Write throughput with the log", "puts/s").aim(Target::RatioAtLeast(0.95));
            side.record(figure, "without", rate);
        }
    }
    loss::measure(sheet, store, &backups.folder)?;
    switch(store, false)?;
    replay::measure(sheet, &writers)
}

fn backed_up(store: Store) -> Result<Backups> {
    let backups = Backups::restorable(store)?;
    let folder = backups.folder.clone();
    at_exit(move || folder.clear());
    Ok(backups)
}

fn throughput(store: Store, folder: &Folder, writers: &Writers, is_on: bool) -> Result<f64> {
    switch(store, is_on)?;
    if is_on {
        is_running(store, folder)?;
    }
    let mut etcd = at_leader(store)?;
    etcd.compact()?;
    sleep(WIND_DOWN);
    let (before, began) = (store.revision()?, Instant::now());
    let puts = writers.write(&etcd, 1, |_| began.elapsed() < ROUND)?;
    let rate = puts as f64 / began.elapsed().as_secs_f64();
    let end = log_end(folder)?;
    ensure!((end > before) == is_on, "the round began at {before} with enabled: {is_on}, and the log ends at {end}");
    Ok(rate)
}

fn at_leader(store: Store) -> Result<Etcd> {
    Etcd::through(store, &Etcd::url(Store::address(&store.leader()?)?))
}

pub fn switch(store: Store, is_on: bool) -> Result<()> {
    store.change(json!({"backup": {"continuous": {"enabled": is_on}}}))?;
    store.converges()
}

/// The last revision that a segment in the bucket holds.
fn log_end(folder: &Folder) -> Result<i64> {
    Ok(folder.segments()?.into_iter().map(|(_, _, last)| last).max().unwrap_or_default())
}

/// Waits until all that was written so far can be restored, and new writes reach the bucket.
pub fn is_running(store: Store, folder: &Folder) -> Result<()> {
    let (began, before) = (Timestamp::now(), until("the store serves", || store.revision())?);
    within(LIMIT_SECONDS, "the log is running", || {
        // Each time, since a write may fall into a new snapshot and so into no segment.
        store.takes_a_write()?;
        let status = store.status()?;
        let latest: Timestamp = status["recoveryWindow"]["latest"].text().parse().context("there is no window")?;
        ensure!(latest >= began, "the window ends at {latest}");
        let end = log_end(folder)?;
        ensure!(end > before, "the log ends at {end}, and not after {before}");
        Ok(())
    })
}

/// Returns the seconds from an EtcdRestore's creation to the first of `phases`. It must go on to succeed.
pub fn time_restore(store: Store, run: usize, spec: Value, phases: &[&str]) -> Result<f64> {
    let name = format!("metadata.name={}-{run}", store.name);
    let history = History::record(Kind::ETCD_RESTORE, Config::default().fields(&name))?;
    Restore::with(store, &run.to_string(), spec)?.succeeds()?;
    let is_there = |version: &Value| phases.contains(&version["status"]["phase"].text());
    let reached = until("the watch has seen that too", || history.first(is_there))?;
    Ok(seconds(history.first(|_| true)?, reached))
}
