//! How many seconds of acknowledged writes are not in the bucket when every machine loses power.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::anyhow;

use super::{at_leader, is_running, log_end};
use crate::{
    bench::{Sheet, Target},
    harness::{Folder, blocking::call_within, prelude::*},
};

/// The interval in words and in the spec, and the seconds that may be lost at it.
const CASES: [(&str, Option<&str>, f64); 2] = [("the default interval", None, 6.0), ("1s", Some("1s"), 2.0)];
const WRITE_PAUSE: Duration = Duration::from_millis(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);
const LISTING_PAUSE: Duration = Duration::from_millis(50);

/// The revision that a write was acknowledged with, or that a listing found the log to end at.
struct Seen {
    at: Instant,
    revision: i64,
}

pub fn measure(sheet: &mut Sheet, store: Store, folder: &Folder) -> Result<()> {
    let machines = store.machines()?;
    for (name, interval, limit) in CASES {
        store.change(json!({"backup": {"continuous": {"enabled": true, "interval": interval}}}))?;
        for _ in 0..sheet.runs {
            store.converges()?;
            is_running(store, folder)?;
            let (writes, listings) = write_until_the_cut(store, folder, &machines)?;
            let lost = lost_seconds(&writes, log_end(folder)?)?;
            sheet
                .figure(&format!("Writes lost in a power cut, at {name}"), "s")
                .aim(Target::AtMost(limit))
                .sample(lost);
            let figure = sheet.figure(&format!("Oldest write not in the bucket, at {name}"), "s");
            figure.aim(Target::AtMost(limit)).sample(greatest_age(&writes, &listings));
            at_once(&machines, "power on")?;
            until("etcd is back", || store.every_member_serves())?;
        }
    }
    Ok(())
}

/// Returns the acknowledged writes, and the listings of the bucket before the cut.
fn write_until_the_cut(store: Store, folder: &Folder, machines: &[String]) -> Result<(Vec<Seen>, Vec<Seen>)> {
    let (etcd, stop) = (at_leader(store)?, AtomicBool::new(false));
    thread::scope(|scope| {
        let writer = scope.spawn(|| write_steadily(etcd, &stop));
        let listings = list_steadily(folder).and_then(|listings| {
            ensure!(!writer.is_finished(), "a write has failed before the power cut");
            at_once(machines, "power off")?;
            Ok(listings)
        });
        stop.store(true, Ordering::Relaxed);
        let writes = writer.join().map_err(|_| anyhow!("the writer panicked"))?;
        Ok((writes, listings?))
    })
}

/// Ends at the first failure.
fn write_steadily(mut etcd: Etcd, stop: &AtomicBool) -> Vec<Seen> {
    let mut writes = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let answer = call_within(WRITE_TIMEOUT, etcd.client.put("steady", "written", None));
        let Some(revision) = answer.ok().and_then(|answer| Some(answer.header()?.revision())) else { break };
        writes.push(Seen { at: Instant::now(), revision });
        sleep(WRITE_PAUSE);
    }
    writes
}

fn list_steadily(folder: &Folder) -> Result<Vec<Seen>> {
    // It varies by a default interval, so that the cut does not always fall at one point of it.
    let span = Duration::from_millis(fastrand::u64(20_000..25_000));
    let (began, mut listings) = (Instant::now(), Vec::new());
    while began.elapsed() < span {
        let revision = log_end(folder)?;
        listings.push(Seen { at: Instant::now(), revision });
        sleep(LISTING_PAUSE);
    }
    Ok(listings)
}

fn at_once(machines: &[String], fault: &str) -> Result<()> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for machine in machines {
            threads.push(scope.spawn(move || lab::fault(format!("{fault} {machine}"))));
        }
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a fault panicked"))?)
    })
}

fn lost_seconds(writes: &[Seen], end: i64) -> Result<f64> {
    let last = writes.last().context("no write was acknowledged")?;
    let kept = writes.iter().rfind(|write| write.revision <= end).context("no write has reached the bucket")?;
    Ok(last.at.duration_since(kept.at).as_secs_f64())
}

/// What one listing lacks counts as missing until the next has returned, so this errs on the high side.
fn greatest_age(writes: &[Seen], listings: &[Seen]) -> f64 {
    let ages = listings.iter().zip(listings.iter().skip(1)).filter_map(|(listing, next)| {
        let oldest = writes.iter().find(|write| write.revision > listing.revision)?;
        Some(next.at.saturating_duration_since(oldest.at))
    });
    ages.max().unwrap_or_default().as_secs_f64()
}
