//! A drill: restoring the latest backup and its log beside the member, and comparing the two.

mod sealed;

use std::{error::Error as _, fs, future::pending, sync::Arc, time::Duration};

use etcd_client::Client;
use jiff::Timestamp;
use tokio::{task::block_in_place, time::sleep};
use tonic::Code;

use super::{
    Agent, Failure, etcd, files,
    seed::{Build, Material, Scratch, Source, Work, first_revision, manifest_beside},
};
use crate::{
    changes::Digest,
    protocol::{Backups, Desired, DrillReport, Origin, Proof, Seed, SeedAccess},
};

/// Beyond the size of its database, which the member needs free to defragment.
const MEMBERS_ROOM: u64 = 512 << 20;
/// For a scratch etcd, beyond its index, which takes up to a quarter of the database's size.
const LEAST_MEMORY: u64 = 256 << 20;
const MEMBER_POLL: Duration = Duration::from_secs(1);

pub async fn keep_drilling(agent: Arc<Agent>) {
    let mut documents = agent.desired.subscribe();
    let order = |desired: &Option<Arc<Desired>>| desired.as_ref().and_then(|d| Some((d.drill?, d.seed_access.clone())));
    loop {
        let desired = documents.borrow_and_update().clone();
        let drill = async {
            show(&agent, None);
            clear();
            // After a restart of the agent the identity is empty, until the manager has sent it again.
            let is_ready =
                |desired: &&Desired| desired.seed_access.identities.as_ref().is_none_or(|key| !key.expose().is_empty());
            if let Some((desired, id)) = desired.as_deref().filter(is_ready).and_then(|d| Some((d, d.drill?))) {
                let proof = run(&agent, desired, id).await.unwrap_or_else(|failure| Proof::Failed(failure.cause));
                clear();
                tracing::info!(?proof, "a drill has ended");
                show(&agent, Some(DrillReport { id, proof }));
            }
            pending().await
        };
        let changed = async {
            let _ = documents.wait_for(|now| order(now) != order(&desired)).await;
        };
        tokio::select! { biased; () = changed => {}, () = drill => {} }
    }
}

fn show(agent: &Agent, drill: Option<DrillReport>) {
    agent.report.send_if_modified(|report| std::mem::replace(&mut report.drill, drill) != report.drill);
}

fn clear() {
    if let Err(error) = block_in_place(|| Work::of_drill(0).discard()) {
        tracing::warn!(%error, "cannot remove a drill's files");
    }
}

async fn run(agent: &Agent, desired: &Desired, id: u64) -> Result<Proof, Failure> {
    let Backups { url, options, instance, recipients, .. } =
        desired.backups.clone().ok_or(Failure::permanent("it has no backups"))?;
    let access = SeedAccess { options, identities: desired.seed_access.identities.clone() };
    let (now, file, until) = (Timestamp::now(), String::new(), "end".into());
    let origin = Origin::Point { folder: url, file, instance: Some(instance), until, asked: now };
    let source = Source::find(&origin, &access, &[], desired.order.process.release.version.minor).await?;
    let base = manifest_beside(&source.folder, &source.name).await?;
    let base = base.ok_or_else(|| Failure::passing(format!("{} has just been deleted", source.url())))?;
    if access.identities.is_none() && (base.encrypted || !recipients.is_empty()) {
        return sealed::check(&source, &base).await;
    }
    let size = agent.report.borrow().etcd.as_ref().map_or(0, |etcd| etcd.db_bytes).max(base.snapshot_bytes);
    require_memory(LEAST_MEMORY + size / 4)?;

    // First, since the store may compact that revision before the backup is restored.
    let (member, expected) =
        (etcd::connect_locally(&desired.credentials).await?, source.revision.unwrap_or(base.revision));
    let mut live = digest_unless_compacted(&member, expected).await?;
    let (work, process) = (Work::of_drill(size + MEMBERS_ROOM), &desired.order.process);
    let seed = Seed {
        id,
        origin,
        members: vec![agent.identity.config.machine.clone()],
        token: format!("drill-{id}"),
        revision: now.as_microsecond(),
        owners: Vec::new(),
        quota_bytes: None,
    };
    let (build, name) = (
        Build { identity: &agent.identity, process, seed: &seed, identities: access.identities.as_ref() },
        source.url(),
    );
    let revision = build.fill(&work, &Material::Object(source)).await?;
    if revision != expected {
        live = digest_unless_compacted(&member, revision).await?;
    }
    let scratch = Scratch::restored(&work, process).await?;
    // Its leases run from now on, so it is read as it began.
    let restored =
        match Digest::of(&scratch.client().await?, first_revision(&seed, revision)).await.map_err(etcd::error) {
            Err(error) if error.to_string().contains("user name is empty") => {
                return Ok(Proof::Partial(format!(
                    "{name} starts, but etcd's own authentication keeps it from being read"
                )));
            }
            restored => restored?,
        };
    let found = format!("{name} restores to revision {revision}, with {} keys", restored.keys);
    Ok(match live {
        Some(live) if live == restored => Proof::Whole(format!("{found}, which are the store's")),
        Some(live) => Proof::Failed(format!("{found}, which differ from the {} that the store had then", live.keys)),
        None => Proof::Partial(format!("{found}; the store has compacted that revision, so they were not compared")),
    })
}

/// A member that is down says nothing about the backups. The manager calls the drill off if it stays so.
async fn digest_unless_compacted(member: &Client, revision: i64) -> Result<Option<Digest>, Failure> {
    loop {
        match Digest::of(member, revision).await {
            Err(error) if is_interruption(&error) => sleep(MEMBER_POLL).await,
            Err(error) if error.to_string().contains("has been compacted") => return Ok(None),
            digest => return Ok(Some(digest.map_err(etcd::error)?)),
        }
    }
}

/// A status with a source comes from the connection, and not from etcd.
fn is_interruption(error: &etcd_client::Error) -> bool {
    matches!(error, etcd_client::Error::GRpcStatus(status) if status.code() == Code::Unavailable || status.source().is_some())
}

fn require_memory(bytes: u64) -> Result<(), Failure> {
    const FILE: &str = "/proc/meminfo";
    let text = fs::read_to_string(FILE).map_err(files::at(FILE))?;
    let kib = text
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse::<u64>().ok());
    if kib.unwrap_or_default() << 10 < bytes {
        let cause = format!("no drill ran, since it needs {} MiB of free memory beside the member", bytes >> 20);
        return Err(Failure::permanent(cause));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_member_that_is_down_interrupts_a_drill_and_one_that_refuses_fails_it() {
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let member = Client::connect([closed.local_addr().unwrap().to_string()], None).await.unwrap();
        assert!(is_interruption(&Digest::of(&member, 1).await.err().unwrap()));
        assert!(!is_interruption(&tonic::Status::permission_denied("etcdserver: permission denied").into()));
    }
}
