//! Catching up with agents that know more than the membership: after the management cluster was restored
//! from a stale copy, or the store was recovered by hand.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{Observation, Planner, Turn, Wait};
use crate::{
    api::Reason,
    domain::{peer_url, sha256_hex},
    protocol::{Desired, Member, Order},
    state::{MachineState, Membership, Role, State, Template, membership::Takeover, migration::Phase},
};

/// Skips the machine names and permit IDs that the lost part of the history has used.
const COUNTER_JUMP: u64 = 1_000_000;

/// The documents that agents hold, by machine.
pub type Held<'a> = Vec<(&'a str, &'a Desired)>;

/// Brings `state` up to what the agents hold, and returns whether it was behind. `cas` are its bundles, in the
/// order of [`Ca::ALL`](crate::state::trust::Ca::ALL). The error says why it cannot be brought up.
pub fn catch_up(
    state: &mut State,
    held: Held<'_>,
    cas: &[String; 3],
    template: &Template,
    now: Timestamp,
) -> Result<bool, String> {
    for (name, Desired { credentials: theirs, .. }) in
        held.iter().filter(|(_, held)| held.generation > state.generation)
    {
        if [&theirs.main_cas, &theirs.peer_cas, &theirs.control_cas] != cas.each_ref() {
            return Err(format!(
                "machine {name} trusts other CAs than the state Secret knows of, so nothing is changed; restore the newest state and CA Secrets"
            ));
        }
    }
    catch_up_with_migration(state, &held)?;
    let ahead = state.membership.catch_up(state.generation, held, template, now);
    for (_, held) in &ahead {
        if held.generation > state.generation {
            state.shards.catch_up(&held.shards);
        }
        state.generation = state.generation.max(held.generation);
        for (machine, pin) in &held.pins {
            state.pins.entry(machine.clone()).or_insert(pin.clone());
        }
    }
    Ok(!ahead.is_empty())
}

/// An old record of a migration could give up a copy that has since become the cluster's store.
fn catch_up_with_migration(state: &mut State, held: &Held<'_>) -> Result<(), String> {
    let ahead = || held.iter().filter(|(_, held)| held.generation > state.generation);
    let Some((name, _)) = ahead().next() else { return Ok(()) };
    // The agents of a copy have an order for as long as it has not taken over.
    let (has_ended, is_under_way) =
        (ahead().any(|(_, held)| held.copying.is_none()), ahead().any(|(_, held)| held.copying.is_some()));
    match state.migration.as_mut().filter(|migration| !migration.has_switched()) {
        None if !is_under_way => {}
        Some(migration) if migration.is_copy() && has_ended => migration.phase = Phase::Replacing,
        _ => {
            return Err(format!(
                "machine {name} knows more of a migration than the state Secret does, so nothing is changed; restore the newest copy of the Secret"
            ));
        }
    }
    Ok(())
}

