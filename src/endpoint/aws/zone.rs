//! A store's names in a Route 53 hosted zone, and the TXT record that says whose they are.
//!
//! Every batch deletes the ownership record exactly as it was read, or creates it where there was
//! none. Route 53 therefore refuses the whole batch if the names have changed hands in between.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_route53::operation::get_hosted_zone::GetHostedZoneOutput;
use aws_sdk_route53::types::{ChangeAction, ResourceRecordSet, RrType};
use tokio::sync::{Mutex, OnceCell};
use tracing::info;

use super::caller::{Caller, route53};
use super::errors::{Failure, malformed, required};
use super::records::{self, instance_in, is_address, leads_to, name_of};
use super::{Aws, Identity};
use crate::domain::canonical_name;
use crate::endpoint::ownership::Found;
use crate::endpoint::{Destination, Dns, Error, Names, Records};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneSite {
    pub hosted_zone_id: String,
    /// Any region of the zone's partition. `None` selects the manager's own.
    pub region: Option<String>,
    pub identity: Identity,
    /// Where the names must resolve, if that is known.
    pub vpc: Option<Vpc>,
    /// Whom to act as in the VPC's account, if a private zone is to be associated with it.
    pub associate_as: Option<Identity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpc {
    pub id: String,
    pub region: String,
}

/// Lasts for one pass.
pub struct Zone<'a> {
    pub(super) caller: Caller<'a>,
    pub(super) names: &'a Names,
    pub(super) site: &'a ZoneSite,
    described: OnceCell<GetHostedZoneOutput>,
    advice: Mutex<Option<String>>,
}

#[derive(Default)]
struct Held {
    ownership: Option<ResourceRecordSet>,
    /// The A, AAAA and CNAME sets at our names. No other type is ever changed.
    addresses: Vec<ResourceRecordSet>,
}

impl<'a> Zone<'a> {
    pub fn new(aws: &'a Aws, names: &'a Names, site: &'a ZoneSite) -> Self {
        let object = format!("{} in hosted zone {}", names.base, site.hosted_zone_id);
        let caller = Caller::new(aws, &site.identity, site.region.as_deref(), object);
        Self { caller, names, site, described: OnceCell::new(), advice: Mutex::default() }
    }

    pub(super) async fn describe(&self) -> Result<&GetHostedZoneOutput, Failure> {
        let request = self.caller.aws.route53.get_hosted_zone().id(&self.site.hosted_zone_id);
        self.described.get_or_try_init(|| async move { route53!(self.caller, "GetHostedZone", request) }).await
    }

    async fn check_zone(&self) -> Result<(), Error> {
        let (id, name) = (&self.site.hosted_zone_id, &self.names.base);
        let zone = canonical_name(required(self.describe().await?.hosted_zone(), "the hosted zone")?.name());
        if *name != zone && !name.ends_with(&format!(".{zone}")) {
            return Err(Error::Invalid(format!(
                "{name} is outside hosted zone {id}, which holds {zone}; check spec.endpoint.dns"
            )));
        }
        Ok(())
    }

    /// Each of our names under the base, with the ownership record of a store that has it as base.
    fn inner_claims(&self) -> impl Iterator<Item = (&String, String)> {
        let inner = self.names.all.iter().filter(|name| **name != self.names.base && !name.starts_with('*'));
        inner.map(|name| (name, Names { base: name.clone(), ..self.names.clone() }.ownership_name()))
    }

    async fn read(&self) -> Result<Vec<ResourceRecordSet>, Failure> {
        let mut names = self.names.all.clone();
        names.insert(self.names.ownership_name());
        names.extend(self.inner_claims().map(|(_, claim)| claim));
        self.list(&names).await
    }

    fn foreign<T>(&self, name: &str, ownership: Option<&ResourceRecordSet>) -> Found<T> {
        let object = format!("DNS name {name} in hosted zone {}", self.site.hosted_zone_id);
        Found::foreign(&object, ownership.and_then(instance_in))
    }

