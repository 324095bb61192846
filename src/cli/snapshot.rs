//! Taking and listing backups.

use std::time::Duration;

use jiff::Timestamp;
use kube::{
    ResourceExt,
    api::{DeleteParams, PostParams},
};
use serde_json::json;

use super::{
    Error, bucket, inspect,
    screen::{self, Format},
    session::{Progress, Session, follow},
    store::describe,
    verify,
};
use crate::api::{EtcdSnapshot, EtcdSnapshotSpec, find_condition, names::condition::COMPLETED};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a backup now, wait until it is in the object store, and print its URL
    Save {
        /// The EtcdCluster
        name: String,

        /// The name of the EtcdSnapshot [default: NAME and a random suffix]
        #[arg(long, value_name = "NAME")]
        snapshot_name: Option<String>,

        /// How long to wait
        #[arg(long, default_value = "30m", value_parser = super::duration, value_name = "DURATION")]
        timeout: Duration,
    },
    /// List the backups in the store's folder, oldest first
    List {
        /// The EtcdCluster [default: the namespace's only one]
        name: Option<String>,

        /// Print for a program
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// List the keys in a backup
    Ls(inspect::Ls),
    /// Restore the latest backup and its log beside a member, and compare the two
    Verify(verify::Flags),
}

pub async fn run(session: &Session, command: Command) -> Result<(), Error> {
    match command {
        Command::Save { name, snapshot_name, timeout } => save(session, name, snapshot_name, timeout).await,
        Command::Ls(flags) => inspect::ls(session, flags).await,
        Command::Verify(flags) => verify::run(session, flags).await,
        Command::List { name, output } => list(session, name.as_deref(), output).await,
    }
}

async fn save(session: &Session, store: String, name: Option<String>, limit: Duration) -> Result<(), Error> {
    let store = session.store(&store).await?;
    store.backup()?;
    store.accepts_requests()?;
    let mut wanted = EtcdSnapshot::new("", EtcdSnapshotSpec { etcd_cluster_name: store.name.clone() });
    (wanted.metadata.name, wanted.metadata.generate_name) = (name, Some(format!("{}-", store.name)));
    let api = session.api::<EtcdSnapshot>();
    let name = session.call(api.create(&PostParams::default(), &wanted)).await?.name_any();

    let afterwards = format!("EtcdSnapshot {name} stays open until you delete it");
    let outcome = follow(limit, &afterwards, async || {
        let status = session.get::<EtcdSnapshot>(&name).await?.status.unwrap_or_default();
        Ok(match (status.backup, find_condition(&status.conditions, COMPLETED)) {
            (Some(backup), _) => Progress::Done(Ok(backup)),
            (None, Some(found)) if found.reason != "Pending" => Progress::Done(Err(found.message.clone())),
            (None, found) => Progress::At(found.map_or("waiting for the manager".into(), describe)),
        })
    });
    match outcome.await? {
        Ok(backup) => {
            let size = screen::size(backup.bytes.unsigned_abs());
            screen::tell(&format!("snapshot/{name} holds revision {} in {size}", backup.revision));
            screen::print(&screen::one_line(&backup.url))
        }
        Err(cause) => {
            // The provider would go on trying, once for each run of a script.
            if let Err(error) = session.call(api.delete(&name, &DeleteParams::default())).await {
                screen::tell(&format!("EtcdSnapshot {name} stays open, since it cannot be deleted: {error}"));
            }
            Err(Error::Failed(format!("the backup has failed: {cause}")))
        }
    }
}

async fn list(session: &Session, name: Option<&str>, format: Option<Format>) -> Result<(), Error> {
    let store = session.named_or_only_store(name).await?;
    let settings = store.backup()?;
    let folder = settings.url.trim_end_matches('/');
    let catalog = bucket::list(session, folder, settings.credentials_secret_name.as_ref()).await.inspect_err(|_| {
        if let Some(last) = &store.status.last_backup {
            screen::tell(&format!("The last backup that the machines have reported is {}", last.url));
        }
    })?;
    let instance = store.state(session).await?.membership.instance;
    let latest = catalog.latest_to_restore(Some(&instance), &[]).map_err(Error::Failed)?;
    let mut backups: Vec<_> = catalog.backups().collect();
    backups.sort_by_key(|(manifest, _)| manifest.time);

    if let Some(format) = format {
        let items = backups.iter().map(|&(manifest, whole)| {
            let mut item = json!(manifest);
            item["url"] = format!("{folder}/{}", manifest.file).into();
            item["whole"] = whole.into();
            item["own"] = (manifest.instance == instance).into();
            item["latest"] = (Some(manifest) == latest).into();
            item
        });
        return screen::print(&format.render(&json!({"items": items.collect::<Vec<_>>()}))?);
    }
    if backups.is_empty() {
        screen::tell(&format!("{folder} holds no backup"));
        return Ok(());
    }
    let now = Timestamp::now();
    let rows = backups.iter().map(|&(manifest, whole)| {
        let notes =
            [(Some(manifest) == latest, "latest"), (!whole, "damaged"), (manifest.instance != instance, "other-store")];
        let notes: Vec<_> = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect();
        [
            screen::moment(manifest.time, now),
            json!(manifest.reason).as_str().unwrap_or_default().to_owned(),
            manifest.revision.to_string(),
            screen::size(manifest.bytes),
            if notes.is_empty() { "-".into() } else { notes.join(",") },
            format!("{folder}/{}", manifest.file),
        ]
    });
    screen::print(&screen::table(["TAKEN", "REASON", "REVISION", "SIZE", "NOTE", "URL"], rows).join("\n"))
}
