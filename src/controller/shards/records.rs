//! What a store's state Secret holds about shards. The EtcdShard controller writes it, and the
//! store's own reconcile carries it out. A deleted EtcdShard alone therefore changes no route.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{plan::rotation::Borrowed, protocol::Route};

/// All but the last are by [`ShardId`], as text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Records {
    /// The shards that this store holds.
    pub placements: BTreeMap<String, Placement>,
    /// Those that its gateway sends elsewhere.
    pub routes: BTreeMap<String, Route>,
    /// Those whose route is held on its way out, and not on its way in.
    pub releasing: BTreeSet<String>,
    /// Keys that a shard needs looked for.
    pub census: BTreeMap<String, BTreeSet<String>>,
    /// The CAs of each Cluster, by namespace and name, that every member has caught up with.
    pub follows: BTreeMap<String, Borrowed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub shard: ShardId,
    pub cluster: String,
    /// In a shared store, the tenant's number.
    pub tenant: Option<u16>,
    /// The tenant is shut out, and its keys are being deleted.
    pub leaving: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardId {
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for ShardId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl ShardId {
    /// What a tenant's keys start with.
    pub fn prefix(&self) -> String {
        format!("/tenants/{self}/")
    }

    /// A tenant's name under one of the store's.
    pub fn host(&self, store_name: &str) -> String {
        format!("{}.{}.{store_name}", self.name, self.namespace)
    }
}

pub fn cluster_id(namespace: &str, cluster: &str) -> String {
    format!("{namespace}/{cluster}")
}
