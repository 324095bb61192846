//! What the controller shows the planner, and what it writes of the answer.

use std::{
    collections::{BTreeSet, VecDeque},
    net::Ipv4Addr,
};

use jiff::SignedDuration;

use super::{
    MEMBERS, Sabotage, World,
    machines::Machine,
    object::{Object, Secret, Wiring},
    stores::{Document, Host},
};
use crate::{
    api::Reason,
    domain::{ClusterId, MemberId, Redacted},
    plan::{
        Wait,
        migration::{Consumer, ControlPlane, Seen, Shape, Step, plan},
        simulation::intent,
    },
    protocol::{Copying, Order},
    state::{
        MachineState, Membership, Role,
        migration::{Migration, Phase},
    },
};

const GRACE: SignedDuration = SignedDuration::from_secs(15);
const VOTER: Role = Role::Voter(MemberId(1));

pub enum Write {
    State(Box<(Option<Migration>, Membership)>),
    Document(String, Box<Document>),
    MarkInUse(bool),
    Secret(usize, Secret),
    /// With the object as it was seen.
    Step(Step, Option<Object>),
}

fn document(record: Option<&Migration>, membership: &Membership, name: &str) -> Document {
    let copying = record.filter(|record| !record.has_switched()).map(|record| {
        let is_copier = record.copier.as_deref() == Some(name);
        Copying {
            key: record.key(),
            fence: record.fence(record.attempt),
            stale_fences: (1..record.attempt).map(|attempt| record.fence(attempt)).collect(),
            goal: record.goal().filter(|_| is_copier),
            prefix: String::new(),
            urls: Vec::new(),
            login: None,
            is_leaving: record.way.is_leaving(),
            landing: record.landing.as_ref().filter(|(host, _)| host == name).map(|(_, address)| *address),
            operation: record.operation.clone().filter(|_| is_copier),
        }
    });
    Document { cluster: membership.cluster.filter(|_| membership.machines[name].role.is_voter()), copying }
}

impl World {
    fn provision(&self, membership: &mut Membership, role: Role) {
        while membership.machines.len() < MEMBERS {
            let (number, spec) = (membership.next(), intent(MEMBERS));
            let mut record = MachineState::new(spec.template, Order::first(spec.process), self.clock.timestamp());
            (record.role, record.addresses) = (role, vec![Ipv4Addr::new(10, 0, 0, number as u8).into()]);
            membership.machines.insert(format!("etcd-{number:03}"), record);
        }
    }

    /// The store that a cluster leaves.
    pub fn found_store(&mut self) {
        let cluster = Some(ClusterId(0));
        let mut membership = Membership { cluster, published: true, ..Membership::default() };
        self.provision(&mut membership, VOTER);
        self.write(Write::State(Box::new((None, membership))));
        self.hosts.values_mut().for_each(|host| host.held.cluster = cluster);
        self.is_marked_in_use = true;
    }

    /// Stands for the planner of the membership, which the larger simulation covers. Returns the healthy machines.
    fn plan_members(&self, membership: &mut Membership) -> BTreeSet<String> {
        let is_heard = |name: &String| self.agents.get(name).is_some_and(Result::is_ok);
        let (has_quorum, is_new) = (self.has_quorum(membership.cluster), membership.cluster.is_none());
        let wanted = self.record.as_ref().filter(|record| is_new && record.wants_a_copy());
        if has_quorum || is_new {
            membership.machines.retain(|name, _| self.hosts.contains_key(name));
        }
        if has_quorum || (is_new && self.record.as_ref().is_some_and(Migration::wants_machines)) {
            self.provision(membership, Role::Spare);
        }
        let can_form = membership.machines.keys().all(is_heard) && self.source_serves() && self.fences.is_empty();
        let formed = wanted.filter(|_| can_form).map(|record| ClusterId(record.attempt.into()));
        for (name, record) in &mut membership.machines {
            if (has_quorum || formed.is_some()) && record.role.is_spare() && is_heard(name) {
                record.role = VOTER;
            }
        }
        membership.cluster = membership.cluster.or(formed);
        membership.published |= has_quorum;
        let members = self.hosts.iter().filter(|(_, host)| has_quorum && host.held.cluster == membership.cluster);
        members.map(|(name, _)| name.clone()).filter(is_heard).collect()
    }

    fn control_plane(&self, object: Object) -> ControlPlane {
        let shapes = [Shape::Before, Shape::Bridged, Shape::After].into_iter();
        ControlPlane {
            json: Redacted::new("{}"),
            is_stacked: self.is_stacked(object.wiring),
            replicas: self.story.replicas,
            shapes: shapes.filter(|shape| self.wiring(*shape) == object.wiring).collect(),
            is_held: object.is_held,
            has_stopped: (object.is_held && object.said_paused == Some(true)) || self.has(Sabotage::IgnoresPause),
            is_deleting: object.is_deleting,
            has_dependents: (!object.is_deleting || object.is_orphaning) && !self.has(Sabotage::IgnoresDependents),
        }
    }

