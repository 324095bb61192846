//! Looking inside backups: the keys at some point, and what became of one key. Values are shown only if asked for.

use std::{collections::BTreeSet, io, pin::pin, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;

use super::{
    Error,
    past::{self, Keys, Past, refusal},
    screen,
    session::Session,
};
use crate::{
    agent::{
        Catalog, Folder,
        backup_log::{self, Log},
    },
    api::BackupAccess,
    changes::{Change, Pair},
};

#[derive(clap::Args)]
pub struct Ls {
    /// The EtcdCluster [default: the namespace's only one]
    name: Option<String>,

    /// `latest`, `snapshot/NAME`, the URL of a backup, or that of a folder with a final slash
    #[arg(long, value_name = "SOURCE", default_value = "latest")]
    from: String,

    /// Replay the log up to a time, a revision or `end`
    #[arg(long, value_name = "POINT", allow_hyphen_values = true)]
    until: Option<String>,

    /// Only keys that start with this
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,

    #[command(flatten)]
    shown: Shown,
}

#[derive(clap::Args)]
pub struct History {
    /// The EtcdCluster
    name: String,

    /// The key in etcd, such as /registry/namespaces/shop
    key: String,

    /// How far back to look
    #[arg(long, default_value = "24h", value_parser = super::duration, value_name = "DURATION")]
    since: Duration,

    #[command(flatten)]
    shown: Shown,
}

#[derive(clap::Args)]
struct Shown {
    /// Print the values too, those of Secrets among them
    #[arg(long)]
    show_values: bool,

    #[command(flatten)]
    keys: Keys,
}

impl Shown {
    fn value(&self, pair: &Pair) -> String {
        if self.show_values { format!("  {}", pair.value.escape_ascii()) } else { String::new() }
    }

    fn heading(&self) -> &str {
        if self.show_values { "  VALUE" } else { "" }
    }
}

/// Keys are printed as they are read, which is in the order of their last changes.
pub async fn ls(session: &Session, Ls { name, from, until, prefix, shown }: Ls) -> Result<(), Error> {
    let store = session.named_or_only_store(name.as_deref()).await?;
    store.runs_etcd()?;
    let past = Past::find(session, &store, (&from, until), (&BackupAccess::default(), shown.keys.read()?), &[]).await?;
    let (replay, _folder) = past.fetch(&[]).await?;
    screen::tell(&format!("{}, at revision {}", past.source.url(), replay.revision));
    screen::print(&format!("{:<16}  {:>8}  KEY{}", "REVISION", "BYTES", shown.heading()))?;
    let line = |Change { pair, .. }| {
        let (key, value) = (pair.key.escape_ascii(), shown.value(&pair));
        screen::print(&format!("{:<16}  {:>8}  {key}{value}", pair.mod_revision, pair.value.len()))
            .map_err(io::Error::other)
    };
    let listed = replay.each_key(|key| key.starts_with(prefix.as_bytes()), line);
    listed.map_err(|error| error.downcast().unwrap_or_else(|error| Error::Failed(error.to_string())))
}

pub async fn history(session: &Session, History { name, key, since, shown }: History) -> Result<(), Error> {
    let store = session.store(&name).await?;
    let url = store.backup()?.url.trim_end_matches('/');
    let access = past::access(session, &store, url, &BackupAccess::default(), shown.keys.read()?).await?;
    let (folder, mut catalog) = (Folder::open(url, &access.options).await?, Catalog::default());
    catalog.refresh(&folder).await?;
    let instance = store.state(session).await?.membership.instance;
    let names: BTreeSet<_> = catalog.whole(&instance).into_iter().map(backup_log::name_of).collect();
    let since = Timestamp::now().checked_sub(since).unwrap_or(Timestamp::MIN);
    let (mut reached, mut found) = (None, 0);
    for name in names {
        let log = Log::list(&folder, &name).await?;
        let segments = log.segments.iter().filter(|segment| segment.time >= since).copied().collect();
        let mut objects = pin!(backup_log::fetch(&folder, &log, segments));
        while let Some((segment, object)) = objects.next().await {
            match reached {
                None => screen::tell(&format!("reading the log from revision {}", segment.first)),
                Some(last) if last + 1 < segment.first => {
                    screen::tell(&format!(
                        "after revision {last} comes a gap or a restore, whose changes are not known"
                    ));
                }
                Some(_) => {}
            }
            let mut changes = Vec::new();
            let keep = |change: Change| {
                changes
                    .extend((change.pair.key == key.as_bytes() && Some(change.revision()) > reached).then_some(change));
                Ok(())
            };
            let read = object
                .and_then(|object| backup_log::unseal(&name, &segment, &object, access.identities.as_ref(), keep));
            read.map_err(refusal)?;
            for change in changes {
                if found == 0 {
                    screen::print(&format!(
                        "{:<24}  {:<16}  {:<7}  {:>8}{}",
                        "TIME",
                        "REVISION",
                        "CHANGE",
                        "BYTES",
                        shown.heading()
                    ))?;
                }
                found += 1;
                screen::print(&row(&change, &shown))?;
            }
            reached = reached.max(Some(segment.last));
        }
    }
    match (found, reached) {
        (0, None) => Err(Error::NotFound(format!("{url} has no log since {since:.0}"))),
        (0, Some(_)) => Err(Error::NotFound(format!("the log has no change of {key:?}; `snapshot ls` shows the keys"))),
        _ => Ok(()),
    }
}

fn row(change: &Change, shown: &Shown) -> String {
    let what = match change.pair.version {
        _ if change.deleted => "deleted",
        1 => "created",
        _ => "changed",
    };
    let (time, bytes) = (Timestamp::from_microsecond(change.seen).unwrap_or_default(), change.pair.value.len());
    format!("{time:.3}  {:<16}  {what:<7}  {bytes:>8}{}", change.revision(), shown.value(&change.pair))
}
