//! Every version of some objects, for states that may be too brief for polling to see.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::{
    WatchStreamExt,
    watcher::{Config, Event, watcher},
};
use serde_json::{Value, json};
use tokio::{sync::oneshot, task::JoinHandle};

use super::{
    Json, Kind,
    blocking::{RUNTIME, call},
    runner::locked,
};

struct Change {
    at: Timestamp,
    object: Value,
    is_gone: bool,
}

/// Shared, so that a timed wait copies no object.
type Heard = Result<Arc<Change>, String>;

pub struct History {
    changes: Arc<Mutex<Vec<Heard>>>,
    /// How many of the changes are only the objects that were there at the start.
    listed: usize,
    task: JoinHandle<()>,
}

/// How many objects there were at one moment.
#[derive(Debug)]
pub struct Count {
    pub existing: usize,
    pub not_deleting: usize,
}

impl History {
    /// Returns once the present versions are recorded, so that no later one is missed.
    pub fn record(kind: Kind, config: Config) -> Result<Self> {
        let changes = Arc::new(Mutex::new(Vec::new()));
        let (api, sink) = (kind.api()?, Arc::clone(&changes));
        let (announce, listed) = oneshot::channel();
        let task = RUNTIME.spawn(async move {
            let mut announce = Some(announce);
            let mut events = watcher(api, config).default_backoff().boxed();
            while let Some(event) = events.next().await {
                let is_gone = matches!(event, Ok(Event::Delete(_)));
                let mut sink = locked(&sink);
                match event {
                    Ok(Event::InitApply(object) | Event::Apply(object) | Event::Delete(object)) => {
                        sink.push(Ok(Arc::new(Change { at: Timestamp::now(), object: json!(object), is_gone })));
                    }
                    Ok(Event::Init) => {}
                    Ok(Event::InitDone) => {
                        if let Some(announce) = announce.take() {
                            let _ = announce.send(sink.len());
                        }
                    }
                    Err(error) => sink.push(Err(error.to_string())),
                }
            }
        });
        Ok(Self { changes, listed: call(listed)?, task })
    }

    fn changes(&self) -> Result<Vec<Arc<Change>>> {
        let changes: Result<_, _> = locked(&self.changes).iter().cloned().collect();
        changes.map_err(|error| anyhow!("the watch may have missed a change: {error}"))
    }

    pub fn versions(&self) -> Result<Vec<Value>> {
        Ok(self.changes()?.into_iter().map(|change| change.object.clone()).collect())
    }

    /// When the first version that is `wanted` arrived.
    pub fn first(&self, wanted: impl Fn(&Value) -> bool) -> Result<Timestamp> {
        let found = self.changes()?.into_iter().find(|change| wanted(&change.object));
        Ok(found.context("the watch saw no such version")?.at)
    }

    /// The count after each change.
    pub fn counts(&self) -> Result<Vec<Count>> {
        let (mut deleting, mut counts) = (BTreeMap::new(), Vec::new());
        for change in self.changes()? {
            let object = &change.object;
            if change.is_gone {
                deleting.remove(object.name());
            } else {
                deleting.insert(object.name().to_owned(), object.is_deleting());
            }
            let not_deleting = deleting.values().filter(|deleting| !**deleting).count();
            counts.push(Count { existing: deleting.len(), not_deleting });
        }
        Ok(counts.split_off(self.listed))
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.task.abort();
    }
}
