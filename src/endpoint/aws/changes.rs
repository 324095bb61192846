//! Writing to the hosted zone, and waiting until its servers have the change.

use std::time::Duration;

use aws_sdk_route53::types::{Change, ChangeBatch, ChangeStatus};

use super::Zone;
use super::caller::route53;
use super::errors::{malformed, required};
use super::records::Changes;
use crate::endpoint::Error;

/// Far longer than a change takes.
const FOLLOW_FOR: Duration = Duration::from_secs(3600);

impl Zone<'_> {
    fn key(&self) -> (String, String) {
        (self.site.hosted_zone_id.clone(), self.names.base.clone())
    }

    /// Applies all of `changes` or none.
    pub(super) async fn submit(&self, changes: Changes) -> Result<(), Error> {
        let aws = self.caller.aws;
        let mut batch = ChangeBatch::builder();
        for (action, set) in changes {
            let change = Change::builder().action(action).resource_record_set(set);
            batch = batch.changes(change.build().map_err(malformed)?);
        }
        let request = aws
            .route53
            .change_resource_record_sets()
            .hosted_zone_id(&self.site.hosted_zone_id)
            .change_batch(batch.build().map_err(malformed)?);
        let answer = route53!(self.caller, "ChangeResourceRecordSets", request)?;
        let change = required(answer.change_info, "the change's status")?;
        if change.status == ChangeStatus::Insync {
            self.forget_change();
        } else {
            aws.pending_changes.keep(self.key(), change.id, FOLLOW_FOR);
        }
        Ok(())
    }

    /// Why the last change may not be visible yet, if so.
    pub(super) async fn propagating(&self) -> Result<Option<String>, Error> {
        let aws = self.caller.aws;
        let Some(id) = aws.pending_changes.get(&self.key()) else {
            return Ok(None);
        };
        let status = match route53!(self.caller, "GetChange", aws.route53.get_change().id(id)) {
            Err(expired) if expired.is("NoSuchChange") => ChangeStatus::Insync,
            answer => required(answer?.change_info, "the change's status")?.status,
        };
        if status == ChangeStatus::Insync {
            self.forget_change();
            return Ok(None);
        }
        Ok(Some(format!("the change to {} is not INSYNC yet, which takes about a minute", self.caller.object)))
    }

    pub(super) fn forget_change(&self) {
        self.caller.aws.pending_changes.forget(&self.key());
    }
}
