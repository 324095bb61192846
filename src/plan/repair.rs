//! Taking out members that cannot come back. Removal comes before replacement, because etcd
//! refuses to add to a store of three with one down.

use super::{Planner, Turn, Wait};
use crate::{
    domain::{MemberId, peer_url},
    protocol::{AlarmKind, Operation, View},
    state::Role,
};

impl Planner<'_> {
    pub(super) fn repair(&mut self, view: &View) -> Turn {
        self.remove_strays(view).or_else(|| self.remove_failed(view)).or_else(|| self.disarm_stale_alarms(view))
    }

    fn remove_strays(&mut self, view: &View) -> Turn {
        self.plan.membership.fenced.retain(|id| view.members.iter().any(|member| member.id == *id));
        let records = &self.plan.membership.machines;
        let is_ours = |id| records.values().any(|record| record.role.member() == Some(id));
        let Some(stray) = view.members.iter().find(|member| !is_ours(member.id)) else {
            return Turn::Free;
        };
        if !stray.learner && !self.plan.membership.fenced.contains(&stray.id) {
            self.wait(Wait::UnknownMember { id: stray.id, peer_url: stray.peer_url.clone() });
            return Turn::Taken;
        }
        let machine = records.keys().find(|name| peer_url(name) == stray.peer_url);
        let machine = machine.unwrap_or(&stray.peer_url).clone();
        let cause = if stray.learner { "it is a learner that is not wanted" } else { "its machine is gone or going" };
        self.wait(Wait::RemovingFailed { machine, cause: cause.into() });
        self.ask_etcd(view, None, Operation::Remove { member: stray.id })
    }

    fn remove_failed(&mut self, view: &View) -> Turn {
        let voters = self.records(Role::is_voter);
        let named = voters.iter().filter(|(name, _)| self.is_named_corrupt(name, view)).count();
        let nobody_named = |member| member == MemberId(0);
        let undecided = view.alarms.iter().any(|a| a.kind == AlarmKind::Corrupt && nobody_named(a.member));
        if undecided || named >= super::majority(voters.len()) {
            self.wait(Wait::Corrupt);
            return Turn::Taken;
        }
        let mut put_off = None;
        for (name, record) in &voters {
            let Some(member) = record.role.member() else { continue };
            let cause = if let Some(cause) = self.bad_data(name, view) {
                cause.to_owned()
            } else if let Some(since) = record.failing_since.filter(|_| !self.is_worked_on(name)) {
                let cause = self.trouble(name);
                if !self.is_gone(name, record) && !self.elapsed(since, self.intent.grace) {
                    let deadline = since.saturating_add(self.intent.grace).unwrap_or(since);
                    put_off.get_or_insert(Wait::MemberUnhealthy { machine: name.clone(), cause, deadline });
                    continue;
                }
                cause
            } else {
                continue;
            };
            // A member that is about to restart still looks healthy. So does a corrupt one, which
            // votes: to do without it takes others with no order that may yet stop them.
            let votes = self.plan.healthy.contains(name);
            let stays = |other: &str| !self.is_worked_on(other) && (!votes || self.settled(other).is_some());
            let staying = self.plan.healthy.iter().filter(|other| *other != name && stays(other)).count();
            let wait = Wait::RemovingFailed { machine: name.clone(), cause };
            if staying >= super::majority(voters.len() - 1) {
                self.wait(wait);
                return self.ask_etcd(view, Some(name), Operation::Remove { member });
            }
            put_off.get_or_insert(wait);
        }
        if let Some(wait) = put_off {
            self.wait(wait);
        }
        Turn::Free
    }

    fn is_named_corrupt(&self, name: &str, view: &View) -> bool {
        let member = self.plan.membership.machines.get(name).and_then(|record| record.role.member());
        view.alarms.iter().any(|a| a.kind == AlarmKind::Corrupt && Some(a.member) == member)
    }

    /// An alarm outlives its member, and keeps the whole store from taking writes.
    fn disarm_stale_alarms(&mut self, view: &View) -> Turn {
        let corrupt = || view.alarms.iter().filter(|alarm| alarm.kind == AlarmKind::Corrupt && !alarm.is_fence());
        if corrupt().any(|alarm| view.members.iter().any(|member| member.id == alarm.member)) {
            self.wait(Wait::Corrupt);
            return Turn::Taken;
        }
        let alarms: Vec<_> = corrupt().copied().collect();
        let Some(alarm) = alarms.first() else { return Turn::Free };
        let cause = "clearing its corruption alarm".into();
        self.wait(Wait::RemovingFailed { machine: alarm.member.to_string(), cause });
        self.ask_etcd(view, None, Operation::Disarm { alarms })
    }
}
