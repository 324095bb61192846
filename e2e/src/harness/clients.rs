//! Concurrent clients of a store or of its API servers, and the record of what they asked and were told.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle, sleep},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Registers, locked, prelude::*};

const CLIENTS: usize = 5;
const SHARED_KEYS: usize = 3;
/// A shared key gives way to a new one after either. Each unknown outcome doubles the checker's work.
const REQUESTS_PER_KEY: usize = 200;
const UNKNOWN_PER_KEY: usize = 2;
/// Values are padded, so that the database grows fast enough to meet a full disk.
const VALUE_BYTES: usize = 256;
const LONGEST_PAUSE_MS: u64 = 150;
const RECONNECT_PAUSE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    #[default]
    Read,
    Write,
    Swap,
}

/// As e2e/tools/porcupine reads it. Times are in nanoseconds, and an absent key has the empty value.
#[derive(Clone, Default, Serialize)]
pub struct Record {
    pub client: usize,
    pub key: String,
    pub kind: Request,
    /// What was read, or was to be written. No value is written twice.
    pub value: String,
    pub expected: String,
    pub swapped: bool,
    pub called: u128,
    /// `None` after any error, since the request may have been applied, or may yet be.
    pub answered: Option<u128>,
}

#[derive(Clone, Copy, Default)]
struct SharedKey {
    generation: usize,
    requests: usize,
    unknown: usize,
}

struct Shared {
    connect: Box<dyn Fn() -> Result<Box<dyn Registers>> + Send + Sync>,
    began: Instant,
    began_at: Timestamp,
    stop: AtomicBool,
    /// Each request holds it for reading.
    gate: RwLock<()>,
    drop_a_write: AtomicBool,
    keys: Mutex<[SharedKey; SHARED_KEYS]>,
    history: Mutex<Vec<Record>>,
    errors: Mutex<Vec<(Timestamp, String)>>,
}

/// They stop when this is dropped.
pub struct Clients {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Clients {
    /// With `drop_a_write`, one write is recorded as acknowledged and never sent.
    pub fn start<R: Registers + 'static>(
        store: Store,
        connect: fn(Store) -> Result<R>,
        seed: u64,
        drop_a_write: bool,
    ) -> Self {
        let shared = Arc::new(Shared {
            connect: Box::new(move || Ok(Box::new(connect(store)?))),
            began: Instant::now(),
            began_at: Timestamp::now(),
            stop: false.into(),
            gate: RwLock::default(),
            drop_a_write: drop_a_write.into(),
            keys: Mutex::default(),
            history: Mutex::default(),
            errors: Mutex::default(),
        });
        let mut random = Rng::with_seed(seed);
        let start = |client| {
            let (shared, random) = (Arc::clone(&shared), random.fork());
            thread::spawn(move || shared.run(client, random))
        };
        Self { threads: (0..CLIENTS).map(start).collect(), shared }
    }

    pub fn get_through(&self) -> Result<()> {
        let since = self.shared.now();
        until("every client writes again", || {
            let history = locked(&self.shared.history);
            let writes = history.iter().filter(|r| r.kind == Request::Write && r.answered > Some(since));
            let clients: BTreeSet<_> = writes.map(|record| record.client).collect();
            ensure!(clients.len() == CLIENTS, "only {clients:?} do; errors: {:?}", self.errors());
            Ok(())
        })
    }

    /// No request is under way, or is made, while `steps` run.
    pub fn paused<T>(&self, steps: impl FnOnce() -> T) -> T {
        let _shut = self.shared.gate.write().unwrap_or_else(PoisonError::into_inner);
        steps()
    }

    pub fn stop(&mut self) -> Result<()> {
        self.shared.stop.store(true, Ordering::Relaxed);
        self.threads.drain(..).try_for_each(|thread| thread.join().map_err(|_| anyhow!("a client panicked")))
    }

    /// Shows a write that was lost after its key had gone out of use.
    pub fn read_every_key(&self) -> Result<()> {
        let mut keys: BTreeSet<_> = locked(&self.shared.history).iter().map(|record| record.key.clone()).collect();
        within(30, &format!("each of {} keys is read once more", keys.len()), || {
            let mut etcd = (self.shared.connect)()?;
            while let Some(key) = keys.first().cloned() {
                self.shared.send(&mut *etcd, &mut Record { client: CLIENTS, key, ..Record::default() })?;
                keys.pop_first();
            }
            Ok(())
        })
    }

