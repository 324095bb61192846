//! Bringing a deleted namespace back into a store of 1 GB, and a drill of that store.

use jiff::Timestamp;

use super::{
    Sheet, Target,
    big::{Big, LIMIT_SECONDS, settle},
    log, memory, objects, seconds,
};
use crate::harness::prelude::*;

const NAMESPACE: &str = "shop";
const OBJECTS: usize = 1000;
const VERIFY: &str = annotation::VERIFY;

pub fn run(sheet: &mut Sheet) -> Result<()> {
    let Big { store, backups, .. } = Big::fill(sheet)?;
    let prefix = objects::fill_namespace(&mut Etcd::of(store)?, NAMESPACE, OBJECTS)?;
    // With the history gone, the log must begin with a new snapshot, which has the namespace.
    Etcd::of(store)?.compact()?;
    log::switch(store, true)?;
    log::is_running(store, &backups.folder)?;
    for run in 0..sheet.runs {
        let (before, deleted) = (store.baseline()?, objects::read(store, &prefix)?);
        Etcd::of(store)?.delete(&prefix)?;
        log::is_running(store, &backups.folder)?;
        settle(store)?;

        let spec = json!({"source": "latest", "until": before.revision, "only": {"namespaces": [NAMESPACE]}});
        let took =
            memory::watching(store, sheet, "partial restore", |_| log::time_restore(store, run, spec, &["Succeeded"]))?;
        let found = objects::read(store, &prefix)?;
        ensure!(found.len() == OBJECTS, "{} of {OBJECTS} objects are back", found.len());
        let is_same = found.iter().zip(&deleted).all(|(new, old)| new.key() == old.key() && new.value() == old.value());
        ensure!(is_same, "the objects that are back differ from those that were deleted");
        before.is_undisturbed()?;
        sheet.figure("A namespace of 1,000 objects back, from 1 GB", "s").aim(Target::AtMost(30.0)).sample(took);

        settle(store)?;
        let took = memory::watching(store, sheet, "drill", |_| drill(store, &format!("bench-{run}")))?;
        sheet.figure("Drill of 1 GB", "s").sample(took);
    }
    Ok(())
}

fn drill(store: Store, request: &str) -> Result<f64> {
    let (history, began) = (store.history()?, Timestamp::now());
    store.annotate(VERIFY, request)?;
    let has_ended = |version: &Value| version["status"]["lastVerification"]["request"] == request;
    let ended = within(LIMIT_SECONDS, "the drill has ended", || history.first(has_ended))?;
    store.says(condition::BACKUP_VERIFIED, &["=True Verified"])?;
    Ok(seconds(began, ended))
}
