//! Backing up and restoring 1 GB on three members.

use std::{fs, time::Duration};

use capi_etcd::protocol::Manifest as Backup;
use etcd_client::GetOptions;
use jiff::Timestamp;
use kube::runtime::watcher::Config;

use super::{Sheet, Side, Target, memory, objects, seconds, sides};
use crate::{
    harness::{Backups, Restore, blocking::call, closely, prelude::*},
    scenarios::gateway::rig::with_rig,
};

const BYTES: i64 = 1_000_000_000;
const MEMBERS: f64 = 3.0;
pub const LIMIT_SECONDS: u64 = 300;

/// What an operator would type. `$0` is a folder that holds the identity, and `$1` the backup's URL.
const BY_HAND: &str = r#"cd "$0"
curl -fsS --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
  "$AWS_ENDPOINT_URL/${1#s3://}" | age --decrypt --identity identity.txt | zstd --decompress >snapshot.db
etcdutl snapshot restore snapshot.db --data-dir restored"#;

pub fn backup(sheet: &mut Sheet) -> Result<()> {
    Big::fill(sheet)?.compare_backups(sheet)
}

pub fn restore(sheet: &mut Sheet) -> Result<()> {
    let big = Big::fill(sheet)?;
    big.backups.snapshot("big-only")?;
    big.compare_restores(sheet)
}

pub fn both(sheet: &mut Sheet) -> Result<()> {
    let big = Big::fill(sheet)?;
    big.compare_backups(sheet)?;
    big.compare_restores(sheet)
}

pub struct Big {
    pub store: Store,
    pub backups: Backups,
    objects: usize,
}

impl Big {
    /// Leaves continuous backup off, or the whole filling would go into the log.
    pub fn fill(sheet: &mut Sheet) -> Result<Self> {
        let store = Manifest::standalone("big")?.create()?;
        let backups = Backups::restorable(store)?;
        let folder = backups.folder.clone();
        at_exit(move || folder.clear());
        store.change(json!({"backup": {"continuous": {"enabled": false}}}))?;
        store.converges()?;
        let leader = Etcd::url(Store::address(&store.leader()?)?);
        let objects = objects::fill(&mut Etcd::through(store, &leader)?, BYTES)?;
        say("the store holds 1 GB");
        sheet.note(format!("The store holds {objects} objects like Pods. Backups are encrypted, and go to moto."));
        settle(store)?;
        Ok(Self { store, backups, objects })
    }

    fn compare_backups(&self, sheet: &mut Sheet) -> Result<()> {
        for run in 0..sheet.runs {
            for side in sides(run) {
                let took = match side {
                    Side::Ours => memory::watching(self.store, sheet, "backup", |sheet| self.snapshot(sheet, run))?,
                    Side::Baseline => save_by_hand(&self.store.leader()?)?,
                };
                let figure = sheet.figure("Backup of 1 GB", "s").aim(Target::RatioAtMost(1.3));
                side.record(figure, "etcdctl snapshot save", took);
                settle(self.store)?;
            }
        }
        Ok(())
    }

    fn snapshot(&self, sheet: &mut Sheet, run: usize) -> Result<f64> {
        let name = format!("big-{run}");
        let history = History::record(Kind::ETCD_SNAPSHOT, Config::default().fields(&format!("metadata.name={name}")))?;
        let backup = self.backups.snapshot(&name)?;
        let is_complete = |version: &Value| version.condition(condition::COMPLETED)["status"] == "True";
        let completed = until("the watch has seen that too", || history.first(is_complete))?;
        let figure = sheet.figure("Size of the backup", "MB").sample(backup.bytes as f64 / 1e6);
        figure.against("the snapshot", backup.snapshot_bytes as f64 / 1e6);
        Ok(seconds(history.first(|_| true)?, completed))
    }

    fn compare_restores(&self, sheet: &mut Sheet) -> Result<()> {
        let backup = self.backups.folder.backups()?.pop().context("there is no backup")?;
        // A restored store would take a backup at once, beside whatever is timed next.
        self.store.change(json!({"backup": null}))?;
        self.store.converges()?;
        for run in 0..sheet.runs {
            for side in sides(run) {
                let took = match side {
                    Side::Ours => memory::watching(self.store, sheet, "restore", |_| self.restore(&backup, run))?,
                    Side::Baseline => self.restore_by_hand(&backup)?,
                };
                let figure = sheet.figure("Restore of 1 GB on three members, request to writable", "s");
                side.record(figure.aim(Target::RatioAtMost(1.5 * MEMBERS)), "one member by hand", took);
                settle(self.store)?;
            }
        }
        Ok(())
    }

    fn restore(&self, backup: &Backup, run: usize) -> Result<f64> {
        let (store, before) = (self.store, self.store.baseline()?);
        Etcd::of(store)?.put("witness", "after the backup")?;
        let spec = json!({
            "source": self.backups.folder.url_of(&backup.file),
            "credentialsSecretName": self.backups.credentials_secret(),
            "identitySecretName": self.backups.identity_secret(),
            "skipBackup": true,
        });
        let began = Timestamp::now();
        let restore = Restore::with(store, &run.to_string(), spec)?;
        // Until then, the old store takes writes.
        let phases = ["Starting", "Finishing", "Succeeded", "Failed"];
        within(LIMIT_SECONDS, "the old store has stopped", || restore.is_in(&phases))?;
        closely(LIMIT_SECONDS, "the endpoint takes writes", || store.takes_a_write())?;
        let took = seconds(began, Timestamp::now());

        restore.succeeds()?;
        before.gives_way()?;
        store.holds("witness", None)?;
        let options = GetOptions::new().with_prefix().with_count_only();
        let found = call(Etcd::of(store)?.client.get(objects::PREFIX, Some(options)))?.count();
        ensure!(usize::try_from(found)? == self.objects, "{found} of {} objects are restored", self.objects);
        for machine in store.machines()? {
            lab::on(&machine, "rm -rf /var/lib/etcd/set-aside-*")?;
        }
        Ok(took)
    }

    fn restore_by_hand(&self, backup: &Backup) -> Result<f64> {
        let mut took = 0.0;
        with_rig(Duration::from_secs(LIMIT_SECONDS), async |rig| {
            fs::write(rig.file("identity.txt"), self.backups.identity()?)?;
            let (folder, url) = (rig.file(".").display().to_string(), self.backups.folder.url_of(&backup.file));
            let began = Timestamp::now();
            lab::host(&["bash", "-euo", "pipefail", "-c", BY_HAND, &folder, &url])?;
            let mut etcd = rig.etcd("restored").await?;
            rig.client(etcd.address).await?.put("probe", "written", None).await?;
            took = seconds(began, Timestamp::now());
            etcd.kill().await
        })?;
        Ok(took)
    }
}

fn save_by_hand(machine: &str) -> Result<f64> {
    let save = "began=$(date +%s%N); etcdctl snapshot save /root/snapshot.db >&2; echo $(($(date +%s%N) - began))";
    Ok(lab::on(machine, &format!("{save}; rm /root/snapshot.db"))?.parse::<f64>()? / 1e9)
}

/// So that no sample pays for what the one before it left to be written.
pub fn settle(store: Store) -> Result<()> {
    lab::host(&["sync", "--file-system", &lab::folder()?.display().to_string()])?;
    store.converges()
}
