//! Between destinations and Route 53's record sets.

use std::collections::BTreeSet;
use std::net::IpAddr;

use aws_sdk_route53::error::BuildError;
use aws_sdk_route53::types::{AliasTarget, ChangeAction, ResourceRecord, ResourceRecordSet, RrType};

use crate::domain::canonical_name;
use crate::endpoint::{Destination, Names, Records, ownership};

/// How Route 53 lists a `*`.
pub(super) const ESCAPED_STAR: &str = r"\052";

pub(super) type Changes = Vec<(ChangeAction, ResourceRecordSet)>;

pub(super) fn unescaped(name: &str) -> String {
    canonical_name(name).replace(ESCAPED_STAR, "*")
}

pub(super) fn name_of(set: &ResourceRecordSet) -> String {
    unescaped(&set.name)
}

pub(super) fn is_address(set: &ResourceRecordSet) -> bool {
    matches!(set.r#type, RrType::A | RrType::Aaaa | RrType::Cname)
}

/// What makes the names in `records` lead where they should, given the address sets that exist.
pub(super) fn changes(existing: &[ResourceRecordSet], records: &Records, ttl: u32) -> Result<Changes, BuildError> {
    let mut changes = Changes::new();
    for (name, destination) in records {
        let wanted = sets(name, destination, ttl)?;
        // An upsert replaces only a plain set of its own type. The rest must be deleted first.
        let (plain, strays): (Vec<_>, Vec<_>) = existing
            .iter()
            .filter(|old| name_of(old) == *name)
            .partition(|old| old.set_identifier.is_none() && wanted.iter().any(|new| new.r#type == old.r#type));
        changes.extend(strays.into_iter().map(|old| (ChangeAction::Delete, old.clone())));
        for new in wanted {
            match plain.iter().find(|old| old.r#type == new.r#type) {
                Some(old) if answers_alike(old, &new) => {}
                Some(_) => changes.push((ChangeAction::Upsert, new)),
                // Unlike an upsert, this fails if someone has just taken the name.
                None => changes.push((ChangeAction::Create, new)),
            }
        }
    }
    Ok(changes)
}

fn sets(name: &str, destination: &Destination, ttl: u32) -> Result<Vec<ResourceRecordSet>, BuildError> {
    match destination {
        Destination::Addresses(addresses) => {
            let (v4, v6): (Vec<&IpAddr>, Vec<&IpAddr>) = addresses.iter().partition(|address| address.is_ipv4());
            let families = [(RrType::A, v4), (RrType::Aaaa, v6)].into_iter().filter(|(_, all)| !all.is_empty());
            families.map(|(kind, all)| plain(name, kind, ttl, &all)).collect()
        }
        Destination::Host { name: host, alias: None } => Ok(vec![plain(name, RrType::Cname, ttl, &[host])?]),
        Destination::Host { name: host, alias: Some(alias) } => {
            let target = AliasTarget::builder().dns_name(host).hosted_zone_id(&alias.zone_id);
            let set =
                ResourceRecordSet::builder().name(name).alias_target(target.evaluate_target_health(false).build()?);
            let kinds = [RrType::A].into_iter().chain(alias.dual_stack.then_some(RrType::Aaaa));
            kinds.map(|kind| set.clone().r#type(kind).build()).collect()
        }
    }
}

fn plain(name: &str, kind: RrType, ttl: u32, values: &[impl ToString]) -> Result<ResourceRecordSet, BuildError> {
    let mut set = ResourceRecordSet::builder().name(name).r#type(kind).ttl(ttl.into());
    for value in values {
        set = set.resource_records(ResourceRecord::builder().value(value.to_string()).build()?);
    }
    set.build()
}

/// The addresses or the host that a set leads to, each in one spelling.
fn values(set: &ResourceRecordSet) -> BTreeSet<String> {
    let plain = set.resource_records().iter().map(ResourceRecord::value);
    plain.chain(set.alias_target().map(AliasTarget::dns_name)).map(spelling).collect()
}

fn spelling(value: &str) -> String {
    match value.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        // The AWS console adds this prefix.
        Err(_) => canonical_name(value).trim_start_matches("dualstack.").to_owned(),
    }
}

fn answers_alike(old: &ResourceRecordSet, new: &ResourceRecordSet) -> bool {
    let [old, new] = [old, new].map(|set| {
        let alias = set.alias_target().map(|alias| (alias.hosted_zone_id(), alias.evaluate_target_health));
        (values(set), alias, set.ttl.filter(|_| alias.is_none()))
    });
    old == new
}

pub(super) fn leads_to(set: &ResourceRecordSet, destinations: &[&Destination]) -> bool {
    let is_among = |value: &String| {
        destinations.iter().any(|destination| match destination {
            Destination::Addresses(all) => value.parse::<IpAddr>().is_ok_and(|address| all.contains(&address)),
            Destination::Host { name, .. } => spelling(name) == *value,
        })
    };
    let values = values(set);
    !values.is_empty() && values.iter().all(is_among)
}

pub(super) fn ownership(names: &Names) -> Result<ResourceRecordSet, BuildError> {
    plain(&names.ownership_name(), RrType::Txt, ownership::RECORD_TTL, &[format!("\"{}\"", names.ownership_text())])
}

pub(super) fn instance_in(ownership: &ResourceRecordSet) -> Option<&str> {
    let [record] = ownership.resource_records() else {
        return None;
    };
    ownership::instance_in(record.value().trim_matches('"'))
}