impl Membership {
    /// Takes over from every agent that is ahead of `generation` or of this membership, and returns their documents.
    pub fn catch_up<'a>(
        &mut self,
        generation: u64,
        mut held: Held<'a>,
        template: &Template,
        now: Timestamp,
    ) -> Held<'a> {
        held.sort_by_key(|(_, document)| Reverse(document.epoch));
        held.retain(|(machine, document)| {
            let is_ahead = document.generation > generation || self.is_behind(machine, document);
            if is_ahead {
                self.take_over(machine, document, template, now);
            }
            is_ahead
        });
        held
    }

    /// A sign of a stale membership that no agent in reach has put right. `staying` are the Machines
    /// that are not being deleted.
    pub fn staleness<'a>(&self, is_in_use: bool, mut staying: impl Iterator<Item = &'a String>) -> Option<String> {
        if self.cluster.is_none() && self.takeover.sources.is_empty() && is_in_use {
            return Some(
                "the state Secret is from before this store existed, so nothing is changed; restore its newest copy"
                    .into(),
            );
        }
        // A Machine that nobody knows may hold the only live data, so only its user may let it go.
        let name = staying.find(|name| !self.machines.contains_key(*name))?;
        Some(format!(
            "neither the state Secret nor any agent in reach knows Machine {name}, so nothing is changed; restore the newest copy of the Secret, or delete that Machine if it is no member"
        ))
    }

    /// Whether agents and proxies may be told what this membership says.
    pub fn is_sure(&self) -> bool {
        self.takeover.sources.is_empty()
    }

    /// Whether a published endpoint may be made to match this membership. Until the store has been seen to
    /// serve, it may be an old copy whose machines have been replaced.
    pub fn may_steer(&self, seen: &Observation) -> bool {
        let is_recovering = self.recovery.is_some() && seen.agents.values().any(Result::is_ok);
        self.is_sure() && (!self.published || is_recovering || !seen.witness.state_in_doubt)
    }

    /// Whether `machine` has carried out decisions that this membership does not know of.
    pub fn is_behind(&self, machine: &str, held: &Desired) -> bool {
        let revision = self.machines.get(machine).map_or(0, |record| record.order.revision);
        held.epoch > self.epoch || held.order.revision > revision
    }

    /// Takes the agent's word for its order, and for which machines there are.
    pub fn take_over(&mut self, machine: &str, held: &Desired, template: &Template, now: Timestamp) {
        let Some(record) = self.machines.get_mut(machine) else { return };
        if held.epoch < self.epoch {
            record.order.revision = record.order.revision.max(held.order.revision + 1);
            return;
        }
        record.order = Order { stopped: false, seed: None, ..held.order.clone() };
        record.order.revision += u64::from(record.order != held.order);
        if held.epoch > self.epoch {
            self.takeover.sources.clear();
        }
        self.takeover.sources.insert(machine.to_owned());
        (self.epoch, self.peer_cn) = (held.epoch, Some(held.order.process.peer_cn.clone()));
        self.counter = self.counter.max(held.order.permit.as_ref().map_or(0, |permit| permit.id)) + COUNTER_JUMP;
        (self.work, self.recovery, self.leaderless_since, self.seen_index) = (None, None, None, 0);
        for (peer, address) in &held.peers {
            // At revision 0, this order gives way to whichever that machine's agent holds.
            let order = Order { revision: 0, ..Order::first(held.order.process.clone()) };
            let found = MachineState {
                created: true,
                unreported: true,
                addresses: vec![*address],
                ..MachineState::new(template.clone(), order, now)
            };
            self.machines.entry(peer.clone()).or_insert(found);
        }
    }
}

