//! Bringing back a part: keys that a store had at some point, and lacks now. It stops nothing and overwrites nothing, so
//! running it again finishes what was cut short.

mod hazards;
mod object;
mod order;
mod owners;
pub mod tenant;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    time::Duration,
};

use etcd_client::{Client, Compare, CompareOp, GetOptions, Txn, TxnOp, TxnOpResponse};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{task::spawn_blocking, time::sleep};

use self::object::{DEFINITIONS, NAMESPACES, Object, Place};
use super::{Failure, etcd::within};
use crate::{changes::Replay, protocol::Only};

const MAX_KEYS: usize = 50_000;
/// Below etcd's limit for one transaction.
const LOOKED_UP_AT_ONCE: usize = 100;
const WRITTEN_AT_ONCE: usize = 8;
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// For Kubernetes' garbage collector to hear of owners. It remembers that they went, and would believe that of a
/// dependent which it heard of first.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(2);

struct Item {
    key: Vec<u8>,
    /// Where its value is in the file.
    at: u64,
    bytes: usize,
    object: Object,
    is_named: bool,
}

/// What the wanted part held.
#[derive(Default)]
struct Held {
    items: Vec<Item>,
    leased: usize,
    /// The keys of all CRDs.
    definitions: BTreeSet<Vec<u8>>,
    /// False of a shard's store, which has objects but not their namespaces.
    has_namespaces: bool,
    /// See [`owners::locate`].
    owners: BTreeMap<String, Vec<u8>>,
}

/// The store that keys come back to.
pub struct Target<'a> {
    pub client: &'a Client,
    /// The resources that live in shards, each as `/registry/GROUP/PLURAL`.
    pub routed: Vec<String>,
    pub quota_bytes: u64,
}

/// What would come back, found to be safe.
pub struct Missing {
    rounds: Vec<Vec<Item>>,
    values: File,
    notes: Vec<String>,
}

fn is_named(only: &Only, key: &[u8]) -> bool {
    only.prefixes.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
}

fn selects(only: &Only, key: &[u8]) -> bool {
    let namespace = Place::of(key).and_then(|place| place.namespace).or(object::namespace_named(key));
    is_named(only, key) || namespace.is_some_and(|found| only.namespaces.iter().any(|wanted| wanted == found))
}

fn read(replay: &Replay, only: &Only, mut values: &File) -> io::Result<Held> {
    let (mut held, mut at) = (Held::default(), 0);
    let is_context = |key: &[u8]| [DEFINITIONS, NAMESPACES].iter().any(|prefix| key.starts_with(prefix.as_bytes()));
    replay.each_key(
        |key| is_context(key) || selects(only, key),
        |change| {
            let (key, value) = (change.pair.key, change.pair.value);
            held.has_namespaces |= key.starts_with(NAMESPACES.as_bytes());
            held.definitions.extend(key.starts_with(DEFINITIONS.as_bytes()).then(|| key.clone()));
            match (selects(only, &key), change.pair.lease) {
                (false, _) => {}
                (true, 0) if held.items.len() == MAX_KEYS => {
                    return Err(io::Error::other(format!("it has over {MAX_KEYS} keys; take it in smaller parts")));
                }
                (true, 0) => {
                    values.write_all(&value)?;
                    let (object, is_named) = (Object::read(&key, &value), is_named(only, &key));
                    held.items.push(Item { key, at, bytes: value.len(), object, is_named });
                    at += value.len() as u64;
                }
                // Whoever held the lease has gone, and without it the key would stay for good.
                (true, _) => held.leased += 1,
            }
            Ok(())
        },
    )?;
    Ok(Held { owners: owners::locate(replay, &held.items)?, ..held })
}

