//! Which CAs sign, and which are trusted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::sha256_hex;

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

    /// Changes whenever etcd must be restarted, since it reads its CAs only as it starts.
    pub fn digest(&self) -> String {
        sha256_hex(serde_json::json!([Ca::Main, Ca::Peer].map(|ca| self.trusted(ca))).to_string())
    }

    pub fn begin(&mut self, next: BTreeMap<Ca, String>, now: Timestamp) {
        self.rotation = Some(Rotation { next, phase: Phase::TrustBoth, since: now });
    }
}
