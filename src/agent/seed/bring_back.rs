//! An order to bring back a part. It builds no data directory: the keys go to the member that runs.

use jiff::{SignedDuration, Timestamp};
use tokio::task::block_in_place;

use super::{Fetch, Source, Work, replay::new_file};
use crate::{
    agent::{
        Agent, Failure, etcd,
        part::{Missing, Target, tenant},
    },
    protocol::{Desired, Only, Origin, Seed, Seeded, tenant_prefix},
};

/// With no manager to call it off, an old order must not bring back what has been deleted on purpose since.
const VALID_FOR: SignedDuration = SignedDuration::from_hours(2);

/// A refusal is its end too: it must not go ahead later, when nobody expects it.
pub async fn conclude(
    agent: &Agent,
    seed: &Seed,
    of: &Origin,
    only: &Only,
    asked: Timestamp,
) -> Result<Seeded, Failure> {
    let desired = agent.desired().ok_or(Failure::passing("the agent has no document"))?;
    let outcome = match run(&desired, seed, of, only, asked).await {
        Err(Failure { cause, permanent: true }) => Seeded::Failed { cause, permanent: true },
        outcome => outcome?,
    };
    block_in_place(|| Work::of(seed.id).conclude(&outcome))?;
    Ok(outcome)
}

async fn run(desired: &Desired, seed: &Seed, of: &Origin, only: &Only, asked: Timestamp) -> Result<Seeded, Failure> {
    if Timestamp::now().duration_since(asked) > VALID_FOR {
        return Err(Failure::permanent("it was asked for over two hours ago; make a new EtcdRestore"));
    }
    let (release, identities) = (desired.order.process.release.version, desired.seed_access.identities.as_ref());
    let (source, work) =
        (&Source::find(of, &desired.seed_access, &seed.owners, release.minor).await?, Work::of(seed.id));
    block_in_place(|| work.begin())?;
    let replay = Fetch { work: &work, release, identities, owners: &seed.owners }.replay(source).await?;
    let (revision, client) = (replay.revision, etcd::connect_locally(&desired.credentials).await?);
    let routed = desired.shards.routes.values().flat_map(|route| route.keys.clone()).collect();
    let target = Target { client: &client, routed, quota_bytes: desired.order.process.quota_bytes };
    let partly = |failure: Failure| Failure { cause: format!("{failure}; some keys may be back already"), ..failure };
    if let Some(shard) = &only.tenant {
        let summary = tenant::restore(replay, &tenant_prefix(shard), &target).await;
        let summary = summary.map_err(|failure| if failure.permanent { failure } else { partly(failure) })?;
        return Ok(Seeded::BroughtBack { revision, summary });
    }
    let missing = Missing::find(replay, only, &target, new_file(&work.folder.join("values"))?).await?;
    let count = missing.put_back(&client).await.map_err(partly)?;
    Ok(Seeded::BroughtBack { revision, summary: missing.summary(count, "brought back") })
}
