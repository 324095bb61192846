//! What is wrong with the machines themselves, whether or not their members still serve.

use std::collections::BTreeMap;

use crate::{
    api::{Reason, names::condition::MACHINES_HEALTHY},
    controller::{runtime::conditions::Verdict, scope::status::Summary},
    domain::{DATA_DIR, ports},
    link::{Session, Sessions, WRONG_CLOCK},
    state::{Membership, Role},
};

pub fn describe(membership: &Membership, sessions: &Sessions, summary: &mut Summary) {
    // A new machine is expected to be silent for a while, and Progressing tells of it.
    let counts = |role: Role, is_heard| role.is_live() && (is_heard || role.member().is_some());
    let counted =
        sessions.iter().filter(|(name, s)| membership.machines.get(*name).is_some_and(|r| counts(r.role, s.is_ok())));
    summary.put(judge(&counted.collect()));
}

fn judge(sessions: &BTreeMap<&String, &Result<Session, String>>) -> Verdict {
    let heard = || sessions.iter().filter_map(|(name, session)| Some((name, session.as_ref().ok()?)));
    let unheard = || sessions.iter().filter_map(|(name, session)| Some((name, session.as_ref().err()?)));
    let bad = |reason, message| Verdict::new(MACHINES_HEALTHY, false, reason, message);
    if let Some((name, _)) = heard().find(|(_, session)| session.report.disk_full) {
        return bad(Reason::DiskFull, format!("the disk of {DATA_DIR} is full on machine {name}"));
    }
    // A machine that is off is silent too, so only those count whose agents are heard.
    let silent = |session: &Session| {
        let peers =
            session.report.silent_peers.iter().filter(|peer| sessions.get(peer).is_some_and(|session| session.is_ok()));
        peers.cloned().collect::<Vec<_>>()
    };
    let cut_off = heard().map(|(name, session)| (name, silent(session))).max_by_key(|(_, peers)| peers.len());
    if let Some((name, peers)) = cut_off.filter(|(_, peers)| !peers.is_empty()) {
        let (port, peers) = (ports::PEER, peers.join(", "));
        return bad(Reason::PortClosed, format!("machine {name} gets no answer from port {port} of {peers}"));
    }
    let skewed: Vec<_> = heard().filter_map(|(name, session)| Some((name, session.clock_error?))).collect();
    if let Some((name, error)) = skewed.first() {
        let (way, seconds) = (if error.is_negative() { "behind" } else { "ahead of" }, error.as_secs().abs());
        let gap = if seconds < 90 { "about a minute".into() } else { format!("{} min", (seconds + 30) / 60) };
        let mut message = format!("the clock of machine {name} is {gap} {way} the manager's");
        if skewed.len() > 1 && skewed.len() == sessions.len() {
            message += "; all machines differ from it, so the manager's is probably the wrong one";
        }
        return bad(Reason::WrongClock, message);
    }
    if let Some((name, cause)) = unheard().find(|(_, cause)| cause.contains(WRONG_CLOCK)) {
        return bad(Reason::WrongClock, format!("machine {name}: {cause}"));
    }
    match unheard().next() {
        Some((name, cause)) => {
            Verdict::new(MACHINES_HEALTHY, None, Reason::AgentsUnreachable, format!("machine {name}: {cause}"))
        }
        None if sessions.is_empty() => Verdict::new(MACHINES_HEALTHY, None, Reason::NoAgentSeen, ""),
        None => Verdict::new(MACHINES_HEALTHY, true, Reason::Healthy, ""),
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::protocol::Report;

    fn heard(silent: &[&str], minutes: Option<i64>) -> Result<Session, String> {
        let report = Report { silent_peers: silent.iter().map(|peer| (*peer).into()).collect(), ..Report::default() };
        let ((key, requests), clock_error) = (Default::default(), minutes.map(SignedDuration::from_mins));
        Ok(Session { key, address: [192, 0, 2, 1].into(), requests, desired: None, report, clock_error })
    }

    fn said(sessions: [Result<Session, String>; 3]) -> String {
        let verdict = judge(&["a", "b", "c"].map(String::from).iter().zip(&sessions).collect());
        format!("{:?} {}: {}", verdict.status, verdict.reason, verdict.message)
    }

    #[test]
    fn a_closed_port_is_laid_to_the_most_cut_off_machine_and_a_power_cut_is_none() {
        let closed = said([heard(&["b"], None), heard(&["a", "c"], None), heard(&["b"], None)]);
        assert_eq!(closed, "Some(false) PortClosed: machine b gets no answer from port 2380 of a, c");
        let off = said([heard(&["b"], None), Err("silent".into()), heard(&["b"], None)]);
        assert_eq!(off, "None AgentsUnreachable: machine b: silent");
    }

    #[test]
    fn a_wrong_clock_is_the_managers_only_if_all_differ() {
        let one = said([heard(&[], None), heard(&[], Some(-7)), heard(&[], None)]);
        assert_eq!(one, "Some(false) WrongClock: the clock of machine b is 7 min behind the manager's");
        assert!(said([7; 3].map(|minutes| heard(&[], Some(minutes)))).ends_with("probably the wrong one"));
        assert!(said([heard(&[], None), Err(WRONG_CLOCK.into()), heard(&[], None)]).contains("WrongClock: machine b"));
    }
}
