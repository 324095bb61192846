//! Reading every change of a running store, in order.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use etcd_client::{Client, EventType, WatchOptions, WatchStream};
use tokio::time::{Instant, sleep_until};

use super::Change;
use crate::domain::with_causes;

/// A watch that keeps up costs etcd a message for each write, and one that catches up a message for each thousand. So at
/// these rates, in revisions a second, the follower rests between watches. etcd lets one catch up only 10,000 a second.
const BUSY: Range<f64> = 200.0..4000.0;
const REST: Duration = Duration::from_millis(400);

#[derive(Debug, thiserror::Error)]
pub enum Break {
    /// No member has the next revision any more.
    #[error("the changes after revision {0} have been compacted")]
    Gap(i64),
    /// Follow again from the last whole revision.
    #[error("etcd: {0}")]
    Lost(String),
}

impl From<etcd_client::Error> for Break {
    fn from(error: etcd_client::Error) -> Self {
        Self::Lost(with_causes(&error))
    }
}

pub struct Batch {
    pub changes: Vec<Change>,
    /// Otherwise the next batch may have more of this one's last revision.
    pub is_whole: bool,
}

pub struct Follower {
    client: Client,
    /// `None` during a rest.
    watch: Option<WatchStream>,
    revision: i64,
    is_whole: bool,
    /// When the rate was last judged, and the revision then.
    judged: (Instant, i64),
}

async fn watch(client: &Client, after: i64) -> Result<WatchStream, Break> {
    // With fragments, etcd's own limit on a request bounds each message.
    let options = WatchOptions::new().with_all_keys().with_start_revision(after + 1).with_fragment();
    Ok(client.watch_client().max_decoding_message_size(usize::MAX).watch("", Some(options)).await?)
}

impl Follower {
    pub async fn after(client: &Client, revision: i64) -> Result<Self, Break> {
        let (watch, judged) = (Some(watch(client, revision).await?), (Instant::now(), revision));
        Ok(Self { client: client.clone(), watch, revision, is_whole: true, judged })
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Batch, Break> {
        loop {
            let watch = match &mut self.watch {
                Some(watch) => watch,
                None => {
                    sleep_until(self.judged.0 + REST).await;
                    self.watch.insert(watch(&self.client, self.revision).await?)
                }
            };
            let answer = watch.message().await?.ok_or_else(|| Break::Lost("the watch has ended".into()))?.0;
            if answer.compact_revision > 0 {
                return Err(Break::Gap(self.revision));
            }
            if answer.canceled {
                return Err(Break::Lost(format!("the watch was cancelled: {}", answer.cancel_reason)));
            }
            let mut changes = Vec::with_capacity(answer.events.len());
            for event in answer.events {
                let deleted = event.r#type == EventType::Delete as i32;
                let change = Change { pair: event.kv.unwrap_or_default(), deleted, ..Change::default() };
                // Every revision changes a key. Some releases drop a deletion that is compacted, and do not say so.
                match change.revision() - self.revision {
                    0 if !self.is_whole => {}
                    1 => (self.revision, self.is_whole) = (change.revision(), false),
                    _ => return Err(Break::Gap(self.revision)),
                }
                changes.push(change);
            }
            if !changes.is_empty() {
                self.is_whole = !answer.fragment;
                if self.is_whole && answer.header.is_some_and(|header| header.revision <= self.revision) {
                    self.rest_if_busy();
                }
                return Ok(Batch { changes, is_whole: self.is_whole });
            }
        }
    }

    fn rest_if_busy(&mut self) {
        let (elapsed, revisions) = (self.judged.0.elapsed(), self.revision - self.judged.1);
        if elapsed >= REST {
            self.watch.take_if(|_| BUSY.contains(&(revisions as f64 / elapsed.as_secs_f64())));
            self.judged = (Instant::now(), self.revision);
        }
    }

    /// A watch says nothing of leases. An ID can be granted again, so `known` should be short-lived.
    pub async fn add_ttl(&mut self, change: &mut Change, known: &mut BTreeMap<i64, i64>) -> Result<(), Break> {
        let lease = change.pair.lease;
        if lease != 0 && !known.contains_key(&lease) {
            known.insert(lease, self.client.lease_time_to_live(lease, None).await?.granted_ttl());
        }
        change.lease_ttl = known.get(&lease).copied().unwrap_or_default();
        Ok(())
    }
}
