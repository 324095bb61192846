//! The source, its copies, and the etcd machines whose agents keep them.

use super::{LINGER_SECONDS, MEMBERS, World, copier::Stage};
use crate::{
    domain::ClusterId,
    plan::simulation::etcd::is_majority,
    protocol::{CopyReport, Copying, Member, PROTOCOL, Report},
    state::{Role, migration::Way},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Pending,
    Diverged,
    Open,
    Abandoned,
}

#[derive(Clone)]
pub struct Replica {
    pub key: String,
    pub writes: Vec<u32>,
    pub verdict: Verdict,
    /// Those of a stacked target. Once one has started, it has its machine's name.
    pub members: Vec<(Member, String)>,
}

impl Replica {
    pub fn voters(&self) -> impl Iterator<Item = &String> {
        self.members.iter().filter(|(member, _)| !member.learner).map(|(_, name)| name)
    }
}

#[derive(Default, PartialEq)]
pub struct Document {
    /// The store that the machine is a member of.
    pub cluster: Option<ClusterId>,
    pub copying: Option<Copying>,
}

#[derive(Default)]
pub struct Host {
    pub held: Document,
    pub stage: Stage,
    pub reached: usize,
    pub copy: Option<CopyReport>,
    unfenced_for: Option<String>,
    pub cut_until: u32,
    /// Only the agent is frozen, and etcd runs on.
    pub frozen_until: u32,
    heard_at: u32,
}

impl Host {
    pub fn is_linked(&self, now: u32) -> bool {
        self.cut_until.max(self.frozen_until) <= now
    }

    pub fn receive(&mut self, document: Document) {
        let job = |document: &Document| document.copying.clone().map(|order| Copying { operation: None, ..order });
        if job(&self.held) != job(&document) {
            (self.stage, self.copy) = (Stage::Finding, None);
        }
        self.held = document;
    }
}

impl World {
    pub fn host(&mut self, pick: usize) -> Option<(&String, &mut Host)> {
        let copier = self.record.as_ref().and_then(|record| record.copier.as_ref());
        let first = self.hosts.keys().position(|name| Some(name) == copier).unwrap_or(0);
        let index = (first + pick) % self.hosts.len().max(1);
        self.hosts.iter_mut().nth(index)
    }

    /// Nothing outlives the lost quorum of the cluster's own store, so that is spared.
    pub fn lose(&mut self, pick: usize) {
        let is_copy = !self.is_leaving() && self.open_copy().is_none();
        if (is_copy || self.members_of(self.membership.cluster) == MEMBERS)
            && let Some(name) = self.host(pick).map(|(name, _)| name.clone())
        {
            self.hosts.remove(&name);
        }
    }

    pub fn members_of(&self, cluster: Option<ClusterId>) -> usize {
        self.hosts.values().filter(|host| cluster.is_some() && host.held.cluster == cluster).count()
    }

    pub fn has_quorum(&self, cluster: Option<ClusterId>) -> bool {
        is_majority(self.members_of(cluster), MEMBERS)
    }

    pub fn source_serves(&self) -> bool {
        match self.story.way {
            Way::FromStacked => {
                let members = || self.machines.values().filter(|m| m.is_joined && self.is_stacked(m.wiring));
                is_majority(members().filter(|machine| machine.is_up(self.clock.now)).count(), members().count())
            }
            Way::FromExternal(_) => true,
            Way::ToStacked => self.has_quorum(self.membership.cluster),
        }
    }

    pub fn open_copy(&self) -> Option<u64> {
        self.copies.iter().find(|(_, copy)| copy.verdict == Verdict::Open).map(|(attempt, _)| *attempt)
    }

    pub fn snapshot(&mut self, attempt: u64, key: String, members: Vec<(Member, String)>) {
        self.copies.insert(attempt, Replica { key, writes: self.source.clone(), verdict: Verdict::Pending, members });
    }

    pub fn runs(&self, copy: &Replica, member: &str) -> bool {
        let order = self.hosts.get(member).and_then(|host| host.held.copying.as_ref());
        order.is_some_and(|order| order.landing.is_some() && order.key == copy.key)
            || self.machines.get(member).is_some_and(|machine| machine.is_up(self.clock.now))
    }

    pub fn has_stacked_quorum(&self, copy: &Replica) -> bool {
        is_majority(copy.voters().filter(|name| self.runs(copy, name)).count(), copy.voters().count())
    }

    /// As the machine `client` reads it. Each uses its own member, but an agent also those on control-plane machines.
    pub fn verdict(&self, attempt: u64, client: &str) -> Option<Verdict> {
        let (copy, host, cluster) = (self.copies.get(&attempt)?, self.hosts.get(client), Some(ClusterId(attempt)));
        let is_used = |name: &str| name == client || (host.is_some() && self.machines.contains_key(name));
        let serves = match self.is_leaving() {
            true => self.has_stacked_quorum(copy) && copy.voters().any(|name| is_used(name) && self.runs(copy, name)),
            false => self.has_quorum(cluster) && host.is_none_or(|host| host.held.cluster == cluster),
        };
        serves.then_some(copy.verdict)
    }

    pub fn run_hosts(&mut self) {
        let (now, records) = (self.clock.now, &self.membership.machines);
        self.hosts.retain(|name, _| records[name].role != Role::Retired || self.clock.rng.u8(..4) != 0);
        self.agents.retain(|name, _| self.hosts.contains_key(name));
        let names: Vec<_> = self.hosts.keys().cloned().collect();
        for name in names {
            let order = self.hosts[&name].held.copying.clone();
            if let Some(order) = order.filter(|_| self.hosts[&name].frozen_until <= now) {
                if self.clock.rng.u8(..4) == 0 && self.source_serves() {
                    self.fences.retain(|fence| !order.stale_fences.contains(fence));
                    self.hosts.get_mut(&name).unwrap().unfenced_for = Some(order.key.clone());
                }
                if order.goal.is_some() && self.clock.soon() {
                    self.run_copier(&name, &order);
                }
            }
            let host = self.hosts.get_mut(&name).unwrap();
            if host.is_linked(now) && self.clock.soon() {
                host.heard_at = now;
                let (copy, unfenced_for) = (host.copy.clone().map(Box::new), host.unfenced_for.clone());
                self.agents.insert(name, Ok(Report { protocol: PROTOCOL, copy, unfenced_for, ..Report::default() }));
            } else if !host.is_linked(now) && host.heard_at + LINGER_SECONDS < now {
                self.agents.insert(name, Err(String::new()));
            }
        }
    }
}
