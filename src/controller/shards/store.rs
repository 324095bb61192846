//! An EtcdCluster, as the EtcdShard controller sees it and writes to it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;

use super::{holds, orders, records::Records};
use crate::{
    api::{DeletionPolicy, EtcdCluster, Reason, find_condition, names::condition},
    controller::{
        Context, Key,
        documents::Sessions,
        error::{Error, halted},
        scope::Scope,
        secrets::Secrets,
        state::State,
    },
    protocol::Shards,
};

pub struct Store<'a> {
    pub scope: Scope<'a>,
    pub state: State,
    /// `None` while it is not being kept: paused, halted, or going.
    sessions: Option<Sessions>,
}

impl<'a> Store<'a> {
    /// `None` if it has no state, and so no shard.
    pub async fn open(context: &'a Context, etcd: EtcdCluster) -> Result<Option<Self>, Error> {
        let (name, namespace) = (etcd.name_any(), etcd.namespace().unwrap_or_default());
        let key = Key::new(&name).within(&namespace);
        let sessions = context.agents.sessions(&key);
        let scope = Scope { context, key, etcd, name, namespace, now: Timestamp::now(), pace: context.pace() };
        let state = State::read(&context.client, &scope.namespace, &scope.name).await?;
        Ok(state.map(|state| Self { scope, state, sessions }))
    }

    pub fn waiting(&self, cause: &str) -> Error {
        halted(Reason::WaitingForStore, format!("EtcdCluster {} {cause}", self.scope.name))
    }

    pub fn check_available(&self) -> Result<(), Error> {
        let status = self.scope.etcd.status.as_ref();
        let available = status.and_then(|status| find_condition(&status.conditions, condition::AVAILABLE));
        let available = available.is_some_and(|found| found.status == "True");
        if self.state.ledger.published && available { Ok(()) } else { Err(self.waiting("is not available")) }
    }

    /// Until then, no API server can have started on it.
    pub fn gate_is_open(&self) -> bool {
        !self.state.handouts.is_empty()
    }

    /// Whether it is deleted, with all its keys, as soon as no shard holds that up.
    pub async fn is_going(&self) -> Result<bool, Error> {
        if self.scope.etcd.spec.deletion_policy == DeletionPolicy::Orphan {
            return Ok(false);
        }
        let is_doomed = self.scope.etcd.metadata.deletion_timestamp.is_some()
            || self.scope.cluster().await?.is_none_or(|cluster| cluster.is_deleting());
        Ok(is_doomed && holds::on_deletion(&self.scope, &self.state).await?.is_none())
    }

    /// Writing the state wakes the store's reconcile, which does the rest.
    pub async fn edit(&mut self, change: impl Fn(&mut Records)) -> Result<(), Error> {
        let before = self.state.shards.clone();
        change(&mut self.state.shards);
        if self.state.shards == before {
            return Ok(());
        }
        if self.scope.is_paused(self.scope.cluster().await?.as_ref()) {
            return Err(self.waiting("is paused"));
        }
        let mut secrets = Secrets::list(&self.scope).await?;
        let mut state = State::load(&self.scope, &mut secrets).await?.ok_or_else(|| self.waiting("has no state"))?;
        change(&mut state.shards);
        state.save(&self.scope, &mut secrets).await
    }

    /// Passes once every member serves under orders for which `wanted` holds.
    pub fn check_gateways(&self, wanted: impl Fn(&Shards) -> bool) -> Result<(), Error> {
        let sessions = self.sessions.as_ref().ok_or_else(|| self.waiting("is not being reconciled"))?;
        orders::straggler(&self.state, sessions, wanted).map_or(Ok(()), |cause| {
            Err(halted(Reason::WaitingForGateway, format!("in EtcdCluster {}, {cause}", self.scope.name)))
        })
    }

    /// Returns those of `keys` that exist, once an agent has looked under the present routes.
    pub async fn census(&mut self, shard: &str, keys: BTreeSet<String>) -> Result<Vec<String>, Error> {
        self.edit(|records| drop(records.census.insert(shard.into(), keys.clone()))).await?;
        let sessions = || self.sessions.iter().flat_map(|all| all.values().flatten());
        let answer = sessions().find_map(|session| {
            let (orders, seen) = (&session.desired.as_ref()?.shards, &session.report.shards);
            let current = orders.routes == self.state.shards.routes && seen.counted == orders.digest();
            (current && keys.iter().all(|key| seen.census.contains_key(key))).then_some(&seen.census)
        });
        let census = answer.ok_or_else(|| self.waiting("is being searched for this shard's keys"))?;
        Ok(keys.into_iter().filter(|key| census[key]).collect())
    }
}
