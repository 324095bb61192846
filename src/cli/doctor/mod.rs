//! Trying what a store depends on, and saying how to mend what fails.

mod network;
mod reports;
mod setup;

use jiff::Timestamp;

use super::{
    Error,
    access::Access,
    bucket,
    screen::{self, Colour, Palette, moment, one_line},
    session::Session,
    store::{self, Store},
};

#[derive(clap::Args)]
pub struct Flags {
    /// The EtcdCluster [default: the namespace's only one]
    name: Option<String>,

    /// Do not try the machines, DNS or the object store, on a computer that is not meant to reach them
    #[arg(long)]
    skip_network: bool,
}

#[derive(Debug)]
pub(super) enum Finding {
    Good(String),
    /// Neither good nor bad, or not tried.
    Note(String),
    Bad {
        problem: String,
        fix: String,
    },
}

pub(super) fn bad(problem: impl ToString, fix: impl ToString) -> Finding {
    Finding::Bad { problem: problem.to_string(), fix: fix.to_string() }
}

/// A check that could not be made. Missing rights say nothing about the store.
fn untried(what: &str, error: &Error, fix: &str) -> Finding {
    match error {
        Error::Forbidden(cause) => Finding::Note(format!("{what} not tried: {cause}")),
        other => bad(format!("{what}: {other}"), fix),
    }
}

pub async fn run(session: &Session, flags: Flags) -> Result<(), Error> {
    let store = session.named_or_only_store(flags.name.as_deref()).await?;
    let (palette, mut failures) = (Palette::detect(), 0);
    let mut section = |title: &str, findings: Vec<Finding>| {
        failures += findings.iter().filter(|finding| matches!(finding, Finding::Bad { .. })).count();
        let lines: String = findings.iter().map(|finding| render(finding, palette)).collect();
        screen::print(&format!("{title}\n{lines}"))
    };

    let shards = store::shards(session, std::slice::from_ref(&store)).await?;
    section("Reported by the manager and the machines", reports::check(&store, shards.as_deref()))?;

    let access = Access::sign(session, &store).await;
    let mut findings = vec![setup::manager(session).await];
    findings.extend(setup::certificates(session, &store, access.as_ref()).await);
    findings.extend(setup::wiring(session, &store, access.as_ref().ok()).await);
    section("Read from the management cluster", findings)?;

    if !flags.skip_network {
        let (mut findings, backups) =
            tokio::join!(network::check(&store, access.as_ref().ok()), backups(session, &store));
        findings.push(backups);
        section("Tried from this computer, whose network is not the manager's or the machines'", findings)?;
    }
    match failures {
        0 => screen::print("No check failed."),
        1 => Err(Error::Failed("1 check failed".into())),
        _ => Err(Error::Failed(format!("{failures} checks failed"))),
    }
}

pub(super) fn render(finding: &Finding, palette: Palette) -> String {
    let line = |colour, mark, text: &str| format!("  {}  {}\n", palette.paint(colour, mark), one_line(text));
    match finding {
        Finding::Good(text) => line(Colour::Green, "ok  ", text),
        Finding::Note(text) => line(Colour::Yellow, "note", text),
        Finding::Bad { problem, fix } if fix.is_empty() => line(Colour::Red, "FAIL", problem),
        Finding::Bad { problem, fix } => {
            format!("{}        fix: {}\n", line(Colour::Red, "FAIL", problem), one_line(fix))
        }
    }
}

async fn backups(session: &Session, store: &Store) -> Finding {
    let Some(backup) = &store.spec.backup else {
        return Finding::Note("backup store: there is no spec.backup, so the provider takes no backups".into());
    };
    match bucket::list(session, &backup.url, backup.credentials_secret_name.as_ref()).await {
        Ok(catalog) => match catalog.backups().max_by_key(|(manifest, _)| manifest.time) {
            Some((newest, true)) => {
                let time = moment(newest.time, Timestamp::now());
                Finding::Good(format!("backup store {} can be read; its newest backup is from {time}", backup.url))
            }
            Some((newest, false)) => bad(
                format!("backup store: {} is missing or has the wrong size", newest.file),
                format!("take another with `snapshot save {}`, and find out what changes the folder", store.name),
            ),
            None => Finding::Note(format!("backup store {} can be read, and holds no backup", backup.url)),
        },
        Err(error) => untried(
            "backup store",
            &error,
            "check spec.backup.url, and the keys, region and endpoint in the Secret of spec.backup.credentialsSecretName; \
             if BackupCurrent holds above, the machines did get through for the last backup",
        ),
    }
}
