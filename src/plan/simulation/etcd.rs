//! etcd's rules for membership, leadership, versions and alarms.

use super::{clock::Clock, seeds::Built};
use crate::{
    domain::{ClusterId, MemberId, Minor, peer_url},
    protocol::{Alarm, AlarmKind, Member, Operation, View},
};

/// How long a peer must have been connected to count in a change of membership.
const STEADY_SECONDS: u32 = 5;

/// A running etcd process, as its store sees it.
#[derive(Clone, Copy)]
pub struct Node {
    pub id: MemberId,
    pub minor: Minor,
    /// Unset while it is cut off from its peers.
    pub connected_since: Option<u32>,
    pub caught_up: bool,
    pub at_quota: bool,
}

#[derive(Debug)]
pub struct Store {
    pub id: ClusterId,
    pub token: String,
    pub members: Vec<Member>,
    pub leader: Option<MemberId>,
    /// The voters that are part of a quorum.
    pub quorum: Vec<MemberId>,
    pub alarms: Vec<Alarm>,
    pub version: Option<Minor>,
    pub downgrade: Option<Minor>,
    pub used_bytes: u64,
    pub revision: i64,
    pub index: u64,
    /// How many clients have made. They are left out of the revision, which would be news each time.
    pub writes: u64,
    pub led_since: Option<u32>,
    pub has_led: bool,
    /// What it was made from, and when.
    pub restored: Option<(Built, u32)>,
    last_id: u64,
}

pub fn is_majority(some: usize, all: usize) -> bool {
    some * 2 > all
}

impl Store {
    pub fn bootstrap(id: ClusterId, token: &str, machines: &[String]) -> Self {
        let mut store = Self {
            id,
            token: token.into(),
            members: Vec::new(),
            leader: None,
            quorum: Vec::new(),
            alarms: Vec::new(),
            version: None,
            downgrade: None,
            used_bytes: 10 << 20,
            revision: 1,
            index: 1,
            writes: 0,
            led_since: None,
            has_led: false,
            restored: None,
            last_id: id.0 << 8,
        };
        for machine in machines {
            store.add(peer_url(machine), false);
        }
        store
    }

    fn add(&mut self, peer_url: String, learner: bool) {
        self.last_id += 1;
        self.members.push(Member { id: MemberId(self.last_id), peer_url, learner });
    }

    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    fn is_voter(&self, id: MemberId) -> bool {
        self.voters().any(|voter| voter.id == id)
    }

    pub fn serves_through(&self, id: MemberId) -> bool {
        self.leader.is_some() && self.quorum.contains(&id)
    }

    pub fn is_corrupt(&self) -> bool {
        self.alarms.iter().any(|alarm| alarm.kind == AlarmKind::Corrupt)
    }

    pub fn raise(&mut self, member: MemberId, kind: AlarmKind) {
        if !self.alarms.contains(&Alarm { member, kind }) {
            self.alarms.push(Alarm { member, kind });
            self.index += 1;
        }
    }

    pub fn view(&self, id: MemberId) -> Option<View> {
        let leader = self.leader.filter(|_| self.serves_through(id))?;
        Some(View {
            index: self.index,
            revision: self.revision,
            leader,
            members: self.members.clone(),
            alarms: self.alarms.clone(),
            cluster_version: self.version,
            downgrading: self.downgrade.is_some(),
            has_compaction_key: true,
        })
    }

    pub fn tick(&mut self, nodes: &[Node], clock: &mut Clock) {
        let voters = self.voters().count();
        let in_touch = |node: &&Node| node.connected_since.is_some() || (voters == 1 && self.is_voter(node.id));
        let nodes: Vec<Node> = nodes.iter().filter(in_touch).copied().collect();
        self.quorum = nodes.iter().map(|node| node.id).filter(|id| self.is_voter(*id)).collect();
        if !is_majority(self.quorum.len(), voters) {
            self.quorum.clear();
        }
        self.leader = self.leader.filter(|leader| self.quorum.contains(leader));
        if self.leader.is_none() && !self.quorum.is_empty() && clock.soon() {
            self.leader = Some(self.quorum[clock.rng.usize(..self.quorum.len())]);
            self.index += 1;
        }
        self.has_led |= self.leader.is_some();
        self.led_since = self.leader.and(self.led_since.or(Some(clock.now)));
        if self.leader.is_some() {
            self.settle_version(&nodes, clock);
            for node in nodes.iter().filter(|node| node.at_quota) {
                self.raise(node.id, AlarmKind::NoSpace);
            }
        }
    }

    /// Nothing moves until every listed member answers.
    fn settle_version(&mut self, nodes: &[Node], clock: &mut Clock) {
        if !self.members.iter().all(|member| nodes.iter().any(|node| node.id == member.id)) {
            return;
        }
        let lowest = nodes.iter().map(|node| node.minor).min();
        let next = match self.downgrade {
            None => (self.version.max(lowest), None),
            Some(to) if self.version == Some(to) && nodes.iter().all(|node| node.minor == to) => (Some(to), None),
            Some(to) => (Some(to), Some(to)),
        };
        if next != (self.version, self.downgrade) && clock.soon() {
            (self.version, self.downgrade) = next;
            self.index += 1;
        }
    }

    /// Whether etcd accepts `operation` from the member `via`, and so has applied it.
    pub fn perform(&mut self, via: MemberId, operation: &Operation, nodes: &[Node], clock: &mut Clock) -> bool {
        let voters = self.voters().count();
        let steady: Vec<MemberId> = nodes
            .iter()
            .filter(|node| self.is_voter(node.id))
            .filter(|node| node.id == via || node.connected_since.is_some_and(|at| clock.due(at + STEADY_SECONDS)))
            .map(|node| node.id)
            .collect();
        match operation {
            Operation::AddLearner { peer_url }
                if self.members.iter().all(|member| !member.learner && member.peer_url != *peer_url)
                    && (voters == 1 || is_majority(steady.len(), voters + 1)) =>
            {
                self.add(peer_url.clone(), true);
            }
            // A learner that has caught up once stays close enough for a while, even if cut off.
            Operation::Promote { member } if nodes.iter().any(|node| node.id == *member && node.caught_up) => {
                self.members.iter_mut().filter(|m| m.id == *member).for_each(|m| m.learner = false);
            }
            Operation::Remove { member } if !steady.contains(member) || is_majority(steady.len() - 1, voters - 1) => {
                self.members.retain(|m| m.id != *member);
            }
            Operation::MoveLeader { to } if self.leader == Some(via) && self.quorum.contains(to) => {
                self.leader = Some(*to);
            }
            Operation::Disarm { alarms } => self.alarms.retain(|alarm| !alarms.contains(alarm)),
            Operation::EnableDowngrade { to } if self.downgrade.is_none() && self.version == Some(Minor(to.0 + 1)) => {
                self.downgrade = Some(*to);
            }
            Operation::CancelDowngrade if self.downgrade.is_some() => self.downgrade = None,
            _ => return false,
        }
        self.index += 1;
        true
    }
}
