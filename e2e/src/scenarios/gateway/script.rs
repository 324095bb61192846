//! Random requests, which depend only on a seed and on the answers so far.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use etcd_client::{
    Client, Compare, CompareOp, DeleteOptions, Error, GetOptions, LeaseTimeToLiveOptions, PutOptions, SortOrder,
    SortTarget, Txn, TxnOp, WatchFilterType, WatchOptions, WatchStream,
};
use fastrand::Rng;
use tokio::time::timeout;

use super::transcript::{Transcript, failure, number};

const STEPS: usize = 400;
/// The extremes, a slash, and the byte after it.
const BYTES: [u8; 5] = [0, b'/', b'0', b'a', 0xff];
const LEASE_SECONDS: i64 = 3600;
/// etcd ignores a request for progress while a watch is catching up.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);
const ALL_WATCHES: i64 = -1;

#[derive(Clone, Copy)]
pub struct Scope {
    /// In front of every key. If it is empty, the client seems to have the store to itself.
    pub base: &'static str,
    /// A lease that is not the client's. Without one, the script uses no leases.
    pub foreign_lease: Option<i64>,
}

struct Script {
    client: Client,
    scope: Scope,
    random: Rng,
    seen: Transcript,
}

/// Returns the answers, and leaves no keys or leases.
pub async fn play(client: Client, scope: Scope, seed: u64) -> Result<Vec<String>> {
    let seen = Transcript { leases: scope.foreign_lease.into_iter().collect(), ..Transcript::default() };
    let mut script = Script { client, scope, random: Rng::with_seed(seed), seen };
    let first = script.client.put(format!("{}a", scope.base), "first", None).await?;
    script.seen.put(&first.0);
    let all = WatchOptions::new().with_prefix().with_prev_key().with_start_revision(script.revision());
    let mut watches = script.client.watch(scope.base, Some(all)).await?;
    for _ in 0..STEPS {
        let line = script.step(&mut watches).await.unwrap_or_else(failure);
        script.seen.lines.push(line);
    }
    script.client.delete(scope.base, Some(DeleteOptions::new().with_prefix())).await?;
    script.read_watches(watches).await?;
    for lease in script.seen.leases {
        script.seen.lines.push(script.client.lease_revoke(lease).await.map_or_else(failure, |_| "revoked".into()));
    }
    Ok(script.seen.lines)
}

impl Script {
    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn key(&mut self) -> Vec<u8> {
        let length = if self.one_in(40) { 0 } else { self.random.usize(1..=2) };
        self.scope.base.bytes().chain((0..length).map(|_| self.pick(&BYTES))).collect()
    }

    /// For one key, for a range that may be empty, or for all keys from the first.
    fn end(&mut self) -> Vec<u8> {
        match self.random.u8(..4) {
            0 => Vec::new(),
            1 if self.scope.base.is_empty() => vec![0],
            _ => self.key(),
        }
    }

    fn revision(&mut self) -> i64 {
        let back = self.random.usize(..self.seen.revisions.len().min(30));
        self.seen.revisions[self.seen.revisions.len() - 1 - back]
    }

    fn lease(&mut self) -> i64 {
        let leases = &self.seen.leases;
        if leases.is_empty() { 0 } else { leases[self.random.usize(..leases.len())] }
    }

    fn maybe<T>(&mut self, options: T, one_in: u8, add: impl FnOnce(&mut Self, T) -> T) -> T {
        if self.one_in(one_in) { add(self, options) } else { options }
    }

    fn get(&mut self) -> GetOptions {
        let target = self.pick(&[SortTarget::Key, SortTarget::Version, SortTarget::Create, SortTarget::Value]);
        let options = GetOptions::new().with_range(self.end()).with_limit(self.random.i64(0..6));
        let options = self.maybe(options, 4, |_, options| options.with_sort(target, SortOrder::Descend));
        let options = self.maybe(options, 4, |script, options| options.with_revision(script.revision()));
        let options = self.maybe(options, 8, |script, options| options.with_min_mod_revision(script.revision()));
        let options = self.maybe(options, 8, |_, options| options.with_keys_only());
        self.maybe(options, 8, |_, options| options.with_count_only())
    }

    fn put(&mut self) -> (Vec<u8>, String, Option<PutOptions>) {
        let options = self.maybe(PutOptions::new(), 2, |_, options| options.with_prev_key());
        let options = self.maybe(options, 4, |script, options| options.with_lease(script.lease()));
        (self.key(), self.random.u8(..4).to_string(), Some(options))
    }

    fn compare(&mut self) -> Compare {
        let (key, operator) = (self.key(), self.pick(&[CompareOp::Equal, CompareOp::NotEqual, CompareOp::Less]));
        let compare = match self.random.u8(..4) {
            0 => Compare::version(key, operator, self.random.i64(0..3)),
            1 => Compare::mod_revision(key, operator, self.revision()),
            2 => Compare::lease(key, CompareOp::Equal, self.lease()),
            _ => Compare::value(key, operator, self.random.u8(..4).to_string()),
        };
        self.maybe(compare, 3, |script, compare| compare.with_range(script.end()))
    }

