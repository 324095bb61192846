//! Names follow from the hosted zone and the DNS name, never from the instance, so that a second
//! management cluster finds the same resources and halts on their tags.

use crate::domain::sha256_hex;

const MAX_RESOURCE_NAME: usize = 32;
const HASH_DIGITS: usize = 12;

/// The name of both the balancer and the target group.
pub(super) fn resource(hosted_zone_id: &str, dns_name: &str) -> String {
    let zone = hosted_zone_id.trim_start_matches("/hostedzone/");
    let hash = sha256_hex(format!("{zone}/{dns_name}"));
    let words = dns_name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .skip_while(|word| *word == "etcd");
    // The fixed first word also rules out `internal-`, which AWS reserves.
    let mut readable = ["etcd"].into_iter().chain(words).collect::<Vec<_>>().join("-");
    readable.truncate(MAX_RESOURCE_NAME - HASH_DIGITS - 1);
    format!("{}-{hash:.HASH_DIGITS$}", readable.trim_end_matches('-'))
}
