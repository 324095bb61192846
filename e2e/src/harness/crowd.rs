//! Writers through a workload cluster's API server that never try again, so that each error counts.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::task::JoinHandle;

use super::{
    Store,
    blocking::{RUNTIME, call},
};

pub const WRITERS: usize = 16;

#[derive(Debug, Default)]
pub struct Count {
    pub writes: usize,
    pub errors: BTreeMap<String, usize>,
    pub longest: Duration,
    /// How often the API server has had to list a resource from etcd anew.
    pub relists: u64,
}

pub struct Crowd {
    client: Client,
    stop: Arc<AtomicBool>,
    writers: Vec<JoinHandle<Result<Count>>>,
    lists: u64,
}

impl Crowd {
    pub fn start(store: Store) -> Result<Self> {
        let (client, stop) = (store.workload_client()?, Arc::new(AtomicBool::new(false)));
        let lists = lists(&client)?;
        let api = Api::<ConfigMap>::namespaced(client.clone(), "default");
        let metadata = ObjectMeta { generate_name: Some("crowd-".into()), ..ObjectMeta::default() };
        let object = ConfigMap { metadata, ..ConfigMap::default() };
        let start = |_| {
            let name = call(api.create(&PostParams::default(), &object))?.metadata.name.unwrap_or_default();
            Ok(RUNTIME.spawn(keep_writing(api.clone(), name, stop.clone())))
        };
        Ok(Self { writers: (0..WRITERS).map(start).collect::<Result<_>>()?, client, stop, lists })
    }

    pub fn finish(mut self) -> Result<Count> {
        self.stop.store(true, Relaxed);
        let mut all = Count::default();
        for count in call(try_join_all(std::mem::take(&mut self.writers)))? {
            let count = count?;
            (all.writes, all.longest) = (all.writes + count.writes, all.longest.max(count.longest));
            count.errors.into_iter().for_each(|(error, times)| *all.errors.entry(error).or_default() += times);
        }
        all.relists = lists(&self.client)?.checked_sub(self.lists).context("the API server has restarted")?;
        Ok(all)
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

fn lists(client: &Client) -> Result<u64> {
    let metrics = call(client.request_text(kube::core::Request::new("").get("metrics", &Default::default())?))?;
    let lines = metrics.lines().filter(|line| line.starts_with("apiserver_watch_cache_initializations_total{"));
    let counts = lines.map(|line| line.rsplit(' ').next().unwrap_or_default().parse::<u64>());
    let total: u64 = counts.sum::<Result<_, _>>()?;
    ensure!(total > 0, "the API server does not count its lists");
    Ok(total)
}

/// Each write adds one key to an object of its own, and takes the last away, so that a lost write shows in the next.
async fn keep_writing(api: Api<ConfigMap>, name: String, stop: Arc<AtomicBool>) -> Result<Count> {
    let (mut count, mut acknowledged) = (Count::default(), None);
    for number in (2u64..).take_while(|_| !stop.load(Relaxed)) {
        let (key, began) = (number.to_string(), Instant::now());
        let patch = Patch::Merge(json!({"data": {&key: "", (number - 2).to_string(): null}}));
        match api.patch(&name, &PatchParams::default(), &patch).await {
            Ok(object) => {
                let has = |last: &String| object.data.as_ref().is_some_and(|data| data.contains_key(last));
                ensure!(
                    acknowledged.replace(key).is_none_or(|last| has(&last)),
                    "{name} has lost write {}",
                    number - 1
                );
                count.writes += 1;
            }
            Err(error) => {
                acknowledged = None;
                *count.errors.entry(format!("{:.160}", error.to_string())).or_default() += 1;
            }
        }
        count.longest = count.longest.max(began.elapsed());
    }
    Ok(count)
}
