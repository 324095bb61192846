//! What a manager that has just started does for every store before it reconciles most: it opens the links.
//!
//! That takes two reads, where a reconcile takes dozens. A store whose member has failed then goes ahead of the others.
//! The proxies follow in a second round, which takes one more.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::time::timeout;

use crate::{
    api::names::secret,
    capi::CLUSTER_LABEL,
    controller::{
        runtime::{Key, error::Error},
        scope::state_secret,
        services::{Services, certificates::authorities::Authorities, endpoint::KnownProxies, links::Targets},
    },
    state::trust::Ca,
};

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Decides nothing, and tells the machines nothing. The reconcile that follows meets any error again, and reports it.
pub async fn take(services: &Services, key: &Key) -> Result<Option<Box<KnownProxies>>, Error> {
    let context = &services.context;
    let secrets = Api::<Secret>::namespaced(context.client.clone(), key.namespace.as_deref().unwrap_or_default());
    let names = (secret::state(&key.name), secret::authority(&key.name, Ca::Control.name()));
    let (state, control_ca) =
        timeout(READ_TIMEOUT, futures::future::try_join(secrets.get(&names.0), secrets.get(&names.1)))
            .await
            .or(Err(Error::TimedOut))??;
    let cluster = state.labels().get(CLUSTER_LABEL).cloned();
    let (state, authorities) = (state_secret::open(&state)?, Authorities::in_secret(Some(&control_ca)));
    let control_ca = authorities.signer(&state.trust, Ca::Control)?;
    services
        .agents
        .open_early(context, key, Targets::of_agents(context, &state, &Default::default(), control_ca))
        .await;
    Ok(cluster.and_then(|cluster| KnownProxies::of(context, cluster, &state, control_ca)).map(Box::new))
}

pub async fn take_proxies(services: &Services, key: &Key, proxies: &KnownProxies) -> Result<(), Error> {
    let context = &services.context;
    let targets = timeout(READ_TIMEOUT, proxies.targets(context, key)).await.or(Err(Error::TimedOut))??;
    services.endpoints.proxies.open_early(context, key, targets).await;
    Ok(())
}
