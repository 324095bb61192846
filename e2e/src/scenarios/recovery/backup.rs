//! Backups need no manager, are pruned, open with standard tools, and outlive their cluster.

use capi_etcd::protocol::BackupReason;
use jiff::Timestamp;

use crate::harness::{Backups, prelude::*};

const TICK_SECONDS: i64 = 2;
const OLD: &str = "v3.6.17";
const NEW: &str = "v3.7.4";

pub fn run() -> Result<()> {
    let store = Manifest::standalone("backup")?.etcd(json!({"version": OLD})).create()?;
    store.says(condition::BACKUP_CURRENT, &["=False NotConfigured"])?;
    let backups = Backups::set_up(store, &format!("*/{TICK_SECONDS} * * * * *"))?;
    go_on_without_the_manager(&backups)?;
    are_pruned(store, &backups)?;

    Etcd::of(store)?.put("witness", "written before the snapshot")?;
    let snapshot = backups.snapshot("backup-now")?;
    backups.opens_and_holds(&snapshot, "written before the snapshot")?;
    until("the status names it", || {
        let last = &store.status()?["lastBackup"];
        ensure!(last["url"] == backups.folder.url_of(&snapshot.file), "it names {last}");
        Ok(())
    })?;

    one_precedes_an_upgrade(store, &backups)?;

    until("the store takes a last write", || Etcd::of(store)?.put("witness", "last words"))?;
    lab::fault("manager cut")?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    Kind::CLUSTER.delete(store.name)?;
    store.comes_to_say(condition::DELETING, &["last backup", "out of reach"])?;
    lab::fault("manager mend")?;
    store.vanishes()?;
    backups.opens_and_holds(&backups.folder.last(BackupReason::BeforeDeletion)?, "last words")?;
    backups.folder.read(&snapshot.file).map(drop)
}

fn go_on_without_the_manager(backups: &Backups) -> Result<()> {
    lab::fault("manager stop")?;
    let stopped = Timestamp::now();
    let times = until("two more backups are taken", || {
        let times: Vec<_> = backups.folder.backups()?.iter().map(|backup| backup.time).collect();
        ensure!(times.iter().filter(|time| **time > stopped).count() >= 2, "{times:?}");
        Ok(times)
    })?;
    let ticks = times.iter().map(|time| time.as_second() / TICK_SECONDS);
    ensure!(ticks.is_sorted_by(|a, b| a < b), "a tick has several backups: {times:?}");
    lab::fault("manager start")
}

fn are_pruned(store: Store, backups: &Backups) -> Result<()> {
    let leaves = |count: usize, retention: Value| {
        let newest = backups.folder.last(BackupReason::Scheduled)?.time;
        store.change(json!({"backup": {"retention": retention}}))?;
        until(&format!("the newest {count} are left, and no stray file"), || {
            let (left, files) = (backups.folder.backups()?, backups.folder.files()?);
            ensure!(left.len() == count && files.len() == 2 * count, "{files:?}");
            ensure!(left.iter().any(|backup| backup.time >= newest), "only {files:?}");
            Ok(())
        })
    };
    leaves(2, json!({"count": 2, "daily": 0, "weekly": 0}))?;
    leaves(1, json!({"maxAge": "1s"}))?;
    let retention = json!({"count": 48, "maxAge": null});
    store.change(json!({"backup": {"schedule": Backups::RARELY, "retention": retention}}))?;
    store.converges()
}

fn one_precedes_an_upgrade(store: Store, backups: &Backups) -> Result<()> {
    store.change(json!({"version": NEW}))?;
    let first = until("one member has moved", || {
        let moved = store.members()?.into_iter().find(|member| member.version == NEW);
        Ok(moved.context("none has")?.machine)
    })?;
    let taken = backups.folder.last(BackupReason::BeforeVersionChange)?.time;
    let moved = lab::started(&first, "etcd.service")?;
    ensure!(taken < moved, "{first} moved at {moved}, before the backup at {taken}");
    Ok(())
}
