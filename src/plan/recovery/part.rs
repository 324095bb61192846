//! Bringing back a part. One member's agent does it all, and nothing is stopped.

use crate::{
    plan::Planner,
    protocol::{Origin, Seeded},
    state::{
        Role,
        recovery::{Outcome, Phase, Recovery},
    },
};

impl Planner<'_> {
    pub(super) fn bring_back(&mut self, recovery: &mut Recovery) -> Result<Option<Outcome>, String> {
        let overwrites = matches!(&recovery.asked, Origin::Part { only, .. } if only.tenant.is_some());
        if overwrites && recovery.members.is_empty() {
            recovery.phase = Phase::BackingUp;
            if !self.save_old_data(recovery, self.plan.view.clone().as_ref())? {
                return Ok(None);
            }
        }
        let serves = |planner: &Self, name: &String| planner.report(name).is_some_and(|report| report.view().is_some());
        // An agent that is out of sight may be writing still, so no other is asked.
        if recovery.members.is_empty() {
            let serving = self.each(Role::is_voter).map(|(name, _)| name).filter(|name| serves(self, name));
            let roomiest = serving.max_by_key(|name| self.report(name).map(|report| report.free_bytes));
            self.assign(recovery, roomiest.cloned().into_iter().collect());
        }
        let machine = recovery.members.first().cloned();
        if machine.as_ref().is_some_and(|name| serves(self, name)) {
            recovery.missed_since = None;
        } else {
            let since = *recovery.missed_since.get_or_insert(self.seen.now);
            if self.elapsed(since, self.intent.grace) {
                return Err(
                    "the member that was to take the keys does not serve; mend the store, and make a new EtcdRestore"
                        .into(),
                );
            }
        }
        if machine.is_none() {
            self.restoring(recovery, "waiting for a member that serves".into());
            return Ok(None);
        }
        recovery.phase = Phase::Preparing;
        match self.sow(recovery, &recovery.members)?.as_deref() {
            Some([Seeded::BroughtBack { revision, summary }]) => {
                let outcome = recovery.outcome(self.seen.now, None);
                Ok(Some(Outcome { kept_revision: Some(*revision), brought_back: Some(summary.clone()), ..outcome }))
            }
            // Repairs wait for this, and it can be run again.
            _ if self.holds_up_a_repair(recovery) => {
                Err("a member is due for repair; make a new EtcdRestore afterwards".into())
            }
            _ => Ok(None),
        }
    }
}
