//! Everything outside the manager: Cluster API, the machines, the stores on them and the balancer.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use super::{
    backups::Backup,
    clock::Clock,
    etcd::{Node, Store},
    host::Host,
    reports::targets,
};
use crate::{
    domain::peer_url,
    plan::{Endpoint, Machine, Step},
    protocol::{BackupRequest, Desired, Member, Operation},
    state::Membership,
};

pub struct World {
    pub clock: Clock,
    pub hosts: BTreeMap<String, Host>,
    /// One for each `initial-cluster-token` that a machine has started with.
    pub stores: Vec<Store>,
    /// The first store that a client could have reached.
    pub first_served: Option<usize>,
    pub backups: Vec<Backup>,
    pub has_brought_back: bool,
    /// The backup that the manager asks for.
    pub request: Option<BackupRequest>,
    /// The newest that any agent has been sent. It is stored with the membership.
    pub generation: u64,
    /// Whether the membership is an old copy, and no member has been seen to serve since it was put back.
    pub state_in_doubt: bool,
    /// As the manager's last round has found.
    pub may_steer: bool,
    pub endpoint: Endpoint,
    pub manager_down_until: u32,
    pub downloads_down_until: u32,
    pub template_missing_until: u32,
    pub provision_seconds: u32,
    pub has_decoys: bool,
    /// Whether anything that the manager watches has changed since its last round.
    pub news: bool,
}

pub fn new_address(clock: &mut Clock) -> Vec<IpAddr> {
    vec![IpAddr::V4(Ipv4Addr::from(clock.rng.u32(..)))]
}

