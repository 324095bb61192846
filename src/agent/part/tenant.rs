//! Giving one tenant of a shared store the keys that it had at some point, and no others.
//!
//! These are ordinary writes, one to a revision, so the tenant's watchers see each. What the tenant itself writes
//! meanwhile counts as coming after the restore, and stays.

use std::{collections::HashSet, io};

use aws_lc_rs::digest::{SHA256, digest};
use etcd_client::{Client, Compare, CompareOp, PutOptions, Txn, TxnOp};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{CALL_TIMEOUT, Target, WRITTEN_AT_ONCE, hazards};
use crate::{
    agent::{
        Error, Failure,
        etcd::{self, within},
    },
    changes::{Pages, Pair, Replay},
    protocol::COMPACTION_KEY,
};

/// How long a restored Event lives. It is Kubernetes' default.
const LEASE_SECONDS: i64 = 3600;

fn name(key: &[u8]) -> [u8; 16] {
    digest(&SHA256, key).as_ref().first_chunk().copied().unwrap_or_default()
}

/// Its compaction revision stays as it is.
fn is_data(prefix: &str, key: &[u8]) -> bool {
    key.strip_prefix(prefix.as_bytes()).is_some_and(|own| !own.is_empty() && own != COMPACTION_KEY.as_bytes())
}

/// Returns whether it has, which it does not if the key has changed since `began`.
async fn write(client: &Client, key: &[u8], operation: TxnOp, began: i64) -> Result<bool, Error> {
    let txn = Txn::new().when([Compare::mod_revision(key, CompareOp::Less, began + 1)]).and_then([operation]);
    Ok(within(CALL_TIMEOUT, client.kv_client().txn(txn)).await?.succeeded())
}

async fn put(client: &Client, pair: Pair, lease: i64, began: i64) -> Result<bool, Error> {
    let now = within(CALL_TIMEOUT, client.kv_client().get(&*pair.key, None)).await?;
    if now.kvs().first().is_some_and(|now| now.value() == pair.value) {
        return Ok(false);
    }
    let options = PutOptions::new().with_lease(if pair.lease == 0 { 0 } else { lease });
    write(client, &pair.key, TxnOp::put(&*pair.key, &*pair.value, Some(options)), began).await
}

async fn count(writes: impl futures::Stream<Item = impl Future<Output = Result<bool, Error>>>) -> Result<usize, Error> {
    writes.buffer_unordered(WRITTEN_AT_ONCE).try_fold(0, async |sum, done| Ok(sum + usize::from(done))).await
}

/// Returns a summary.
pub async fn restore(replay: Replay, prefix: &str, target: &Target<'_>) -> Result<String, Failure> {
    let (Target { client, quota_bytes, .. }, revision, own) = (target, replay.revision, prefix.to_owned());
    let unreadable = |error: io::Error| Failure::permanent(format!("cannot read the keys under {prefix}: {error}"));
    let (replay, own, found) = spawn_blocking(move || {
        let (mut names, mut bytes) = (HashSet::new(), 0);
        let note = |change: crate::changes::Change| {
            names.insert(name(&change.pair.key));
            bytes += (change.pair.key.len() + change.pair.value.len()) as u64;
            Ok(())
        };
        let found = replay.each_key(|key| is_data(&own, key), note).map(|()| (names, bytes));
        (replay, own, found)
    })
    .await?;
    let (names, bytes) = found.map_err(unreadable)?;
    if names.is_empty() {
        let cause =
            format!("this store had no key under {prefix} at revision {revision}; check the name and the point");
        return Err(Failure::permanent(cause));
    }
    hazards::room(bytes, client, *quota_bytes).await?;

    let began = etcd::read(&mut Client::clone(client)).await?.revision();
    let lease = within(CALL_TIMEOUT, client.lease_client().grant(LEASE_SECONDS, None)).await?.id();
    let (sender, mut pairs) = mpsc::channel(WRITTEN_AT_ONCE);
    let reading = spawn_blocking(move || {
        replay.each_key(|key| is_data(&own, key), |change| sender.blocking_send(change.pair).map_err(io::Error::other))
    });
    let pairs = stream::poll_fn(move |context| pairs.poll_recv(context));
    let written = count(pairs.map(|pair| put(client, pair, lease, began))).await?;
    reading.await?.map_err(unreadable)?;

    let (mut pages, mut deleted) = (Pages::latest(client, prefix.as_bytes()), 0);
    while let Some(mut page) = pages.next().await.map_err(etcd::error)? {
        page.retain(|pair| is_data(prefix, &pair.key) && !names.contains(&name(&pair.key)));
        let delete = |Pair { key, .. }| async move { write(client, &key, TxnOp::delete(&*key, None), began).await };
        deleted += count(stream::iter(page).map(delete)).await?;
    }
    Ok(format!("keys written: {written}; deleted: {deleted}; left as they are now: {}", names.len() - written))
}
