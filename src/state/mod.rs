//! What the state Secret holds: everything that safety needs. This is only data, with no I/O.
//!
//! Users have stored it, so a new field needs a default, and a renamed one keeps its name in JSON.

pub mod admitted;
pub mod agent_update;
pub mod control_plane;
pub mod drills;
pub mod endpoint;
pub mod membership;
pub mod migration;
pub mod recovery;
pub mod shards;
pub mod trust;
pub mod work;

pub use membership::{MachineState, Membership, Role, Template};

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

use self::{
    admitted::Admitted,
    control_plane::{Gate, Handout},
    endpoint::Claim,
    shards::Records,
    trust::Trust,
};
use crate::{domain::Redacted, protocol::Roster};

/// The key in the Secret.
pub const KEY: &str = "state.json";
/// Rises only when an older manager would misread the state.
const FORMAT: u32 = 5;
const FORMAT_WITHOUT_MOVES: u32 = 4;
const FORMAT_WITHOUT_MIGRATION: u32 = 3;
/// Written for as long as no machine is kept, which release 0.1.0 would take for damage.
const FORMAT_WITHOUT_KEPT_MACHINES: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    format: u32,
    token_seed: Redacted,
    /// The newest generation that any agent may have been sent.
    pub generation: u64,
    #[serde(rename = "ledger")]
    pub membership: Membership,
    pub trust: Trust,
    /// The fingerprint of each enrolled machine's key. Having one spends the machine's token.
    pub pins: BTreeMap<String, String>,
    /// Set before any record or balancer is made, and cleared once all of it is gone.
    pub claim: Option<Claim>,
    /// The user's Secret with the cloud's credentials, which a finalizer of ours holds.
    pub held_credentials: Option<String>,
    /// The same for DNS, where that has a Secret of its own.
    pub held_dns_credentials: Option<String>,
    /// Without a balancer, the machine that each published name points at.
    #[serde(default)]
    pub pointers: BTreeMap<String, String>,
    /// What proxies are told.
    #[serde(default)]
    pub roster: Roster,
    /// Which EtcdRestore each name in the membership means.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub admitted: BTreeMap<String, Admitted>,
    /// The machines' cloud role as last read, if a workload's nodes have it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_role: Option<String>,
    /// Whether deletion has taken its last backup, or has found that it cannot.
    #[serde(default)]
    pub last_backup_settled: bool,
    /// Whether deletion has begun on the machines.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dismantling: bool,
    /// Since when deletion has found no member to take it from.
    pub unserved_since: Option<jiff::Timestamp>,
    /// See [`Gate::Opening`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gate_opening: bool,
    /// The client certificates that control-plane machines may hold, oldest first.
    pub handouts: Vec<Handout>,
    /// When each control-plane machine was made. A move resets its Machine's creation time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub consumers_born: BTreeMap<String, jiff::Timestamp>,
    #[serde(default)]
    pub shards: Records,
    #[serde(default, skip_serializing_if = "agent_update::Progress::is_empty")]
    pub updates: agent_update::Progress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drills: Option<drills::Drills>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migration: Option<migration::Migration>,
}

impl State {
    /// Both arguments are random. `request` is the `rotate-ca` annotation, which new CAs have answered.
    pub fn new(instance: String, token_seed: Redacted, request: String) -> Self {
        let trust = Trust { request, ..Trust::default() };
        Self { token_seed, membership: Membership::new(instance), trust, ..Self::default() }
    }

    pub fn to_json(&self) -> String {
        let keeps_machines = self.membership.machines.values().any(|record| record.role == Role::Kept);
        let is_cycling = self.membership.work.as_ref().is_some_and(|work| work.task == work::Task::Cycle);
        let format = match (&self.migration, keeps_machines) {
            _ if self.shards.has_moved() || is_cycling => FORMAT,
            (Some(_), _) => FORMAT_WITHOUT_MOVES,
            (None, true) => FORMAT_WITHOUT_MIGRATION,
            (None, false) => FORMAT_WITHOUT_KEPT_MACHINES,
        };
        serde_json::json!(Self { format, ..self.clone() }).to_string()
    }

    /// Whether its cluster has gone back to stacked etcd.
    pub fn is_left(&self) -> bool {
        self.migration.as_ref().is_some_and(|migration| migration.phase == migration::Phase::Left)
    }

    pub fn gate(&self) -> Gate {
        match (self.handouts.is_empty(), self.gate_opening) {
            (false, _) => Gate::Open,
            (true, true) => Gate::Opening,
            (true, false) => Gate::Shut,
        }
    }

    /// The user's Secrets on which a finalizer of ours may be.
    pub fn held_secrets(&self) -> impl Iterator<Item = &String> {
        let connection =
            self.migration.iter().filter(|_| !self.dismantling).find_map(|migration| match &migration.way {
                migration::Way::FromExternal(name) => Some(name),
                _ => None,
            });
        self.held_credentials.iter().chain(&self.held_dns_credentials).chain(connection)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        // serde's own message can quote the content.
        let damaged = |error: serde_json::Error| {
            format!("{KEY} is damaged at column {}; restore it from a backup", error.column())
        };
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.format {
            ..=FORMAT => serde_json::from_str(text).map_err(damaged),
            format => Err(format!("it has format {format}, which needs a newer release of the provider")),
        }
    }

    pub fn token(&self, machine: &str) -> Redacted {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.token_seed.expose().as_bytes());
        Redacted::new(hex::encode(hmac::sign(&key, machine.as_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_and_damage_is_reported_without_content() {
        assert!(State::parse(r#"{"format":6}"#).unwrap_err().contains("newer release"));
        let damage = State::parse(r#"{"format":1,"generation":"secret"}"#).unwrap_err();
        assert_eq!(damage, "state.json is damaged at column 33; restore it from a backup");
    }
}