    pub fn history(&self) -> Vec<Record> {
        locked(&self.shared.history).clone()
    }

    pub fn errors(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        locked(&self.shared.errors).iter().for_each(|(_, error)| *counts.entry(error.clone()).or_default() += 1);
        counts
    }

    pub fn errors_between(&self, from: Timestamp, to: Timestamp) -> Vec<String> {
        let errors = locked(&self.shared.errors);
        errors.iter().filter(|(time, _)| (from..to).contains(time)).map(|(_, error)| error.clone()).collect()
    }

    /// The requests that were sent in that time.
    pub fn history_between(&self, from: Timestamp, to: Timestamp) -> Vec<Record> {
        let sent = |record: &Record| self.shared.began_at + SignedDuration::from_nanos(record.called as i64);
        self.history().into_iter().filter(|record| (from..to).contains(&sent(record))).collect()
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn now(&self) -> u128 {
        self.began.elapsed().as_nanos()
    }

    /// After an error it connects afresh, with the CAs and the certificate that are published by then.
    fn run(&self, client: usize, mut random: Rng) {
        let mut number = 0;
        while let Err(error) = self.use_one_connection(client, &mut number, &mut random) {
            locked(&self.errors).push((Timestamp::now(), format!("{:.160}", format!("{error:#}"))));
            if self.stop.load(Ordering::Relaxed) {
                return;
            }
            sleep(RECONNECT_PAUSE);
        }
    }

    fn use_one_connection(&self, client: usize, number: &mut usize, random: &mut Rng) -> Result<()> {
        let mut etcd = (self.connect)()?;
        let mut last_seen: [String; SHARED_KEYS] = Default::default();
        // A read goes first, so that an outage costs each client one unknown outcome and no more.
        let mut kind = Request::Read;
        while !self.stop.load(Ordering::Relaxed) {
            *number += 1;
            let mut record = Record { client, kind, value: format!("{client}-{number}"), ..Record::default() };
            if kind == Request::Write && (random.u8(..16) == 0 || self.drop_a_write.load(Ordering::Relaxed)) {
                // On a shared key, the next write can hide a lost one. Nothing overwrites these.
                record.key = format!("once/{}", record.value);
                self.send(&mut *etcd, &mut record)?;
            } else {
                let slot = random.usize(..SHARED_KEYS);
                record.key = self.shared_key(slot);
                if kind == Request::Swap {
                    record.expected.clone_from(&last_seen[slot]);
                }
                let sent = self.send(&mut *etcd, &mut record);
                sent.inspect_err(|_| locked(&self.keys)[slot].unknown += usize::from(kind != Request::Read))?;
                if kind != Request::Swap || record.swapped {
                    last_seen[slot] = record.value;
                }
            }
            sleep(Duration::from_millis(random.u64(..LONGEST_PAUSE_MS)));
            kind = [Request::Read, Request::Read, Request::Write, Request::Swap][random.usize(..4)];
        }
        Ok(())
    }

    fn shared_key(&self, slot: usize) -> String {
        let key = &mut locked(&self.keys)[slot];
        if key.requests >= REQUESTS_PER_KEY || key.unknown >= UNKNOWN_PER_KEY {
            *key = SharedKey { generation: key.generation + 1, ..SharedKey::default() };
        }
        key.requests += 1;
        format!("shared/{slot}/{}", key.generation)
    }

    /// A read that fails says nothing, and is left out of the history.
    fn send(&self, etcd: &mut dyn Registers, record: &mut Record) -> Result<()> {
        let padded = |value: &str| format!("{value:VALUE_BYTES$}");
        let (key, value) = (&record.key, padded(&record.value));
        let _open = self.gate.read().unwrap_or_else(PoisonError::into_inner);
        record.called = self.now();
        let outcome = match record.kind {
            Request::Read => {
                record.value = etcd.get(key)?.unwrap_or_default().trim_end().to_owned();
                Ok(())
            }
            Request::Write if self.drop_a_write.swap(false, Ordering::Relaxed) => {
                say(format!("the write to {key} is acknowledged, and dropped on purpose"));
                Ok(())
            }
            Request::Write => etcd.put(key, &value),
            Request::Swap => {
                let expected = (!record.expected.is_empty()).then(|| padded(&record.expected));
                etcd.swap(key, expected.as_deref(), &value).map(|swapped| record.swapped = swapped)
            }
        };
        record.answered = outcome.is_ok().then(|| self.now());
        locked(&self.history).push(record.clone());
        outcome
    }
}
