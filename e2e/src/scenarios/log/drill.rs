//! A drill proves a backup, finds a bad one, and leaves the members alone.

use std::fs;

use capi_etcd::protocol::Manifest as Backup;

use super::{logged, witness};
use crate::harness::{Folder, prelude::*, runbook};

pub fn run() -> Result<()> {
    let store = Manifest::standalone("drill")?.create()?;
    let backups = logged(store)?;
    store.says(condition::BACKUP_VERIFIED, &["=Unknown Pending", "the first drill is due"])?;
    Etcd::of(store)?.fill("large/", 40)?;
    witness(store, "logged")?;
    backups.has_logged(store.revision()?)?;
    let (before, leader, history) = (store.baseline()?, store.leader()?, store.history()?);

    let said = runbook::run(store, "verify", &[])?;
    ensure!(said.starts_with("Verified: ") && said.ends_with("with 41 keys, which are the store's"), "{said}");
    let message = |version: &Value| version.condition(condition::BACKUP_VERIFIED)["message"].text().to_owned();
    history.first(|version| message(version).contains("a drill runs on machine"))?;
    ensure!(history.first(|version| message(version).contains(&leader)).is_err(), "it ran on the leader");

    let verify = || lab::cli(&["snapshot", "verify", store.name]);
    let (segment, ..) = backups.folder.segments()?.pop().context("there is no segment")?;
    let whole = backups.folder.read(&segment)?;
    let finds_damage = || {
        backups.folder.write(&segment, whole[1..].to_vec())?;
        refused(verify(), &["VerificationFailed", "checksum"])?;
        backups.folder.write(&segment, whole.clone())
    };
    finds_damage()?;
    store.announces("VerificationFailed")?;

    say("without the key, it checks what it can");
    Kind::SECRET.delete(&backups.identity_secret())?;
    finds_damage()?;
    store.change(json!({"backup": {"verify": {"schedule": "*/3 * * * * *"}}}))?;
    store.comes_to_say(condition::BACKUP_VERIFIED, &["=True PartlyVerified", "not decrypted"])?;
    store.change(json!({"backup": {"verify": {"schedule": "@yearly"}}}))?;

    say("a backup that restores, but to other data");
    store.change(json!({"backup": {"encryption": null, "continuous": {"enabled": false}}}))?;
    let plain = backups.snapshot("drill-plain")?;
    forge(&backups.folder, &plain)?;
    refused(verify(), &["VerificationFailed", "differ from"])?;

    for machine in &before.machines {
        lab::on(machine, "test ! -e /var/lib/etcd/drill && test \"$(pgrep -cx etcd)\" = 1")?;
    }
    before.is_undisturbed()?;
    leaves_a_small_disk_to_the_member()
}

fn leaves_a_small_disk_to_the_member() -> Result<()> {
    let spec = json!({"replicas": 1, "machineTemplate": {"dataDisk": {"device": "/dev/labdata"}}});
    let store = Manifest::standalone("cramped")?.machines(json!({"dataDisk": {"sizeMiB": 640}})).etcd(spec).create()?;
    let (_backups, before) = (logged(store)?, store.baseline()?);
    refused(lab::cli(&["snapshot", "verify", store.name]), &["VerificationFailed", "is too full"])?;
    before.is_undisturbed()
}

/// Changes one value, and leaves a bare database, which has no checksum.
fn forge(folder: &Folder, backup: &Backup) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, folder.read(&backup.file)?)?;
    let script = r#"zstd -dc <"$0" | head -c -32 | sed s/logged/forged/g | zstd >"$0.new" && mv "$0.new" "$0""#;
    lab::host(&["bash", "-o", "pipefail", "-c", script, &file.path().display().to_string()])?;
    let bytes = fs::read(file.path())?;
    let manifest = Backup { bytes: bytes.len() as u64, ..backup.clone() };
    folder.write(&backup.file, bytes)?;
    folder.write(&format!("{}.json", backup.file), serde_json::to_vec(&manifest)?)
}