async fn exist(client: &Client, items: &[Item]) -> Result<Vec<bool>, Failure> {
    let (mut client, mut found) = (client.kv_client(), Vec::new());
    for some in items.chunks(LOOKED_UP_AT_ONCE) {
        let count = |item: &Item| TxnOp::get(item.key.clone(), Some(GetOptions::new().with_count_only()));
        let answer = within(CALL_TIMEOUT, client.txn(Txn::new().and_then(some.iter().map(count).collect::<Vec<_>>())));
        let exists = |answer| matches!(answer, TxnOpResponse::Get(answer) if answer.count() > 0);
        found.extend(answer.await?.op_responses().into_iter().map(exists));
    }
    Ok(found)
}

impl Missing {
    /// `values` is an empty file.
    pub async fn find(replay: Replay, only: &Only, target: &Target<'_>, values: File) -> Result<Self, Failure> {
        let Target { client, routed, .. } = target;
        let (wanted, revision) = (only.clone(), replay.revision);
        let (held, values) = spawn_blocking(move || (read(&replay, &wanted, &values), values)).await?;
        let mut held = held.map_err(|error| Failure::permanent(format!("cannot read {only}: {error}")))?;
        let none = Only::default;
        let namespaces = only.namespaces.iter().map(|name| Only { namespaces: vec![name.clone()], ..none() });
        let prefixes = only.prefixes.iter().map(|prefix| Only { prefixes: vec![prefix.clone()], ..none() });
        if let Some(empty) =
            namespaces.chain(prefixes).find(|one| !held.items.iter().any(|item| selects(one, &item.key)))
        {
            return Err(Failure::permanent(format!(
                "this store had no lasting key of {empty} at revision {revision}; check the name, or choose a point from \
                 before it went, which `clusterctl etcd history` shows"
            )));
        }
        let (all, mut exist) = (held.items.len(), exist(client, &held.items).await?.into_iter());
        held.items.retain(|_| exist.next() == Some(false));
        let present = all - held.items.len();
        let orphans = owners::leave_out_orphans(&mut held.items, &held.owners, client).await?;
        hazards::check(&held, target).await?;

        let example = orphans.first().map(|key| key.escape_ascii().to_string()).unwrap_or_default();
        let counts = [
            (present, "left as they are now".into()),
            (held.leased, "left out for having a lease, as Events do".into()),
            (orphans.len(), format!("left out since their owners are gone, such as {example}")),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let mut notes: Vec<_> = counts.map(|(count, what): (usize, String)| format!("{what}: {count}")).collect();
        if !routed.is_empty() && !only.namespaces.is_empty() {
            notes.push(format!("{} are in shards, so bring those back from their own stores", routed.join(", ")));
        }
        Ok(Self { rounds: order::rounds(held.items), values, notes })
    }

    #[cfg(feature = "manager")]
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.rounds.iter().flatten().map(|item| item.key.as_slice())
    }

    /// Such as `keys brought back: 3; left as they are now: 2`.
    pub fn summary(&self, count: usize, verb: &str) -> String {
        [vec![format!("keys {verb}: {count}")], self.notes.clone()].concat().join("; ")
    }

    /// Returns how many it has written.
    pub async fn put_back(&self, client: &Client) -> Result<usize, Failure> {
        let mut written = 0;
        for (number, round) in self.rounds.iter().enumerate() {
            if number > 0 {
                sleep(BETWEEN_ROUNDS).await;
            }
            let writes = stream::iter(0..round.len()).map(|index| self.put(&round[index], client));
            let done: Vec<bool> = writes.buffer_unordered(WRITTEN_AT_ONCE).try_collect().await?;
            written += done.into_iter().filter(|done| *done).count();
        }
        Ok(written)
    }

    async fn put(&self, item: &Item, client: &Client) -> Result<bool, Failure> {
        let mut value = vec![0; item.bytes];
        self.values.read_exact_at(&mut value, item.at).map_err(|error| Failure::passing(error.to_string()))?;
        let create = Txn::new()
            .when([Compare::create_revision(item.key.clone(), CompareOp::Equal, 0)])
            .and_then([TxnOp::put(item.key.clone(), value, None)]);
        Ok(within(CALL_TIMEOUT, client.kv_client().txn(create)).await?.succeeded())
    }
}
