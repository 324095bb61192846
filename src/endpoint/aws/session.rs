//! The shared clients, bound to one site's region and credentials.

use aws_config::Region;
use aws_sdk_elasticloadbalancingv2 as elb_sdk;
use aws_sdk_route53 as route53_sdk;

use super::errors::Failure;
use super::{Aws, Credentials, Site, names};
use crate::endpoint::Error;

pub(super) struct Session<'a> {
    pub aws: &'a Aws,
    pub site: &'a Site,
    /// Of the balancer and of the target group.
    pub name: String,
    // Applied call by call, because a client per site would be a connection pool per site.
    pub elb_override: elb_sdk::config::Builder,
    pub route53_override: route53_sdk::config::Builder,
}

impl<'a> Session<'a> {
    pub(super) fn open(aws: &'a Aws, site: &'a Site) -> Result<Self, Error> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if site.region.is_empty() || !site.region.chars().all(allowed) {
            return Err(Error::Invalid(format!("{:?} is not an AWS region; give one such as eu-west-1", site.region)));
        }
        let region = Region::new(site.region.clone());
        let mut elb_override = elb_sdk::Config::builder().region(region.clone());
        let mut route53_override = route53_sdk::Config::builder().region(region);
        if let Some(credentials) = &site.credentials {
            let keys = signing_keys(credentials)?;
            elb_override = elb_override.credentials_provider(keys.clone());
            route53_override = route53_override.credentials_provider(keys);
        }
        Ok(Self { aws, site, name: names::resource(site), elb_override, route53_override })
    }

    pub(super) fn elb_object(&self) -> String {
        format!("{} in {}", self.name, self.site.region)
    }

    pub(super) fn route53_object(&self) -> String {
        format!("{} in hosted zone {}", self.site.dns_name, self.site.hosted_zone_id)
    }
}

/// Secrets often end in a newline, and the signer must never see what cannot go into a header.
fn signing_keys(credentials: &Credentials) -> Result<elb_sdk::config::Credentials, Error> {
    let clean = |key: &str, value: &str| {
        let value = value.trim();
        if value.is_empty() || !value.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::Denied(format!(
                "{key} in the AWS credentials Secret is empty or malformed; correct it"
            )));
        }
        Ok(value.to_owned())
    };
    let token = credentials.session_token.as_ref().map(|token| token.expose());
    let token = token.filter(|token| !token.trim().is_empty());
    Ok(elb_sdk::config::Credentials::new(
        clean("AccessKeyID", &credentials.access_key_id)?,
        clean("SecretAccessKey", credentials.secret_access_key.expose())?,
        token.map(|token| clean("SessionToken", token)).transpose()?,
        None,
        "Secret",
    ))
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

// These two are macros because the SDK's request builders share no trait that can be named.

/// Sends an Elastic Load Balancing request as the session's site.
macro_rules! elb {
    ($session:expr, $action:literal, $request:expr) => {{
        let request = $request.customize().config_override($session.elb_override.clone());
        request.send().await.map_err(|error| {
            let action = concat!("elasticloadbalancing:", $action);
            $crate::endpoint::aws::errors::Failure::new(action, &$session.elb_object(), &error)
        })
    }};
}

/// Sends a Route 53 request as the session's site, within the rate limit.
macro_rules! route53 {
    ($session:expr, $action:literal, $request:expr) => {{
        $session.aws.route53_limit.admit().await;
        let request = $request.customize().config_override($session.route53_override.clone());
        request.send().await.map_err(|error| {
            let action = concat!("route53:", $action);
            $crate::endpoint::aws::errors::Failure::new(action, &$session.route53_object(), &error)
        })
    }};
}

pub(super) use {elb, route53};