    fn consumer(&self, name: &str, machine: &Machine) -> Consumer {
        Consumer {
            address: Some(machine.address),
            node: machine.is_joined.then(|| name.to_owned()),
            is_deleting: machine.is_deleting,
            has_bridge: machine.has_bridge(),
            is_bridged: machine.wiring == self.wiring(Shape::Bridged),
            is_stacked: self.is_stacked(machine.wiring),
            bridge: machine.heard.clone(),
        }
    }

    fn seen(&self, healthy: BTreeSet<String>) -> Seen<'_> {
        let is_due = self.record.is_some() || self.is_leaving() || self.membership.cluster.is_none();
        let wait = Wait::Underway { reason: Reason::Copying, message: String::new() };
        Seen {
            now: self.clock.timestamp(),
            wanted: (self.is_wanted && is_due).then(|| self.story.way.clone()),
            obstacle: None,
            prefix: String::new(),
            urls: Vec::new(),
            grace: GRACE,
            retry: self.retry.clone(),
            has_backups: false,
            store: (healthy.len() < MEMBERS).then_some(wait),
            healthy,
            terminated: self
                .membership
                .machines
                .keys()
                .filter(|name| !self.hosts.contains_key(*name))
                .cloned()
                .collect(),
            agents: &self.agents,
            control_plane: self.object.map(|object| self.control_plane(object)),
            machines: self.machines.iter().map(|(name, m)| (name.clone(), self.consumer(name, m))).collect(),
            has_secrets: self.secrets == self.last_secrets(),
            is_unpublished: !self.is_marked_in_use,
        }
    }

    pub fn reconcile(&self) -> VecDeque<Write> {
        let (mut record, mut membership) = (self.record.clone(), self.membership.clone());
        let seen = self.seen(self.plan_members(&mut membership));
        let step = plan(&mut record, &mut membership, &seen).step;
        // An adopted control plane is kept wired as any other.
        let is_adopted = record.is_none() && !self.is_leaving() && membership.cluster.is_some();
        let is_unwired = is_adopted && self.object.is_some_and(|object| object.wiring != Wiring::After);
        let step = step.or(is_unwired.then_some(Step::Wire(Shape::After)));

        let mut writes = VecDeque::new();
        for (name, host) in self.hosts.iter().filter(|(_, host)| host.is_linked(self.clock.now)) {
            let wanted = document(record.as_ref(), &membership, name);
            if membership.machines[name].role.takes_orders() && wanted != host.held {
                writes.push_back(Write::Document(name.clone(), Box::new(wanted)));
            }
        }
        let is_left = record.as_ref().is_some_and(|record| record.phase == Phase::Left);
        writes.extend((membership.published && !is_left && !self.is_marked_in_use).then_some(Write::MarkInUse(true)));
        match step {
            Some(Step::HandOverSecrets) => {
                let (last, order) = (self.last_secrets(), if self.is_leaving() { [1, 0] } else { [0, 1] });
                for index in order.into_iter().filter(|index: &usize| self.secrets[*index] != last[*index]) {
                    writes.extend([Write::Secret(index, Secret::Missing), Write::Secret(index, last[index])]);
                }
            }
            Some(Step::Unpublish) => writes.push_back(Write::MarkInUse(false)),
            Some(step) => writes.push_back(Write::Step(step, self.object)),
            None => {}
        }
        if record != self.record || membership != self.membership {
            let place = if self.has(Sabotage::StepsFirst) { writes.len() } else { 0 };
            writes.insert(place, Write::State(Box::new((record, membership))));
        }
        writes
    }

    pub fn write(&mut self, write: Write) {
        match write {
            Write::State(state) => {
                let (record, membership) = *state;
                let added = membership.machines.keys().filter(|name| !self.membership.machines.contains_key(*name));
                self.hosts.extend(added.map(|name| (name.clone(), Host::default())));
                if let (None, Some(cluster), Some(record)) = (self.membership.cluster, membership.cluster, &record) {
                    self.snapshot(cluster.0, format!("{}{}", record.copies(), cluster.0), Vec::new());
                }
                (self.record, self.membership) = (record, membership);
            }
            Write::Document(name, document) => {
                let now = self.clock.now;
                let Some(host) = self.hosts.get_mut(&name).filter(|host| host.is_linked(now)) else { return };
                host.receive(*document);
            }
            Write::MarkInUse(is_marked) => self.is_marked_in_use = is_marked,
            Write::Secret(index, secret) => self.secrets[index] = secret,
            Write::Step(step, seen) => self.perform(step, seen),
        }
    }
}
