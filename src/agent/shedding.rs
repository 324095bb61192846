//! Sending clients away from a member that cannot serve them.
//!
//! An API server keeps using a connection for 40 s after its last answer, and neither DNS nor a Service closes one.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::{Instant, timeout};

use super::{Agent, sockets, systemd};
use crate::domain::ports;

const INTERVAL: Duration = Duration::from_millis(250);
/// On top of the read that timed out, for an election with a split vote.
const ELECTION_PATIENCE: Duration = Duration::from_millis(1500);
/// The same, until the peers have been asked since the stall began.
const PEER_PATIENCE: Duration = Duration::from_millis(4500);
/// Whatever its settings, etcd writes to each peer every 1.7 s.
const SILENCE: Duration = Duration::from_secs(3);
/// Rules lapse, so that etcd never depends on the agent to lift one. By then clients have given up by themselves.
const LAPSE: Duration = Duration::from_secs(60);
const RENEWAL: Duration = Duration::from_secs(15);

/// What the last read from this machine's member has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pulse {
    /// It failed at once, so clients do not wait either.
    #[default]
    Refuses,
    Serves {
        is_only_voter: bool,
    },
    Stalls {
        since: Instant,
        is_leaderless: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rules {
    None,
    /// The kernel resets clients while etcd writes to no peer, which works even if the agent is frozen too.
    Watch,
    Refuse,
}

/// `None` leaves the rules that are `held` to lapse.
fn choose(held: Rules, pulse: Pulse, peer_serves: bool) -> Option<Rules> {
    match pulse {
        Pulse::Refuses | Pulse::Serves { is_only_voter: true } => Some(Rules::None),
        Pulse::Serves { .. } => Some(Rules::Watch),
        Pulse::Stalls { .. } if held == Rules::None => None,
        Pulse::Stalls { since, is_leaderless: true } => (since.elapsed() >= ELECTION_PATIENCE).then_some(Rules::Refuse),
        // If all are slow, clients are better off where they are.
        Pulse::Stalls { since, .. } => (peer_serves && since.elapsed() >= PEER_PATIENCE).then_some(Rules::Refuse),
    }
}

pub async fn keep_shedding(agent: Arc<Agent>) {
    let (mut pulses, mut held) = (agent.pulse.subscribe(), Rules::None);
    // An earlier agent may have left rules, so the first choice is written whatever it is.
    let (mut written, mut has_failed) = (None::<Instant>, false);
    loop {
        let (pulse, peer_serves) = (*pulses.borrow_and_update(), agent.report.borrow().finds_a_peer_serving());
        // Requests that wait for a planned defragmentation are answered after it.
        let is_spared = agent.is_defragmenting.load(Ordering::Relaxed);
        let wanted = if is_spared { Some(Rules::None) } else { choose(held, pulse, peer_serves) };
        let is_old = |at: Instant| (held != Rules::None || has_failed) && at.elapsed() > RENEWAL;
        if let Some(rules) = wanted.filter(|rules| *rules != held || written.is_none_or(is_old)) {
            let failure = systemd::run("nft", &[&script(rules)]).await.err();
            if let Some(error) = failure.as_ref().filter(|_| !has_failed) {
                tracing::warn!(%error, "clients of a frozen member will wait for their own timeouts");
            }
            if rules == Rules::Refuse {
                tracing::warn!("the member does not serve, so its clients are sent away");
                sockets::reset(&format!("sport = :{} and not dst 127.0.0.1 and not dst [::1]", ports::CLIENT)).await;
            }
            (held, written, has_failed) = (rules, Some(Instant::now()), failure.is_some());
        }
        let _ = timeout(INTERVAL, pulses.changed()).await;
    }
}

/// One transaction, which replaces a table of our own. Loopback is never refused.
fn script(rules: Rules) -> String {
    const TABLE: &str = "table inet capi-etcd";
    let (client, peer, lapse, silence) = (ports::CLIENT, ports::PEER, LAPSE.as_secs(), SILENCE.as_secs());
    let beat = |side| format!("tcp {side} {peer} tcp flags & psh == psh update @alive {{ meta l4proto }}; ");
    let (alive, beats) = match rules {
        Rules::None => return format!("add {TABLE}; delete {TABLE}"),
        Rules::Watch => ("elements = { tcp };", ["sport", "dport"].map(beat).concat()),
        Rules::Refuse => ("", String::new()),
    };
    format!(
        "add {TABLE}; delete {TABLE}; {TABLE} {{ \
        set watched {{ type inet_service; flags timeout; timeout {lapse}s; elements = {{ {client} }}; }}; \
        set alive {{ type inet_proto; size 8; flags dynamic, timeout; timeout {silence}s; {alive} }}; \
        chain peers {{ type filter hook output priority 0; {beats} }}; \
        chain clients {{ type filter hook input priority 0; \
        tcp dport @watched iif != lo meta l4proto != @alive reject with tcp reset; }}; }}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stalled(ago: Duration, is_leaderless: bool) -> Pulse {
        Pulse::Stalls { since: Instant::now() - ago, is_leaderless }
    }

    #[test]
    fn only_a_member_that_serves_beside_others_is_watched() {
        for held in [Rules::None, Rules::Watch, Rules::Refuse] {
            assert_eq!(choose(held, Pulse::Serves { is_only_voter: false }, false), Some(Rules::Watch));
            assert_eq!(choose(held, Pulse::Serves { is_only_voter: true }, true), Some(Rules::None));
            assert_eq!(choose(held, Pulse::Refuses, true), Some(Rules::None));
        }
    }

    #[test]
    fn clients_are_refused_while_the_member_is_cut_off_or_another_serves_and_not_if_all_are_slow() {
        for held in [Rules::Watch, Rules::Refuse] {
            assert_eq!(choose(held, stalled(ELECTION_PATIENCE, true), false), Some(Rules::Refuse));
            assert_eq!(choose(held, stalled(PEER_PATIENCE, false), true), Some(Rules::Refuse));
            assert_eq!(choose(held, stalled(PEER_PATIENCE, false), false), None);
        }
    }

    #[test]
    fn no_connection_is_lost_to_a_long_election_or_old_news_of_a_peer_or_a_slow_start() {
        assert_eq!(choose(Rules::Watch, stalled(Duration::ZERO, true), true), None);
        assert_eq!(choose(Rules::Watch, stalled(ELECTION_PATIENCE, false), true), None);
        assert_eq!(choose(Rules::None, stalled(PEER_PATIENCE, true), true), None);
    }
}
