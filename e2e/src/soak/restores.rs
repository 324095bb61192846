//! A restore under faults. The clients rest from its backup to its end, so their history must hold across it.

use super::{
    faults,
    schedule::{Burst, Fault},
};
use crate::harness::{Backups, Restore, prelude::*};

const MARK: &str = "after-the-backup";

/// Returns whether it has succeeded, and the faults that struck.
pub fn under(burst: &Burst, store: Store, backups: &Backups, number: usize) -> Result<(bool, Vec<Fault>)> {
    let name = format!("{}-{number}", store.name);
    backups.snapshot(&name)?;
    let revision =
        until("a write follows the backup", || Etcd::of(store)?.put(MARK, name.as_str()).and(store.revision()))?;
    let restore = Restore::with(store, &number.to_string(), json!({"source": format!("snapshot/{name}")}))?;
    let struck = faults::inflict(store, burst)?;
    let (_, outcome) = restore.ends()?;
    say(&outcome);
    let has_succeeded = outcome.starts_with("Completed=True");
    let (mark, now) = until("the store serves", || Ok((Etcd::of(store)?.get(MARK)?, store.revision()?)))?;
    ensure!((mark == Some(name)) != has_succeeded, "the write after the backup is {mark:?}, and yet {outcome}");
    ensure!(now >= revision, "the revision went from {revision} to {now}");
    Ok((has_succeeded, struck))
}
