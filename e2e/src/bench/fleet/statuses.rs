//! The status of every EtcdCluster, from one watch, so that waiting puts no load on the API server.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail};
use capi_etcd::api::names::condition;
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::Value;
use tokio::{sync::watch, time::timeout};

use super::objects::{self, Store};
use crate::harness::{Json, say};

pub const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Statuses(watch::Sender<HashMap<String, Value>>);

impl Statuses {
    pub fn follow(client: Client) -> Self {
        let statuses = Self(watch::Sender::default());
        let api = Api::<DynamicObject>::all_with(client, &objects::etcd_cluster());
        let mut stores = watcher(api, watcher::Config::default()).default_backoff().applied_objects().boxed();
        let all = statuses.0.clone();
        tokio::spawn(async move {
            while let Some(store) = stores.next().await {
                match store {
                    Ok(store) => all.send_modify(|all| drop(all.insert(store.name_any(), store.data))),
                    Err(error) => say(format!("the watch of EtcdClusters starts again: {error}")),
                }
            }
        });
        statuses
    }

    pub async fn until(&self, Store { name, .. }: &Store, what: &str, holds: impl Fn(&Value) -> bool) -> Result<()> {
        let mut all = self.0.subscribe();
        if timeout(PATIENCE, all.wait_for(|all| all.get(name).is_some_and(&holds))).await.is_err() {
            let seen = self.0.borrow().get(name).map(|store| store["status"].clone()).unwrap_or_default();
            bail!("waited {PATIENCE:?} for {name} to {what}; its status is {seen}");
        }
        Ok(())
    }

    pub async fn converged(&self, store: &Store) -> Result<()> {
        self.until(store, "converge", |store| {
            let good = [
                condition::AVAILABLE,
                condition::MEMBERS_HEALTHY,
                condition::ENDPOINT_READY,
                condition::AGENTS_UP_TO_DATE,
            ];
            store.condition(condition::PROGRESSING)["reason"] == "Converged"
                && good.iter().all(|kind| store.condition(kind)["status"] == "True")
        })
        .await
    }

    pub async fn unhealthy(&self, store: &Store, machine: &str) -> Result<()> {
        let is_it = |member: &Value| member["machine"] == machine && member["healthy"] == false;
        self.until(store, "show its failed member", |store| store["status"]["members"].items().iter().any(is_it)).await
    }

    pub async fn unreachable(&self, store: &Store) -> Result<()> {
        // A refused connection gets other advice.
        let is_dropped =
            |store: &Value| store.condition(condition::PROGRESSING)["message"].text().contains("open that port");
        self.until(store, "find its machines unreachable", is_dropped).await
    }
}
