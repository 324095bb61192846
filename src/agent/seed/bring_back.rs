//! An order to bring back a part. It builds no data directory: the keys go to the member that runs.

use std::collections::BTreeSet;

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
        // Writes from here pass no gateway, so a move cannot wait for them.
        Ok(_) if agent.desired().is_some_and(|now| !routed(&now).is_subset(&routed(&desired))) => {
            let cause =
                "a resource began to move to a shard meanwhile, and may lack keys; restore again once it is there";
            Seeded::Failed { cause: cause.into(), permanent: true }
        }
        outcome => outcome?,
    };
    block_in_place(|| Work::of(seed.id).conclude(&outcome))?;
    Ok(outcome)
}

/// The resources that are in a shard, or on their way.
fn routed(Desired { shards, .. }: &Desired) -> BTreeSet<String> {
    let moving = shards.moves.values().flat_map(|it| &it.keys);
    shards.routes.values().flat_map(|route| &route.keys).chain(moving).cloned().collect()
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
    let routed = routed(desired).into_iter().collect();
    let target = Target { client: &client, routed, quota_bytes: desired.order.process.quota_bytes };
    let partly = |failure: Failure| Failure { cause: format!("{failure}; some keys may be back already"), ..failure };
    if let Some(shard) = &only.tenant {
        let prefix = tenant_prefix(shard);
        if desired.shards.purge.contains(&prefix) {
            return Err(Failure::permanent(format!(
                "the keys of {shard} are being deleted; restore once that is over"
            )));
        }
        let summary = tenant::restore(replay, &prefix, &target).await;
        let mut summary = summary.map_err(|failure| if failure.permanent { failure } else { partly(failure) })?;
        if !desired.shards.tenants.contains_key(shard) {
            summary += &format!("; no cluster sees these keys until an EtcdShard {shard} names this store");
        }
        return Ok(Seeded::BroughtBack { revision, summary });
    }
    let missing = Missing::find(replay, only, &target, new_file(&work.folder.join("values"))?).await?;
    let count = missing.put_back(&client).await.map_err(partly)?;
    Ok(Seeded::BroughtBack { revision, summary: missing.summary(count, "brought back") })
}
