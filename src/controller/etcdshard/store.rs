//! An EtcdCluster, as the EtcdShard controller sees it and asks it for changes.

use std::collections::BTreeSet;

use kube::ResourceExt;

use crate::{
    api::{DeletionPolicy, EtcdCluster, Reason},
    controller::{
        runtime::{
            Key,
            error::{Error, halted},
        },
        scope::{cluster_of, is_paused, state_secret},
        services::{
            Services, backups,
            sharding::{self, blockers},
        },
    },
    link::Sessions,
    plan::shards::{self, Gateways, Pending, Room},
    protocol::Shards,
    state::{
        State,
        control_plane::Gate,
        shards::{Records, ShardId},
    },
};

pub struct Store<'a> {
    services: &'a Services,
    pub key: Key,
    pub etcd: EtcdCluster,
    pub state: State,
    /// `None` while it is not being reconciled: paused, halted, or going.
    sessions: Option<Sessions>,
}

pub fn id_of(etcd: &EtcdCluster) -> String {
    format!("{}/{}", etcd.namespace().unwrap_or_default(), etcd.name_any())
}

impl<'a> Store<'a> {
    /// `None` if it has no state, and so no shard.
    pub async fn open(services: &'a Services, mut etcd: EtcdCluster) -> Result<Option<Self>, Error> {
        let (name, namespace) = (etcd.name_any(), etcd.namespace().unwrap_or_default());
        let key = Key::new(&name).within(&namespace);
        let sessions = services.agents.sessions(&key);
        let state = state_secret::read(&services.context.client, &namespace, &name).await?;
        etcd.status = None;
        Ok(state.map(|state| Self { services, key, etcd, state, sessions }))
    }

    pub fn id(&self) -> String {
        id_of(&self.etcd)
    }

    pub fn waiting(&self, cause: &str) -> Error {
        halted(Reason::WaitingForStore, format!("EtcdCluster {} {cause}", self.key.name))
    }

    fn explain(&self, pending: Pending) -> Error {
        match pending {
            _ if self.sessions.is_none() => self.waiting("is not being reconciled"),
            Pending::Census => self.waiting("is being searched for this shard's keys"),
            Pending::Move(progress) => halted(Reason::Moving, progress),
            Pending::Refused((reason, message)) => halted(reason, message),
            Pending::Gateway(cause) => {
                halted(Reason::WaitingForGateway, format!("in EtcdCluster {}, {cause}", self.key.name))
            }
        }
    }

    pub fn check_available(&self) -> Result<(), Error> {
        match (self.state.membership.published, self.services.shards.is_available(&self.key)) {
            (true, Some(true)) => Ok(()),
            (true, None) if self.services.shards.is_starting() => Err(Error::TooEarly),
            (true, None) => Err(self.waiting("is not being reconciled")),
            _ => Err(self.waiting("is not available")),
        }
    }

    /// Whether it does not serve, and the user has given it up.
    pub fn is_lost(&self) -> bool {
        self.etcd.metadata.deletion_timestamp.is_some() && matches!(self.check_available(), Err(Error::Halted { .. }))
    }

    /// Whether an API server may have started on it.
    pub fn may_have_served(&self) -> bool {
        self.state.gate() != Gate::Shut || self.state.migration.is_some()
    }

    /// Whether it is deleted, with all its keys, as soon as no shard holds that up.
    pub async fn is_going(&self) -> Result<bool, Error> {
        if self.etcd.spec.deletion_policy == DeletionPolicy::Orphan {
            return Ok(false);
        }
        let client = &self.services.context.client;
        let is_doomed = self.etcd.metadata.deletion_timestamp.is_some()
            || cluster_of(client, &self.etcd).await?.is_none_or(|cluster| cluster.is_deleting());
        Ok(is_doomed && blockers::on_deletion(client, &self.etcd, &self.state).await?.is_none())
    }

