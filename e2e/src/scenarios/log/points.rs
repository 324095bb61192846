//! Going back to a second, a revision or the end, by each way of asking.

use etcd_client::PutOptions;
use jiff::{SignedDuration, Timestamp};

use super::{logged, witness};
use crate::harness::{Backups, Restore, blocking::call, prelude::*, runbook};

const TTL: i64 = 3000;

pub fn run() -> Result<()> {
    let store = Manifest::standalone("points")?.create()?;
    let backups = logged(store)?;
    let first = witness(store, "first")?;
    let revision = store.revision()?;

    say("the log needs no manager, and goes on under another leader");
    let (leader, mut etcd) = (store.leader()?, Etcd::of(store)?);
    let lease = call(etcd.client.lease_grant(TTL, None))?.id();
    call(etcd.client.put("leased", "hunter2", Some(PutOptions::new().with_lease(lease))))?;
    lab::fault("manager stop")?;
    lab::fault(format!("power off {leader}"))?;
    let second = witness(store, "second")?;
    witness(store, "third")?;
    backups.has_logged(store.revision()?)?;
    lab::fault(format!("power on {leader}"))?;
    lab::fault("manager start")?;
    store.converges_with("all members are back", || store.every_member_serves())?;
    let (earliest, _) = store.can_restore_now()?;
    ensure!(earliest <= first, "the window begins at {earliest}, after {first}");

    looks_inside(revision)?;
    refuses_what_it_cannot_give(store)?;

    let before = store.baseline()?;
    let typed = second.checked_add(SignedDuration::from_hours(2))?.strftime("%F %T%.6f +02:00").to_string();
    Restore::until(store, "second", &typed)?.succeeds()?;
    before.gives_way()?;
    store.holds("witness", Some("second"))?;
    let ttl = call(Etcd::of(store)?.client.lease_time_to_live(lease, None))?.granted_ttl();
    ensure!(ttl == TTL, "the lease has a TTL of {ttl}");

    say("the epoch that was left can still be restored");
    let before = store.baseline()?;
    let said = lab::cli(&["restore", store.name, "--until", &revision.to_string(), "--yes"])?;
    ensure!(said.ends_with(&format!("up to revision {revision}.")), "{said}");
    before.gives_way()?;
    store.holds("witness", Some("first"))?;
    store.holds("leased", None)?;

    witness(store, "fourth")?;
    store.can_restore_now()?;
    starts_another_store(&backups)
}

fn looks_inside(revision: i64) -> Result<()> {
    let listed = lab::cli(&["snapshot", "ls", "points", "--until", "end"])?;
    ensure!(listed.contains("  leased") && listed.contains("  witness") && !listed.contains("hunter2"), "{listed}");
    let listed = lab::cli(&["snapshot", "ls", "points", "--until", &revision.to_string(), "--show-values"])?;
    ensure!(listed.ends_with("witness  first") && !listed.contains("leased"), "{listed}");
    let history = lab::cli(&["history", "points", "witness"])?;
    ensure!(history.contains(&format!("{revision:<16}  created")) && !history.contains("first"), "{history}");
    let history = lab::cli(&["history", "points", "witness", "--show-values"])?;
    ensure!(history.contains("second") && history.ends_with("third"), "{history}");
    Ok(())
}

fn refuses_what_it_cannot_give(store: Store) -> Result<()> {
    let before = store.baseline()?;
    let future = (Timestamp::now() + SignedDuration::from_hours(1)).to_string();
    for (number, until) in ["2027-01-05 10:41", "2h ago", &future, "999999"].into_iter().enumerate() {
        Restore::until(store, &format!("bad-{number}"), until)?.fails(&["the recovery window is"])?;
        refused(lab::cli(&["restore", store.name, "--until", until, "--yes"]), &["the recovery window is"])?;
    }
    refused(Restore::with(store, "survivor", json!({"source": "survivor", "until": 5})), &["need a backup"])?;
    refused(Restore::with(store, "all", json!({"source": "latest", "only": {}})), &["must name a namespace"])?;
    refused(Kind::ETCD_RESTORE.patch("points-bad-0", json!({"spec": {"until": null}})), &["immutable"])?;
    before.is_undisturbed()
}

fn starts_another_store(backups: &Backups) -> Result<()> {
    let from = json!({
        "url": format!("{}/", backups.folder.url),
        "until": "end",
        "credentialsSecretName": backups.credentials_secret(),
        "identitySecretName": backups.identity_secret(),
    });
    let heir = Manifest::standalone("points-heir")?.etcd(json!({"replicas": 1, "restoreFrom": from})).create()?;
    heir.holds("witness", Some("fourth"))
}

fn fills_no_quota(store: Store) -> Result<()> {
    let mut etcd = Etcd::of(store)?;
    etcd.fill("large/", 12)?;
    let spec = json!({"source": "latest", "until": store.revision()?, "only": {"prefixes": ["large/"]}});
    etcd.delete("large/")?;
    store.can_restore_now()?;
    Restore::with(store, "large", spec)?.fails(&["raise spec.etcd.quota"])
}

/// A folder that all of the lab's machines share stands in for NFS. These backups are not encrypted.
pub fn mounted_folder() -> Result<()> {
    let backup = |url: &str| json!({"backup": {"url": url, "continuous": {"interval": "1s"}}});
    let store = Manifest::standalone("mounted")?
        .etcd(json!({"replicas": 1, "etcd": {"quota": "32Mi"}}))
        .etcd(backup("file:///mnt/none/a"))
        .create()?;
    at_exit(move || store.change(json!({"backup": null})));
    store.comes_to_say(condition::BACKUP_CURRENT, &["=False Failing", "own disk"])?;
    let folder = format!("/mnt/shared/{:08x}/prod", fastrand::u32(..));
    store.change(backup(&format!("file://{folder}")))?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=True"])?;
    let (machine, _) = store.first_machine()?;
    ensure!(lab::on(&machine, &format!("stat -c %a {folder}"))? == "700", "others can read the backups");
    lab::on(&machine, "mkdir /mnt/aside; mount --bind /mnt/shared /mnt/aside; umount /mnt/shared")?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=False Failing", "own disk"])?;
    // These are shipped late, and must keep their times.
    let first = witness(store, "first")?;
    witness(store, "second")?;
    lab::on(&machine, "rmdir /mnt/shared; mkdir /mnt/shared; mount --bind /mnt/aside /mnt/shared")?;
    store.can_restore_now()?;
    fills_no_quota(store)?;

    let before = store.baseline()?;
    Restore::until(store, "first", &first.to_string())?.succeeds()?;
    before.gives_way()?;
    store.holds("witness", Some("first"))?;

    say("with no manager, to the end of the log");
    witness(store, "third")?;
    store.can_restore_now()?;
    lab::fault("manager stop")?;
    lab::on(&machine, "systemctl stop capi-etcd-agent etcd; rm -r /var/lib/etcd/member")?;
    let recover = "/opt/capi-etcd/bin/capi-etcd-agent recover --yes --until";
    refused(lab::on(&machine, &format!("{recover} '2h ago'")), &["the recovery window is"])?;
    lab::on(&machine, "touch /run/identity.txt")?;
    runbook::on(&machine, "recover-backup")?;
    until("the last write is there", || store.holds("witness", Some("third")))?;
    lab::fault("manager start")?;
    store.converges()
}
