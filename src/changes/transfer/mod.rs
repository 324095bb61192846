//! Making the keys under one prefix of a running store equal those of another, in bounded memory.
//!
//! Unlike a [`super::Mirror`], the target has other writers and keeps its own revisions. Nothing is stored about how far
//! a transfer has come. After any error a new one compares both stores, and writes only what differs.

mod side;

pub use side::Side;

use std::{
    cmp::Ordering,
    collections::{HashMap, VecDeque},
    time::Duration,
};

use etcd_client::{EventType, WatchOptions};
use tokio::time::{Instant, timeout};

use self::side::{Head, Writes, in_time};
use super::{Pages, Pair};
use crate::domain::with_causes;

/// Below etcd's limits for one transaction, and short enough not to hold up the target's other writers.
const BATCH_KEYS: usize = 120;
const BATCH_BYTES: usize = 256 << 10;
const LEASES_REMEMBERED: usize = 10_000;
/// A lease with less left could end between its grant and its use.
const SHORTEST_TTL: i64 = 30;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(20);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// The ID of an answer that speaks for all of a stream's watches.
const ALL_WATCHES: i64 = -1;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<etcd_client::Error> for Error {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) => Self(status.message().into()),
            other => Self(with_causes(&other)),
        }
    }
}

/// Two stores' pairs, side by side.
struct Both([(Pages, VecDeque<Pair>); 2]);

impl Both {
    /// Those of the next key. At least one is there.
    async fn next(&mut self) -> Result<Option<[Option<Pair>; 2]>, Error> {
        for (pages, page) in self.0.iter_mut().filter(|(_, page)| page.is_empty()) {
            *page = pages.next().await?.unwrap_or_default().into();
        }
        let [(_, one), (_, other)] = &mut self.0;
        let order = match (one.front(), other.front()) {
            (None, None) => return Ok(None),
            (Some(one), Some(other)) => one.key.cmp(&other.key),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
        };
        Ok(Some([one.pop_front_if(|_| order.is_le()), other.pop_front_if(|_| order.is_ge())]))
    }
}

fn are_equal([one, other]: &[Option<Pair>; 2]) -> bool {
    one.as_ref().zip(other.as_ref()).is_some_and(|(a, b)| a.value == b.value && (a.lease == 0) == (b.lease == 0))
}

pub struct Transfer {
    source: Side,
    target: Side,
    prefix: String,
    /// The target has every change of the source up to here.
    reached: Head,
    /// The target, when the transfer began.
    begun: Head,
    unwritten: Writes,
    unwritten_bytes: usize,
    /// The target's lease for each of the source's, with when it is no longer safe to use.
    leases: HashMap<i64, (i64, Instant)>,
}

impl Transfer {
    /// `on_key` is called for each key of the source.
    pub async fn copy(source: &Side, target: &Side, prefix: String, mut on_key: impl FnMut()) -> Result<Self, Error> {
        let (reached, begun) = (source.head(&prefix).await?, target.head(&prefix).await?);
        let (source, target, unwritten, leases) = (source.clone(), target.clone(), Writes::new(), HashMap::new());
        let mut transfer = Self { source, target, prefix, reached, begun, unwritten, unwritten_bytes: 0, leases };
        let mut both = transfer.both(None);
        while let Some(pairs) = both.next().await? {
            pairs[0].iter().for_each(|_| on_key());
            match (are_equal(&pairs), pairs) {
                (false, [Some(pair), _]) => transfer.write(pair, false).await?,
                (false, [None, Some(pair)]) => transfer.write(pair, true).await?,
                _ => {}
            }
        }
        transfer.flush().await.map(|()| transfer)
    }

    fn both(&self, revision: Option<i64>) -> Both {
        let pages = [self.source.pages(&self.prefix, revision), self.target.pages(&self.prefix, None)];
        Both(pages.map(|pages| (pages, VecDeque::new())))
    }

