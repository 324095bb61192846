//! Whether the store is quiet enough for an update.

use crate::plan::{Wait, Window};

#[derive(Clone, Copy)]
pub struct Unrest<'a> {
    /// The wait that the store shows, and the first of those that are not about its members.
    pub wait: Option<&'a Wait>,
    pub later: Option<&'a Wait>,
    /// Whether a member is being worked on.
    pub is_working: bool,
    /// Whether `wait` is that of a migration which has not begun.
    pub is_before_migration: bool,
    pub migration_needs_update: bool,
    pub window: &'a Window,
}

impl Unrest<'_> {
    /// A restart, and a migration that has not begun, may be waiting for this very update.
    pub fn cause(self) -> Option<String> {
        let unconverged = |wait: &Wait| format!("the store has not converged ({})", wait.reason());
        let closed = self.window.is_closed().then(|| "the maintenance window is closed".to_owned());
        match self.wait {
            Some(Wait::AgentTooOld { .. }) if !self.is_working => self.later.map(unconverged),
            Some(_) if self.is_before_migration => closed.filter(|_| !self.migration_needs_update),
            Some(wait) => Some(unconverged(wait)),
            None => closed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_waits_for_the_window_unless_work_that_was_asked_for_needs_it() {
        let (too_old, other) = (Wait::AgentTooOld { machine: "a".into() }, Wait::Reclaiming);
        let quiet = Unrest {
            wait: None,
            later: None,
            is_working: false,
            is_before_migration: false,
            migration_needs_update: false,
            window: &Window::ClosedUntil(jiff::Timestamp::MAX),
        };
        let restart = Unrest { wait: Some(&too_old), ..quiet };
        let migration = Unrest { wait: Some(&other), is_before_migration: true, ..quiet };
        for (unrest, words) in [
            (Unrest { window: &Window::Open, ..quiet }, None),
            (quiet, Some("the maintenance window is closed")),
            (Unrest { wait: Some(&other), ..quiet }, Some("the store has not converged (ReclaimingSpace)")),
            (restart, None),
            (
                Unrest { is_working: true, ..restart },
                Some(&format!("the store has not converged ({})", too_old.reason())),
            ),
            (Unrest { later: Some(&other), ..restart }, Some("the store has not converged (ReclaimingSpace)")),
            (migration, Some("the maintenance window is closed")),
            (Unrest { window: &Window::Open, ..migration }, None),
            (Unrest { migration_needs_update: true, ..migration }, None),
        ] {
            assert_eq!(unrest.cause().as_deref(), words);
        }
    }
}
