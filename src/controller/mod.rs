//! The three controllers: of EtcdClusters, of EtcdShards and of Clusters.
//!
//! They share `services`, each of which does the I/O for one subject, through a `scope`, on a `runtime`.
//!
//! Watches only say when to look. Every reconcile reads what it needs from the API server, because
//! a cached Machine or state Secret that is a moment old can make the same decision twice.

mod cluster;
mod etcdcluster;
mod etcdlog;
mod etcdshard;
mod runtime;
mod scope;
mod scrapes;
mod services;

pub use self::{
    runtime::Settings,
    scrapes::{OwnAddress, Scrapes},
};
// For the CLI.
#[cfg(feature = "agent")]
pub use self::{
    etcdshard::Resource,
    runtime::error::Error as ReconcileError,
    scope::state_secret::read as read_state,
    services::{
        certificates::cluster_ca::ClusterCa,
        control_plane::kubeadm::changes as wiring_changes,
        migration::{checks as migration_checks, wiring as migration_wiring},
    },
};

use std::sync::Arc;

use kube::{Client, runtime::events::Reporter};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::{
    runtime::{Context, MANAGER, events::Events, limiter::Limiter, watches::Watches},
    services::Services,
};
use crate::capi::WATCH_LABEL;

pub async fn run(client: Client, settings: Settings, scrapes: Scrapes) {
    let triaged = CancellationToken::new();
    let (watches, triggers) = Watches::start(client.clone(), settings.namespace.clone(), triaged.clone());
    let mut selection = runtime::watches::config();
    if let Some(value) = &settings.watch_filter {
        selection = selection.labels(&format!("{WATCH_LABEL}={value}"));
    }
    let events =
        Events::new(client.clone(), Reporter { controller: MANAGER.into(), instance: settings.instance.clone() });
    let limiter = Limiter::new(settings.metrics.waiting.clone());
    let context = Arc::new(Context { client, settings, events, watches, limiter });
    let services = Arc::new(Services::start(context.clone()).await);
    let _ = scrapes.0.set(services.clone());
    let _logs = AbortOnDropHandle::new(tokio::spawn(etcdlog::run(services.clone())));
    let treatments = etcdcluster::treat_losses(&services, &selection).await;
    triaged.cancel();
    let _clusters = AbortOnDropHandle::new(tokio::spawn(cluster::run(context, selection.clone())));
    let _shards = AbortOnDropHandle::new(tokio::spawn(etcdshard::run(services.clone(), selection.clone())));
    etcdcluster::run(services, selection, triggers, treatments).await;
}
