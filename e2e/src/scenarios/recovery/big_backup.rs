//! What a backup and a restore of 1 GiB cost. The figures mean little without `LAB_PROFILE=release`.

use std::time::Instant;

use super::{MIB, fill_with_noise};
use crate::harness::{Backups, Restore, prelude::*};

const KEYS: usize = 1024;
const AGENT: &str = "/proc/$(systemctl show -P MainPID capi-etcd-agent)";

pub fn run() -> Result<()> {
    let store = Manifest::standalone("big-backup")?.etcd(json!({"replicas": 1})).create()?;
    let (backups, machine) = (Backups::restorable(store)?, store.leader()?);
    let folder = backups.folder.clone();
    at_exit(move || folder.clear());
    // With no noise there would be nothing to upload, and with only noise it would measure moto.
    fill_with_noise(store, KEYS, MIB / 8)?;
    say("the store holds 1 GiB");

    let began = Instant::now();
    lab::on(&machine, "etcdctl snapshot save /root/snapshot.db")?;
    say(format!("figure: {:.1?} for etcdctl snapshot save", began.elapsed()));
    lab::on(&machine, "rm /root/snapshot.db")?;

    let backup = measure(&machine, "an EtcdSnapshot", || backups.snapshot("big-backup-now"))?;
    say(format!("figure: {} bytes are stored as {}", backup.snapshot_bytes, backup.bytes));

    Etcd::of(store)?.delete("noise/")?;
    let before = store.baseline()?;
    let spec = json!({"source": "latest", "skipBackup": true});
    measure(&machine, "an EtcdRestore", || Restore::with(store, "latest", spec)?.succeeds())?;
    before.gives_way()?;
    let keys = Etcd::of(store)?.keys("noise/")?.len();
    ensure!(keys == KEYS, "the restored store holds {keys} of {KEYS} keys");
    Ok(())
}

fn measure<T>(machine: &str, what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let started = lab::started(machine, "capi-etcd-agent.service")?;
    // Resets the peak of resident memory.
    lab::on(machine, &format!("echo 5 >{AGENT}/clear_refs"))?;
    let began = Instant::now();
    let outcome = work()?;
    let elapsed = began.elapsed();
    let peak = lab::on(machine, &format!("awk '/^VmHWM/ {{ print $2 / 1024 }}' {AGENT}/status"))?;
    ensure!(lab::started(machine, "capi-etcd-agent.service")? == started, "the agent restarted");
    say(format!("figure: {elapsed:.1?} for {what}, with at most {peak} MiB in the agent"));
    Ok(outcome)
}
