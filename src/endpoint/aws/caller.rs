//! The shared clients, bound to one region and identity.

use aws_config::Region;
use aws_sdk_route53::error::{ProvideErrorMetadata, SdkError};

use super::errors::Failure;
use super::identity::Keys;
use super::{Aws, Identity};
use crate::endpoint::Error;

pub(super) struct Caller<'a> {
    pub aws: &'a Aws,
    pub identity: &'a Identity,
    pub region: Region,
    /// What the calls are about, for messages.
    pub object: String,
}

impl<'a> Caller<'a> {
    pub(super) fn new(aws: &'a Aws, identity: &'a Identity, region: Option<&str>, object: String) -> Self {
        let region = region.map_or_else(|| aws.region.clone(), |region| Region::new(region.to_owned()));
        Self { aws, identity, region, object }
    }

    /// What to sign the next call with. `None` selects the default chain.
    pub(super) async fn keys(&self) -> Result<Option<Keys>, Error> {
        let region: &str = self.region.as_ref();
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if region.is_empty() || !region.chars().all(allowed) {
            return Err(Error::Invalid(format!("{region:?} is not an AWS region; give one such as eu-west-1")));
        }
        self.identity.keys(self.aws, &self.region).await
    }

    pub(super) fn failure<E>(&self, action: &str, error: &SdkError<E>) -> Failure
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let failure = Failure::new(action, &self.object, error);
        if failure.is_denial() {
            // The role's sessions may have been revoked, and then only a new one helps.
            self.aws.sessions.forget(self.identity);
        }
        failure
    }
}

/// Follows a listing's markers to its end.
pub(super) async fn all_pages<T, F>(page: impl Fn(Option<String>) -> F) -> Result<Vec<T>, Failure>
where
    F: Future<Output = Result<(Option<Vec<T>>, Option<String>), Failure>>,
{
    let mut all = Vec::new();
    let mut marker = None;
    loop {
        let (items, next) = page(marker).await?;
        all.extend(items.unwrap_or_default());
        marker = next.filter(|next| !next.is_empty());
        if marker.is_none() {
            return Ok(all);
        }
    }
}

// These are macros because the SDK's request builders share no trait that can be named.

/// Region and keys are applied call by call, because a client per site would be a connection pool
/// per site.
macro_rules! send {
    ($sdk:ident, $caller:expr, $keys:expr, $action:expr, $request:expr) => {
        match $keys {
            Ok(keys) => {
                let mut config = $sdk::Config::builder().region($caller.region.clone());
                config.set_credentials_provider(keys.map($sdk::config::SharedCredentialsProvider::new));
                // Boxed, because the SDK's futures are tens of kilobytes each.
                let answer = Box::pin($request.customize().config_override(config).send()).await;
                answer.map_err(|error| $caller.failure($action, &error))
            }
            Err(error) => Err($crate::endpoint::aws::errors::Failure::from(error)),
        }
    };
}

/// Sends an Elastic Load Balancing request for an [`Nlb`](super::Nlb), within the rate limit.
macro_rules! elb {
    ($nlb:expr, $action:literal, $request:expr) => {{
        let (action, keys) = (concat!("elasticloadbalancing:", $action), $nlb.caller.keys().await);
        if keys.is_ok() {
            $nlb.caller.aws.elb_limit.admit().await;
        }
        $crate::endpoint::aws::caller::send!(aws_sdk_elasticloadbalancingv2, $nlb.caller, keys, action, $request)
    }};
}

/// Sends a Route 53 request as a [`Caller`], within the rate limit.
macro_rules! route53 {
    ($caller:expr, $action:literal, $request:expr) => {{
        let (action, keys) = (concat!("route53:", $action), $caller.keys().await);
        if keys.is_ok() {
            $caller.aws.route53_limit.admit().await;
        }
        $crate::endpoint::aws::caller::send!(aws_sdk_route53, $caller, keys, action, $request)
    }};
}

pub(super) use {elb, route53, send};
