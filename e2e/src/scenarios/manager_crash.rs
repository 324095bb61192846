//! The manager is killed again and again during creation. `SEED` repeats a run's choice of points.

use std::{
    collections::BTreeSet,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::harness::prelude::*;

const MOST_KILLS: usize = 15;
/// A manager that waits for a machine to boot writes nothing, and is killed all the same.
const LONGEST_LIFE: Duration = Duration::from_secs(5);

pub fn run() -> Result<()> {
    let seed = std::env::var("SEED").map_or_else(|_| Ok(fastrand::u64(..)), |seed| seed.parse())?;
    say(format!("SEED={seed}"));
    create_under_fire(fastrand::Rng::with_seed(seed)).with_context(|| format!("with SEED={seed}"))
}

fn create_under_fire(mut random: fastrand::Rng) -> Result<()> {
    lab::fault("manager stop")?;
    let store = Manifest::standalone("crash")?.apply()?;
    let (history, machine_history) = (store.history()?, store.machine_history()?);
    for _ in 0..MOST_KILLS {
        let fatal_write = manager_writes()?.len() + random.usize(1..=4);
        lab::fault("manager start")?;
        let born = Instant::now();
        // Writes follow each other much faster than the usual poll.
        while manager_writes()?.len() < fatal_write && born.elapsed() < LONGEST_LIFE {
            sleep(Duration::from_millis(5));
        }
        lab::fault("manager stop")?;
        if store.is_converged().is_ok() {
            break;
        }
    }
    lab::fault("manager start")?;
    store.converges()?;

    store.members_match_machines()?;
    let machines = store.machines()?;
    let versions = machine_history.versions()?;
    let ever: BTreeSet<_> = versions.iter().map(Json::name).collect();
    ensure!(ever.len() == 3, "these Machines were made: {ever:?}");

    let mut ids = BTreeSet::new();
    for version in history.versions()? {
        ids.extend(version["status"]["clusterID"].as_str().map(str::to_owned));
    }
    for machine in &machines {
        let id = Store::etcd_status(machine)?["header"]["cluster_id"].as_u64();
        ids.insert(format!("{:x}", id.context("etcdctl printed no cluster ID")?));
    }
    ensure!(ids.len() == 1, "there have been several stores: {ids:?}");

    let site = aws::Site::of(store)?;
    site.balancer()?;
    site.leads_to(&machines)?;
    Kind::CLUSTER.delete(store.name)?;
    store.vanishes()
}
