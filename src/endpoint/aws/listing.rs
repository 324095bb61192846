//! Reading a few names from a zone of any size.
//!
//! Route 53 lists in the order of the reversed labels, so a store's names are neighbours and one
//! page usually holds them all.

use std::collections::BTreeSet;

use aws_sdk_route53::types::ResourceRecordSet;

use super::Zone;
use super::caller::route53;
use super::errors::Failure;
use super::records::{ESCAPED_STAR, name_of, unescaped};

/// A listing runs on to the end of the zone, and only its start is of interest.
const PAGE_SIZE: i32 = 32;

impl Zone<'_> {
    /// Every record set at `names`, which are the base or under it.
    pub(super) async fn list(&self, names: &BTreeSet<String>) -> Result<Vec<ResourceRecordSet>, Failure> {
        let mut sets = Vec::new();
        let mut unread: Vec<_> = names.iter().collect();
        let mut start = (self.names.base.clone(), None, None);
        let mut jumped_to = latest_place(&self.names.base);
        loop {
            let (name, kind, identifier) = start;
            let request = self
                .caller
                .aws
                .route53
                .list_resource_record_sets()
                .hosted_zone_id(&self.site.hosted_zone_id)
                .start_record_name(name)
                .set_start_record_type(kind)
                .set_start_record_identifier(identifier)
                .max_items(PAGE_SIZE);
            let page = route53!(self.caller, "ListResourceRecordSets", request)?;
            for set in page.resource_record_sets {
                if names.contains(&name_of(&set)) && !sets.contains(&set) {
                    sets.push(set);
                }
            }
            let Some(next) = page.next_record_name else { return Ok(sets) };
            unread.retain(|name| latest_place(name) >= earliest_place(&next));
            let parents = unread.iter().map(|name| name.trim_start_matches("*."));
            let Some(first) = parents.min_by_key(|name| latest_place(name)) else { return Ok(sets) };

            // Other people's records may lie between ours, and are skipped rather than paged through.
            let place = latest_place(first);
            start = if place > latest_place(&next) && place > jumped_to {
                jumped_to = place;
                (first.to_owned(), None, None)
            } else {
                (next, page.next_record_type, page.next_record_identifier)
            };
        }
    }
}

// AWS does not say whether a wildcard sorts as `*` or as its escape, so both are allowed for.

fn earliest_place(name: &str) -> String {
    unescaped(name).rsplit('.').flat_map(|label| [label, "."]).collect()
}

fn latest_place(name: &str) -> String {
    earliest_place(name).replace('*', ESCAPED_STAR)
}
