//! Prometheus metrics. A scrape reads what the controller last left here, and calls nobody.

pub mod page;
mod store;
#[cfg(test)]
mod tests;

pub use store::{Member, Progress, Sight, Store};

use std::{
    collections::BTreeMap,
    fmt,
    io::{BufWriter, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::Registry,
};

use crate::sync::lock;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A namespace and a name.
type Id = (String, String);
type Labels<'a> = Vec<(&'static str, &'a str)>;

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    reconciles: Family<[(&'static str, &'static str); 1], Counter>,
    durations: Histogram,
    /// Reconciles that have not had their turn yet.
    pub waiting: Gauge,
    objects: Arc<Objects>,
}

/// Empty on a replica that does not lead, since it reconciles nothing.
#[derive(Debug, Default)]
struct Objects {
    /// Shared with a page that is being written, which takes too long to hold the lock.
    stores: Mutex<BTreeMap<Id, Arc<Store>>>,
    /// Whether each is ready.
    shards: Mutex<BTreeMap<Id, bool>>,
}

struct Packing(BufWriter<GzEncoder<Vec<u8>>>);

impl fmt::Write for Packing {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_all(text.as_bytes()).or(Err(fmt::Error))
    }
}

impl Metrics {
    pub fn new(version: &'static str) -> Self {
        let (leader, waiting, objects) = (Gauge::default(), Gauge::default(), Arc::<Objects>::default());
        let reconciles = Family::<_, Counter>::default();
        let durations = Histogram::new(exponential_buckets(0.01, 3.0, 9));
        let mut registry = Registry::with_prefix("capi_etcd");
        registry.register("manager", "The manager's release", Info::new([("version", version)]));
        registry.register("manager_leader", "Whether this replica is the one that acts", leader.clone());
        registry.register("manager_reconciles", "Reconciles of EtcdClusters", reconciles.clone());
        registry.register("manager_reconcile_duration_seconds", "How long those took", durations.clone());
        registry.register("manager_reconciles_waiting", "Reconciles that wait for their turn", waiting.clone());
        registry.register_collector(Box::new(objects.clone()));
        Self { registry, leader, reconciles, durations, waiting, objects }
    }

    /// In gzip.
    pub fn render(&self) -> Result<Vec<u8>, fmt::Error> {
        let mut page = Packing(BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast())));
        text::encode(&mut page, &self.registry)?;
        page.0.into_inner().or(Err(fmt::Error))?.finish().or(Err(fmt::Error))
    }

    pub fn lead(&self) {
        self.leader.set(1);
    }

    pub fn reconciled(&self, result: &'static str, took: Duration) {
        self.reconciles.get_or_create(&[("result", result)]).inc();
        self.durations.observe(took.as_secs_f64());
    }

    /// Comes before anything is read, so that a store whose reconciles all fail shows as unseen.
    pub fn expect_store(&self, namespace: &str, name: &str) {
        Arc::make_mut(lock(&self.objects.stores).entry(id(namespace, name)).or_default()).is_current = false;
    }

    /// Does nothing if the reconcile has meanwhile let the store go.
    pub fn update_store(&self, namespace: &str, name: &str, change: impl FnOnce(&mut Store)) {
        if let Some(store) = lock(&self.objects.stores).get_mut(&id(namespace, name)) {
            change(Arc::make_mut(store));
        }
    }

    /// Gives the namespace, the store, its Cluster and the machine of each member whose own metrics can be had.
    pub fn each_scraped(&self, mut visit: impl FnMut(&str, &str, &str, &str)) {
        for ((namespace, name), store) in lock(&self.objects.stores).iter() {
            store.scraped.iter().for_each(|machine| visit(namespace, name, &store.cluster, machine));
        }
    }

    pub fn forget_store(&self, namespace: &str, name: &str) {
        lock(&self.objects.stores).remove(&id(namespace, name));
    }

    pub fn set_shard(&self, namespace: &str, name: &str, is_ready: bool) {
        lock(&self.objects.shards).insert(id(namespace, name), is_ready);
    }

    pub fn forget_shard(&self, namespace: &str, name: &str) {
        lock(&self.objects.shards).remove(&id(namespace, name));
    }
}

impl Collector for Objects {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let stores = lock(&self.stores).clone();
        store::encode(&mut encoder, &stores, Timestamp::now())?;
        let shards = lock(&self.shards);
        let ready = shards.iter().map(|(id, is_ready)| (labels(id, None), i64::from(*is_ready)));
        gauge(&mut encoder, "shard_ready", "Whether the EtcdShard is in place.", ready)
    }
}

fn gauge<'a>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    samples: impl Iterator<Item = (Labels<'a>, i64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for (labels, value) in samples {
        family.encode_family(&labels)?.encode_gauge(&value)?;
    }
    Ok(())
}

fn labels<'a>((namespace, name): &'a Id, more: Option<(&'static str, &'a str)>) -> Labels<'a> {
    [("namespace", namespace.as_str()), ("name", name.as_str())].into_iter().chain(more).collect()
}

fn id(namespace: &str, name: &str) -> Id {
    (namespace.into(), name.into())
}
