//! Replacing CAs in phases, so that everyone trusts a CA before anyone shows a certificate from it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Window;
use crate::state::{
    Membership, State,
    trust::{Ca, Phase, Trust},
};

#[derive(Clone, Debug)]
pub struct Seen {
    pub now: Timestamp,
    /// The value of the annotation that asks for a rotation.
    pub request: String,
    /// For consumers that cannot be seen, which only the main CA has.
    pub pause: SignedDuration,
    /// When each CA that the provider makes is due.
    pub renew_at: BTreeMap<Ca, Timestamp>,
    /// The fingerprint of the main CA that the user provides, if it can be used.
    pub users_ca: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Idle,
    /// The caller makes these CAs and calls [`Trust::begin`]. Their keys are stored before the state.
    Due(Vec<Ca>),
    WaitingFor(String),
    PausedUntil(Timestamp),
    Entered(Phase),
    Finished,
}

/// When a CA that would be due at `due` is rotated. It waits for the window with half of the time that it has left.
pub fn due_in(window: &Window, due: Timestamp, expiry: Timestamp) -> Timestamp {
    if window.is_closed() { due + expiry.duration_since(due) / 2 } else { due }
}

/// `laggard` names whoever has not caught up with `state`.
pub fn decide(state: &mut State, seen: &Seen, laggard: Option<String>) -> Progress {
    let trust = &mut state.trust;
    if trust.rotation.is_some() {
        let pause = if state.membership.published { seen.pause } else { SignedDuration::ZERO };
        return advance(trust, laggard, pause, seen.now);
    }
    let is_requested = !seen.request.is_empty() && seen.request != trust.request;
    trust.request.clone_from(&seen.request);
    let is_due = |ca: &Ca| match seen.renew_at.get(ca) {
        Some(renew_at) => is_requested || *renew_at <= seen.now,
        None => seen.users_ca.as_ref().is_some_and(|users| Some(users) != trust.signer(*ca)),
    };
    let due: Vec<_> = trust.own().into_iter().filter(is_due).collect();
    if due.is_empty() { Progress::Idle } else { Progress::Due(due) }
}

/// A machine that does not yet run with the certificates and trust of the state. `has_applied` is
/// whether its agent has carried out the newest document.
pub fn lagging_member(membership: &Membership, trust: &Trust, has_applied: impl Fn(&str) -> bool) -> Option<String> {
    let digest = trust.digest();
    let mut live = membership.machines.iter().filter(|(_, record)| record.role.is_live());
    let behind = live.find(|(name, record)| {
        let at_work = membership.work.as_ref().is_some_and(|work| work.machine == **name);
        !has_applied(name) || at_work || record.order.process.trust != digest
    });
    behind.map(|(name, _)| format!("machine {name}"))
}

fn advance(trust: &mut Trust, laggard: Option<String>, pause: SignedDuration, now: Timestamp) -> Progress {
    let Some(rotation) = &mut trust.rotation else { return Progress::Idle };
    if let Some(laggard) = laggard {
        return Progress::WaitingFor(laggard);
    }
    let until = rotation.since.saturating_add(pause).unwrap_or(Timestamp::MAX);
    if rotation.next.contains_key(&Ca::Main) && rotation.phase != Phase::DropOld && now < until {
        return Progress::PausedUntil(until);
    }
    rotation.since = now;
    rotation.phase = match rotation.phase {
        Phase::TrustBoth => Phase::Reissue,
        Phase::Reissue => Phase::DropOld,
        Phase::DropOld => {
            trust.current.append(&mut rotation.next);
            trust.rotation = None;
            return Progress::Finished;
        }
    };
    Progress::Entered(rotation.phase)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const HOUR: SignedDuration = SignedDuration::from_hours(1);

    fn rotating(ca: Ca) -> Trust {
        let current = Ca::ALL.map(|ca| (ca, "old".to_owned())).into();
        let mut trust = Trust { current, ..Trust::default() };
        trust.begin([(ca, "new".to_owned())].into(), NOW);
        trust
    }

    #[test]
    fn a_ca_is_trusted_before_it_signs_and_after_it_has_stopped() {
        let mut trust = rotating(Ca::Peer);
        let mut phases = Vec::new();
        for _ in 0..4 {
            phases.push(format!("{:?} {:?}", trust.signer(Ca::Peer).unwrap(), trust.trusted(Ca::Peer)));
            assert_eq!(trust.trusted(Ca::Main), ["old"]);
            advance(&mut trust, None, HOUR, NOW);
        }
        let expected = [r#""old" ["old", "new"]"#, r#""new" ["old", "new"]"#, r#""new" ["new"]"#, r#""new" ["new"]"#];
        assert_eq!(phases, expected);
        assert_eq!(trust.rotation, None);
    }

    #[test]
    fn a_phase_waits_for_a_laggard_and_for_unseen_consumers() {
        let mut trust = rotating(Ca::Main);
        let late = NOW + HOUR;
        assert_eq!(advance(&mut trust, Some("m".into()), HOUR, late), Progress::WaitingFor("m".into()));
        assert_eq!(advance(&mut trust, None, HOUR, NOW), Progress::PausedUntil(late));
        assert_eq!(advance(&mut trust, None, HOUR, late), Progress::Entered(Phase::Reissue));
    }

    #[test]
    fn a_request_is_taken_up_once_and_spares_the_users_ca_which_goes_only_when_it_is_replaced() {
        let mut state = State::default();
        state.trust.current = Ca::ALL.map(|ca| (ca, "old".to_owned())).into();
        let renew_at = [(Ca::Peer, NOW + HOUR), (Ca::Control, NOW + HOUR * 2)].into();
        let seen = Seen { now: NOW, request: "1".into(), pause: HOUR, renew_at, users_ca: Some("old".into()) };
        let mut due = |seen: Seen| decide(&mut state, &seen, None);
        assert_eq!(due(seen.clone()), Progress::Due(vec![Ca::Peer, Ca::Control]));
        assert_eq!(due(seen.clone()), Progress::Idle);
        assert_eq!(due(Seen { now: NOW + HOUR, ..seen.clone() }), Progress::Due(vec![Ca::Peer]));
        assert_eq!(due(Seen { users_ca: None, ..seen.clone() }), Progress::Idle);
        assert_eq!(due(Seen { users_ca: Some("new".into()), ..seen }), Progress::Due(vec![Ca::Main]));
    }
}
