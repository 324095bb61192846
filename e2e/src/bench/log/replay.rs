//! Shipping a long log, and restoring to its end.

use super::{
    at_leader, backed_up, is_running,
    load::{WRITERS, Writers},
    time_restore,
};
use crate::{
    bench::{Sheet, Target, big::settle, memory, objects},
    harness::{Backups, blocking::call, prelude::*},
};

const CHANGES: usize = 200_000;
const CHANGES_PER_TRANSACTION: usize = 5;
const USUAL_CHANGES: usize = 20_000;
const AFTER_PREPARING: [&str; 5] = ["BackingUp", "Stopping", "Starting", "Finishing", "Succeeded"];

pub fn measure(sheet: &mut Sheet, writers: &Writers) -> Result<()> {
    let store = Manifest::standalone("replay")?.etcd(json!({"replicas": 1})).create()?;
    let backups = backed_up(store)?;
    sheet.note(format!(
        "The replayed log has {CHANGES} changes of 1 KiB. That is {} times the usual log, on the assumption, which is \
         not measured, that a small Kubernetes cluster makes {USUAL_CHANGES} changes between hourly snapshots.",
        CHANGES / USUAL_CHANGES
    ));
    for run in 0..sheet.runs {
        let changes = write_the_log(sheet, store, &backups, writers, run)?;
        let (before, written) = (store.baseline()?, objects::read(store, objects::PREFIX)?);
        let spec = json!({"source": "latest", "until": "end", "skipBackup": true});
        let took = memory::watching(store, sheet, "replay", |_| time_restore(store, run, spec, &AFTER_PREPARING))?;

        before.gives_way()?;
        let found = objects::read(store, objects::PREFIX)?;
        ensure!(found.len() == written.len(), "{} of {} keys are restored", found.len(), written.len());
        for (new, old) in found.iter().zip(&written) {
            let is_same = new.key() == old.key() && new.value() == old.value() && new.version() == old.version();
            ensure!(is_same, "{} is not restored as it was", String::from_utf8_lossy(old.key()));
        }
        sheet.figure("Replay", "changes/s").aim(Target::AtLeast(20_000.0)).sample(changes as f64 / took);
        lab::on(&store.leader()?, "rm -rf /var/lib/etcd/set-aside-*")?;
    }
    Ok(())
}

/// Returns how many changes follow the last snapshot, once they are all in the bucket.
fn write_the_log(sheet: &mut Sheet, store: Store, backups: &Backups, writers: &Writers, run: usize) -> Result<usize> {
    is_running(store, &backups.folder)?;
    // So that the snapshot does not carry the history of the run before.
    let mut etcd = at_leader(store)?;
    etcd.compact()?;
    call(etcd.client.defragment())?;
    let base = backups.snapshot(&format!("replay-base-{run}"))?;
    let changes = memory::watching(store, sheet, "burst of writes", |_| {
        let changes = writers.write(&etcd, CHANGES_PER_TRANSACTION, |count| count < CHANGES / WRITERS)?;
        is_running(store, &backups.folder)?;
        Ok(changes)
    })?;
    let last = backups.folder.backups()?.pop().context("there is no backup")?;
    ensure!(last.revision == base.revision, "the snapshot {} has cut the log short", last.file);
    settle(store)?;
    Ok(changes)
}
