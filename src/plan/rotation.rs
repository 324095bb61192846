//! Replacing CAs in phases, so that everyone trusts a CA before anyone shows a certificate from it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ca {
    /// Signs consumers' client certificates and members' serving certificates.
    Main,
    /// Signs peer and local admin certificates.
    Peer,
    /// Signs the manager's certificate, and nothing for etcd.
    Control,
}

impl Ca {
    pub const ALL: [Self; 3] = [Self::Main, Self::Peer, Self::Control];

    pub fn name(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Peer => "peer",
            Self::Control => "control",
        }
    }
}

/// CAs by fingerprint. The keys are in the CA Secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trust {
    pub current: BTreeMap<Ca, String>,
    pub rotation: Option<Rotation>,
    /// The last request for a rotation that was taken up.
    pub request: String,
    /// For a shard, its Cluster's CA in place of a main CA of its own.
    pub borrowed: Option<Borrowed>,
}

/// Another's main CA, as far as its rotation has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Borrowed {
    pub signer: String,
    pub trusted: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    pub next: BTreeMap<Ca, String>,
    pub phase: Phase,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    TrustBoth,
    Reissue,
    DropOld,
}

/// Where a rotation stands after [`Trust::advance`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Idle,
    WaitingFor(String),
    PausedUntil(Timestamp),
    Entered(Phase),
    Finished,
}

impl Trust {
    fn next(&self, ca: Ca, from: Phase) -> Option<&String> {
        self.rotation.as_ref().filter(|rotation| rotation.phase >= from)?.next.get(&ca)
    }

    fn borrowed(&self, ca: Ca) -> Option<&Borrowed> {
        self.borrowed.as_ref().filter(|_| ca == Ca::Main)
    }

    /// The CAs that this store makes, keeps and rotates.
    pub fn own(&self) -> Vec<Ca> {
        Ca::ALL.into_iter().filter(|ca| self.borrowed(*ca).is_none()).collect()
    }

    pub fn lent(&self) -> Borrowed {
        let signer = self.signer(Ca::Main).cloned().unwrap_or_default();
        Borrowed { signer, trusted: self.trusted(Ca::Main).into_iter().cloned().collect() }
    }

    pub fn is_rotating(&self, ca: Ca) -> bool {
        self.next(ca, Phase::TrustBoth).is_some()
    }

    pub fn signer(&self, ca: Ca) -> Option<&String> {
        if let Some(borrowed) = self.borrowed(ca) {
            return Some(&borrowed.signer);
        }
        self.next(ca, Phase::Reissue).or(self.current.get(&ca))
    }

    pub fn trusted(&self, ca: Ca) -> Vec<&String> {
        if let Some(borrowed) = self.borrowed(ca) {
            return borrowed.trusted.iter().collect();
        }
        let old = self.current.get(&ca).filter(|_| self.next(ca, Phase::DropOld).is_none());
        old.into_iter().chain(self.next(ca, Phase::TrustBoth)).collect()
    }

    pub fn begin(&mut self, next: BTreeMap<Ca, String>, now: Timestamp) {
        self.rotation = Some(Rotation { next, phase: Phase::TrustBoth, since: now });
    }

    /// `laggard` names a member or control-plane machine that is not in the current phase yet.
    /// `pause` is for consumers that cannot be seen, which only the main CA has.
    pub fn advance(&mut self, laggard: Option<String>, pause: SignedDuration, now: Timestamp) -> Progress {
        let Some(rotation) = &mut self.rotation else { return Progress::Idle };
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
                self.current.append(&mut rotation.next);
                self.rotation = None;
                return Progress::Finished;
            }
        };
        Progress::Entered(rotation.phase)
    }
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
            trust.advance(None, HOUR, NOW);
        }
        let expected = [r#""old" ["old", "new"]"#, r#""new" ["old", "new"]"#, r#""new" ["new"]"#, r#""new" ["new"]"#];
        assert_eq!(phases, expected);
        assert_eq!(trust.rotation, None);
    }

    #[test]
    fn a_phase_waits_for_a_laggard_and_for_unseen_consumers() {
        let mut trust = rotating(Ca::Main);
        let late = NOW + HOUR;
        assert_eq!(trust.advance(Some("m".into()), HOUR, late), Progress::WaitingFor("m".into()));
        assert_eq!(trust.advance(None, HOUR, NOW), Progress::PausedUntil(late));
        assert_eq!(trust.advance(None, HOUR, late), Progress::Entered(Phase::Reissue));
    }
}
