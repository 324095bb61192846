//! The state Secret: everything that safety needs, stored before it is acted on.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use super::{
    consumers::Handout,
    error::{Error, halted},
    scope::Scope,
    secrets::{self, Kind, Secrets},
    shards::Records,
};
use crate::{
    api::{
        AwsIdentityRef, Reason,
        names::{annotation, secret},
    },
    domain::Redacted,
    pki,
    plan::{
        Ledger, Role,
        rotation::{Ca, Trust},
    },
    protocol::Roster,
};

const KEY: &str = "state.json";
/// Rises only when an older manager would misread the state. A new field needs just a default.
const FORMAT: u32 = 3;
/// Written for as long as no machine is kept, which an older manager would take for damage.
const FORMAT_WITH_SHARDS: u32 = 2;
/// Written for as long as a manager that knows no shards would do no harm with the state.
const FORMAT_WITHOUT_SHARDS: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    format: u32,
    token_seed: Redacted,
    /// The newest generation that any agent may have been sent.
    pub generation: u64,
    pub ledger: Ledger,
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
    /// Which EtcdRestore each name in the ledger means.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub admitted: BTreeMap<String, super::requests::Admitted>,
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
    /// The client certificates that control-plane machines may hold, oldest first.
    pub handouts: Vec<Handout>,
    /// When each control-plane machine was made. A move resets its Machine's creation time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub consumers_born: BTreeMap<String, jiff::Timestamp>,
    #[serde(default)]
    pub shards: Records,
    #[serde(default, skip_serializing_if = "super::updates::Progress::is_empty")]
    pub updates: super::updates::Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// Empty without an NLB.
    pub region: String,
    /// Empty without Route 53.
    pub hosted_zone_id: String,
    /// The AWSCluster's identity, which removal needs even if the AWSCluster is gone.
    pub cluster_identity: Option<AwsIdentityRef>,
    /// False for an endpoint that was made as the manager, which therefore keeps acting for it.
    #[serde(default)]
    pub follows_cluster: bool,
}

fn random_hex<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).or(Err(pki::Error::from(rcgen::Error::RingUnspecified)))?;
    Ok(hex::encode(bytes))
}

impl State {
    pub async fn load(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<Option<Self>, Error> {
        secrets.get(&secret::state(&scope.name)).await?.map(Self::open).transpose()
    }

    /// That of another EtcdCluster than the one being reconciled.
    pub async fn read(client: &Client, namespace: &str, etcd_cluster: &str) -> Result<Option<Self>, Error> {
        let found = Api::namespaced(client.clone(), namespace).get_opt(&secret::state(etcd_cluster)).await?;
        found.as_ref().map(Self::open).transpose()
    }

    fn open(secret: &Secret) -> Result<Self, Error> {
        Self::parse(secrets::text(secret, KEY).unwrap_or_default()).map_err(|cause| {
            halted(
                Reason::StateLost,
                format!("Secret {} cannot be used, so nothing is changed: {cause}", secret.name_any()),
            )
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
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

    /// The state is the first thing that is made, so anything else of ours shows that it was lost.
    pub async fn create(scope: &Scope<'_>, secrets: &mut Secrets<'_>, has_machines: bool) -> Result<Self, Error> {
        let mut has_lived = has_machines || !scope.annotation(annotation::IN_USE).is_empty();
        let published = [secret::connection(&scope.name), secret::control_plane_client(&scope.etcd.spec.cluster_name)];
        for name in Ca::ALL.map(|ca| secret::authority(&scope.name, ca.name())).iter().chain(&published) {
            has_lived |= secrets.get(name).await?.is_some_and(|secret| scope.is_ours(secret));
        }
        if has_lived {
            let name = secret::state(&scope.name);
            return Err(halted(
                Reason::StateLost,
                format!(
                    "Secret {name} is missing although this store has existed, so nothing is changed or created; restore the Secret from a backup"
                ),
            ));
        }
        let state = Self {
            format: FORMAT_WITHOUT_SHARDS,
            token_seed: Redacted::new(random_hex::<32>()?),
            generation: 0,
            ledger: Ledger::new(random_hex::<16>()?),
            trust: Trust { request: scope.annotation(annotation::ROTATE_CA), ..Trust::default() },
            pins: BTreeMap::new(),
            claim: None,
            last_backup_settled: false,
            dismantling: false,
            shared_role: None,
            unserved_since: None,
            held_credentials: None,
            held_dns_credentials: None,
            pointers: BTreeMap::new(),
            roster: Roster::default(),
            handouts: Vec::new(),
            consumers_born: BTreeMap::new(),
            shards: Records::default(),
            updates: Default::default(),
            admitted: BTreeMap::new(),
        };
        state.save(scope, secrets).await?;
        Ok(state)
    }

    /// Fails if another manager has written since this one read.
    pub async fn save(&self, scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<(), Error> {
        let has_shards =
            self.shards != Records::default() || scope.etcd.spec.sharing.is_some() || scope.etcd.spec.kine.is_some();
        let keeps_machines = self.ledger.machines.values().any(|record| record.role == Role::Kept);
        let format = match (keeps_machines, has_shards) {
            (true, _) => FORMAT,
            (false, _) => FORMAT_WITH_SHARDS,
        };
        let text = serde_json::json!(Self { format, ..self.clone() }).to_string();
        secrets.put(&secret::state(&scope.name), &[(KEY, &text)], Kind::Irreplaceable).await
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
        assert!(State::parse(r#"{"format":4}"#).unwrap_err().contains("newer release"));
        let damage = State::parse(r#"{"format":1,"generation":"secret"}"#).unwrap_err();
        assert_eq!(damage, "state.json is damaged at column 33; restore it from a backup");
    }
}
