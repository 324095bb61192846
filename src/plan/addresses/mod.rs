//! Which address each machine goes by: one that its peers can reach, kept for as long as it works.
//!
//! Providers report too many addresses, wrong ones, or none. So the machine's own interfaces count
//! as well, and in doubt its peers try them all.

use std::net::IpAddr;

use super::{Intent, Planner, Turn, Wait};
use crate::{
    api::Reason,
    protocol::{Reach, Report},
    state::{MachineState, Role, work::Task},
};

const MAX_CANDIDATES: usize = 16;

impl Intent {
    fn allows(&self, address: IpAddr) -> bool {
        self.cidrs.is_empty() || self.cidrs.iter().any(|cidr| cidr.contains(&address))
    }
}

fn distinct(addresses: impl IntoIterator<Item = IpAddr>) -> Vec<IpAddr> {
    let mut found = Vec::new();
    for address in addresses {
        if !found.contains(&address) {
            found.push(address);
        }
    }
    found
}

impl<'a> Planner<'a> {
    pub(super) fn choose_addresses(&mut self) {
        for (name, record) in self.records(Role::is_live) {
            let pool = self.pool(&name, &record);
            let Some(start) = self.still_held(&name, &record).or_else(|| self.first_choice(&name, &record, &pool))
            else {
                if record.role.is_spare() {
                    self.update(&name, |record| (record.addresses, record.candidates) = Default::default());
                }
                continue;
            };
            let best = self.best(&name, &record, start, &pool);
            if let Some(old) = record.addresses.first().filter(|old| **old != best) {
                self.note(Reason::AddressChanged, format!("machine {name} goes by {best}, in place of {old}"));
            }
            self.assign_address(&name, best);

            let is_unread = self.others(&name).any(|report| report.peers.get(&name) == Some(&false));
            let in_doubt = !record.role.is_voter() || is_unread || !self.intent.allows(best);
            // Without a report the pool is incomplete, and nobody is there to answer.
            let candidates = distinct(pool.into_iter().chain([best]));
            let worth_trying = in_doubt && candidates.len() > 1 && self.report(&name).is_some();
            self.update(&name, |record| record.candidates = if worth_trying { candidates } else { Vec::new() });
        }
    }

