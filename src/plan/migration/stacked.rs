//! The members of a stacked target. It grows from the landing by one member for each control-plane machine.

use super::{Consumer, Planner};
use crate::{
    domain::{ports, url_at},
    protocol::{Member, Operation},
};

fn peer_url(machine: &Consumer) -> Option<String> {
    Some(url_at(machine.address?, ports::PEER))
}

impl<'a> Planner<'a> {
    fn members(&self) -> &'a [(Member, String)] {
        self.copy().map_or(&[], |copy| &copy.members)
    }

    fn member_of(&self, machine: &Consumer) -> Option<&'a (Member, String)> {
        self.members().iter().find(|(member, _)| Some(&member.peer_url) == peer_url(machine).as_ref())
    }

    /// Those that were made for this very copy, and have joined the cluster.
    fn joiners(&self) -> impl Iterator<Item = &'a Consumer> {
        self.seen
            .machines
            .values()
            .filter(|machine| machine.is_bridged && machine.node.is_some() && !machine.is_deleting)
    }

    pub(super) fn next_operation(&mut self) -> Option<Operation> {
        let members = Some(self.members()).filter(|members| !members.is_empty())?;
        // etcd would add no member while that one is down.
        let is_live = |name: &String| self.membership.machines.get(name).is_some_and(|record| record.role.is_live());
        self.migration.landing.take_if(|(host, _)| !is_live(host));
        let landing_url = self.migration.landing.as_ref().map(|(_, address)| url_at(*address, ports::LANDING_PEER));
        let landing = members.iter().find(|(member, _)| Some(&member.peer_url) == landing_url.as_ref());
        if landing.is_none() {
            self.migration.landing = None;
        }
        let wanted: Vec<_> = self.joiners().filter_map(peer_url).chain(landing_url).collect();
        if let Some((stray, _)) = members.iter().find(|(member, _)| !wanted.contains(&member.peer_url)) {
            return Some(Operation::Remove { member: stray.id });
        }
        if let Some((learner, name)) = members.iter().find(|(member, _)| member.learner) {
            return (!name.is_empty()).then_some(Operation::Promote { member: learner.id });
        }
        if let Some(machine) = self.joiners().find(|machine| self.member_of(machine).is_none()) {
            return peer_url(machine).map(|peer_url| Operation::AddLearner { peer_url });
        }
        let is_complete = self.awaited_machines(|machine| machine.is_bridged).is_none();
        landing.filter(|_| is_complete).map(|(member, _)| Operation::Remove { member: member.id })
    }

    /// Until the members are exactly those that a stacked KubeadmControlPlane expects. It would remove any other.
    pub(super) fn awaited_members(&self) -> Option<String> {
        if !self.migration.way.is_leaving() {
            return None;
        }
        let lacking = self.seen.machines.iter().find_map(|(name, machine)| match self.member_of(machine) {
            Some((member, named)) if !member.learner && Some(named) == machine.node.as_ref() => None,
            Some((member, named)) if !member.learner => {
                Some(format!("the member on machine {name} is called {named:?}, and its Node is not"))
            }
            _ => Some(format!(
                "machine {name} is joining the stacked etcd; it needs port {} of the etcd machines, and `journalctl -u capi-etcd-join` there says more",
                ports::LANDING_PEER
            )),
        });
        lacking.or((self.members().len() != self.seen.machines.len())
            .then(|| "the landing is leaving the stacked etcd".into()))
    }
}
