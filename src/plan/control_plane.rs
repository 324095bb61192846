//! When the control plane is given the store, and when it is rolled.
//!
//! A control-plane machine keeps the copy of the client certificate and CAs that it was made with,
//! so only a rollout replaces it. Which copy a machine has follows from when it was made.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Wait;
use crate::{
    api::Reason,
    domain::{sha256_hex, whole_seconds},
    pki::Lifetime,
    state::{
        State,
        control_plane::{Gate, Handout},
        trust::Ca,
    },
};

/// Covers creation times being rounded down, and Cluster API's cache of the Secrets.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);
const ROLLOUT_MARGIN: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug)]
pub struct Seen {
    pub now: Timestamp,
    pub validity: SignedDuration,
    /// Whether the control plane is set up to use this store.
    pub is_wired: bool,
    /// Whether every EtcdShard of the Cluster is in place, as read after the state was.
    pub shards_are_ready: bool,
    /// Of the client certificate that belongs in the control plane's Secrets.
    pub certificate: Lifetime,
    /// Whether they hold it already, with the CAs that the state trusts.
    pub is_in_secrets: bool,
    /// The creation time of each control-plane Machine.
    pub machines: BTreeMap<String, Timestamp>,
    pub roller: Roller,
}

/// Who replaces control-plane machines.
#[derive(Clone, Copy, Debug)]
pub enum Roller {
    User,
    /// With the KubeadmControlPlane's `rollout.after`.
    Kubeadm(Option<Timestamp>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// What holds up a rotation of the CAs.
    pub laggard: Option<String>,
    /// When the first copy expires.
    pub expiry: Option<Timestamp>,
    /// What `rollout.after` is to be set to.
    pub roll_after: Option<Timestamp>,
    pub wait: Option<Wait>,
    pub wake_at: Option<Timestamp>,
}

/// The caller writes the control plane's Secrets only once it has stored a state whose gate is open.
pub fn plan(state: &mut State, seen: &Seen) -> Plan {
    if state.gate() != Gate::Open {
        let may_open = state.membership.published && seen.is_wired && seen.shards_are_ready;
        if may_open && state.gate() == Gate::Opening {
            state.handouts.push(handout(state, seen.certificate, Timestamp::UNIX_EPOCH));
        }
        state.gate_opening = may_open && state.gate() == Gate::Shut;
        // Secrets with the present CAs are about to be written.
        let laggard = (state.gate() == Gate::Open).then(|| "the control plane's Secrets".into());
        return Plan { laggard, ..Plan::default() };
    }
    let current = handout(state, seen.certificate, whole_seconds(seen.now + SETTLING));
    let is_known = |last: &Handout| (last.lifetime, &last.trust) == (current.lifetime, &current.trust);
    if seen.is_in_secrets && !state.handouts.last().is_some_and(is_known) {
        state.handouts.push(current);
    }
    let mut plan = follow_copies(state, seen);
    if !seen.is_in_secrets {
        (plan.laggard, plan.roll_after) = (Some("the control plane's Secrets".into()), None);
    }
    plan
}

/// For a control plane that is given no Secrets of its own: a machine from before this phase of a rotation.
pub fn unrolled(state: &mut State, machines: &BTreeMap<String, Timestamp>) -> Option<String> {
    let rotation = state.trust.rotation.as_ref().filter(|rotation| rotation.next.contains_key(&Ca::Main));
    let rotation = rotation.filter(|_| state.membership.published)?;
    state.consumers_born = births(&state.consumers_born, machines);
    let old = state.consumers_born.iter().find(|(_, born)| **born < rotation.since + SETTLING);
    old.map(|(name, _)| format!("you to replace control-plane machine {name}"))
}

fn handout(state: &State, lifetime: Lifetime, since: Timestamp) -> Handout {
    let trust = serde_json::json!([state.trust.signer(Ca::Main), state.trust.trusted(Ca::Main)]);
    Handout { since, lifetime, trust: sha256_hex(trust.to_string()) }
}

fn held_by(handouts: &[Handout], created: Timestamp) -> usize {
    handouts.iter().rposition(|handout| handout.since <= created).unwrap_or(0)
}

/// When each of `machines` was first known to have been made. A move resets its creation time.
fn births(known: &BTreeMap<String, Timestamp>, machines: &BTreeMap<String, Timestamp>) -> BTreeMap<String, Timestamp> {
    machines.iter().map(|(name, created)| (name.clone(), *known.get(name).unwrap_or(created))).collect()
}

/// KCP replaces the Machines created before this, and one that has moved is younger than its copy.
fn rollout_time(latest: &Handout, newest_due: Timestamp) -> Timestamp {
    latest.since.max(newest_due + SignedDuration::from_secs(1))
}

/// Whether a rollout that the user has planned leaves enough time to finish before a copy expires.
fn is_in_time(planned: Timestamp, expiry: Timestamp, now: Timestamp) -> bool {
    now < planned && expiry.duration_since(planned) >= ROLLOUT_MARGIN
}

/// Asks for a rollout if a machine's copy is due.
fn follow_copies(state: &mut State, seen: &Seen) -> Plan {
    let now = seen.now;
    state.consumers_born = births(&state.consumers_born, &seen.machines);
    let oldest = state.consumers_born.values().copied().min().unwrap_or(now).min(now);
    state.handouts.drain(..held_by(&state.handouts, oldest));
    let Some(latest) = state.handouts.last() else { return Plan::default() };

    let copy = |machine: &String| &state.handouts[held_by(&state.handouts, state.consumers_born[machine])];
    let expiry = seen.machines.keys().map(|machine| copy(machine).lifetime.until).min();
    let behind = seen.machines.keys().find(|machine| copy(machine).trust != latest.trust);
    let mut plan =
        Plan { expiry, laggard: behind.map(|machine| format!("control-plane machine {machine}")), ..Plan::default() };
    let is_due =
        |copy: &Handout| copy != latest && (copy.trust != latest.trust || copy.lifetime.renew_at(seen.validity) <= now);
    let due = seen.machines.iter().filter(|(machine, _)| is_due(copy(machine)));
    let Some((name, &created)) = due.max_by_key(|(_, created)| **created) else { return plan };

    let until = copy(name).lifetime.until;
    let cause = format!("control-plane machine {name} has an old client certificate or CA (valid until {until})");
    match seen.roller {
        Roller::User => {
            let message = format!("{cause}; replace it");
            plan.wait = Some(Wait::Blocked { reason: Reason::ControlPlaneNeedsRollout, message });
        }
        Roller::Kubeadm(Some(planned)) if behind.is_none() && is_in_time(planned, expiry.unwrap_or(until), now) => {
            plan.wake_at = Some(planned);
        }
        Roller::Kubeadm(after) => {
            // Moving `rollout.after` again would restart a rollout.
            let under_way = after.is_some_and(|after| created < after && after <= now);
            let start = rollout_time(latest, created);
            (plan.roll_after, plan.wake_at) = ((!under_way && start <= now).then_some(start), Some(start));
            let message = format!("{cause}, so the control plane is rolled");
            plan.wait = Some(Wait::Underway { reason: Reason::RollingControlPlane, message });
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_machine_that_has_moved_keeps_its_age_and_one_that_is_gone_is_forgotten() {
        let before = births(&BTreeMap::new(), &[("moved".into(), at(10)), ("gone".into(), at(20))].into());
        let after = births(&before, &[("moved".into(), at(500)), ("new".into(), at(600))].into());
        assert_eq!(after, [("moved".into(), at(10)), ("new".into(), at(600))].into());
    }

    #[test]
    fn a_planned_rollout_is_kept_only_if_it_comes_a_week_before_expiry() {
        let day = |number: i64| at(number * 86_400);
        assert_eq!([5, 93, 94].map(|planned| is_in_time(day(planned), day(100), day(10))), [false, true, false]);
    }

    #[test]
    fn a_rollout_reaches_a_machine_that_moved_after_the_new_copy_was_handed_out() {
        let latest =
            Handout { since: at(100), lifetime: Lifetime { from: at(100), until: at(900) }, trust: String::new() };
        assert_eq!(rollout_time(&latest, at(99)), at(100));
        assert_eq!(rollout_time(&latest, at(500)), at(501));
    }
}
