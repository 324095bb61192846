//! A client that writes all the time, and remembers what it was told.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, ObjectMeta, PostParams},
};

use super::{
    Etcd, Kind, Store,
    blocking::{call, call_within},
    runner::locked,
};

/// How long a client keeps trying one request.
pub const PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Tally {
    pub acknowledged: Vec<String>,
    /// Requests that had not succeeded when patience ran out.
    pub failed: usize,
    /// Every failed attempt, counted by its error.
    pub errors: BTreeMap<String, usize>,
    /// The longest time from one acknowledgement to the next.
    pub longest_stall: Duration,
    /// When that ended, to find it in the logs.
    pub stalled_until: Timestamp,
}

/// Stops when it is dropped.
pub struct Writer {
    store: Store,
    prefix: String,
    tally: Arc<Mutex<Tally>>,
}

impl Writer {
    pub fn start(store: Store) -> Result<Self> {
        Self::pausing(store, PAUSE)
    }

    pub fn pausing(store: Store, pause: Duration) -> Result<Self> {
        let prefix = format!("load-{:08x}-", fastrand::u32(..));
        let tally = Arc::new(Mutex::new(Tally::default()));
        let (shared, keys) = (Arc::downgrade(&tally), prefix.clone());
        let mut route = Some(Route::open(store)?);
        thread::spawn(move || {
            let (mut number, mut asked, mut answered) = (0, Instant::now(), Instant::now());
            loop {
                let key = format!("{keys}{number}");
                let outcome = attempt(store, &mut route, &key);
                let Some(tally) = shared.upgrade() else { return };
                let (succeeded, late) = (outcome.is_ok(), asked.elapsed() > PATIENCE);
                locked(&tally).note(outcome.map(|()| (key, answered.elapsed())), late);
                if succeeded {
                    answered = Instant::now();
                }
                drop(tally);
                sleep(pause);
                if succeeded || late {
                    (number, asked) = (number + 1, Instant::now());
                }
            }
        });
        Ok(Self { store, prefix, tally })
    }

    pub fn tally(&self) -> Tally {
        locked(&self.tally).clone()
    }

    /// The keys of this writer that the store holds now.
    pub fn stored(&self) -> Result<BTreeSet<String>> {
        match Route::open(self.store)? {
            Route::Endpoint(mut etcd) => etcd.keys(&self.prefix),
            Route::ApiServer(api) => {
                let list = call(api.list_metadata(&ListParams::default()))?;
                Ok(list.items.into_iter().filter_map(|object| object.metadata.name).collect())
            }
        }
    }
}

impl Tally {
    fn note(&mut self, outcome: Result<(String, Duration)>, late: bool) {
        self.failed += usize::from(late);
        match outcome {
            Ok((key, stall)) => {
                self.acknowledged.push(key);
                if stall > self.longest_stall {
                    (self.longest_stall, self.stalled_until) = (stall, Timestamp::now());
                }
            }
            Err(error) => *self.errors.entry(format!("{:.160}", format!("{error:#}"))).or_default() += 1,
        }
    }
}

/// After an error it connects afresh, with the credentials that are published by then.
fn attempt(store: Store, route: &mut Option<Route>, key: &str) -> Result<()> {
    let mut open = route.take().map_or_else(|| Route::open(store), Ok)?;
    open.write(key)?;
    *route = Some(open);
    Ok(())
}

enum Route {
    Endpoint(Box<Etcd>),
    ApiServer(Box<Api<ConfigMap>>),
}

impl Route {
    fn open(store: Store) -> Result<Self> {
        // A cluster on stacked etcd, or whose store was let go, has no EtcdCluster.
        if Kind::ETCD_CLUSTER.find(store.name)?.is_some_and(|object| object["spec"]["role"] == "Standalone") {
            return Ok(Self::Endpoint(Box::new(Etcd::of(store)?)));
        }
        Ok(Self::ApiServer(Box::new(Api::namespaced(store.workload_client()?, "default"))))
    }

    fn write(&mut self, key: &str) -> Result<()> {
        match self {
            Self::Endpoint(etcd) => call_within(ATTEMPT_TIMEOUT, etcd.client.put(key, "written", None)).map(drop),
            Self::ApiServer(api) => call_within(ATTEMPT_TIMEOUT, async {
                let metadata = ObjectMeta { name: Some(key.to_owned()), ..ObjectMeta::default() };
                let object = ConfigMap { metadata, ..ConfigMap::default() };
                match api.create(&PostParams::default(), &object).await {
                    // An earlier attempt got through, though its answer did not.
                    Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
                    outcome => outcome.map(drop),
                }
            }),
        }
    }
}
