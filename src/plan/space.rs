//! Defragmentation, and getting a store that has reached its quota to take writes again.

use jiff::SignedDuration;

use super::{Planner, Turn, Wait};
use crate::{
    protocol::{AlarmKind, EtcdStatus, Operation, Process, View},
    state::{Role, membership::Reclaim, work::Task},
};

/// Keeps a defragmentation that fails, or frees nothing, from taking members out over and over.
const DEFRAG_PAUSE: SignedDuration = SignedDuration::from_mins(10);
const RECLAIM_PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// Disarming closer to the quota than this would only raise the alarm again.
const DISARM_BELOW_PERCENT: u64 = 90;
const SPARE_DISK_BYTES: u64 = 128 << 20;

pub(super) fn has_room(bytes: u64, quota: u64) -> bool {
    bytes < quota / 100 * DISARM_BELOW_PERCENT
}

impl<'a> Planner<'a> {
    fn status(&self, name: &str) -> Option<&'a EtcdStatus> {
        self.report(name)?.etcd.as_ref()
    }

    pub(super) fn is_full(&self) -> bool {
        self.plan.view.iter().flat_map(|view| &view.alarms).any(|alarm| alarm.kind == AlarmKind::NoSpace)
    }

    /// Whether a member is to get the spec's quota, ahead of whatever else the spec asks for.
    pub(super) fn needs_room(&self, current: &Process) -> bool {
        let roomier = Process { quota_bytes: self.intent.process.quota_bytes, ..current.clone() };
        let rejected = self.plan.membership.rejected.as_ref().filter(|rejected| rejected.retry == self.intent.retry);
        self.is_full() && roomier.quota_bytes > current.quota_bytes && rejected.is_none_or(|r| r.process != roomier)
    }

    /// A store that refuses writes waits for no download, backup or third voter.
    pub(super) fn give_room(&mut self, view: &View) -> Turn {
        let is_ready = |(name, _): (&String, _)| self.plan.healthy.contains(name) && self.settled(name).is_some();
        if !self.is_full() {
            self.plan.membership.reclaim = None;
            return Turn::Free;
        }
        if self.count(Role::is_learner) > 0 || !self.each(Role::is_voter).all(is_ready) {
            return Turn::Free;
        }
        match self.leader_last(view, |record| self.needs_room(&record.order.process)) {
            Some(name) => self.begin(&name, Task::Restart),
            None => self.reclaim_space(view),
        }
    }

    fn reclaim_space(&mut self, view: &View) -> Turn {
        let alarms: Vec<_> = view.alarms.iter().filter(|a| a.kind == AlarmKind::NoSpace).copied().collect();
        let all_have_room = self.each(Role::is_voter).all(|(name, record)| {
            self.status(name).is_some_and(|etcd| has_room(etcd.db_bytes, record.order.process.quota_bytes))
        });
        if all_have_room {
            self.wait(Wait::Reclaiming);
            return self.ask_etcd(view, None, Operation::Disarm { alarms });
        }
        let fresh = Reclaim { revision: view.revision, since: self.seen.now };
        let round = *self.plan.membership.reclaim.get_or_insert(fresh);
        if let Some(name) = self.leader_last(view, |r| r.defragmented.is_none_or(|at| at < round.since)) {
            return self.begin_defragmenting(&name);
        }
        // Deletes still work at the quota, and only they can make another round worth it.
        if view.revision != round.revision && self.elapsed(round.since, RECLAIM_PAUSE) {
            self.plan.membership.reclaim = Some(fresh);
        }
        self.wait(Wait::StoreFull);
        Turn::Free
    }

    pub(super) fn defragment(&mut self, view: &View) -> Turn {
        let threshold = self.intent.defrag;
        let mut due = Vec::new();
        for (name, record) in self.records(Role::is_voter) {
            let Some(etcd) = self.status(&name) else { continue };
            let waste = etcd.db_bytes.saturating_sub(etcd.db_used_bytes);
            let is_wasteful = waste >= threshold.min_bytes
                && waste.saturating_mul(100) > etcd.db_bytes.saturating_mul(threshold.percent)
                && record.defragmented.is_none_or(|at| self.elapsed(at, DEFRAG_PAUSE));
            if is_wasteful && !record.defrag_due && !self.defers("defragmentation") {
                due.push(record.role);
            }
        }
        let asked_for = self.leader_last(view, |record| record.defrag_due);
        let next = asked_for.or_else(|| self.leader_last(view, |record| due.contains(&record.role)));
        next.map_or(Turn::Free, |name| self.begin_defragmenting(&name))
    }

    /// Defragmenting writes a second copy of the live data.
    fn begin_defragmenting(&mut self, name: &str) -> Turn {
        let needed = self.status(name).map_or(0, |etcd| etcd.db_used_bytes);
        if self.report(name).is_none_or(|r| r.free_bytes < needed.saturating_add(SPARE_DISK_BYTES)) {
            let wait = Wait::NoRoomToDefragment { machine: name.into() };
            // A request ends with that answer, so that the other members get their turn.
            self.update(name, |record| {
                if std::mem::take(&mut record.defrag_due) {
                    record.defrag_failure = Some(wait.to_string());
                }
            });
            self.wait(wait);
            return Turn::Free;
        }
        self.begin(name, Task::Defragment)
    }
}
