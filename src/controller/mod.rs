//! The EtcdCluster controller: observes, asks the planner, stores the decision, and acts on it.
//!
//! Watches only say when to look. Every reconcile reads what it needs from the API server, because
//! a cached Machine or state Secret that is a moment old can make the same decision twice.

mod agents;
mod aws_site;
mod backups;
mod blueprint;
mod consumers;
mod database;
mod documents;
mod error;
mod front;
mod handover;
mod intent;
mod keep;
mod keyring;
mod last_backup;
mod machines;
mod reconcile;
mod requests;
mod rotation;
mod scope;
mod secrets;
mod state;
mod status;
#[cfg(test)]
mod stored_formats;
mod takeover;
mod teardown;
mod watches;
mod wiring;
mod witnesses;

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::PartialObjectMeta,
    runtime::{
        Controller,
        controller::{self, Action},
        events::{Recorder, Reporter},
        reflector::ObjectRef,
        watcher,
    },
};

use crate::{api::EtcdCluster, bootstrap::AgentSource, capi::WATCH_LABEL, link::Switchboard};

const MANAGER: &str = "capi-etcd-manager";
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(3);

/// Only metadata is watched, so an object that cannot be parsed stops nobody else.
type Watched = PartialObjectMeta<EtcdCluster>;
type Key = ObjectRef<Watched>;

pub struct Settings {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
    pub agent: AgentSource,
    /// Where etcd comes from when the spec does not say.
    pub etcd_url: String,
    pub kine_url: String,
    pub endpoint_resync: Duration,
    pub instance: Option<String>,
    /// Where the Secrets of the AWS provider's static identities are.
    pub aws_identity_namespace: String,
    /// Takes the calls of machines, if the manager has an address.
    pub switchboard: Option<Arc<Switchboard>>,
}

struct Context {
    client: Client,
    settings: Settings,
    events: Recorder,
    watches: watches::Watches,
    agents: agents::Agents,
    proxies: agents::Agents,
    passes: front::Passes,
    witnesses: witnesses::Witnesses,
}

impl Context {
    /// Lets go of everything that is held in memory for one EtcdCluster.
    fn forget(&self, key: &Key) {
        self.agents.forget(key);
        self.proxies.forget(key);
        self.passes.forget(key);
        self.witnesses.forget(key);
        self.watches.forget(key);
    }
}

pub async fn run(client: Client, settings: Settings) {
    let (watches, triggers) = watches::Watches::start(client.clone(), settings.namespace.clone());
    let mut selection = watcher::Config::default();
    if let Some(value) = &settings.watch_filter {
        selection = selection.labels(&format!("{WATCH_LABEL}={value}"));
    }
    let api = match &settings.namespace {
        Some(namespace) => Api::<Watched>::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let controller = Controller::new(api, selection).reconcile_on(triggers);
    let reporter = Reporter { controller: MANAGER.into(), instance: settings.instance.clone() };
    let context = Arc::new(Context {
        events: Recorder::new(client.clone(), reporter),
        agents: agents::Agents::default(),
        witnesses: witnesses::Witnesses::default(),
        proxies: agents::Agents::default(),
        passes: front::Passes::new(client.clone()).await,
        client,
        settings,
        watches,
    });
    let retry = |_, error: &error::Error, _| Action::requeue(error.retry_in());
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

/// The maps behind these locks stay whole even if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
