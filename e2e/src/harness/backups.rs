//! A store's backups, set up and taken as the runbook says.

use std::fs;

use anyhow::{Context, Result, ensure};
use capi_etcd::{api::names::condition, protocol::Manifest};
use serde_json::json;
use tempfile::TempDir;

use super::{
    Folder, Json, Kind, Store, at_exit, bucket, lab, runbook,
    store::{LONG_SECONDS, describe},
    within,
};

pub struct Backups {
    store: Store,
    pub folder: Folder,
    /// The operator's own files, the age identity among them.
    desk: TempDir,
}

impl Backups {
    /// A schedule that leaves it to the scenario when backups are taken.
    pub const RARELY: &str = "0 0 1 1 *";

    /// Encrypted backups, and the Secret that opens them.
    pub fn restorable(store: Store) -> Result<Self> {
        let backups = Self::set_up(store, Self::RARELY)?;
        runbook::delete_at_exit("secret", &backups.identity_secret());
        backups.run("identity", &[])?;
        Ok(backups)
    }

    /// Returns after the first backup, which is due at once.
    pub fn set_up(store: Store, schedule: &str) -> Result<Self> {
        let backups = Self { store, folder: Folder::new(store.name)?, desk: tempfile::tempdir()? };
        let lines: Vec<_> = bucket::credentials()?.iter().map(|(name, value)| format!("{name}={value}")).collect();
        fs::write(backups.desk.path().join("credentials.env"), lines.join("\n"))?;

        runbook::delete_at_exit("secret", &backups.credentials_secret());
        // Deletion would wait for a last backup, which the scenario may have made impossible.
        at_exit(move || match Kind::ETCD_CLUSTER.find(store.name)? {
            Some(_) => store.change(json!({"backup": null})),
            None => Ok(()),
        });
        backups.run("set-up", &[("FOLDER", &backups.folder.url), ("SCHEDULE", schedule)])?;
        store.comes_to_say(condition::BACKUP_CURRENT, &["=True Current"])?;
        Ok(backups)
    }

    fn run(&self, block: &str, variables: &[(&str, &str)]) -> Result<()> {
        runbook::run_in(self.desk.path(), self.store, block, variables).map(drop)
    }

    pub fn credentials_secret(&self) -> String {
        format!("{}-backup-credentials", self.store.name)
    }

    pub fn identity_secret(&self) -> String {
        format!("{}-backup-identity", self.store.name)
    }

    pub fn identity(&self) -> Result<String> {
        Ok(fs::read_to_string(self.desk.path().join("identity.txt"))?)
    }

    /// The lab's AWS tells by this ID which calls to refuse.
    pub fn use_access_key(&self, id: &str) -> Result<()> {
        let patch = json!({"stringData": {"AWS_ACCESS_KEY_ID": id}});
        Kind::SECRET.patch(&self.credentials_secret(), patch)
    }

    /// Makes an EtcdSnapshot, and does not wait for it.
    pub fn request(&self, name: &str) -> Result<()> {
        runbook::delete_at_exit("etcdsnapshot", name);
        self.run("snapshot", &[("NAME", name)])
    }

    /// Waits for an EtcdSnapshot, and finds in the bucket the backup that it names.
    pub fn completes(&self, name: &str) -> Result<Manifest> {
        let status = within(LONG_SECONDS, &format!("EtcdSnapshot {name} is completed"), || {
            let snapshot = Kind::ETCD_SNAPSHOT.get(name)?;
            let completed = snapshot.condition(condition::COMPLETED);
            ensure!(completed["status"] == "True", "{}", describe(completed));
            Ok(snapshot["status"]["backup"].clone())
        })?;
        let mut backups = self.folder.backups()?.into_iter();
        let found = backups.find(|backup| status["url"] == self.folder.url_of(&backup.file));
        found.with_context(|| format!("the bucket has no manifest for {status}"))
    }

    pub fn has_logged(&self, revision: i64) -> Result<()> {
        within(LONG_SECONDS, &format!("the log has revision {revision}"), || {
            let last = self.folder.segments()?.pop();
            ensure!(last.as_ref().is_some_and(|(_, _, last)| *last >= revision), "it ends with {last:?}");
            Ok(())
        })
    }

    pub fn snapshot(&self, name: &str) -> Result<Manifest> {
        self.request(name)?;
        self.completes(name)
    }

    /// Checks that age, zstd and etcdutl make of the backup a database with `text` in it.
    pub fn opens_and_holds(&self, backup: &Manifest, text: &str) -> Result<()> {
        let desk = self.desk.path();
        fs::write(desk.join("downloaded"), self.folder.read(&backup.file)?)?;
        self.run("open", &[("FILE", "downloaded")])?;
        let database = desk.join("restored/member/snap/db").display().to_string();
        lab::host(&["grep", "-qF", text, &database]).with_context(|| format!("{} lacks {text:?}", backup.file))?;
        Ok(fs::remove_dir_all(desk.join("restored"))?)
    }
}