/// Peers reach every address of the simulation but these.
pub fn is_decoy(address: &IpAddr) -> bool {
    address.is_ipv6()
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            clock: Clock::new(seed),
            hosts: BTreeMap::new(),
            stores: Vec::new(),
            first_served: None,
            backups: Vec::new(),
            has_brought_back: false,
            request: None,
            generation: 0,
            state_in_doubt: false,
            may_steer: false,
            endpoint: Endpoint::default(),
            manager_down_until: 0,
            downloads_down_until: 0,
            template_missing_until: 0,
            provision_seconds: 0,
            has_decoys: false,
            news: true,
        }
    }

    pub fn tick(&mut self, membership: &Membership) {
        self.run_machines();
        let manager_runs = self.clock.due(self.manager_down_until);
        let may_tell = manager_runs && membership.is_sure() && !self.is_ahead_of(membership);
        if may_tell {
            self.send_orders(membership);
        }
        let can_download = self.clock.due(self.downloads_down_until);
        let now = self.clock.now;
        for host in self.hosts.values_mut() {
            if host.is_up(now) {
                host.obey(&mut self.stores, can_download, &mut self.clock);
            }
            // The order may have been to reboot.
            if host.is_up(now) {
                host.supervise(&mut self.stores, &mut self.clock);
            }
        }
        for index in 0..self.stores.len() {
            let nodes = self.nodes(index);
            self.stores[index].tick(&nodes, &mut self.clock);
        }
        self.take_writes();
        for host in self.hosts.values_mut() {
            host.replicate(&self.stores, &mut self.clock);
        }
        self.build_seeds();
        self.answer_request();
        if may_tell && self.may_steer {
            self.balance(membership);
        }
        self.send_reports(membership);
    }

    fn nodes(&self, store: usize) -> Vec<Node> {
        self.hosts.values().filter_map(|host| host.node(store, self.clock.now)).collect()
    }

    fn run_machines(&mut self) {
        let (clock, news, has_decoys) = (&mut self.clock, &mut self.news, self.has_decoys);
        *news |= clock.due(self.template_missing_until) && clock.now == self.template_missing_until;
        self.hosts.retain(|_, host| {
            clock.due(host.isolated_until);
            clock.due(host.hidden_until);
            if clock.due(host.off_until)
                && let Some(machine) = host.machine.as_mut().filter(|machine| machine.addresses.is_empty())
            {
                (machine.addresses, machine.provisioned) = (new_address(clock), true);
                if has_decoys {
                    machine.addresses.insert(0, Ipv6Addr::from(clock.rng.u128(..)).into());
                    host.moved = true;
                }
                *news = true;
            }
            let gone = host.terminates_at.is_some_and(|at| clock.due(at));
            *news |= gone;
            !gone
        });
    }

    pub fn can_reach(&self, name: &str, membership: &Membership) -> bool {
        let now = self.clock.now;
        let (Some(host), Some(record)) = (self.hosts.get(name), membership.machines.get(name)) else {
            return false;
        };
        host.is_up(now)
            && host.hidden_until <= now
            && record.role.takes_orders()
            && host.machine.as_ref().is_some_and(|machine| !machine.addresses.is_empty())
    }

    pub fn is_ahead_of(&self, membership: &Membership) -> bool {
        self.hosts.iter().any(|(name, host)| {
            let held = host.agent.held.as_ref();
            held.is_some_and(|held| held.generation > self.generation || membership.is_behind(name, held))
                && self.can_reach(name, membership)
        })
    }

    fn send_orders(&mut self, membership: &Membership) {
        let generation = self.generation + 1;
        let live = membership.machines.iter().filter(|(_, record)| record.role.is_live());
        let peers: BTreeMap<_, _> = live.filter_map(|(name, r)| Some((name.clone(), *r.addresses.first()?))).collect();
        for (name, record) in &membership.machines {
            let reachable = self.can_reach(name, membership);
            let Some(host) = self.hosts.get_mut(name).filter(|_| reachable) else { continue };
            let behind = host.agent.order() != Some(&record.order);
            let is_news =
                host.agent.held.as_ref().is_none_or(|held| held.epoch != membership.epoch || held.peers != peers);
            let arrives = if behind { self.clock.soon() } else { is_news };
            if arrives {
                if behind {
                    host.agent.pending = Some(record.order.clone());
                }
                host.agent.held = Some(Desired {
                    tenant_quota: None,
                    copying: None,
                    generation,
                    peers: peers.clone(),
                    candidates: BTreeMap::new(),
                    credentials: Default::default(),
                    order: record.order.clone(),
                    verify: Vec::new(),
                    epoch: membership.epoch,
                    pins: BTreeMap::new(),
                    backups: None,
                    drill: None,
                    shards: Default::default(),
                    databases: Default::default(),
                    seed_access: Default::default(),
                    call_out: None,
                    downloads: Default::default(),
                });
                self.generation = generation;
            }
            let held = host.machine.iter().flat_map(|machine| &machine.addresses);
            let is_told = held.filter(|at| !is_decoy(at)).any(|at| record.addresses.first() == Some(at));
            if host.moved && is_told && self.clock.soon() {
                (host.moved, host.isolated_until) = (false, host.isolated_until.max(self.clock.now));
            }
        }
    }

    fn balance(&mut self, membership: &Membership) {
        let is_ready = |name: &&String| {
            self.hosts.get(*name).is_some_and(|host| {
                host.serves(&self.stores) && host.disk.is_some_and(|disk| !self.stores[disk.store].is_corrupt())
            })
        };
        let healthy: Vec<&String> = targets(membership).filter(is_ready).collect();
        let current =
            targets(membership).eq(&self.endpoint.registered) && healthy.iter().copied().eq(&self.endpoint.healthy);
        if current || !self.clock.soon() {
            return;
        }
        let behind = targets(membership).find_map(|name| self.hosts.get(name)?.disk);
        self.first_served = self.first_served.or(behind.map(|disk| disk.store));
        self.endpoint.registered = targets(membership).cloned().collect();
        self.endpoint.healthy = healthy.into_iter().cloned().collect();
        self.news = true;
    }

    /// The first of the writes that make a machine.
    pub fn create_remains(&mut self, name: &str, membership: &Membership) {
        let template = membership.machines[name].template.digest.clone();
        self.hosts.entry(name.into()).or_insert_with(|| Host { template, peer_url: peer_url(name), ..Host::default() });
    }

    /// Whether the step changed anything.
    pub fn perform(&mut self, step: &Step, membership: &Membership) -> bool {
        let now = self.clock.now;
        match step {
            Step::CreateMachine(name) => {
                self.create_remains(name, membership);
                let Some(host) = self.hosts.get_mut(name).filter(|host| host.machine.is_none()) else {
                    return false;
                };
                let failure_domain = membership.machines[name].failure_domain.clone();
                host.machine = Some(Machine { failure_domain, ..Machine::default() });
                host.off_until = now + self.provision_seconds + self.clock.rng.u32(1..4);
                true
            }
            Step::DeleteMachine(name) => {
                let Some(host) = self.hosts.get_mut(name).filter(|host| host.terminates_at.is_none()) else {
                    return false;
                };
                host.destroy();
                host.terminates_at = Some(now + self.clock.rng.u32(1..6));
                host.machine.iter_mut().for_each(|machine| machine.deleting = true);
                true
            }
            Step::Etcd { via, members, operation } => {
                self.can_reach(via, membership) && self.ask_etcd(via, members, operation)
            }
        }
    }

    fn ask_etcd(&mut self, via: &str, members: &[Member], operation: &Operation) -> bool {
        let host = &self.hosts[via];
        let Some(disk) = host.disk.filter(|_| host.serves(&self.stores)) else { return false };
        let nodes = self.nodes(disk.store);
        let store = &mut self.stores[disk.store];
        store.members == members && store.perform(disk.member, operation, &nodes, &mut self.clock)
    }
}
