//! The EtcdCluster controller. This is the frame of its reconcile: pause, deletion, errors and the status write.
//! `normal` has the rest.

mod apply;
mod decide;
mod delete;
mod moving;
mod normal;
mod observe;
mod persist;
mod prepare;
mod report;
mod roll_call;
mod spec;
mod triage;
mod window;

use std::{sync::Arc, time::Instant};

use futures::{StreamExt, channel::mpsc::UnboundedReceiver};
use jiff::Timestamp;
use kube::{
    Api,
    runtime::{
        controller::{self, Action},
        watcher,
    },
};
use tokio_util::task::AbortOnDropHandle;

use self::triage::Treatments;
use super::{
    runtime::{
        Key, Watched, bounded,
        error::{Error, halted},
        limiter::News,
        watches,
    },
    scope::{self, Scope, status::Summary},
    services::{Services, machines, requests},
};
use crate::{
    api::{EtcdCluster, Reason, names::condition},
    capi::Cluster,
};

/// Comes before every controller and watch, since their lists keep the API server busy for seconds.
pub async fn treat_losses(services: &Arc<Services>, selection: &watcher::Config) -> Treatments {
    let treat = |key| {
        let services = services.clone();
        // The controller reconciles it again, and then retries after an error.
        async move { drop(services.context.limiter.take(News::default(), || reconcile(&key, &services)).await) }
    };
    match services.context.settings.switchboard {
        // Machines that call cannot be asked.
        Some(_) => Treatments::default(),
        None => triage::run(&services.context, selection.label_selector.clone(), treat).await,
    }
}

pub async fn run(
    services: Arc<Services>,
    selection: watcher::Config,
    triggers: UnboundedReceiver<Key>,
    treatments: Treatments,
) {
    let context = &services.context;
    let _metrics = AbortOnDropHandle::new(tokio::spawn(report::refresh_metrics(services.clone())));
    let controller = watches::controller(context.watched::<Watched>(), selection, ()).reconcile_on(triggers);
    let retry = |_, error: &Error, services: Arc<Services>| Action::requeue(error.retry_in(services.context.pace()));
    let treatments = Arc::new(treatments);
    let results =
        controller.run(|object, services| in_turn(object, services, treatments.clone()), retry, services.clone());
    results
        .for_each(async |result| match result {
            Err(controller::Error::ObjectNotFound(gone)) => {
                let namespace = gone.namespace.unwrap_or_default();
                services.forget(&Key::new(&gone.name).within(&namespace));
                tokio::spawn(requests::report_missing(context.client.clone(), namespace, gone.name));
            }
            Err(controller::Error::QueueError(error)) => tracing::warn!(%error, "cannot watch EtcdClusters"),
            _ => {}
        })
        .await;
}

async fn in_turn(object: Arc<Watched>, services: Arc<Services>, treatments: Arc<Treatments>) -> Result<Action, Error> {
    let (limiter, key) = (&services.context.limiter, Key::from_obj(&object));
    treatments.wait_for(&key).await;
    limiter.rested(&key).await;
    // Turns are given in order, so this puts every roll call ahead of the reconciles.
    if limiter.is_busy()
        && !services.context.watches.has_reconciled(&key)
        && let Ok(Some(proxies)) = limiter.take(News::default(), || roll_call::take(&services, &key)).await
    {
        // News goes straight to the reconcile.
        let news = limiter.news(&key);
        tokio::select! {
            biased;
            () = news.comes() => {}
            _ = limiter.take(News::default(), || roll_call::take_proxies(&services, &key, &proxies)) => {}
        }
    }
    limiter.take(limiter.news(&key), || reconcile(&key, &services)).await
}

async fn reconcile(key: &Key, services: &Services) -> Result<Action, Error> {
    let (context, name, namespace) = (&*services.context, key.name.clone(), key.namespace.clone().unwrap_or_default());
    let span = tracing::info_span!("reconcile", namespace, cluster = name);
    let (metrics, began) = (&context.settings.metrics, Instant::now());
    metrics.expect_store(&namespace, &name);
    let mut is_halted = false;
    let work = async {
        let key = key.clone();
        let api = Api::<EtcdCluster>::namespaced(context.client.clone(), &namespace);
        let Some(mut etcd) = api.get_opt(&name).await? else {
            services.forget(&key);
            return Ok(Action::await_change());
        };
        let pace = context.pace();
        let mut summary = Summary::new(etcd.status.take().unwrap_or_default(), pace);
        let scope = Scope { context, key, etcd, name, namespace, now: Timestamp::now(), pace };
        let outcome = dispatch(&scope, services, &mut summary).await;
        match outcome {
            Err(error) if error.is_race() => return Err(error),
            Err(ref error) => summary.fail(error),
            Ok(()) => {}
        }
        if let Some(available) = summary.verdict(condition::AVAILABLE) {
            services.shards.set_available(&scope.key, available.status == Some(true));
        }
        // A halt is in the status. What was planned before it, such as the end of a grace, is still due.
        is_halted = matches!(outcome, Err(Error::Halted { .. }));
        if is_halted {
            summary.poll();
            if summary.measures.is_none()
                && let Err(error) = machines::doubt(&scope).await
            {
                tracing::warn!(%error, "cannot tell the Machines that their health is unknown");
            }
        }
        let wake = summary.write(&scope).await?;
        if is_halted { Ok(()) } else { outcome }.map(|()| Action::requeue(wake))
    };
    let result = bounded(span, Box::pin(work)).await;
    let outcome = match &result {
        Ok(_) if is_halted => "halted",
        Ok(_) => "success",
        Err(error) if error.is_race() => "conflict",
        Err(_) => "error",
    };
    metrics.reconciled(outcome, began.elapsed());
    result
}

async fn dispatch(scope: &Scope<'_>, services: &Services, summary: &mut Summary) -> Result<(), Error> {
    let name = &scope.etcd.spec.cluster_name;
    scope.context.watches.follow_cluster(&scope.key, name);
    let cluster = scope::cluster_of(&scope.context.client, &scope.etcd).await?;
    if scope::is_paused(&scope.etcd, cluster.as_ref()) {
        services.stop(&scope.key);
        services.endpoints.departures.expect(scope);
        summary.set(condition::PAUSED, true, Reason::Paused, moving::why_paused(scope));
        return moving::let_go(scope).await;
    }
    summary.set(condition::PAUSED, false, Reason::NotPaused, "");
    if let Some(request) = services.shards.take_request(&scope.key) {
        return persist::shard_request(scope, request).await.map(|()| summary.again());
    }
    if scope.etcd.metadata.deletion_timestamp.is_some() || cluster.as_ref().is_some_and(Cluster::is_deleting) {
        return delete::reconcile_delete(scope, services, cluster.as_ref(), summary).await;
    }
    summary.set(condition::DELETING, false, Reason::NotDeleting, "");
    let mut cluster = cluster.ok_or_else(|| {
        let message =
            format!("Cluster {name}, named in spec.clusterName, does not exist in namespace {}", scope.namespace);
        halted(Reason::ClusterNotFound, message)
    })?;
    scope.adopt(&cluster).await?;
    if let Err(error) = scope.look_ahead(&mut cluster).await {
        tracing::debug!(%error, "cannot read the InfraCluster, so the Cluster's word is awaited");
    }
    normal::reconcile_normal(scope, services, &cluster, None, summary).await.map(drop)
}
