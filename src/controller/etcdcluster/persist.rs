//! Storing the next state, after the few writes that must not come later than it.

use super::{decide::Decision, moving};
use crate::{
    controller::{
        runtime::error::Error,
        scope::{
            Scope,
            secrets::Secrets,
            state_secret::{self, Persisted},
        },
        services::sharding::exchange::Request,
    },
    state::State,
};

pub async fn persist(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    stored: &Persisted,
    next: State,
    decision: &Decision,
) -> Result<Persisted, Error> {
    moving::follow(scope, &decision.members.plan, next.migration.is_some() && !next.is_left()).await?;
    if let Some(authorities) = decision.rotation.as_ref().and_then(|rotation| rotation.new_keys.as_ref()) {
        for ca in next.trust.own() {
            authorities.store(scope, secrets, &next.trust, ca).await?;
        }
    }
    write(scope, secrets, stored, next).await
}

/// A user's Secret is let go before the state forgets it, so that no crash leaves a finalizer behind.
pub async fn write(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    stored: &Persisted,
    next: State,
) -> Result<Persisted, Error> {
    for name in stored.held_secrets() {
        if next.held_secrets().all(|kept| kept != name) {
            secrets.hold(name, false).await?;
        }
    }
    state_secret::write(scope, secrets, next).await
}

/// Stores what the EtcdShard controller has decided, also for a store that is halted or being deleted.
pub async fn shard_request(scope: &Scope<'_>, request: Request) -> Result<(), Error> {
    let secrets = &mut Secrets::list(scope).await?;
    let Some(stored) = state_secret::load(scope, secrets).await? else { return Ok(()) };
    let Some(shards) = request.change(&stored.shards) else { return Ok(()) };
    let mut next = stored.clone();
    next.shards = shards;
    state_secret::write(scope, secrets, next).await.map(|_| request.confirm())
}
