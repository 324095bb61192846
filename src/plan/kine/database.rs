//! kine serves from any database, and fills an empty one with a new store. So an instance that is
//! given new settings stays closed to clients until it has shown the ID that the store's database has.

use crate::{
    api::{Reason, names::annotation::ACCEPT_DATABASE},
    plan::{Planner, Wait},
    state::Role,
};

const OLDER: &str = "the Secret's database is a copy of the one in use, at an older revision. To move to it all the \
    same, stop the one in use first";

impl Planner<'_> {
    pub(super) fn guard_database(&mut self) {
        for (name, record) in self.records(Role::is_live) {
            let Some((report, view)) = self.settled(&name).and_then(|report| Some((report, report.view()?))) else {
                continue;
            };
            let has_moved = record.fallback.is_some_and(|old| old.database != record.order.process.database);
            let membership = &mut self.plan.membership;
            let mut other = report.database.as_ref().filter(|id| membership.database.as_ref() != Some(*id));
            if other
                .is_some_and(|id| *id == self.intent.accepted_database || (membership.database.is_none() && !has_moved))
            {
                (membership.database, membership.revision_before_restart) = (other.take().cloned(), None);
            }
            let is_older = has_moved && Some(view.revision) < membership.revision_before_restart;
            let objection = match other.filter(|_| membership.database.is_some()) {
                Some(id) => Some(format!(
                    "machine {name} reaches another database than the store's, or an emptied one, and serves no client. \
                     To take its data in place of the store's, annotate the EtcdCluster with {ACCEPT_DATABASE}={id}"
                )),
                None => is_older.then(|| OLDER.into()),
            };
            self.update(&name, |record| record.order.closed = objection.is_some());
            match objection {
                Some(cause) if has_moved => drop(self.fall_back_because(&name, None, cause)),
                Some(message) => self.wait(Wait::Blocked { reason: Reason::OtherDatabase, message }),
                None => {}
            }
        }
        let id = self.plan.membership.database.clone();
        for (name, _) in self.records(Role::is_live) {
            self.update(&name, |record| record.order.database_id.clone_from(&id));
        }
    }
}
