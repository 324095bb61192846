//! Control-plane machines, with their bridges, stacked members and clients.

use std::net::{IpAddr, Ipv4Addr};

use super::{
    LINGER_SECONDS, Sabotage, World,
    checker::Call,
    object::{Secret, Wiring},
    stores::Verdict,
};
use crate::{
    domain::{MemberId, ports, url_at},
    protocol::{BridgeReport, Member},
    state::migration::Migration,
};

pub struct Machine {
    pub address: IpAddr,
    pub wiring: Wiring,
    can_log_in: bool,
    pub is_joined: bool,
    pub is_deleting: bool,
    pub is_worn: bool,
    pub off_until: u32,
    pub cut_until: u32,
    pub bridge: BridgeReport,
    pub heard: Result<BridgeReport, String>,
    heard_at: u32,
}

impl Machine {
    pub fn is_up(&self, now: u32) -> bool {
        self.off_until <= now
    }

    pub fn has_bridge(&self) -> bool {
        matches!(self.wiring, Wiring::Bridged(_))
    }
}

impl World {
    /// The Secrets that were handed over lack what the old etcd needs: a stacked CA's key, or a certificate it trusts.
    pub fn add_machine(&mut self, wiring: Wiring, is_joined: bool) {
        self.serial += 1;
        let machine = Machine {
            address: Ipv4Addr::from_bits(0x0a01_0000 + self.serial).into(),
            wiring,
            can_log_in: wiring != Wiring::Before || self.secrets == [Secret::Old; 2] || self.story.shares_ca,
            is_joined,
            is_deleting: false,
            is_worn: false,
            off_until: 0,
            cut_until: 0,
            bridge: BridgeReport::default(),
            heard: Err(String::new()),
            heard_at: 0,
        };
        self.machines.insert(format!("cp-{:05}", self.serial), machine);
    }

    pub fn machine(&mut self, pick: usize) -> &mut Machine {
        let index = pick % self.machines.len();
        self.machines.values_mut().nth(index).unwrap()
    }

    /// Its user deletes one of three outright, also during a pause. Any other is left to a rollout.
    pub fn replace_machine(&mut self, pick: usize) {
        let is_spare = self.machines.len() == 3 && self.machines.values().all(|m| m.is_joined && !m.is_deleting);
        let machine = self.machine(pick);
        machine.is_worn = true;
        machine.is_deleting |= is_spare;
    }

    pub fn run_machines(&mut self) {
        let now = self.clock.now;
        self.machines.retain(|_, machine| !machine.is_deleting || self.clock.rng.bool());
        let names: Vec<_> = self.machines.keys().cloned().collect();
        let has_switched = self.record.as_ref().is_some_and(Migration::has_switched);
        for name in &names {
            let machine = &self.machines[name];
            let (is_up, is_joined, has_bridge) = (machine.is_up(now), machine.is_joined, machine.has_bridge());
            if is_up && self.clock.rng.bool() {
                match (is_joined, has_bridge) {
                    (false, _) => self.join(name),
                    (true, true) => self.look(name),
                    (true, false) => {}
                }
            }
            if is_up && is_joined {
                self.serve(name);
            }
            let machine = self.machines.get_mut(name).unwrap();
            let is_linked = is_up && has_bridge && machine.cut_until <= now;
            if is_linked && self.clock.soon() {
                // The roster says so.
                machine.bridge.has_switched |= has_switched;
                (machine.heard, machine.heard_at) = (Ok(machine.bridge.clone()), now);
            } else if !is_linked && machine.heard_at + LINGER_SECONDS < now {
                machine.heard = Err(String::new());
            }
        }
    }

    /// A Node is a write to the cluster.
    fn join(&mut self, name: &str) {
        let (machine, open) = (&self.machines[name], self.open_copy());
        let takes_writes = match open {
            Some(attempt) => !self.is_leaving() || self.has_stacked_quorum(&self.copies[&attempt]),
            None => self.fences.is_empty() && self.source_serves(),
        };
        if !(machine.can_log_in && takes_writes) {
            return;
        }
        if let Some(attempt) = open.filter(|_| self.is_leaving() && machine.wiring == Wiring::After) {
            let (id, peer_url) = (MemberId(self.clock.now.into()), url_at(machine.address, ports::PEER));
            let member = Member { id, peer_url, learner: false };
            self.copies.get_mut(&attempt).unwrap().members.push((member, name.to_owned()));
        }
        self.machines.get_mut(name).unwrap().is_joined = true;
    }

    /// The copy that a machine finds in the target, whether or not it is open.
    fn target(&self, name: &str) -> Option<u64> {
        let attempt = match self.machines[name].wiring {
            _ if !self.is_leaving() => self.membership.cluster?.0,
            Wiring::Bridged(attempt) => attempt,
            Wiring::Before | Wiring::After => self.open_copy()?,
        };
        self.verdict(attempt, name).map(|_| attempt)
    }

    /// The bridge looks at the target, and a stacked member starts if a learner waits for it.
    fn look(&mut self, name: &str) {
        let found = self.target(name).map(|attempt| &self.copies[&attempt]);
        let machine = self.machines.get_mut(name).unwrap();
        machine.bridge.copies = found.iter().map(|copy| copy.key.clone()).collect();
        machine.bridge.has_switched |= found.is_some_and(|copy| copy.verdict == Verdict::Open);
        if let Wiring::Bridged(attempt) = machine.wiring
            && let Some(copy) = self.copies.get_mut(&attempt)
        {
            let own = url_at(machine.address, ports::PEER);
            let awaited = copy.members.iter_mut().filter(|(member, _)| member.peer_url == own);
            awaited.for_each(|(_, named)| *named = name.to_owned());
        }
    }

    /// One client's request to the machine's API server. A fenced source refuses writes, and still serves reads.
    fn serve(&mut self, name: &str) {
        let is_write = self.clock.rng.bool();
        self.machines.get_mut(name).unwrap().bridge.is_used |= is_write;
        let machine = &self.machines[name];
        let minds_fence = is_write || (machine.has_bridge() && !self.has(Sabotage::ReadsBlindly));
        let writes = if machine.wiring == Wiring::After || machine.bridge.has_switched {
            let Some(attempt) = self.target(name) else { return };
            &mut self.copies.get_mut(&attempt).unwrap().writes
        } else if self.source_serves() && (self.fences.is_empty() || !minds_fence) {
            &mut self.source
        } else {
            return;
        };
        if is_write {
            self.serial += 1;
            writes.push(self.serial);
        }
        self.calls.push(if is_write { Call::Wrote(self.serial) } else { Call::Read(writes.last().copied()) });
    }
}
