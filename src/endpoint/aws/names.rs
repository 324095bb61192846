//! Names follow from the hosted zone and the DNS name, never from the instance, so that a second
//! management cluster finds the same resources and halts on their tags.

use super::Site;
use crate::domain::sha256_hex;

const MAX_RESOURCE_NAME: usize = 32;
const HASH_DIGITS: usize = 12;
const MAX_DNS_NAME: usize = 253;
const OWNERSHIP_PREFIX: &str = "_capi-etcd-owner.";

/// The longest DNS name that leaves room for its ownership record.
pub(super) const MAX_SITE_NAME: usize = MAX_DNS_NAME - OWNERSHIP_PREFIX.len();

/// The name of both the balancer and the target group.
pub(super) fn resource(site: &Site) -> String {
    let zone = site.hosted_zone_id.trim_start_matches("/hostedzone/");
    let hash = sha256_hex(format!("{zone}/{}", site.dns_name));
    let words = site
        .dns_name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .skip_while(|word| *word == "etcd");
    // The fixed first word also rules out `internal-`, which AWS reserves.
    let mut readable = ["etcd"].into_iter().chain(words).collect::<Vec<_>>().join("-");
    readable.truncate(MAX_RESOURCE_NAME - HASH_DIGITS - 1);
    format!("{}-{hash:.HASH_DIGITS$}", readable.trim_end_matches('-'))
}

pub(super) fn ownership_record(site: &Site) -> String {
    format!("{OWNERSHIP_PREFIX}{}", site.dns_name)
}

/// Route 53 answers with a final dot, and may change the case.
pub(super) fn canonical(dns_name: &str) -> String {
    dns_name.trim_end_matches('.').to_ascii_lowercase()
}
