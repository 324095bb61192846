//! What the manager gets to see of the world, and how late.

use std::collections::BTreeMap;

use super::{
    host::Host,
    world::{World, is_decoy},
};
use crate::{
    api::Reason,
    domain::Minor,
    plan::{Observation, recovery::Witness},
    protocol::{BackupReport, EtcdStatus, LogEnd, PROTOCOL, Reach, Report, SeedReport},
    state::Membership,
};

pub const LAG_SECONDS: u32 = 2;
/// How long the last report of a machine that has gone silent is believed.
pub const LINGER_SECONDS: u32 = 7;

impl World {
    pub fn observe(&self, membership: &Membership) -> Observation {
        let dialled = membership.machines.iter().filter(|(name, r)| {
            let machine = self.hosts.get(*name).and_then(|host| host.machine.as_ref());
            r.role.takes_orders()
                && (!r.addresses.is_empty() || machine.is_some_and(|machine| !machine.addresses.is_empty()))
        });
        let agents = dialled.map(|(name, _)| {
            let report = self.hosts.get(name).and_then(|host| host.heard.clone());
            (name.clone(), report.ok_or_else(|| "its agent is unreachable".to_owned()))
        });
        let agents: BTreeMap<_, _> = agents.collect();
        let machines = self.hosts.iter().filter_map(|(name, host)| Some((name.clone(), host.machine.clone()?)));
        let remains = self.hosts.iter().filter(|(_, host)| host.machine.is_none());
        let applied = targets(membership).eq(&self.endpoint.registered);
        Observation {
            now: self.clock.timestamp(),
            machines: machines.collect(),
            remains: remains.map(|(name, _)| name.clone()).collect(),
            witness: self.witness(membership, &agents),
            agents,
            endpoint: if applied { Ok(self.endpoint.clone()) } else { Err("its targets are changing".into()) },
            cannot_provision: (self.clock.now < self.template_missing_until)
                .then(|| (Reason::TemplateNotFound, "the template is missing".into())),
            cannot_bootstrap: None,
        }
    }

    fn witness(&self, membership: &Membership, agents: &BTreeMap<String, Result<Report, String>>) -> Witness {
        if membership.cluster.is_none() || agents.values().flatten().any(|report| report.view().is_some()) {
            return Witness::default();
        }
        let silent = membership
            .machines
            .iter()
            .filter(|(name, record)| record.created && agents.get(*name).is_none_or(Result::is_err));
        let terminated =
            silent.map(|(name, _)| name).filter(|name| self.hosts.get(*name).is_none_or(|host| host.destroyed));
        // The manager may have no route to any consumer.
        Witness {
            asked: true,
            state_in_doubt: self.state_in_doubt,
            terminated: terminated.cloned().collect(),
            ..Witness::default()
        }
    }

    pub fn send_reports(&mut self, membership: &Membership) {
        let fresh: Vec<Option<Report>> = self
            .hosts
            .iter()
            .map(|(name, host)| self.can_reach(name, membership).then(|| self.report(host, membership)))
            .collect();
        let clock = &mut self.clock;
        for (host, fresh) in self.hosts.values_mut().zip(fresh) {
            if host.heard != fresh {
                let since = *host.stale_since.get_or_insert(clock.now);
                let arrives = match fresh {
                    Some(_) => clock.soon() || clock.due(since + LAG_SECONDS),
                    None => clock.due(since + LINGER_SECONDS),
                };
                if !arrives {
                    continue;
                }
                (host.heard, self.news) = (fresh, true);
            }
            host.stale_since = None;
        }
    }

    fn report(&self, host: &Host, membership: &Membership) -> Report {
        let now = self.clock.now;
        let agent = &host.agent;
        let staged = agent.order().and_then(|order| order.staged.as_ref()).map(|release| release.version);
        let others = self.hosts.iter().filter(|(_, other)| other.peer_url != host.peer_url);
        let peers = others.map(|(name, other)| {
            let own = host.disk.filter(|_| host.running.is_some_and(|running| running.answers));
            let serves = other.serves(&self.stores) && own.is_none_or(|disk| other.holds(disk.store));
            (name.clone(), host.is_connected(now) && other.is_connected(now) && serves)
        });
        let in_doubt = membership.machines.iter().filter(|(_, record)| !record.candidates.is_empty());
        let reach = in_doubt.map(|(name, record)| {
            let other = self.hosts.get(name).filter(|other| other.is_up(now) && other.isolated_until <= now);
            let held = other.and_then(|other| other.machine.as_ref()).map_or(&[][..], |machine| &machine.addresses);
            let is_reached = |at| host.isolated_until <= now && held.contains(at) && !is_decoy(at);
            let grades =
                record.candidates.iter().map(|at| (*at, if is_reached(at) { Reach::Confirmed } else { Reach::Silent }));
            (name.clone(), grades.collect())
        });
        let target = self.endpoint.healthy.first().filter(|_| membership.cluster.is_some() && !membership.published);
        let reached = target.and_then(|name| self.hosts.get(name)?.disk);
        Report {
            revision: agent.done.as_ref().map_or(0, |order| order.revision),
            problem: (host.exits > 0).then(|| "etcd keeps exiting".to_owned()),
            staged: staged.filter(|version| agent.releases.contains(version)),
            data: host.data(),
            exits: host.exits,
            free_bytes: if host.disk_is_crowded { 1 << 20 } else { 1 << 40 },
            etcd: self.status(host),
            peers: peers.collect(),
            reach: reach.collect(),
            protocol: if host.agent_is_old { 1 } else { PROTOCOL },
            seed: agent.built.as_ref().map(|built| SeedReport { id: built.seed.id, outcome: built.outcome.clone() }),
            log_end: (host.disk.filter(|_| agent.done.as_ref().is_some_and(|order| order.stopped)))
                .map(|disk| LogEnd { term: 0, index: disk.writes }),
            backups: BackupReport { requests: self.answer().into_iter().collect(), ..BackupReport::default() },

            verified: reached.map(|disk| ("endpoint".to_owned(), Ok(self.stores[disk.store].id))).into_iter().collect(),
            ..Report::default()
        }
    }

    fn status(&self, host: &Host) -> Option<EtcdStatus> {
        let (running, disk) = (host.running.filter(|running| running.answers)?, host.disk?);
        let store = &self.stores[disk.store];
        Some(EtcdStatus {
            cluster: store.id,
            member: disk.member,
            version: running.version,
            storage: disk.format.filter(|_| running.version.minor > Minor(5)),
            db_bytes: disk.bytes,
            db_used_bytes: store.used_bytes.min(disk.bytes),
            view: store.view(disk.member),
        })
    }
}

pub fn targets(membership: &Membership) -> impl Iterator<Item = &String> {
    membership.machines.iter().filter(|(_, record)| record.serving).map(|(name, _)| name)
}
