//! Starting a new epoch of a store: from a backup, from a survivor, or empty.
//!
//! The new data is built beside the old, so a bad backup stops nothing. The new store starts only
//! once a majority of the old voters is proved stopped, so two stores never take writes.

mod admission;
mod fencing;
mod inputs;
mod part;
mod phases;
mod seeding;
#[cfg(test)]
mod tests;
mod trigger;

pub use admission::Unusable;
pub use inputs::{Policy, Restore, Wishes, Witness};

use super::{Planner, Turn, Wait};
use crate::{
    api::Reason,
    protocol::{BackupReason, BackupRequest, Report, View},
    state::recovery::{Cause, Outcome, Recovery},
};

impl Planner<'_> {
    /// Takes the turn for as long as a recovery runs: nothing else changes the store meanwhile.
    pub(super) fn recover(&mut self, view: Option<&View>) -> Turn {
        self.review_recovery();
        self.refuse_restores();
        if self.plan.membership.recovery.is_none() {
            self.plan.membership.recovery = self.begin_recovery(view);
        }
        // A phase that ends leaves the next one to run in the same round.
        while let Some(mut recovery) = self.plan.membership.recovery.take() {
            let phase = recovery.phase;
            let outcome = self.run_phase(&mut recovery, view);
            if let Some(outcome) = outcome {
                self.end_recovery(&recovery, outcome);
                break;
            }
            let moved_on = recovery.phase != phase;
            if moved_on {
                recovery.since = self.seen.now;
            }
            self.plan.membership.recovery = Some(recovery);
            if !moved_on || self.plan.wait.is_some() {
                return Turn::Taken;
            }
        }
        Turn::Free
    }

    /// Before the new store has started, this leaves the old one exactly as it was.
    fn end_recovery(&mut self, recovery: &Recovery, outcome: Outcome) {
        for (name, _) in self.records(|_| true) {
            self.update(&name, |record| (record.order.seed, record.order.stopped) = (None, false));
        }
        let Outcome { source, kept_revision, failure, brought_back, .. } = &outcome;
        match (failure, brought_back) {
            _ if recovery.origin.is_live() => {}
            (None, Some(summary)) => self.note(Reason::BroughtBack, format!("from {source}: {summary}")),
            (Some(cause), _) => self.warn(Reason::RestoreFailed, format!("restoring from {source} failed: {cause}")),
            (None, None) => {
                let kept = kept_revision.unwrap_or_default();
                self.note(
                    Reason::Restored,
                    format!("the store was made anew from {source}; revision {kept} is the last that was kept"),
                );
                self.plan.membership.last_recovery = Some(outcome.clone());
            }
        }
        self.plan.membership.leaderless_since = None;
        if let Cause::Restore(name) = &recovery.cause {
            self.plan.membership.restores.insert(name.clone(), outcome);
        }
    }

    fn restoring(&mut self, recovery: &Recovery, stage: String) {
        self.wait(match recovery.origin.is_live() {
            true => Wait::Underway { reason: Reason::Copying, message: format!("taking a snapshot: {stage}") },
            false => Wait::Restoring { from: recovery.source(), stage },
        });
    }

    pub(super) fn backup_fails(&self, id: &str) -> bool {
        self.seen.agents.values().flatten().any(|report| matches!(report.backups.requests.get(id), Some(Err(_))))
    }

    /// Asks for a backup in each round until one exists. Returns what it is waiting for.
    pub(super) fn back_up(&mut self, id: String, reason: BackupReason) -> Option<String> {
        let stage = backup_stage(self.seen.agents.values().flatten(), &id)?;
        self.plan.backup = Some(BackupRequest { id, reason });
        Some(stage)
    }
}

/// What the backup with that ID waits for, unless it exists.
pub(super) fn backup_stage<'a>(reports: impl Iterator<Item = &'a Report>, id: &str) -> Option<String> {
    match reports.filter_map(|report| report.backups.requests.get(id)).max_by_key(|result| result.is_ok()) {
        Some(Ok(_)) => None,
        Some(Err(cause)) => Some(format!("the backup that comes first fails: {cause}")),
        None => Some("taking a backup first".into()),
    }
}
