//! Reading and writing the hosted zone.

use aws_sdk_route53::types::{Change, ChangeAction, ChangeBatch, ChangeStatus, ResourceRecordSet};

use super::errors::{Failure, malformed, required};
use super::names::{MAX_SITE_NAME, canonical};
use super::session::{Session, route53};
use crate::endpoint::Error;

/// A listing runs on to the end of the zone, and only its start is of interest.
const PAGE_SIZE: i32 = 10;

impl Session<'_> {
    pub(super) async fn check_zone(&self) -> Result<(), Error> {
        let (id, name) = (&self.site.hosted_zone_id, &self.site.dns_name);
        if name.len() > MAX_SITE_NAME {
            return Err(Error::Invalid(format!(
                "{name} leaves no room for its ownership record; \
                 use a name of at most {MAX_SITE_NAME} characters"
            )));
        }
        let answer = route53!(self, "GetHostedZone", self.aws.route53.get_hosted_zone().id(id))?;
        let zone = canonical(required(answer.hosted_zone(), "the hosted zone")?.name());
        if *name != zone && !name.ends_with(&format!(".{zone}")) {
            return Err(Error::Invalid(format!(
                "{name} is outside hosted zone {id}, which holds {zone}; check spec.endpoint.dns"
            )));
        }
        Ok(())
    }

    /// Every record set at `name`, and whatever follows them on the last page.
    pub(super) async fn list_from(&self, name: &str) -> Result<Vec<ResourceRecordSet>, Failure> {
        let mut sets = Vec::new();
        let (mut kind, mut identifier) = (None, None);
        loop {
            let request = self
                .aws
                .route53
                .list_resource_record_sets()
                .hosted_zone_id(&self.site.hosted_zone_id)
                .start_record_name(name)
                .set_start_record_type(kind)
                .set_start_record_identifier(identifier)
                .max_items(PAGE_SIZE);
            let page = route53!(self, "ListResourceRecordSets", request)?;
            sets.extend(page.resource_record_sets);
            if page.next_record_name.is_none_or(|next| canonical(&next) != name) {
                return Ok(sets);
            }
            (kind, identifier) = (page.next_record_type, page.next_record_identifier);
        }
    }

    /// Applies all of `changes` or none.
    pub(super) async fn submit(&self, changes: Vec<(ChangeAction, ResourceRecordSet)>) -> Result<(), Error> {
        let mut batch = ChangeBatch::builder();
        for (action, set) in changes {
            let change = Change::builder().action(action).resource_record_set(set);
            batch = batch.changes(change.build().map_err(malformed)?);
        }
        let request = self
            .aws
            .route53
            .change_resource_record_sets()
            .hosted_zone_id(&self.site.hosted_zone_id)
            .change_batch(batch.build().map_err(malformed)?);
        let answer = route53!(self, "ChangeResourceRecordSets", request)?;
        let change = required(answer.change_info, "the change's status")?;
        if change.status == ChangeStatus::Insync {
            self.forget_change().await;
        } else {
            let mut pending = self.aws.pending_changes.lock().await;
            pending.insert(self.name.clone(), change.id);
        }
        Ok(())
    }

    /// Why the last change may not be visible yet, if so.
    pub(super) async fn propagating(&self) -> Result<Option<String>, Error> {
        let pending = self.aws.pending_changes.lock().await.get(&self.name).cloned();
        let Some(id) = pending else {
            return Ok(None);
        };
        let status = match route53!(self, "GetChange", self.aws.route53.get_change().id(id)) {
            Err(expired) if expired.is("NoSuchChange") => ChangeStatus::Insync,
            answer => required(answer?.change_info, "the change's status")?.status,
        };
        if status == ChangeStatus::Insync {
            self.forget_change().await;
            return Ok(None);
        }
        Ok(Some(format!("the change to {} is not INSYNC yet, which takes about a minute", self.route53_object())))
    }

    pub(super) async fn forget_change(&self) {
        self.aws.pending_changes.lock().await.remove(&self.name);
    }
}
