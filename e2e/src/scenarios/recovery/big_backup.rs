//! A store of 1 GiB is backed up and restored, and its agent lives through both.

use super::{MIB, fill_with_noise};
use crate::harness::{Backups, Restore, prelude::*};

const KEYS: usize = 1024;

pub fn run() -> Result<()> {
    let store = Manifest::standalone("big-backup")?.etcd(json!({"replicas": 1})).create()?;
    let (backups, machine) = (Backups::restorable(store)?, store.leader()?);
    let folder = backups.folder.clone();
    at_exit(move || folder.clear());
    // With no noise there would be nothing to upload, and with only noise moto would take most of the time.
    fill_with_noise(store, KEYS, MIB / 8)?;
    say("the store holds 1 GiB");

    let started = lab::started(&machine, lab::AGENT_UNIT)?;
    backups.snapshot("big-backup-now")?;

    Etcd::of(store)?.delete("noise/")?;
    let before = store.baseline()?;
    let spec = json!({"source": "latest", "skipBackup": true});
    Restore::with(store, "latest", spec)?.succeeds()?;
    ensure!(lab::started(&machine, lab::AGENT_UNIT)? == started, "the agent restarted");
    before.gives_way()?;
    let keys = Etcd::of(store)?.keys("noise/")?.len();
    ensure!(keys == KEYS, "the restored store holds {keys} of {KEYS} keys");
    Ok(())
}
