//! What a store's state Secret holds about shards. The EtcdShard controller asks for changes, and the
//! store's own reconcile stores them and carries them out. A deleted EtcdShard alone therefore changes no route.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::trust::Borrowed;
use crate::protocol::{Move, Revisions, Route, Shards, tenant_prefix};

/// All but `homes` and `follows` are by [`ShardId`], as text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Records {
    /// The shards that this store holds.
    pub placements: BTreeMap<String, Placement>,
    /// Those that its gateway sends elsewhere.
    pub routes: BTreeMap<String, Route>,
    /// By key, the resources that have moved back into this store.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub homes: BTreeMap<String, Revisions>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moves: BTreeMap<String, Move>,
    /// The ID of a backup that must be taken before some of a shard's keys are deleted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backups: BTreeMap<String, String>,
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
    /// Whether it may have more than events.
    pub precious: bool,
    /// Whether API servers have run with its override.
    pub used: bool,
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

impl Records {
    /// Takes over from an agent's document, which is newer than these records. Without its route or
    /// its tenancy, a shard's objects would seem to be gone, or be deleted.
    pub fn catch_up(&mut self, held: &Shards) {
        (self.routes, self.homes, self.moves) = (held.routes.clone(), held.homes.clone(), held.moves.clone());
        for (id, tenant) in &held.tenants {
            let (namespace, name) = id.split_once('/').unwrap_or_default();
            let placement = Placement {
                shard: ShardId { namespace: namespace.into(), name: name.into() },
                cluster: tenant.cluster.clone(),
                tenant: Some(tenant.number),
                precious: true,
                used: self.placements.get(id).is_some_and(|known| known.used),
                leaving: false,
            };
            self.placements.retain(|_, other| other.tenant != placement.tenant);
            self.placements.insert(id.clone(), placement);
        }
    }

    /// The part of agents' orders that follows from these records alone.
    pub fn orders(&self) -> Shards {
        let leaving = self.placements.values().filter(|placement| placement.leaving);
        Shards {
            routes: self.routes.clone(),
            homes: self.homes.clone(),
            moves: self.moves.clone(),
            census: self.census.values().flatten().cloned().collect(),
            purge: leaving.map(|placement| placement.shard.prefix()).collect(),
            ..Shards::default()
        }
    }

    /// Whether any resource is moving, or has moved.
    pub fn has_moved(&self) -> bool {
        !self.moves.is_empty()
            || !self.homes.is_empty()
            || self.routes.values().any(|route| !route.revisions.are_plain())
    }

    /// The tenants that stay, each with its shard's ID and its number.
    pub fn tenants(&self) -> impl Iterator<Item = (&String, &Placement, u16)> {
        let staying = self.placements.iter().filter(|(_, placement)| !placement.leaving);
        staying.filter_map(|(id, placement)| Some((id, placement, placement.tenant?)))
    }

    /// Whether an empty store would erase more than events.
    pub fn has_precious_shard(&self) -> bool {
        self.placements.values().any(|placement| placement.precious && !placement.leaving)
    }
}

impl ShardId {
    /// What a tenant's keys start with.
    pub fn prefix(&self) -> String {
        tenant_prefix(self)
    }

    /// A tenant's name under one of the store's.
    pub fn host(&self, store_name: &str) -> String {
        format!("{}.{}.{store_name}", self.name, self.namespace)
    }
}

pub fn cluster_id(namespace: &str, cluster: &str) -> String {
    format!("{namespace}/{cluster}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Tenant;

    #[test]
    fn a_stale_record_cannot_purge_a_tenant_that_agents_serve() {
        let shard = ShardId { namespace: "team".into(), name: "events".into() };
        let gone =
            Placement { shard, cluster: "old".into(), tenant: Some(1), precious: false, used: false, leaving: true };
        let mut records = Records { placements: [("team/events".into(), gone.clone())].into(), ..Records::default() };
        let tenant = Tenant { cluster: "new".into(), number: 2, ..Tenant::default() };
        records.catch_up(&Shards { tenants: [("team/events".into(), tenant)].into(), ..Shards::default() });
        let live = Placement { cluster: "new".into(), tenant: Some(2), precious: true, leaving: false, ..gone };
        assert_eq!(records.placements, [("team/events".into(), live)].into());
    }
}
