//! Members that do not come back on new settings.

use super::Planner;
use crate::{
    api::Reason,
    protocol::{Process, View},
    state::{Role, membership::Rejected},
};

/// etcd that has exited this often after a restart is not merely slow.
const HOPELESS_EXITS: u32 = 3;

impl Planner<'_> {
    /// Whether a member serves on its current order.
    pub(super) fn is_back(&self, machine: &str) -> bool {
        self.settled(machine).is_some() && self.own_view(machine).is_some()
    }

    pub(super) fn is_crashing(&self, machine: &str) -> bool {
        self.settled(machine).is_some_and(|report| report.exits >= HOPELESS_EXITS)
    }

    /// Runs without quorum too, because a rollback may be what brings quorum back.
    pub(super) fn watch_restarts(&mut self, view: Option<&View>) {
        let on_trial = self.each(Role::is_voter).filter(|(_, record)| record.fallback.is_some());
        for name in on_trial.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            if self.is_back(&name) {
                self.update(&name, |record| record.fallback = None);
            } else if self.is_crashing(&name) {
                self.fall_back(&name, view);
            }
        }
    }

    /// Returns whether the member could be sent back to its old settings.
    pub(super) fn fall_back(&mut self, name: &str, view: Option<&View>) -> bool {
        self.fall_back_because(name, view, self.trouble(name))
    }

    pub(super) fn fall_back_because(&mut self, name: &str, view: Option<&View>, cause: String) -> bool {
        let risen = view.and_then(|view| view.cluster_version);
        let can_start = |p: &Process| risen.is_none_or(|minor| minor <= p.release.version.minor);
        let record = self.plan.membership.machines.get(name).filter(|_| self.report(name).is_some());
        let Some(record) = record else { return false };
        let Some(fallback) = record.fallback.clone().filter(can_start) else { return false };
        let process = record.order.process.clone();
        let version = fallback.release.version;
        self.warn(Reason::RollingBack, format!("member {name} goes back to {version} as it was set: {cause}"));
        let retry = self.intent.retry.clone();
        self.plan.membership.rejected = Some(Rejected { process, machine: name.into(), cause, retry });
        self.update(name, |record| (record.order.process, record.fallback) = (fallback, None));
        if let Some(work) = self.plan.membership.work.as_mut().filter(|work| work.machine == name) {
            work.started = work.started.and(Some(self.seen.now));
        }
        true
    }

    /// Without quorum a member cannot be replaced, so one that keeps exiting gets the spec's
    /// settings. That also undoes a rollback which came after the store's version had risen.
    pub(super) fn revive(&mut self, members: impl Fn(Role) -> bool) {
        let wanted = &self.intent.process;
        for (name, record) in self.records(members) {
            let current = &record.order.process;
            let (from, to) = (current.release.version, wanted.release.version);
            let in_reach =
                to.minor == from.minor || (to.minor.0 == from.minor.0 + 1 && from.needed_before_upgrade().is_none());
            if in_reach && current != wanted && self.is_crashing(&name) {
                self.warn(Reason::Reviving, format!("member {name} keeps exiting, and gets the spec's settings"));
                self.plan.membership.rejected.take_if(|rejected| rejected.machine == name);
                self.update(&name, |record| record.order.process = wanted.clone());
            }
        }
    }
}