    fn reported(&self, name: &str) -> &'a [IpAddr] {
        self.seen.machines.get(name).map_or(&[], |machine| &machine.addresses)
    }

    fn on_interfaces(&self, name: &str) -> &'a [IpAddr] {
        self.report(name).map_or(&[], |report| &report.addresses)
    }

    fn others(&self, name: &str) -> impl Iterator<Item = &'a Report> {
        self.seen.agents.iter().filter(move |(other, _)| *other != name).flat_map(|(_, report)| report)
    }

    /// The addresses that the machine could take, the provider's first.
    fn pool(&self, name: &str, record: &MachineState) -> Vec<IpAddr> {
        let own = self.on_interfaces(name);
        let is_anothers = |address: &IpAddr| {
            !own.is_empty() && !own.contains(address) && self.others(name).any(|r| r.addresses.contains(address))
        };
        let all = self.last_reported(name, record).iter().chain(own).copied();
        distinct(all.filter(|address| self.intent.allows(*address) && !is_anothers(address)).take(MAX_CANDIDATES))
    }

    /// A Machine has no address for a while after a move.
    fn last_reported<'r>(&self, name: &str, record: &'r MachineState) -> &'r [IpAddr]
    where
        'a: 'r,
    {
        match self.reported(name) {
            [] => record.addresses.get(usize::from(record.unreported)..).unwrap_or_default(),
            reported => reported,
        }
    }

    /// The present address, unless neither the provider nor the agent tells of it any more.
    fn still_held(&self, name: &str, record: &MachineState) -> Option<IpAddr> {
        let (address, reported) = (*record.addresses.first()?, self.reported(name));
        let is_held = match self.report(name) {
            Some(report) if !report.addresses.is_empty() && record.unreported => false,
            None if record.unreported => true,
            _ => reported.is_empty(),
        };
        let is_held = is_held || reported.contains(&address) || self.on_interfaces(name).contains(&address);
        (is_held && (!record.role.is_spare() || self.intent.allows(address))).then_some(address)
    }

    fn first_choice(&self, name: &str, record: &MachineState, pool: &[IpAddr]) -> Option<IpAddr> {
        let reported = self.reported(name);
        let seen_at = self.seen.machines.get(name).and_then(|machine| machine.seen_at);
        let of_provider = pool.first().copied().filter(|first| reported.contains(first));
        let of_agent = seen_at.filter(|at| pool.contains(at)).or(pool.first().copied());
        // A member keeps serving outside the filter, and the status says so.
        of_provider.or(of_agent).or(reported.first().copied().filter(|_| !record.role.is_spare()))
    }

    /// Another address than `present` only if it is plainly better.
    fn best(&self, name: &str, record: &MachineState, present: IpAddr, pool: &[IpAddr]) -> IpAddr {
        let (own, is_new) = (self.on_interfaces(name), !record.role.is_voter());
        // One badly connected newcomer must not move the members.
        let counts =
            |role: Role| is_new || role.is_voter() || (self.count(Role::is_voter) == 1 && !own.contains(&present));
        let reports = self.each(counts).filter(|(other, _)| *other != name).filter_map(|(other, _)| self.report(other));
        let reports: Vec<_> = reports.collect();
        if reports.iter().any(|report| report.peers.get(name) == Some(&true)) {
            return present;
        }
        let witnesses: Vec<_> = reports.iter().filter_map(|report| report.reach.get(name)).collect();
        if witnesses.is_empty() {
            let seen_at = self.seen.machines.get(name).and_then(|machine| machine.seen_at);
            let is_better = |at: &IpAddr| is_new && pool.contains(at) && own.contains(at) && !own.contains(&present);
            let is_alone = self.count(Role::is_live) == 1;
            return seen_at.filter(|at| is_alone && is_better(at)).unwrap_or(present);
        }
        let rank = |address: IpAddr| {
            let grades: Vec<Reach> =
                witnesses.iter().map(|reach| reach.get(&address).copied()).collect::<Option<_>>()?;
            // What accepts connections while this machine's etcd is down is another machine.
            if own.contains(&present) && !own.contains(&address) && !grades.contains(&Reach::Confirmed) {
                return None;
            }
            let score: u32 = grades.into_iter().map(|grade| grade as u32).sum();
            Some((score, is_new && score > 0 && own.contains(&address)))
        };
        if rank(present).is_none() {
            return present;
        }
        pool.iter().fold(present, |best, &other| if rank(other) > rank(best) { other } else { best })
    }

    /// The provider's other addresses follow it, for certificates and for endpoints of another family.
    fn assign_address(&mut self, name: &str, address: IpAddr) {
        let Some(record) = self.plan.membership.machines.get(name) else { return };
        let reported = self.last_reported(name, record);
        let all = || [address].into_iter().chain(reported.iter().copied());
        let is_last_of_family = |other: IpAddr| !all().any(|a| a.is_ipv4() == other.is_ipv4() && self.intent.allows(a));
        let addresses = distinct(all().filter(|&a| a == address || self.intent.allows(a) || is_last_of_family(a)));
        let unreported = !reported.contains(&address);
        self.update(name, |record| (record.addresses, record.unreported) = (addresses, unreported));
    }

    /// Brings one healthy voter inside the filter, once every other reaches it there.
    pub(super) fn move_into_filter(&mut self) -> Turn {
        let is_outside = |record: &MachineState| record.addresses.first().is_some_and(|at| !self.intent.allows(*at));
        let Some((name, record)) = self.records(Role::is_voter).into_iter().find(|(_, r)| is_outside(r)) else {
            return Turn::Free;
        };
        if self.defers("new addresses") {
            return Turn::Free;
        }
        let reaches = |other: &String, address: &IpAddr| {
            let grade = self.report(other).and_then(|report| report.reach.get(&name)?.get(address));
            // kine's instances never speak to each other.
            *other == name || self.is_kine() || grade >= Some(&Reach::Accepts)
        };
        let pool = self.pool(&name, &record);
        let reached = pool.iter().find(|address| self.each(Role::is_voter).all(|(other, _)| reaches(other, address)));
        let (wait, turn) = match (reached, self.objection(&name, Task::Restart)) {
            (Some(_), Some(objection)) => (objection, Turn::Taken),
            (Some(&address), None) => {
                self.assign_address(&name, address);
                self.note(Reason::AddressChanged, format!("member {name} goes by {address}, in spec.network.cidrs"));
                (Wait::Readdressing { machine: name }, Turn::Taken)
            }
            (None, _) if pool.is_empty() => {
                (Wait::OutsideFilter { cause: self.outside_filter(&name), machine: name }, Turn::Free)
            }
            (None, _) => {
                let cause = format!("not all other members reach its port 2380 at {}", listed(&pool));
                (Wait::OutsideFilter { machine: name, cause }, Turn::Free)
            }
        };
        self.wait(wait);
        turn
    }

    pub(super) fn outside_filter(&self, name: &str) -> String {
        let all = distinct(self.reported(name).iter().chain(self.on_interfaces(name)).copied());
        match all.is_empty() {
            true => "neither its Machine nor its agent tells of an address".into(),
            false => format!("none of its addresses ({}) is in spec.network.cidrs", listed(&all)),
        }
    }
}

fn listed(addresses: &[IpAddr]) -> String {
    addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests;
