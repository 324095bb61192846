//! A cache of ConfigMaps that one watch keeps current, as in any controller of a workload cluster.

use std::{collections::BTreeSet, future::ready};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{WatchStreamExt, reflector, watcher},
};
use tokio::task::JoinHandle;

use super::{
    Store,
    blocking::{RUNTIME, call},
};

pub struct Informer {
    cache: reflector::Store<ConfigMap>,
    task: JoinHandle<()>,
}

impl Informer {
    pub fn start(store: Store) -> Result<Self> {
        let kubeconfig = Kubeconfig::from_yaml(&store.kubeconfig()?)?;
        let client = call(async {
            let options = KubeConfigOptions::default();
            let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        let api: Api<ConfigMap> = Api::namespaced(client, "default");
        let (cache, writer) = reflector::store();
        let task = RUNTIME.spawn(async move {
            let events = watcher(api, watcher::Config::default()).default_backoff().reflect(writer);
            events.boxed().for_each(|_| ready(())).await;
        });
        Ok(Self { cache, task })
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.cache.state().iter().map(|object| object.name_any()).collect()
    }
}

impl Drop for Informer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
