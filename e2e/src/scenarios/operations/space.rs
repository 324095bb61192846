//! Wasted space, and a store at its quota.

use crate::harness::prelude::*;

const MIB: u64 = 1 << 20;
const FILLER: &str = "/var/lib/etcd/filler";

fn size(machine: &str) -> Result<u64> {
    Store::etcd_status(machine)?["dbSize"].as_u64().context("etcdctl printed no size")
}

pub fn defrag() -> Result<()> {
    lab::fault("manager start --endpoint-resync=2s")?;
    let store = Manifest::standalone("defrag")?
        .machines(json!({"dataDisk": {"sizeMiB": 512}}))
        .etcd(json!({"machineTemplate": {"dataDisk": {"device": "/dev/labdata"}}}))
        .create()?;
    let (load, machines) = (Load::planned(store)?, store.machines()?);
    let mut etcd = Etcd::of(store)?;
    etcd.fill("waste/", 24)?;
    etcd.delete("waste/")?;
    etcd.compact()?;
    let still_wasteful = || {
        machines.iter().try_for_each(|machine| {
            ensure!(size(machine)? >= 24 * MIB, "{machine} has been defragmented");
            Ok(())
        })
    };
    stays(3, "waste below the threshold is left alone", still_wasteful)?;

    for machine in &machines {
        let free = "$(df --output=avail -B1 /var/lib/etcd | tail -1)";
        lab::on(machine, &format!("fallocate -l $(({free} - {})) {FILLER}", 100 * MIB))?;
    }
    // Free space reaches the manager with the agents' next heartbeat.
    stays(3, "the disks are nearly full", still_wasteful)?;
    store.change(json!({"defragmentation": {"minWaste": "8Mi"}}))?;
    store.comes_to_say(condition::PROGRESSING, &["=False NoRoomToDefragment"])?;

    lab::fault("service stop aws")?;
    for machine in &machines {
        lab::on(machine, &format!("rm {FILLER}"))?;
    }
    stays(5, "a member that cannot leave the endpoint is not defragmented", still_wasteful)?;
    let leader = store.leader()?;
    lab::fault("service start aws")?;
    store.converges()?;
    one_at_a_time(&machines, &leader)?;
    load.finish()
}

fn one_at_a_time(machines: &[String], leader: &str) -> Result<()> {
    let mut spans = Vec::new();
    for machine in machines {
        ensure!(size(machine)? < 8 * MIB, "{machine} still has {} bytes", size(machine)?);
        let logged = |words: &str| -> Result<f64> {
            let search = format!(r#"journalctl -u etcd -o short-unix | grep -F '"msg":"{words}"'"#);
            Ok(lab::on(machine, &search)?.split(' ').next().unwrap_or_default().parse()?)
        };
        spans.push((logged("defragmenting")?, logged("finished defragmenting directory")?, machine));
    }
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    ensure!(spans.is_sorted_by(|a, b| a.1 < b.0), "defragmentations overlap: {spans:?}");
    ensure!(spans.last().is_some_and(|last| last.2 == leader), "{leader} was not last: {spans:?}");
    Ok(())
}

pub fn nospace() -> Result<()> {
    let store = Manifest::standalone("nospace")?.etcd(json!({"etcd": {"quota": "16Mi"}})).create()?;
    let load = Load::tolerant(store)?;

    let mut etcd = Etcd::of(store)?;
    let overwritten = (0..64).try_for_each(|_| etcd.fill("history/", 1));
    refused(overwritten, &["database space exceeded"])?;
    store.converges_with("a store full of history takes writes again", || Etcd::of(store)?.fill("history/", 1))?;
    store.announces("Defragmenting")?;

    // Each round of reclaiming may free a little, so it takes writing on to make the store truly full.
    let mut number = 0;
    until("a store full of live keys says so", || {
        let mut etcd = Etcd::of(store)?;
        let stopped = (0..256).try_for_each(|_| {
            number += 1;
            etcd.put(&format!("live/{number}"), vec![b'x'; 128 << 10])
        });
        refused(stopped, &["database space exceeded"])?;
        store.says(condition::AVAILABLE, &["=False StoreFull", "spec.etcd.quota"])
    })?;
    store.change(json!({"etcd": {"quota": "128Mi"}}))?;
    load.finish()
}
