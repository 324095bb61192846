//! What makes an EtcdCluster be looked at again.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    hash::Hash,
    sync::{Arc, Mutex},
};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::{DynamicResourceScope, PartialObjectMeta},
    runtime::{Controller, WatchStreamExt, reflector::store::Writer, watcher},
};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::Key;
use crate::{
    api::{EtcdRestore, EtcdSnapshot, names::NAME_LABEL},
    capi::{CLUSTER_LABEL, TOPOLOGY_LABEL, core_resource},
    sync::lock,
};

type Metadata = PartialObjectMeta<DynamicObject>;

/// With small pages, since an object's managed fields take tens of kilobytes while they are parsed.
pub fn config() -> watcher::Config {
    watcher::Config::default().page_size(100)
}

/// A controller whose cache keeps of each object's metadata only what is read from it.
pub fn controller<K>(api: Api<K>, selection: watcher::Config, kind: K::DynamicType) -> Controller<K>
where
    K: Resource<DynamicType: Eq + Hash + Clone + Send + Sync>
        + Clone
        + DeserializeOwned
        + Debug
        + Send
        + Sync
        + 'static,
{
    let cache = Writer::new(kind.clone());
    let reader = cache.as_reader();
    let objects = watcher(api, selection).modify(|object| {
        let metadata = object.meta_mut();
        (metadata.managed_fields, metadata.annotations, metadata.owner_references, metadata.finalizers) =
            Default::default();
        metadata.labels.take_if(|labels| !labels.contains_key(TOPOLOGY_LABEL));
    });
    Controller::for_stream_with(objects.reflect(cache).applied_objects(), reader, kind)
}

/// How an object leads to EtcdClusters.
#[derive(Clone, Copy)]
pub enum Link {
    /// It carries our label.
    Ours,
    /// It is a Cluster, or carries the label of one.
    OfCluster,
    /// Likewise, but only to those that await their Cluster's infrastructure.
    Awaited,
}

#[derive(Clone)]
pub struct Watches {
    client: Client,
    namespace: Option<String>,
    triggers: UnboundedSender<Key>,
    /// A watch begins with a list, which in a large fleet keeps the API server busy for seconds.
    may_begin: CancellationToken,
    /// The Cluster of each EtcdCluster that has been reconciled, and whether its infrastructure is awaited.
    clusters: Arc<Mutex<HashMap<Key, (String, bool)>>>,
    started: Arc<Mutex<HashSet<(String, &'static str)>>>,
}

impl Watches {
    pub fn start(
        client: Client,
        namespace: Option<String>,
        may_begin: CancellationToken,
    ) -> (Self, UnboundedReceiver<Key>) {
        let (triggers, receiver) = unbounded();
        let watches =
            Self { client, namespace, triggers, may_begin, clusters: Arc::default(), started: Arc::default() };
        watches.watch(&ApiResource::erase::<Secret>(&()), Link::Ours);
        watches.watch(&core_resource("Machine"), Link::Ours);
        watches.watch(&core_resource("Cluster"), Link::OfCluster);
        watches.watch_requests(&ApiResource::erase::<EtcdSnapshot>(&()));
        watches.watch_requests(&ApiResource::erase::<EtcdRestore>(&()));
        (watches, receiver)
    }

    pub fn trigger(&self, key: &Key) -> impl Fn() + Send + Sync + use<> {
        let (triggers, key) = (self.triggers.clone(), key.clone());
        move || drop(triggers.unbounded_send(key.clone()))
    }

    pub fn follow_cluster(&self, key: &Key, cluster: &str) {
        lock(&self.clusters).insert(key.clone(), (cluster.to_owned(), false));
    }

    /// Until the store's next reconcile.
    pub fn await_infrastructure(&self, key: &Key) {
        lock(&self.clusters).entry(key.clone()).and_modify(|(_, awaits)| *awaits = true);
    }

    pub fn has_reconciled(&self, key: &Key) -> bool {
        lock(&self.clusters).contains_key(key)
    }

    /// How many EtcdClusters have been reconciled.
    pub fn stores(&self) -> usize {
        lock(&self.clusters).len()
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.clusters).remove(key);
    }

    /// Starts once for each kind, since most are known only when an EtcdCluster names them.
    pub fn watch(&self, resource: &ApiResource, link: Link) {
        let selector = match link {
            Link::Ours => NAME_LABEL,
            Link::OfCluster | Link::Awaited => "",
        };
        self.watch_selected(resource, selector, link);
    }

    /// Those of a Cluster's other Machines that have `label`.
    pub fn watch_cluster_machines(&self, label: &'static str) {
        self.watch_selected(&core_resource("Machine"), label, Link::OfCluster);
    }

    fn watch_selected(&self, resource: &ApiResource, selector: &'static str, link: Link) {
        if !lock(&self.started).insert((format!("{}/{}", resource.api_version, resource.kind), selector)) {
            return;
        }
        let config = self::config().labels(selector);
        let (watches, kind) = (self.clone(), resource.kind.clone());
        self.spawn(resource, config, move |object: Metadata| watches.notify(&object, &kind, link));
    }

    fn watch_requests(&self, resource: &ApiResource) {
        let triggers = self.triggers.clone();
        self.spawn(resource, config(), move |request: DynamicObject| {
            let name = request.data["spec"]["etcdClusterName"].as_str().unwrap_or_default();
            let _ = triggers.unbounded_send(Key::new(name).within(&request.namespace().unwrap_or_default()));
        });
    }

    fn spawn<K>(&self, resource: &ApiResource, config: watcher::Config, on_change: impl Fn(K) + Send + 'static)
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
            + Clone
            + DeserializeOwned
            + Debug
            + Send
            + 'static,
    {
        let api: Api<K> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        };
        let (kind, may_begin) = (resource.kind.clone(), self.may_begin.clone());
        tokio::spawn(async move {
            may_begin.cancelled().await;
            let mut objects = watcher(api, config).default_backoff().touched_objects().boxed();
            while let Some(object) = objects.next().await {
                match object {
                    Ok(object) => on_change(object),
                    Err(error) => tracing::warn!(kind, %error, "cannot watch"),
                }
            }
        });
    }

    fn notify(&self, object: &Metadata, kind: &str, link: Link) {
        let namespace = object.namespace().unwrap_or_default();
        let keys: Vec<Key> = match link {
            Link::Ours => {
                object.labels().get(NAME_LABEL).map(|name| Key::new(name).within(&namespace)).into_iter().collect()
            }
            Link::OfCluster | Link::Awaited => {
                let cluster =
                    if kind == "Cluster" { object.metadata.name.as_ref() } else { object.labels().get(CLUSTER_LABEL) };
                let clusters = lock(&self.clusters);
                let hosted = clusters
                    .iter()
                    .filter(|(_, (_, awaits))| *awaits || !matches!(link, Link::Awaited))
                    .filter(|(key, (name, _))| Some(name) == cluster && key.namespace.as_ref() == Some(&namespace));
                hosted.map(|(key, _)| key.clone()).collect()
            }
        };
        for key in keys {
            let _ = self.triggers.unbounded_send(key);
        }
    }
}
