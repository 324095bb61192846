//! Which EtcdRestore may run. One that cannot run now fails, so that it never fires later.

use jiff::SignedDuration;

use super::Restore;
use crate::{
    api::Reason,
    domain::whole_seconds,
    plan::Planner,
    state::{
        Role,
        recovery::{Cause, Outcome, Recovery},
    },
};

/// For a Secret or an EtcdSnapshot that is applied with it, or made just after.
const TO_BE_READY: SignedDuration = SignedDuration::from_mins(10);
/// For its turn, or for the end of a pause or of a manager's absence.
const TO_BEGIN: SignedDuration = SignedDuration::from_hours(1);

/// Why the source of a restore cannot be used.
#[derive(Clone, Debug)]
pub enum Unusable {
    Yet(String),
    Ever(String),
}

impl Planner<'_> {
    pub(super) fn refuse_restores(&mut self) {
        let running = self.plan.membership.recovery.as_ref().map(|recovery| recovery.cause.clone());
        for restore in &self.intent.wishes.restores {
            let Restore { name, source, .. } = restore;
            if self.plan.membership.restores.contains_key(name) || running == Some(Cause::Restore(name.clone())) {
                continue;
            }
            if let Some(cause) = self.refusal_of(restore) {
                self.warn(Reason::RestoreFailed, format!("restoring from {source} failed: {cause}"));
                let outcome = Outcome::refused(self.seen.now, source.clone(), cause);
                self.plan.membership.restores.insert(name.clone(), outcome);
            }
        }
    }

    fn refusal_of(&mut self, restore: &Restore) -> Option<String> {
        let is_overtaken =
            self.plan.membership.last_recovery.as_ref().is_some_and(|last| whole_seconds(last.time) > restore.made);
        match &restore.origin {
            Err(Unusable::Ever(cause)) => Some(cause.clone()),
            _ if is_overtaken => {
                Some("the store has been made anew since this was asked for; make a new EtcdRestore".into())
            }
            Err(Unusable::Yet(cause)) => self.elapsed(restore.made, TO_BE_READY).then(|| {
                format!(
                    "{cause}, and that has lasted {} min; mend it and make a new EtcdRestore",
                    TO_BE_READY.as_mins()
                )
            }),
            Ok(_) => self
                .elapsed(restore.made, TO_BEGIN)
                .then(|| "it could not begin within an hour; make a new EtcdRestore".into()),
        }
    }

    /// For a restore that keeps failing before it has stopped anything. It holds up all repair.
    pub(super) fn is_out_of_patience(&mut self, recovery: &Recovery) -> bool {
        matches!(recovery.cause, Cause::Restore(_))
            && (self.elapsed(recovery.since, self.intent.join_timeout) || self.holds_up_a_repair(recovery))
    }

    pub(super) fn holds_up_a_repair(&mut self, recovery: &Recovery) -> bool {
        let failing: Vec<_> = self.each(Role::is_voter).filter_map(|(_, record)| record.failing_since).collect();
        recovery.had_quorum() && failing.into_iter().any(|since| self.elapsed(since, self.intent.grace))
    }
}
