//! A restore under faults. The clients rest from before its point to its end, so their history must hold across it.

use jiff::{SignedDuration, Timestamp};

use super::{
    faults,
    schedule::{Burst, Fault, Point},
};
use crate::harness::{Backups, Restore, prelude::*};

const EARLY_MARK: &str = "before-the-point";
const LATE_MARK: &str = "after-the-point";

/// Returns whether it has succeeded, and the faults that struck.
pub fn under(
    burst: &Burst,
    point: Point,
    store: Store,
    backups: &Backups,
    number: usize,
) -> Result<(bool, Vec<Fault>)> {
    let name = format!("{}-{number}", store.name);
    let mark = |key: &str| {
        until(&format!("{key} is written"), || Etcd::of(store)?.put(key, name.as_str()).and(store.revision()))
    };
    let early = mark(EARLY_MARK)?;
    // The other points get no snapshot, so that what the clients wrote under faults comes back from the log.
    let spec = match point {
        Point::Snapshot => {
            backups.snapshot(&name)?;
            json!({"source": format!("snapshot/{name}")})
        }
        Point::Revision => json!({"source": "latest", "until": early}),
        Point::EndOfLog => json!({"source": "latest", "until": "end"}),
    };
    let revision = mark(LATE_MARK)?;
    if point != Point::Snapshot {
        window_passes_now(store)?;
    }
    let restore = Restore::with(store, &number.to_string(), spec)?;
    let struck = faults::inflict(store, burst)?;
    let (_, outcome) = restore.ends()?;
    say(&outcome);
    let has_succeeded = outcome.starts_with("Completed=True");
    let (marks, now) = until("the store serves", || {
        let mut etcd = Etcd::of(store)?;
        Ok(([etcd.get(EARLY_MARK)?, etcd.get(LATE_MARK)?], store.revision()?))
    })?;
    let kept = marks.map(|found| found.as_ref() == Some(&name));
    let wanted = [true, point == Point::EndOfLog || !has_succeeded];
    ensure!(kept == wanted, "whether the two marks are kept is {kept:?} for {point:?}, and yet {outcome}");
    ensure!(now >= revision, "the revision went from {revision} to {now}");
    Ok((has_succeeded, struck))
}

/// Until then, the faults could rightly cost the last writes.
fn window_passes_now(store: Store) -> Result<()> {
    // The agent stamps a change a little after the client has its answer.
    let wanted = Timestamp::now() + SignedDuration::from_secs(1);
    until("the recovery window has every write", || {
        let status = store.status()?;
        let latest: Timestamp = status["recoveryWindow"]["latest"].text().parse().context("there is no window")?;
        ensure!(latest >= wanted, "it ends at {latest}");
        Ok(())
    })
}
