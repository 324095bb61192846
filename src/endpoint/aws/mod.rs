//! An internal Network Load Balancer, and records in Route 53. Each works without the other.

mod association;
mod balancer;
mod caller;
mod changes;
mod errors;
mod identity;
mod listener;
mod listing;
mod memory;
mod names;
mod nlb;
mod rate_limit;
mod records;
mod tags;
mod target_group;
mod targets;
#[cfg(test)]
mod tests;
mod zone;

use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};

pub use self::identity::{Credentials, Identity};
use self::memory::Memory;
pub(super) use self::nlb::Nlb;
pub use self::nlb::{BalancerSite, Network};
use self::rate_limit::RateLimit;
pub(super) use self::zone::Zone;
pub use self::zone::{Vpc, ZoneSite};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
/// Covers all attempts of one call and the pauses between them.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ATTEMPTS: u32 = 4;
const ROUTE53_CALLS_PER_SECOND: usize = 5;
/// A second, and room for calls that overtake each other on the way.
const ROUTE53_WINDOW: Duration = Duration::from_millis(1250);
/// An account's bucket holds 40 and gains 10 a second, and the AWS provider draws on it too.
const ELB_CALLS: usize = 28;
const ELB_WINDOW: Duration = Duration::from_secs(4);
/// The manager's region if its environment names none.
const FALLBACK_REGION: Region = Region::from_static("us-east-1");

/// One per process: all sites share its connections, cached credentials and rate limits.
pub struct Aws {
    elb: aws_sdk_elasticloadbalancingv2::Client,
    route53: aws_sdk_route53::Client,
    sts: aws_sdk_sts::Client,
    /// The manager's own. For a site with no region, it picks the partition and the STS endpoint.
    region: Region,
    elb_limit: RateLimit,
    route53_limit: RateLimit,
    /// The keys of assumed roles.
    sessions: Memory<Identity, identity::Keys>,
    /// The last change not yet seen `INSYNC`, by hosted zone and base name.
    pending_changes: Memory<(String, String), String>,
    /// The hosted zones and VPCs in which those zones were lately seen to resolve.
    resolvable: Memory<(String, String), ()>,
}

impl Aws {
    /// Makes no network call: the default chain is first asked when a site needs it.
    pub async fn new() -> Self {
        // The SDK's own region chain would end by asking the instance metadata service.
        let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else(FALLBACK_REGION);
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
        let limit = RateLimit::new(ROUTE53_CALLS_PER_SECOND, ROUTE53_WINDOW);
        Self::with_config(&config, RateLimit::new(ELB_CALLS, ELB_WINDOW), limit)
    }

    fn with_config(config: &SdkConfig, elb_limit: RateLimit, route53_limit: RateLimit) -> Self {
        Self {
            elb: aws_sdk_elasticloadbalancingv2::Client::new(config),
            route53: aws_sdk_route53::Client::new(config),
            sts: aws_sdk_sts::Client::new(config),
            region: config.region().cloned().unwrap_or(FALLBACK_REGION),
            elb_limit,
            route53_limit,
            sessions: Memory::new(),
            pending_changes: Memory::new(),
            resolvable: Memory::new(),
        }
    }
}
