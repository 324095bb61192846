//! Keeping planned work for the maintenance window. A member that is being worked on is finished.

use jiff::{SignedDuration, Timestamp};

use super::{Planner, Wait};
use crate::{
    api::Reason,
    state::{MachineState, Role},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Window {
    Open,
    ClosedUntil(Timestamp),
    /// With the cause. It counts as closed, and repairs go on.
    Unreadable(String),
}

impl Window {
    pub fn is_closed(&self) -> bool {
        *self != Self::Open
    }

    pub fn complaint(&self) -> Option<Wait> {
        let Self::Unreadable(cause) = self else { return None };
        Some(Wait::Blocked { reason: Reason::InvalidSpec, message: format!("planned work waits, because of {cause}") })
    }
}

impl Planner<'_> {
    /// Whether `work`, which is due, has to wait.
    pub(super) fn defers(&mut self, work: &'static str) -> bool {
        if self.intent.window.is_closed() {
            self.plan.deferred.insert(work);
        }
        self.intent.window.is_closed()
    }

    /// New settings may be the cure for a member that has failed.
    pub(super) fn defers_settings(&self) -> bool {
        let is_well = |(name, _): (&String, _)| self.plan.healthy.contains(name) || self.is_worked_on(name);
        self.intent.window.is_closed() && self.each(Role::is_voter).all(is_well)
    }

    /// Once the machine that takes its place has been made, a replacement goes on.
    pub(super) fn defers_replacing(&self, record: &MachineState) -> bool {
        self.intent.window.is_closed() && record.role.is_voter() && self.count(Role::is_live) <= self.intent.replicas
    }

    pub(super) fn note_deferred(&mut self) {
        for (_, record) in self.records(Role::is_voter) {
            if self.intent.outdates(&record, self.seen.now) && self.defers_replacing(&record) {
                self.plan.deferred.insert("new machines");
            }
            if !self.intent.has_settings_of(&record.order.process) && self.intent.window.is_closed() {
                self.plan.deferred.insert("new settings");
            }
        }
        if let Window::ClosedUntil(opening) = self.intent.window {
            self.elapsed(opening, SignedDuration::ZERO);
        }
    }
}
