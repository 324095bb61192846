//! A majority is gone for good, under each value of `spec.onQuorumLoss`.

use capi_etcd::protocol::COMPACTION_KEY;

use super::{PAST_THE_GRACE, destroy, each, grace, has_set_aside, on_quorum_loss, others};
use crate::harness::{Backups, Restore, prelude::*};

const WRITES: usize = 50;

pub fn two_lost() -> Result<()> {
    // The database and the commit index on disk then lag behind what was acknowledged.
    let lagging = json!([{"name": "backend-batch-interval", "value": "1h"}]);
    let store = Manifest::standalone("two-lost")?.etcd(json!({"etcd": {"extraArgs": lagging}})).create()?;
    let before = store.baseline()?;
    Restore::start(store, "needless", "survivor")?.fails(&["quorum"])?;
    before.is_undisturbed()?;

    halts_until_told(store)?;
    recovers_by_itself(store)
}

fn write(store: Store, prefix: &str) -> Result<()> {
    let mut etcd = Etcd::of(store)?;
    (0..WRITES).try_for_each(|number| etcd.put(&format!("{prefix}{number}"), "acknowledged"))
}

fn kept_all(store: Store, prefix: &str, recovery: &Value, revision: i64) -> Result<()> {
    let kept = Etcd::of(store)?.keys(prefix)?.len();
    ensure!(kept == WRITES, "{kept} of {WRITES} acknowledged writes are kept");
    // The log may also hold writes that were never acknowledged.
    let reported = recovery["keptRevision"].as_i64().unwrap_or_default();
    ensure!((revision..revision + 20).contains(&reported), "not about {revision}: {recovery}");
    Ok(())
}

fn halts_until_told(store: Store) -> Result<()> {
    // Only the leader is sure to hold every acknowledged write.
    let survivor = store.leader()?;
    let lost = others(store, &survivor)?;
    write(store, "halt/")?;
    let before = store.baseline()?;
    lab::fault(format!("power off {survivor}"))?;
    each(&lost, "power off")?;
    lab::fault(format!("power on {survivor}"))?;
    until("the survivor's agent reports, and the status says what to do", || {
        lab::on(&survivor, "ss -Htn state established sport = :2382 | grep -q .")?;
        store.says(condition::PROGRESSING, &["=False NoQuorum", "survivor"])
    })?;
    on_quorum_loss(store, "Halt")?;
    stays(PAST_THE_GRACE, "Halt changes nothing", || before.is_left_alone())?;
    store.change(grace("5m"))?;

    let restore = Restore::start(store, "survivor", "survivor")?;
    store.comes_to_say(condition::PROGRESSING, &["WaitingForProof"])?;
    stays(3, "one stopped member of three is no proof", || {
        store.says(condition::PROGRESSING, &["WaitingForProof"])?;
        before.is_left_alone()
    })?;
    destroy(store, &lost[0])?;
    restore.succeeds()?;
    kept_all(store, "halt/", &before.gives_way()?, before.revision)?;
    store.gives_up(&lost)
}

fn recovers_by_itself(store: Store) -> Result<()> {
    let survivor = store.leader()?;
    let lost = others(store, &survivor)?;
    write(store, "recover/")?;
    let (before, history) = (store.baseline()?, store.history()?);
    on_quorum_loss(store, "Recover")?;
    each(&lost, "power off")?;
    until("the loss is noticed", || history.first(|v| v.condition(condition::PROGRESSING)["reason"] == "NoQuorum"))?;
    store.comes_to_take_writes()?;

    store.change(grace("5m"))?;
    kept_all(store, "recover/", &before.gives_way()?, before.revision)?;
    store.gives_up(&lost)?;
    Kind::MACHINE.get(&survivor).map(drop)
}

pub fn all_lost() -> Result<()> {
    let store = Manifest::standalone("all-lost")?.create()?;
    let backups = Backups::restorable(store)?;
    Etcd::of(store)?.put("witness", "in the backup")?;
    let backup = backups.snapshot("all-lost-now")?;
    Etcd::of(store)?.put("witness", "in the log")?;
    let before = store.baseline()?;
    backups.has_logged(before.revision)?;

    each(&before.machines, "power off")?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    on_quorum_loss(store, "Recover")?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    stays(PAST_THE_GRACE, "silence is no evidence", || {
        store.says(condition::PROGRESSING, &["AgentsUnreachable"])?;
        before.is_left_alone()
    })?;

    before.machines.iter().try_for_each(|machine| destroy(store, machine))?;
    store.comes_to_take_writes()?;
    store.change(grace("5m"))?;
    let recovery = before.gives_way()?;
    ensure!(recovery["source"].text().contains(&backup.file), "not {}: {recovery}", backup.file);
    ensure!(recovery["keptRevision"] == before.revision, "the log has {}: {recovery}", before.revision);
    store.holds("witness", Some("in the log"))?;
    store.replaces(&before.machines)
}

pub fn ephemeral() -> Result<()> {
    let erasing = Manifest::control_plane("ephemeral")?.etcd(json!({"onQuorumLoss": "Rebuild"}));
    refused(erasing.only(&["EtcdCluster"]).dry_run(), &["cannot be Rebuild", "ControlPlane"])?;

    let store = Manifest::standalone("ephemeral")?.create()?;
    Etcd::of(store)?.put("witness", "soon forgotten")?;
    let (before, survivor) = (store.baseline()?, store.leader()?);
    let lost = others(store, &survivor)?;
    on_quorum_loss(store, "Rebuild")?;
    each(&lost, "power off")?;
    store.comes_to_take_writes()?;
    store.change(grace("5m"))?;
    before.gives_way()?;

    store.holds("witness", None)?;
    ensure!(Etcd::of(store)?.get(COMPACTION_KEY)?.is_some(), "{COMPACTION_KEY} is not seeded");
    // This is what makes a client list afresh, where it would otherwise wait for ever.
    let old = lab::on(&survivor, &format!("etcdctl get --rev={} witness", before.revision));
    refused(old, &["has been compacted"])?;
    ensure!(store.has_member(&survivor)?, "the surviving machine was not used");
    has_set_aside(&survivor, "soon forgotten")?;
    store.replaces(&lost)
}
