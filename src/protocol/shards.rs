//! What a store's machines do for shards. It holds no secret, and changes without a restart.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Move, MoveReport, Revisions, Stage, WITH_MOVES};
use crate::domain::sha256_hex;

/// In a shared store, the prefixes of the tenants that may store no more, one on each line.
pub const FULL_TENANTS_KEY: &str = "/capi-etcd/full-tenants";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Shards {
    /// A client certificate from the main CA, for the key of `Leaf::PeerClient`. The gateway shows
    /// it to this store and to those that it routes to.
    pub client_certificate: String,
    /// By the namespace and name of their EtcdShards.
    pub tenants: BTreeMap<String, Tenant>,
    /// By the names of their EtcdShards.
    pub routes: BTreeMap<String, Route>,
    /// By key, the resources that have moved back into this store.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub homes: BTreeMap<String, Revisions>,
    /// By the names of their EtcdShards.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moves: BTreeMap<String, Move>,
    /// Keys to look for in this store itself. One that ends in a slash is a prefix.
    pub census: BTreeSet<String>,
    /// Prefixes whose keys are deleted.
    pub purge: BTreeSet<String>,
}

/// What the keys of the tenant with that namespace and name start with.
pub fn tenant_prefix(shard: impl std::fmt::Display) -> String {
    format!("/tenants/{shard}/")
}

/// Another Cluster's share of this store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// The Cluster's name, for a manager whose state is older than this.
    #[serde(default)]
    pub cluster: String,
    /// The server names that select it.
    pub names: BTreeSet<String>,
    /// A certificate for those names from the tenant's CA, for the key of `Leaf::Server`.
    pub certificate: String,
    /// The CAs of the tenant's clients.
    pub client_cas: String,
    /// Goes in front of each of its keys. It ends in a slash.
    pub prefix: String,
    /// From 1 to 32767, and unique in the store. It marks the tenant's leases.
    pub number: u16,
    pub requests_per_second: u32,
}

/// Resources that live in another store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// Each is like `/registry/<group>/<plural>`, and stands for that key and all under it.
    pub keys: BTreeSet<String>,
    /// The other store, whose certificates are from the main CA. With none, requests for the keys
    /// are refused, so that all gateways can go over without two stores ever taking them.
    pub urls: Vec<String>,
    #[serde(skip_serializing_if = "Revisions::are_plain", default)]
    pub revisions: Revisions,
}

impl Shards {
    /// Whether the gateway must look into its own clients' requests.
    pub fn is_routing(&self) -> bool {
        !self.routes.is_empty() || !self.homes.is_empty() || self.moves.values().any(|it| it.stage != Stage::Survey)
    }

    /// An older build refuses the keys that it would serve from the wrong store, or under the wrong revisions.
    pub fn for_protocol(mut self, protocol: u32) -> Self {
        if protocol >= WITH_MOVES {
            return self;
        }
        let refusal = |keys| Route { keys, ..Route::default() };
        for route in self.routes.values_mut().filter(|route| !route.revisions.are_plain()) {
            *route = refusal(route.keys.clone());
        }
        let undecided = std::mem::take(&mut self.moves).into_iter().filter(|(_, it)| it.awaits_verdict());
        self.routes.extend(undecided.map(|(shard, it)| (shard, refusal(it.keys))));
        let homes = std::mem::take(&mut self.homes).into_keys();
        self.routes.extend(homes.map(|key| (key.clone(), refusal([key].into()))));
        self
    }

    /// As the gateway's file has them.
    pub fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Tells whether a report is about these orders.
    pub fn digest(&self) -> String {
        sha256_hex(self.text())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ShardsReport {
    /// The digest of the orders that the running gateway follows, with nothing under way that they
    /// forbid. Absent without a gateway.
    pub gateway: Option<String>,
    /// The digest of the orders that `census` is about. It was taken after they arrived.
    pub counted: String,
    /// Whether each key or prefix exists, by a linearizable read. One that failed is left out.
    pub census: BTreeMap<String, bool>,
    /// That of the running gateway, which can be older than the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway_protocol: Option<u32>,
    /// By ID, the moves that this agent works on.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moves: BTreeMap<String, MoveReport>,
    /// From the leader: by shard, why a tenant may store no more.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub full: BTreeMap<String, String>,
}
