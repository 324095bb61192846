//! One reconcile of a store that is neither paused nor being taken down.

use super::{apply::apply, decide::decide, observe::observe, persist::persist, prepare::prepare, report::report};
use crate::{
    capi::Cluster,
    controller::{
        runtime::error::{Error, Errors},
        scope::{Scope, secrets::Secrets, status::Summary},
        services::Services,
    },
    plan::Wait,
};

/// `refusal` is why the store is kept although it was deleted. Returns whether it is at rest.
///
/// It is boxed, since deletion awaits it in several places, and each takes its size on the stack.
pub fn reconcile_normal(
    scope: &Scope<'_>,
    services: &Services,
    cluster: &Cluster,
    refusal: Option<Wait>,
    summary: &mut Summary,
) -> impl Future<Output = Result<bool, Error>> {
    Box::pin(run(scope, services, cluster, refusal, summary))
}

async fn run(
    scope: &Scope<'_>,
    services: &Services,
    cluster: &Cluster,
    refusal: Option<Wait>,
    summary: &mut Summary,
) -> Result<bool, Error> {
    let secrets = &mut Secrets::list(scope).await?;
    let Some((stored, mut next, members)) = prepare(scope, services, secrets).await? else {
        summary.again();
        return Ok(false);
    };
    // What goes in here has stopped only the work that depends on it.
    let mut errors = Errors::default();
    let seen = observe(scope, services, cluster, secrets, &next, members, &mut errors).await?;
    let decision = decide(scope, services, &seen, &mut next, refusal, &mut errors)?;
    let state = persist(scope, secrets, &stored, next, &decision).await?;
    let failure = apply(scope, secrets, &state, &seen, &decision, summary, &mut errors).await;
    report(scope, services, secrets, &state, (&seen, &decision, failure), summary, &mut errors).await;
    let awaits_machines = matches!(decision.wait, Some(Wait::MachineNotReady { .. } | Wait::Bootstrapping { .. }));
    if awaits_machines && state.membership.cluster.is_none() {
        scope.context.limiter.rest(&scope.key);
    }
    errors.into_result().map(|()| decision.is_at_rest())
}