    /// Whose `names` are. With no ownership record, only what leads to `known` is ours.
    fn judge(&self, sets: &[ResourceRecordSet], names: &BTreeSet<String>, known: &[&Destination]) -> Found<Held> {
        let ownership = text_at(sets, &self.names.ownership_name());
        if ownership.is_some_and(|set| instance_in(set) != Some(self.names.owner.instance.as_str())) {
            return self.foreign(&self.names.base, ownership);
        }
        let mut held = Held { ownership: ownership.cloned(), addresses: Vec::new() };
        for name in names {
            let mut here: Vec<_> = sets.iter().filter(|set| name_of(set) == *name).collect();
            if here.iter().any(|set| set.r#type == RrType::Soa) {
                // The name is the zone's apex, where these two always exist.
                here.retain(|set| !matches!(set.r#type, RrType::Soa | RrType::Ns));
            }
            let is_free = here.is_empty();
            here.retain(|set| is_address(set));
            let leads_to_us = !here.is_empty() && here.iter().all(|set| leads_to(set, known));
            if ownership.is_none() && !is_free && !leads_to_us {
                return self.foreign(name, None);
            }
            held.addresses.extend(here.into_iter().cloned());
        }
        if ownership.is_none() && held.addresses.is_empty() { Found::Nothing } else { Found::Ours(held) }
    }

    async fn free_or_ours(&self, known: &[&Destination]) -> Result<Option<Held>, Error> {
        let sets = self.read().await?;
        let taken = self.inner_claims().find_map(|(name, claim)| Some((name, text_at(&sets, &claim)?)));
        match taken {
            Some((name, claim)) => self.foreign(name, Some(claim)).free_or_ours(),
            None => self.judge(&sets, &self.names.all, known).free_or_ours(),
        }
    }
}

fn text_at<'a>(sets: &'a [ResourceRecordSet], name: &str) -> Option<&'a ResourceRecordSet> {
    sets.iter().find(|set| set.r#type == RrType::Txt && name_of(set) == name)
}

#[async_trait]
impl Dns for Zone<'_> {
    async fn inspect(&self, balancer: Option<&Destination>) -> Result<(), Error> {
        self.check_zone().await?;
        self.free_or_ours(balancer.as_slice()).await.map(drop)
    }

    async fn ensure(&self, records: &Records) -> Result<Option<String>, Error> {
        let known: Vec<_> = records.values().collect();
        let held = self.free_or_ours(&known).await?;
        if held.is_none() {
            self.check_zone().await?;
        }
        let Held { ownership, addresses } = held.unwrap_or_default();
        let mut changes = records::changes(&addresses, records, self.names.ttl).map_err(malformed)?;
        if !changes.is_empty() || ownership.is_none() {
            changes.extend(ownership.map(|set| (ChangeAction::Delete, set)));
            changes.push((ChangeAction::Create, records::ownership(self.names).map_err(malformed)?));
            self.submit(changes).await?;
            info!(name = %self.names.base, ?records, "wrote the DNS records");
        }
        let advice = self.ensure_association().await;
        *self.advice.lock().await = advice;
        self.propagating().await
    }

    async fn advice(&self) -> Option<String> {
        self.advice.lock().await.clone()
    }

    async fn remove(&self, balancer: Option<&Destination>) -> Result<bool, Error> {
        let sets = match self.read().await {
            Err(failure) if failure.is("NoSuchHostedZone") => Vec::new(),
            sets => sets?,
        };
        let mut names = self.names.all.clone();
        for (name, _) in self.inner_claims().filter(|(_, claim)| text_at(&sets, claim).is_some()) {
            names.remove(name);
        }
        if let Some(Held { ownership, addresses }) = self.judge(&sets, &names, balancer.as_slice()).ours() {
            let changes = addresses.into_iter().chain(ownership).map(|set| (ChangeAction::Delete, set)).collect();
            self.submit(changes).await?;
            info!(name = %self.names.base, "deleted the DNS records");
        }
        self.forget_change();
        Ok(true)
    }
}
