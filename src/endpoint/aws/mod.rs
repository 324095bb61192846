//! An internal Network Load Balancer with a Route 53 alias.
//!
//! Every pass starts from what AWS reports, so it may stop after any write and run again.

mod balancer;
mod errors;
mod listener;
mod names;
mod ownership;
mod rate_limit;
mod records;
mod session;
mod target_group;
mod targets;
#[cfg(test)]
mod tests;
mod zone;

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use tokio::sync::Mutex;

use self::ownership::Found;
use self::rate_limit::RateLimit;
use self::session::Session;
use super::{Error, Observed, Owner};
use crate::domain::{IpFamily, Redacted};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
/// Covers all attempts of one call and the pauses between them.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ATTEMPTS: u32 = 4;
const ROUTE53_CALLS_PER_SECOND: usize = 5;
/// Where the default chain reaches STS if the environment names no region.
const FALLBACK_STS_REGION: &str = "us-east-1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Redacted,
    pub session_token: Option<Redacted>,
}

/// Enough to find, and so to remove, the resources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub owner: Owner,
    pub region: String,
    /// In lower case, with no final dot.
    pub dns_name: String,
    pub hosted_zone_id: String,
    /// `None` selects the default chain.
    pub credentials: Option<Credentials>,
}

/// Where the balancer runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    pub vpc_id: String,
    pub subnet_ids: Vec<String>,
    pub security_group_ids: Vec<String>,
    pub ip_family: IpFamily,
}

/// One per process: all sites share its connections, cached credentials and Route 53 rate limit.
pub struct Aws {
    elb: aws_sdk_elasticloadbalancingv2::Client,
    route53: aws_sdk_route53::Client,
    route53_limit: RateLimit,
    /// The last Route 53 change not yet seen `INSYNC`, by resource name.
    pending_changes: Mutex<HashMap<String, String>>,
}

impl Aws {
    /// Makes no network call: the default chain is first asked when a site needs it.
    pub async fn new() -> Self {
        // The SDK's own region chain would end by asking the instance metadata service.
        let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else(Region::from_static(FALLBACK_STS_REGION));
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT)
            .build();
        let config = aws_config::defaults(BehaviorVersion::latest())
            .region(region)
            .timeout_config(timeouts)
            .retry_config(RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS))
            .load()
            .await;
        let limit = RateLimit::new(ROUTE53_CALLS_PER_SECOND, Duration::from_secs(1));
        Self::with_config(&config, limit)
    }

    fn with_config(config: &SdkConfig, route53_limit: RateLimit) -> Self {
        Self {
            elb: aws_sdk_elasticloadbalancingv2::Client::new(config),
            route53: aws_sdk_route53::Client::new(config),
            route53_limit,
            pending_changes: Mutex::default(),
        }
    }

    /// Checks, without writing, that the zone exists and holds the name, and that the balancer,
    /// the target group and the name are free or ours.
    pub async fn inspect(&self, site: &Site) -> Result<(), Error> {
        let session = Session::open(self, site)?;
        let balancer = session.find_balancer().await?.free_or_ours()?;
        session.find_group().await?.free_or_ours()?;
        session.check_zone().await?;
        let records = session.find_records(balancer.as_ref()).await?;
        records.free_or_ours().map(drop)
    }

    /// One pass towards a name that leads to exactly `targets`. It never waits for AWS to finish
    /// anything, and only reads once converged.
    pub async fn ensure(&self, site: &Site, network: &Network, targets: &BTreeSet<IpAddr>) -> Result<Observed, Error> {
        let session = Session::open(self, site)?;
        session.check_network(network)?;
        let balancer = session.find_balancer().await?.free_or_ours()?;
        let group = session.find_group().await?.free_or_ours()?;

        // Targets come first, so that trouble with the rest never holds up a membership change.
        let group = session.ensure_group(group, network).await?;
        let mut observed = session.ensure_targets(&group, network, targets).await?;

        let balancer = match balancer {
            Some(balancer) => balancer,
            None => session.create_balancer(network).await?,
        };
        let provisioning = session.provisioning(&balancer)?;
        session.ensure_listener(&balancer, &group).await?;

        // Neither of these two needs the other, so a failure of one must not starve the other.
        // The alias does not wait for provisioning, because resolvers cache a name's absence.
        let configured = session.configure_balancer(&balancer, network).await;
        let propagating = session.ensure_records(&balancer, network.ip_family).await?;
        configured?;

        observed.pending = provisioning.or(propagating);
        Ok(observed)
    }

    /// One pass of removal; true once nothing of ours is left. Foreign things are left alone.
    pub async fn remove(&self, site: &Site) -> Result<bool, Error> {
        let session = Session::open(self, site)?;
        let balancer = session.find_balancer().await?.ours();

        // Records go first: if the ownership record is lost, only the balancer shows whose they are.
        session.remove_records(balancer.as_ref()).await?;
        if let Some(balancer) = balancer {
            session.delete_balancer(&balancer).await?;
            if let Found::Ours(_) = session.find_balancer().await? {
                return Ok(false);
            }
        }
        match session.find_group().await?.ours() {
            Some(group) => session.delete_group(&group).await,
            None => Ok(true),
        }
    }
}
