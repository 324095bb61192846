//! Whatever is wrong with a backup, the store runs on and older backups stay as they were.

use jiff::Timestamp;

use super::{MIB, fill_with_noise};
use crate::harness::{Backups, Folder, Restore, prelude::*};

const DAMAGED: &[&str] = &["checksum", "truncated"];
const FILLER: &str = "/var/lib/etcd/filler";
/// Enough for an upload in several parts.
const NOISE_MIB: usize = 24;

pub fn run() -> Result<()> {
    let newer = Manifest::standalone("ahead")?.etcd(json!({"replicas": 1, "version": "v3.7.4"})).apply()?;
    let store = Manifest::standalone("bad-backup")?
        .machines(json!({"dataDisk": {"sizeMiB": 1024}}))
        .etcd(json!({"version": "v3.6.17"}))
        .etcd(json!({"machineTemplate": {"dataDisk": {"device": "/dev/labdata"}}}))
        .create()?;
    newer.converges()?;
    let backups = Backups::restorable(store)?;
    Etcd::of(store)?.put("witness", "in the backup")?;
    let good = backups.snapshot("bad-backup-good")?;
    Etcd::of(store)?.put("witness", "running")?;
    let (before, bytes) = (store.baseline()?, backups.folder.read(&good.file)?);

    // Names are numbers, so that no message has the expected words by quoting one.
    let mut number = 0;
    let mut is_refused = |spec: Value, causes: &[&str]| {
        number += 1;
        Restore::with(store, &number.to_string(), spec)?.fails(causes)?;
        before.is_undisturbed()?;
        store.holds("witness", Some("running"))
    };

    let (truncated, mut altered) = (bytes[..bytes.len() / 2].to_vec(), bytes.clone());
    // Near the end, since a change in the age header would look like a wrong key.
    altered[bytes.len() - 32] ^= 1;
    for damaged in [truncated, altered] {
        let copy = backups.folder.copy(&[&good])?;
        copy.write(&good.file, damaged)?;
        is_refused(json!({"source": copy.url_of(&good.file)}), DAMAGED)?;
    }
    is_refused(json!({"source": Folder::new("empty")?.url_of(&good.file)}), &["does not exist"])?;

    objects::write_secret("stranger", json!({"identity": lab::host(&["age-keygen"])?}))?;
    is_refused(json!({"source": "latest", "identitySecretName": "stranger"}), &["identity"])?;

    let ahead = Backups::restorable(newer)?;
    let source = ahead.folder.url_of(&ahead.snapshot("ahead-now")?.file);
    let spec = json!({"source": source, "identitySecretName": ahead.identity_secret(), "fromEtcdCluster": newer.name});
    is_refused(spec, &["newer"])?;

    fill_with_noise(store, NOISE_MIB, MIB)?;
    fails_in_mid_upload(store, &backups)?;

    let full = store.follower()?;
    let free = "$(df --output=avail -B1 /var/lib/etcd | tail -1)";
    lab::on(&full, &format!("fallocate -l $(({free} - {})) {FILLER}", NOISE_MIB / 2 * MIB))?;
    is_refused(json!({"source": "snapshot/bad-backup-large"}), &["disk"])?;
    lab::on(&full, &format!("rm {FILLER}"))?;

    newer.change(json!({"etcd": {"quota": "16Mi"}}))?;
    newer.converges()?;
    let spec = json!({
        "source": "snapshot/bad-backup-large", "fromEtcdCluster": store.name, "identitySecretName": backups.identity_secret(),
    });
    Restore::with(newer, "too-large", spec)?.fails(&["raise spec.etcd.quota"])?;
    newer.takes_a_write()?;

    say("the keys are changed, and the identity's Secret after them");
    let key = objects::read_secret("stranger", "identity")?;
    let recipients = [lab::host_with_input(&["age-keygen", "-y"], &key)?];
    newer.change(json!({"backup": {"encryption": {"recipients": recipients}}}))?;
    newer.comes_to_say(condition::BACKUP_CURRENT, &["=False InvalidBackup", &ahead.identity_secret()])?;
    newer.change(json!({"backup": {"encryption": {"identitySecretName": "stranger"}}}))?;
    newer.comes_to_say(condition::BACKUP_CURRENT, &["=True"])?;
    Restore::with(newer, "new-keys", json!({"source": "latest"}))?.succeeds()?;

    store.announces("RestoreFailed")?;
    backups.opens_and_holds(&good, "in the backup")?;
    store.converges()
}

fn fails_in_mid_upload(store: Store, backups: &Backups) -> Result<()> {
    backups.use_access_key("MIDUPLOAD")?;
    let files = backups.folder.files()?;
    // A daily backup that has just fallen due is not overdue yet.
    let daily = Timestamp::now().strftime("%-S %-M %-H * * *").to_string();
    for (schedule, verdict) in [(&*daily, "=False Failing"), ("*/2 * * * * *", "=False Overdue")] {
        store.change(json!({"backup": {"schedule": schedule}}))?;
        store.comes_to_say(condition::BACKUP_CURRENT, &[verdict, "AccessDenied"])?;
    }
    store.change(json!({"backup": {"schedule": Backups::RARELY}}))?;

    backups.request("bad-backup-large")?;
    until("the EtcdSnapshot tells the cause", || {
        let snapshot = Kind::ETCD_SNAPSHOT.get("bad-backup-large")?;
        let completed = snapshot.condition(condition::COMPLETED);
        ensure!(completed["message"].text().contains("AccessDenied"), "{completed}");
        Ok(())
    })?;
    let now = backups.folder.files()?;
    ensure!(now == files, "failed uploads have changed the folder from {files:?} to {now:?}");

    backups.use_access_key(&lab::setting("AWS_ACCESS_KEY_ID")?)?;
    backups.completes("bad-backup-large")?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=True Current"]).map(drop)
}