    async fn lease_for(&mut self, id: i64) -> Result<i64, Error> {
        match self.leases.get(&id) {
            _ if id == 0 => return Ok(0),
            Some((twin, until)) if Instant::now() < *until => return Ok(*twin),
            _ if self.leases.len() >= LEASES_REMEMBERED => self.leases.clear(),
            _ => {}
        }
        let ttl = self.source.time_left(id).await?.max(SHORTEST_TTL);
        let twin = self.target.grant(ttl).await?;
        self.leases.insert(id, (twin, Instant::now() + Duration::from_secs(ttl.min(3600).unsigned_abs()) / 2));
        Ok(twin)
    }

    async fn write(&mut self, Pair { key, value, lease, .. }: Pair, is_deleted: bool) -> Result<(), Error> {
        let bytes = key.len() + value.len();
        if self.unwritten.len() == BATCH_KEYS || self.unwritten_bytes + bytes > BATCH_BYTES {
            self.flush().await?;
        }
        let value = if is_deleted { None } else { Some((value, self.lease_for(lease).await?)) };
        self.unwritten.insert(key, value);
        self.unwritten_bytes += bytes;
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.unwritten_bytes = 0;
        self.target.write(std::mem::take(&mut self.unwritten)).await
    }

    /// Applies every change that the source has acknowledged by now. Returns the revisions of the source and of the
    /// target at which both are equal.
    ///
    /// A write that is cancelled may land after a later one, so whoever cancels this must drop the transfer.
    pub async fn catch_up(&mut self) -> Result<(i64, i64), Error> {
        let goal = self.source.head(&self.prefix).await?;
        // etcd reports no progress for a watch that starts in the future, so the last revision comes again.
        let options = WatchOptions::new().with_prefix().with_start_revision(self.reached.revision);
        let mut client = self.source.client.watch_client().max_decoding_message_size(usize::MAX);
        let mut watch =
            in_time(client.watch(&*self.prefix, Some(options.with_fragment().with_progress_notify()))).await?;
        let mut heard = Instant::now();
        self.reached.revision = loop {
            let Ok(answer) = timeout(PROGRESS_INTERVAL, watch.message()).await else {
                if heard.elapsed() > SILENCE_TIMEOUT {
                    return Err(Error("the source does not say how far its changes go".into()));
                }
                watch.request_progress().await?;
                continue;
            };
            let answer = answer?.ok_or_else(|| Error("the watch has ended".into()))?.0;
            if answer.canceled {
                return Err(Error(format!(
                    "the source has ended the watch, as after a compaction {}",
                    answer.cancel_reason
                )));
            }
            let mut reached = answer.header.filter(|_| answer.watch_id == ALL_WATCHES).map(|header| header.revision);
            for event in answer.events {
                let (is_deleted, pair) = (event.r#type == EventType::Delete as i32, event.kv.unwrap_or_default());
                reached = Some(pair.mod_revision).filter(|_| !answer.fragment);
                self.write(pair, is_deleted).await?;
                heard = Instant::now();
            }
            if let Some(reached) = reached.filter(|reached| *reached >= goal.revision) {
                break reached;
            }
        };
        self.flush().await?;
        let target = self.target.head(&self.prefix).await?;
        if (goal.cluster, target.cluster) != (self.reached.cluster, self.begun.cluster) {
            return Err(Error("one of the stores has been restored or rebuilt".into()));
        }
        Ok((self.reached.revision, target.revision))
    }

    /// Compares every key and value. Returns a revision of the target that all its keys are above, and will stay above.
    pub async fn verify(&mut self) -> Result<i64, Error> {
        let (revision, mut base) = self.catch_up().await?;
        let mut both = self.both(Some(revision));
        while let Some(pairs) = both.next().await? {
            base = pairs[1].iter().map(|copy| copy.mod_revision - 1).fold(base, i64::min);
            // Each store ends its leases by its own clock.
            let has_expired = matches!(&pairs, [Some(only), None] | [None, Some(only)] if only.lease != 0);
            if let Some(Pair { key, .. }) = pairs.iter().flatten().next().filter(|_| !are_equal(&pairs) && !has_expired)
            {
                return Err(Error(format!("the copy differs from the source at {}", key.escape_ascii())));
            }
        }
        Ok(base)
    }
}
