//! A log that is damaged restores nothing, and one that has a gap says so and starts anew.

use capi_etcd::protocol::BackupReason;

use super::{logged, witness};
use crate::harness::{Backups, Restore, prelude::*};

pub fn run() -> Result<()> {
    let store = Manifest::standalone("log-faults")?.etcd(json!({"replicas": 1})).create()?;
    let backups = logged(store)?;
    refuses_damage(store, &backups)?;
    outlasts_an_outage(store, &backups)?;
    prunes(store, &backups)
}

fn refuses_damage(store: Store, backups: &Backups) -> Result<()> {
    for value in ["first", "second", "third"] {
        witness(store, value)?;
        backups.has_logged(store.revision()?)?;
    }
    let (folder, before) = (&backups.folder, store.baseline()?);
    let segments = folder.segments()?;
    let [.., (_, _, reached), (middle, ..), (last, ..)] = &segments[..] else { anyhow::bail!("only {segments:?}") };
    let (whole, next) = (folder.read(middle)?, folder.read(last)?);
    let last_point = format!("the last point that can be had is revision {reached},");
    for (name, bytes) in [("cut", whole[..whole.len() - 1].to_vec()), ("reordered", next)] {
        folder.write(middle, bytes)?;
        Restore::until(store, name, "end")?.fails(&[&last_point])?;
    }
    folder.delete(middle)?;
    Restore::until(store, "missing", "end")?.fails(&[&last_point])?;
    folder.write(middle, whole)?;
    before.is_undisturbed()
}

fn outlasts_an_outage(store: Store, backups: &Backups) -> Result<()> {
    let (earliest, _) = store.can_restore_now()?;
    say("a short outage is made up for, and what it has held back keeps its time");
    lab::fault("service stop aws")?;
    let early = witness(store, "early")?;
    witness(store, "late")?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=False Failing", "the log is not being written"])?;
    lab::fault("service start aws")?;
    ensure!(store.can_restore_now()?.0 == earliest, "the window has a new beginning");
    let listed = lab::cli(&["snapshot", "ls", store.name, "--until", &early.to_string(), "--show-values"])?;
    ensure!(listed.ends_with("witness  early"), "{listed}");

    say("one that outlasts etcd's history leaves a gap");
    lab::fault("service stop aws")?;
    let lost = witness(store, "lost")?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=False Failing"])?;
    witness(store, "after the gap")?;
    Etcd::of(store)?.compact()?;
    lab::fault("service start aws")?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=True", "the log has a gap"])?;
    store.announces("LogGap")?;
    let (earliest, _) = store.can_restore_now()?;
    ensure!(earliest > lost, "the window begins at {earliest}, and so offers {lost}");
    ensure!(backups.folder.last(BackupReason::Scheduled)?.time > lost, "no new backup was taken");
    Restore::until(store, "gap", &lost.to_string())?.fails(&["and before that"])
}

fn prunes(store: Store, backups: &Backups) -> Result<()> {
    let retention = json!({"count": 1, "daily": 0, "weekly": 0});
    witness(store, "kept")?;
    store.change(json!({"backup": {"retention": retention}}))?;
    let base = backups.folder.last(BackupReason::Scheduled)?.revision;
    until("only the log of the last backup is left", || {
        let segments = backups.folder.segments()?;
        ensure!(!segments.is_empty() && segments.iter().all(|(_, _, last)| *last > base), "{segments:?}");
        Ok(())
    })?;
    let (earliest, _) = store.can_restore_now()?;
    let before = store.baseline()?;
    Restore::until(store, "earliest", &earliest.to_string())?.succeeds()?;
    before.gives_way()?;
    store.holds("witness", Some("after the gap"))
}
