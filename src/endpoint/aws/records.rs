//! The alias, and the TXT record that says whose it is.
//!
//! Every batch deletes the ownership record exactly as it was read, or creates it where there was
//! none. Route 53 therefore refuses the whole batch if the name has changed hands in between.

use aws_sdk_route53::error::BuildError;
use aws_sdk_route53::types::{AliasTarget, ChangeAction, ResourceRecord, ResourceRecordSet, RrType};
use jiff::Timestamp;
use tracing::info;

use super::balancer::Balancer;
use super::errors::{Failure, malformed};
use super::names::{self, canonical};
use super::ownership::Found;
use super::session::Session;
use crate::domain::IpFamily;
use crate::endpoint::{Error, Owner};

const OWNERSHIP_TTL_SECONDS: i64 = 300;
/// Keeps the ownership record within the 255 characters of one TXT string.
const MAX_OWNER_TEXT: usize = 120;

#[derive(Default)]
pub(super) struct Records {
    ownership: Option<ResourceRecordSet>,
    /// The A, AAAA and CNAME sets at the name. No other type is ever changed.
    addresses: Vec<ResourceRecordSet>,
}

impl Session<'_> {
    /// `balancer` is ours, if there is one.
    pub(super) async fn find_records(&self, balancer: Option<&Balancer>) -> Result<Found<Records>, Failure> {
        let ownership_name = names::ownership_record(self.site);
        let is_ownership =
            |set: &ResourceRecordSet| set.r#type == RrType::Txt && canonical(&set.name) == ownership_name;

        // The ownership record sorts just after the name, so one call usually finds both.
        let mut sets = self.list_from(&self.site.dns_name).await?;
        let mut ownership = sets.iter().find(|set| is_ownership(set)).cloned();
        if ownership.is_none() {
            ownership = self.list_from(&ownership_name).await?.into_iter().find(is_ownership);
        }

        sets.retain(|set| canonical(&set.name) == self.site.dns_name);
        if sets.iter().any(|set| set.r#type == RrType::Soa) {
            // The name is the zone's apex, where these two always exist.
            sets.retain(|set| !matches!(set.r#type, RrType::Soa | RrType::Ns));
        }
        if ownership.is_none() && sets.is_empty() {
            return Ok(Found::Nothing);
        }
        sets.retain(|set| matches!(set.r#type, RrType::A | RrType::Aaaa | RrType::Cname));

        let instance = ownership.as_ref().and_then(instance_in);
        let ours = match (&ownership, balancer) {
            (Some(_), _) => instance == Some(self.site.owner.instance.as_str()),
            (None, Some(balancer)) => !sets.is_empty() && sets.iter().all(|set| points_at(set, balancer)),
            (None, None) => false,
        };
        if !ours {
            let object = format!("DNS name {}", self.route53_object());
            return Ok(Found::foreign(&object, instance));
        }
        Ok(Found::Ours(Records { ownership, addresses: sets }))
    }

    /// Returns why the name may not resolve yet, if so.
    pub(super) async fn ensure_records(&self, balancer: &Balancer, family: IpFamily) -> Result<Option<String>, Error> {
        let found = self.find_records(Some(balancer)).await?.free_or_ours()?;
        if found.is_none() {
            self.check_zone().await?;
        }
        let Records { ownership, addresses } = found.unwrap_or_default();
        let kinds: &[RrType] = match family {
            IpFamily::IPv4 => &[RrType::A],
            IpFamily::IPv6 => &[RrType::A, RrType::Aaaa],
        };

        // An upsert replaces only a plain set of its own type. The rest must be deleted first.
        let (plain, strays): (Vec<_>, Vec<_>) =
            addresses.into_iter().partition(|set| kinds.contains(&set.r#type) && set.set_identifier.is_none());
        let mut changes: Vec<_> = strays.into_iter().map(|set| (ChangeAction::Delete, set)).collect();
        for kind in kinds {
            if !plain.iter().any(|set| set.r#type == *kind && is_alias_for(set, balancer)) {
                let set = alias(&self.site.dns_name, kind, balancer).map_err(malformed)?;
                changes.push((ChangeAction::Upsert, set));
            }
        }

        if !changes.is_empty() || ownership.is_none() {
            let name = names::ownership_record(self.site);
            let claim = ownership_record(&name, &self.site.owner).map_err(malformed)?;
            changes.extend(ownership.map(|set| (ChangeAction::Delete, set)));
            changes.push((ChangeAction::Create, claim));
            self.submit(changes).await?;
            info!(name = %self.site.dns_name, to = %balancer.dns_name, "wrote the DNS records");
        }
        self.propagating().await
    }

    pub(super) async fn remove_records(&self, balancer: Option<&Balancer>) -> Result<(), Error> {
        if self.site.dns_name.len() > names::MAX_SITE_NAME {
            // It can never have been claimed, and Route 53 would refuse the look-up.
            return Ok(());
        }
        let found = match self.find_records(balancer).await {
            Err(failure) if failure.is("NoSuchHostedZone") => Found::Nothing,
            found => found?,
        };
        if let Some(Records { ownership, addresses }) = found.ours() {
            let sets = addresses.into_iter().chain(ownership);
            let changes = sets.map(|set| (ChangeAction::Delete, set)).collect();
            self.submit(changes).await?;
            info!(name = %self.site.dns_name, "deleted the DNS records");
        }
        self.forget_change().await;
        Ok(())
    }
}

fn alias(name: &str, kind: &RrType, balancer: &Balancer) -> Result<ResourceRecordSet, BuildError> {
    let target = AliasTarget::builder()
        .dns_name(&balancer.dns_name)
        .hosted_zone_id(&balancer.zone_id)
        .evaluate_target_health(false)
        .build()?;
    ResourceRecordSet::builder().name(name).r#type(kind.clone()).alias_target(target).build()
}

fn points_at(set: &ResourceRecordSet, balancer: &Balancer) -> bool {
    set.alias_target().is_some_and(|target| {
        // The AWS console adds this prefix.
        canonical(&target.dns_name).trim_start_matches("dualstack.") == canonical(&balancer.dns_name)
    })
}

fn is_alias_for(set: &ResourceRecordSet, balancer: &Balancer) -> bool {
    points_at(set, balancer)
        && set
            .alias_target()
            .is_some_and(|target| target.hosted_zone_id == balancer.zone_id && !target.evaluate_target_health)
}

/// The time makes each version unique, so a batch built on an older reading cannot apply.
fn ownership_record(name: &str, owner: &Owner) -> Result<ResourceRecordSet, BuildError> {
    let cluster = format!("{}/{}", owner.namespace, owner.name);
    let text = format!("\"instance={},owner={cluster:.MAX_OWNER_TEXT$},written={}\"", owner.instance, Timestamp::now());
    ResourceRecordSet::builder()
        .name(name)
        .r#type(RrType::Txt)
        .ttl(OWNERSHIP_TTL_SECONDS)
        .resource_records(ResourceRecord::builder().value(text).build()?)
        .build()
}

fn instance_in(ownership: &ResourceRecordSet) -> Option<&str> {
    let [record] = ownership.resource_records() else {
        return None;
    };
    let mut fields = record.value().trim_matches('"').split(',');
    fields.find_map(|field| field.strip_prefix("instance="))
}
