//! The EtcdCluster controller: observes, asks the planner, stores the decision, and acts on it.
//!
//! Watches only say when to look. Every reconcile reads what it needs from the API server, because
//! a cached Machine or state Secret that is a moment old can make the same decision twice.

mod agents;
mod aws_site;
mod backups;
mod blueprint;
mod cluster_ca;
mod clusters;
mod consumers;
mod database;
mod documents;
mod downloads;
mod error;
mod events;
mod front;
mod handover;
mod intent;
mod keep;
mod keyring;
mod last_backup;
mod login;
mod machines;
mod main_store;
mod moving;
mod nodes;
mod orphan;
mod pace;
mod reconcile;
mod requests;
mod rotation;
mod scope;
mod secrets;
mod shards;
mod spread;
mod state;
mod status;
mod takeover;
mod teardown;
mod turns;
mod updates;
mod watches;
mod wiring;
mod witnesses;

// For the CLI.
#[cfg(feature = "agent")]
pub use self::{cluster_ca::ClusterCa, error::Error as ReconcileError, state::State, wiring::wire};

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    core::{NamespaceResourceScope, PartialObjectMeta},
    runtime::{
        controller::{self, Action},
        events::Reporter,
        reflector::ObjectRef,
        watcher,
    },
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::EtcdCluster,
    bootstrap::AgentSource,
    capi::WATCH_LABEL,
    link::{Builds, Switchboard},
    metrics::Metrics,
    sync::lock,
};

const MANAGER: &str = "capi-etcd-manager";
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(3);

/// Only metadata is watched, so an object that cannot be parsed stops nobody else.
type Watched = PartialObjectMeta<EtcdCluster>;
type Key = ObjectRef<Watched>;

pub struct Settings {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
    pub agent: AgentSource,
    pub builds: Arc<Builds>,
    /// Where etcd comes from when the spec does not say.
    pub etcd_url: String,
    pub kine_url: String,
    pub endpoint_resync: Duration,
    pub instance: Option<String>,
    /// Where the Secrets of the AWS provider's static identities are.
    pub aws_identity_namespace: String,
    /// Those that may act as the manager in AWS, if no controller identity says so.
    pub aws_namespaces: Vec<String>,
    /// Takes the calls of machines, if the manager has an address.
    pub switchboard: Option<Arc<Switchboard>>,
    pub metrics: Arc<Metrics>,
}

struct Context {
    client: Client,
    settings: Settings,
    events: events::Events,
    watches: watches::Watches,
    turns: turns::Turns,
    agents: agents::Agents,
    proxies: agents::Agents,
    passes: front::Passes,
    nodes: nodes::Keepers,
    witnesses: witnesses::Witnesses,
    fleet: std::sync::Mutex<updates::Fleet>,
    departures: moving::Departures,
}

impl Context {
    fn watched<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.settings.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    fn pace(&self) -> pace::Pace {
        pace::Pace::draw(self.watches.stores())
    }

    /// Lets go of everything that is held in memory for one EtcdCluster.
    fn forget(&self, key: &Key) {
        self.agents.forget(key);
        self.proxies.forget(key);
        self.passes.forget(key);
        self.nodes.forget(key);
        self.witnesses.forget(key);
        lock(&self.fleet).forget(key);
        self.watches.forget(key);
        self.turns.forget(key);
        self.departures.release(&self.client, key);
        self.settings.metrics.forget_store(key.namespace.as_deref().unwrap_or_default(), &key.name);
    }
}

pub async fn run(client: Client, settings: Settings) {
    let (watches, triggers) = watches::Watches::start(client.clone(), settings.namespace.clone());
    let mut selection = watcher::Config::default();
    if let Some(value) = &settings.watch_filter {
        selection = selection.labels(&format!("{WATCH_LABEL}={value}"));
    }
    let reporter = Reporter { controller: MANAGER.into(), instance: settings.instance.clone() };
    let context = Arc::new(Context {
        events: events::Events::new(client.clone(), reporter),
        agents: agents::Agents::default(),
        witnesses: witnesses::Witnesses::default(),
        turns: turns::Turns::new(settings.metrics.waiting.clone()),
        fleet: Default::default(),
        departures: moving::Departures::default(),
        proxies: agents::Agents::default(),
        nodes: nodes::Keepers::default(),
        passes: front::Passes::new(client.clone()).await,
        client,
        settings,
        watches,
    });
    let _clusters = AbortOnDropHandle::new(tokio::spawn(clusters::run(context.clone(), selection.clone())));
    let _shards = AbortOnDropHandle::new(tokio::spawn(shards::run(context.clone(), selection.clone())));
    let _glances = AbortOnDropHandle::new(tokio::spawn(status::glance(context.clone())));
    let controller = watches::controller(context.watched::<Watched>(), selection, ()).reconcile_on(triggers);
    let retry = |_, error: &error::Error, context: Arc<Context>| Action::requeue(error.retry_in(context.pace()));
    let results = controller.run(reconcile::reconcile, retry, context.clone());
    results
        .for_each(async |result| match result {
            Err(controller::Error::ObjectNotFound(gone)) => {
                let namespace = gone.namespace.unwrap_or_default();
                context.forget(&Key::new(&gone.name).within(&namespace));
                tokio::spawn(requests::report_missing(context.client.clone(), namespace, gone.name));
            }
            Err(controller::Error::QueueError(error)) => {
                tracing::warn!(%error, "cannot watch EtcdClusters")
            }
            _ => {}
        })
        .await;
}