impl Planner<'_> {
    /// Sets roles from etcd's own member list, whatever the membership believed.
    pub(super) fn finish_takeover(&mut self) -> Turn {
        let sources = self.plan.membership.takeover.sources.clone();
        if sources.is_empty() {
            return Turn::Free;
        }
        let serving = |name: &String| {
            let etcd = self.report(name)?.etcd.as_ref()?;
            Some((etcd.cluster, etcd.view.as_ref()?))
        };
        let Some((cluster, view)) = sources.iter().filter_map(serving).max_by_key(|(_, view)| view.index) else {
            let message = "the agents know more than the state Secret, and none of them has quorum, so nothing is changed; \
                bring the store back by hand";
            self.wait(Wait::Blocked { reason: Reason::StateStale, message: message.into() });
            return Turn::Taken;
        };
        if let Some(rival) = self.seen.agents.keys().find(|name| serving(name).is_some_and(|(id, _)| id != cluster)) {
            let message = format!(
                "machine {rival} still serves an older epoch of the store, so nothing is changed; stop etcd and the agent there"
            );
            self.wait(Wait::Blocked { reason: Reason::TwoStores, message });
            return Turn::Taken;
        }
        let is_new_epoch = self.plan.membership.cluster.is_some_and(|old| old != cluster);
        for (name, record) in self.records(|_| true) {
            if let Some(member) = view.members.iter().find(|member| member.peer_url == peer_url(&name)) {
                self.take_role(&name, member);
            } else if is_new_epoch && record.role.is_voter() && self.report(&name).is_none() {
                self.keep_disk(&name);
            }
        }
        let mut running = sources.iter().filter_map(|name| self.plan.membership.machines.get(name));
        let voters = view.members.iter().filter(|member| !member.learner).count();
        let disagrees = voters > self.intent.replicas
            || running.any(|record| record.role.is_voter() && !self.intent.is_met_by(&record.order.process));
        self.plan.membership.cluster = Some(cluster);
        self.plan.membership.takeover =
            Takeover { doubted_spec: disagrees.then(|| self.spec_digest()), ..Takeover::default() };
        self.warn(
            Reason::TookOver,
            format!("the state Secret was behind the agents; took over store {cluster} as they report it"),
        );
        Turn::Free
    }

    pub(super) fn take_role(&mut self, name: &str, member: &Member) {
        let (role, now) =
            (if member.learner { Role::Learner(member.id) } else { Role::Voter(member.id) }, self.seen.now);
        self.update(name, |record| {
            (record.role, record.since, record.failing_since) = (role, now, None);
            record.serving &= !member.learner;
        });
    }

    fn spec_digest(&self) -> String {
        sha256_hex(serde_json::json!([self.intent.replicas, self.intent.process, self.intent.retry]).to_string())
    }

    /// A stale spec must not shrink or downgrade the store until someone has looked at it.
    pub(super) fn doubt_spec(&mut self) -> Turn {
        let digest = self.plan.membership.takeover.doubted_spec.as_ref().map(|_| self.spec_digest());
        self.plan.membership.takeover.doubted_spec.take_if(|doubted| Some(&*doubted) != digest.as_ref());
        if self.plan.membership.takeover.doubted_spec.is_none() {
            return Turn::Free;
        }
        let message = "the spec's replicas, version or settings differ from what runs, and may be as stale as the state Secret was; \
            correct the spec, or give the annotation etcd.cluster.x-k8s.io/retry a new value to apply it";
        self.wait(Wait::Blocked { reason: Reason::TookOver, message: message.into() });
        Turn::Taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        protocol::Copying,
        state::migration::{Migration, Way},
    };

    fn caught_up(way: Option<Way>, generation: u64, has_order: bool) -> Result<Option<Phase>, String> {
        let mut state = State::default();
        state.migration =
            way.map(|way| Migration::new(way, String::new(), Vec::new(), String::new(), Timestamp::UNIX_EPOCH));
        let order = serde_json::json!({"key": "", "fence": "1", "staleFences": [], "prefix": "", "urls": [], "isLeaving": false});
        let copying = has_order.then(|| Box::new(serde_json::from_value::<Copying>(order).unwrap()));
        let held = Desired {
            tenant_quota: None,
            generation,
            copying,
            ..serde_json::from_str(include_str!("../stored_formats/desired.json")).unwrap()
        };
        catch_up_with_migration(&mut state, &vec![("m", &held)])
            .map(|()| state.migration.map(|migration| migration.phase))
    }

    #[test]
    fn an_old_record_of_a_migration_never_decides_about_a_copy() {
        assert_eq!(caught_up(Some(Way::FromStacked), 0, true), Ok(Some(Phase::Copying)));
        assert_eq!(caught_up(Some(Way::FromStacked), 1, false), Ok(Some(Phase::Replacing)));
        assert_eq!(caught_up(None, 1, false), Ok(None));
        for (way, has_order) in [(Some(Way::FromStacked), true), (Some(Way::ToStacked), false), (None, true)] {
            assert!(caught_up(way, 1, has_order).unwrap_err().contains("knows more of a migration"));
        }
    }
}
