//! A watch on a workload cluster's ConfigMaps that, unlike an informer, notes each time that it breaks.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, WatchEvent, WatchParams},
};
use tokio::{task::JoinHandle, time::timeout};

use super::{Store, blocking::RUNTIME, locked};

/// Clients write far more often, so an API server that is silent for so long has gone.
const SILENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub struct Sightings {
    /// Of each list and each change, in the order seen.
    pub revisions: Vec<i64>,
    pub values: BTreeSet<String>,
    pub breaks: Vec<(Timestamp, String)>,
}

/// Stops when it is dropped.
pub struct Watcher(Arc<Mutex<Sightings>>, JoinHandle<()>);

/// Returns when the API server ends the watch, as it does after five minutes.
async fn watch(api: &Api<ConfigMap>, seen: &Mutex<Sightings>, resumes: bool) -> Result<()> {
    if !resumes {
        let list = timeout(SILENCE, api.list_metadata(&ListParams::default().limit(1))).await??;
        locked(seen).revisions.push(list.metadata.resource_version.context("the list has no revision")?.parse()?);
    }
    let from = locked(seen).revisions.last().context("nothing was listed")?.to_string();
    let mut changes = timeout(SILENCE, api.watch(&WatchParams::default().disable_bookmarks(), &from)).await??.boxed();
    while let Some(change) = timeout(SILENCE, changes.try_next()).await?? {
        match change {
            WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                let mut seen = locked(seen);
                seen.revisions.push(object.metadata.resource_version.context("a change has no revision")?.parse()?);
                seen.values.extend(object.data.into_iter().flatten().map(|(_, value)| value.trim_end().to_owned()));
            }
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => bail!("{status}"),
        }
    }
    Ok(())
}

impl Watcher {
    pub fn start(store: Store) -> Result<Self> {
        let (api, seen) = (Api::namespaced(store.workload_client()?, "default"), Arc::<Mutex<Sightings>>::default());
        let sink = seen.clone();
        let task = RUNTIME.spawn(async move {
            let mut resumes = false;
            loop {
                let ended = watch(&api, &sink, resumes).await;
                resumes = ended.is_ok();
                if let Err(error) = ended {
                    locked(&sink).breaks.push((Timestamp::now(), format!("{error:#}")));
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            }
        });
        Ok(Self(seen, task))
    }

    pub fn sightings(&self) -> Sightings {
        locked(&self.0).clone()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.1.abort();
    }
}
