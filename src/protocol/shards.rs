//! What a store's machines do for shards. It holds no secret, and changes without a restart.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::sha256_hex;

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
    /// Keys to look for in this store itself. One that ends in a slash is a prefix.
    pub census: BTreeSet<String>,
    /// Prefixes whose keys are deleted.
    pub purge: BTreeSet<String>,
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

/// Custom resources that live in another store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// Each is `/registry/<group>/<plural>`, and stands for that key and all under it.
    pub keys: BTreeSet<String>,
    /// The other store, whose certificates are from the main CA. With none, requests for the keys
    /// are refused, so that all gateways can go over without two stores ever taking them.
    pub urls: Vec<String>,
}

impl Shards {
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
}