    fn operation(&mut self, depth: u8) -> TxnOp {
        match self.random.u8(..8) {
            0 if depth < 2 => TxnOp::txn(self.txn(depth + 1)),
            1 => {
                // etcd overlooks a put within a deletion that has an open end. Under a prefix, it has an end.
                let end = Some(self.end()).filter(|end| end != &[0]).unwrap_or_default();
                TxnOp::delete(self.key(), Some(DeleteOptions::new().with_range(end).with_prev_key()))
            }
            2..5 => TxnOp::get(self.key(), Some(self.get())),
            _ => {
                let (key, value, options) = self.put();
                TxnOp::put(key, value, options)
            }
        }
    }

    fn txn(&mut self, depth: u8) -> Txn {
        let compares: Vec<_> = (0..self.random.u8(..3)).map(|_| self.compare()).collect();
        let mut branch = || (0..self.random.u8(..3)).map(|_| self.operation(depth)).collect::<Vec<_>>();
        Txn::new().when(compares).and_then(branch()).or_else(branch())
    }

    async fn step(&mut self, watches: &mut WatchStream) -> Result<String, Error> {
        let mut client = self.client.clone();
        Ok(match self.random.u8(..24) {
            0..4 => {
                let answer = client.get(self.key(), Some(self.get())).await?;
                self.seen.range(&answer.0)
            }
            4 => self.list_in_pages().await?,
            5 => {
                let options = DeleteOptions::new().with_range(self.end()).with_prev_key();
                let answer = client.delete(self.key(), Some(options)).await?;
                self.seen.delete(&answer.0)
            }
            6..12 => {
                let answer = client.txn(self.txn(0)).await?;
                self.seen.txn(&answer.0)
            }
            12 => {
                let options = WatchOptions::new().with_range(self.end()).with_start_revision(self.revision());
                let options = self.maybe(options, 2, |_, options| options.with_prev_key());
                let options = self.maybe(options, 4, |_, options| options.with_filters([WatchFilterType::NoPut]));
                watches.watch(self.key(), Some(options)).await.map(|()| "watching".into())?
            }
            13..16 if self.scope.foreign_lease.is_some() => self.lease_step().await?,
            _ => {
                let (key, value, options) = self.put();
                self.seen.put(&client.put(key, value, options).await?.0)
            }
        })
    }

    /// As an API server does it.
    async fn list_in_pages(&mut self) -> Result<String, Error> {
        let (mut from, mut pages) = ([self.scope.base.as_bytes(), &[0]].concat(), String::new());
        let end = self.scope.base.strip_suffix('/').map_or("\0".into(), |folder| format!("{folder}0"));
        let options = GetOptions::new().with_range(end).with_limit(4).with_revision(self.revision());
        loop {
            let page = self.client.get(from, Some(options.clone())).await?.0;
            pages += &self.seen.range(&page);
            match page.kvs.last() {
                Some(last) if page.more => from = [&last.key[..], &[0]].concat(),
                _ => return Ok(pages),
            }
        }
    }

    async fn lease_step(&mut self) -> Result<String, Error> {
        let lease = self.lease();
        Ok(match self.random.u8(..8) {
            0 => self.client.lease_revoke(lease).await.map(|_| "revoked".into())?,
            1 | 2 => format!("kept alive: {}", self.client.lease_keep_alive(lease).await?.0.id() == lease),
            3 | 4 => {
                let options = Some(LeaseTimeToLiveOptions::new().with_keys());
                let mut answer = self.client.lease_time_to_live(lease, options).await?.0;
                answer.keys.sort();
                format!("lease {} {} {} {:?}", answer.id == lease, answer.ttl.signum(), answer.granted_ttl, answer.keys)
            }
            5 if self.scope.base.is_empty() => {
                let listed = self.client.leases().await?.0.leases;
                let mut listed: Vec<_> = listed.iter().map(|lease| number(&mut self.seen.leases, lease.id)).collect();
                listed.sort_unstable();
                format!("leases {listed:?}")
            }
            _ => {
                let granted = self.client.lease_grant(LEASE_SECONDS + self.random.i64(0..9000), None).await?;
                format!("granted {} for {}", number(&mut self.seen.leases, granted.id()), granted.ttl())
            }
        })
    }

    /// Watches interleave as they like, so each is written down by itself.
    async fn read_watches(&mut self, mut watches: WatchStream) -> Result<()> {
        let mut answers = BTreeMap::<_, Vec<_>>::new();
        loop {
            let Ok(answer) = timeout(PROGRESS_INTERVAL, watches.message()).await else {
                watches.request_progress().await?;
                continue;
            };
            let answer = answer?.context("the watch stream ended")?.0;
            if answer.watch_id == ALL_WATCHES && !answer.created {
                break;
            }
            answers.entry(answer.watch_id).or_default().push(answer);
        }
        for answer in answers.into_values().flatten() {
            let id = answer.watch_id;
            if answer.created || answer.canceled {
                self.seen.lines.push(format!("watch {id}: cancelled {} {}", answer.canceled, answer.cancel_reason));
            }
            for event in &answer.events {
                let line = format!("watch {id}: {}", self.seen.event(event));
                self.seen.lines.push(line);
            }
        }
        Ok(())
    }
}