    /// Passes once the store's own reconcile has stored what `decide` makes of its records.
    pub async fn decide<T>(
        &mut self,
        decide: impl FnOnce(&mut State, &Gateways<'_>) -> Result<T, Pending>,
    ) -> Result<T, Error> {
        let mut next = self.state.clone();
        let outcome = decide(&mut next, &self.sessions.as_ref().map(sharding::gateways).unwrap_or_default());
        if next.shards != self.state.shards {
            let context = &self.services.context;
            if is_paused(&self.etcd, cluster_of(&context.client, &self.etcd).await?.as_ref()) {
                return Err(self.waiting("is paused"));
            }
            let (before, after) = (self.state.shards.clone(), next.shards.clone());
            if !self.services.shards.request(&self.key, before, after, context.watches.trigger(&self.key)).await {
                return Err(self.waiting("has yet to store this shard's change"));
            }
            self.state.shards = next.shards;
        }
        outcome.map_err(|pending| self.explain(pending))
    }

    pub async fn edit(&mut self, change: impl FnOnce(&mut Records)) -> Result<(), Error> {
        self.decide(|state, _| {
            change(&mut state.shards);
            Ok(())
        })
        .await
    }

    /// Passes once every member serves under orders for which `wanted` holds.
    pub fn check_gateways(&self, wanted: impl Fn(&Shards) -> bool) -> Result<(), Error> {
        let sessions = self.sessions.as_ref().ok_or_else(|| self.waiting("is not being reconciled"))?;
        shards::check_gateways(&self.state, &sharding::gateways(sessions), wanted)
            .map_err(|pending| self.explain(pending))
    }

    /// Passes once it has taken the backup `id` for a shard, if it takes any.
    pub async fn back_up(&mut self, shard: &str, id: &str) -> Result<(), Error> {
        if self.etcd.spec.backup.is_none() {
            return Ok(());
        }
        self.edit(|records| drop(records.backups.insert(shard.into(), id.into()))).await?;
        match self.sessions.as_ref().and_then(|sessions| backups::outcome(sessions, id)) {
            Some(Ok(_)) => Ok(()),
            Some(Err(cause)) => {
                Err(self.waiting(&format!("must be backed up before keys are deleted, and cannot be: {cause}")))
            }
            None => Err(self.waiting("is being backed up, before keys are deleted")),
        }
    }

    /// etcd's pages may be half empty, and a tenth of each quota stays free. kine has no limit.
    pub fn room(&self, shard: &ShardId) -> Option<Room> {
        let (spec, name) = (&self.etcd.spec, &self.key.name);
        let members = self.sessions.iter().flat_map(|sessions| sessions.values().flatten());
        let used = members.filter_map(|session| Some(session.report.etcd.as_ref()?.db_used_bytes)).max();
        let in_store =
            (used.map_or(0, |used| (spec.etcd.quota.0 / 10 * 9).saturating_sub(used) / 2), "spec.etcd.quota");
        let as_tenant =
            spec.sharing.as_ref().map(|it| (it.tenant_bytes(spec.etcd.quota) / 10 * 9, "spec.sharing.tenantQuota"));
        let (bytes, field) = as_tenant.into_iter().chain([in_store]).min().filter(|_| spec.kine.is_none())?;
        let bytes_each = if as_tenant.is_some() { shard.prefix().len() as u64 } else { 0 };
        Some(Room { bytes, bytes_each, advice: format!("raise {field} of EtcdCluster {name}") })
    }

    pub fn check_not_full(&self, shard: &str) -> Result<(), Error> {
        let mut members = self.sessions.iter().flat_map(|sessions| sessions.values().flatten());
        members.find_map(|session| session.report.shards.as_ref()?.full.get(shard)).map_or(Ok(()), |cause| {
            Err(halted(
                Reason::StoreFull,
                format!("EtcdCluster {} lets it only read and delete: {cause}", self.key.name),
            ))
        })
    }

    /// Returns one of `keys` that exists.
    pub async fn census(&mut self, shard: &str, keys: BTreeSet<String>) -> Result<Option<String>, Error> {
        self.decide(|state, gateways| shards::census(state, gateways, shard, &keys)).await
    }
}
