//! The frame of a reconcile: pause, deletion, errors and the status write.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::{Api, ResourceExt, runtime::controller::Action};
use tracing::{Instrument, Span};

use super::{
    Context, Key, Watched,
    error::{Error, halted},
    keep::keep,
    scope::Scope,
    status::Summary,
    teardown::teardown,
};
use crate::{
    api::{EtcdCluster, Reason, names::condition},
    capi::Cluster,
};

const RECONCILE_TIMEOUT: Duration = Duration::from_secs(90);

pub async fn reconcile(object: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let news = context.turns.news(&Key::from_obj(&object));
    context.turns.take(news, || visit(&object, &context)).await
}

async fn visit(object: &Watched, context: &Context) -> Result<Action, Error> {
    let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
    let span = tracing::info_span!("reconcile", namespace, cluster = name);
    let (metrics, began) = (&context.settings.metrics, Instant::now());
    metrics.expect_store(&namespace, &name);
    let mut is_halted = false;
    let work = async {
        let key = Key::from_obj(object);
        let api = Api::<EtcdCluster>::namespaced(context.client.clone(), &namespace);
        let Some(etcd) = api.get_opt(&name).await? else {
            context.forget(&key);
            return Ok(Action::await_change());
        };
        let scope = Scope { context, key, etcd, name, namespace, now: Timestamp::now(), pace: context.pace() };
        let mut summary = Summary::new(&scope.etcd, scope.pace);
        let outcome = dispatch(&scope, &mut summary).await;
        match outcome {
            Err(error) if error.is_race() => return Err(error),
            Err(ref error) => summary.fail(error),
            Ok(()) => {}
        }
        // A halt is in the status. What was planned before it, such as the end of a grace, is still due.
        is_halted = matches!(outcome, Err(Error::Halted { .. }));
        if is_halted {
            summary.poll();
        }
        let wake = summary.write(&scope).await?;
        if is_halted { Ok(()) } else { outcome }.map(|()| Action::requeue(wake))
    };
    let result = bounded(span, work).await;
    let outcome = match &result {
        Ok(_) if is_halted => "halted",
        Ok(_) => "success",
        Err(error) if error.is_race() => "conflict",
        Err(_) => "error",
    };
    metrics.reconciled(outcome, began.elapsed());
    result
}

pub async fn bounded(span: Span, work: impl Future<Output = Result<Action, Error>>) -> Result<Action, Error> {
    let result = tokio::time::timeout(RECONCILE_TIMEOUT, work).instrument(span.clone()).await;
    // A halt is in the status, and has had its Event.
    result.unwrap_or(Err(Error::TimedOut)).inspect_err(|error| {
        if !error.is_race() && !matches!(error, Error::Halted { .. }) {
            tracing::warn!(parent: &span, %error, "will try again");
        }
    })
}

async fn dispatch(scope: &Scope<'_>, summary: &mut Summary) -> Result<(), Error> {
    let name = &scope.etcd.spec.cluster_name;
    scope.context.watches.follow_cluster(&scope.key, name);
    let cluster = scope.cluster().await?;
    if scope.is_paused(cluster.as_ref()) {
        scope.context.agents.forget(&scope.key);
        scope.context.proxies.forget(&scope.key);
        scope.context.passes.forget(&scope.key);
        scope.context.nodes.forget(&scope.key);
        summary.set(condition::PAUSED, true, Reason::Paused, super::moving::why_paused(scope));
        return super::moving::let_go(scope).await;
    }
    summary.set(condition::PAUSED, false, Reason::NotPaused, "");
    if scope.etcd.metadata.deletion_timestamp.is_some() || cluster.as_ref().is_some_and(Cluster::is_deleting) {
        return teardown(scope, cluster.as_ref(), summary).await;
    }
    summary.set(condition::DELETING, false, Reason::NotDeleting, "");
    let missing = || {
        halted(
            Reason::ClusterNotFound,
            format!("Cluster {name}, named in spec.clusterName, does not exist in namespace {}", scope.namespace),
        )
    };
    let cluster = cluster.ok_or_else(missing)?;
    scope.adopt(&cluster).await?;
    keep(scope, &cluster, summary).await
}
