//! One reconcile's view of an EtcdShard, and its place in its store.

use std::collections::BTreeSet;

use kube::{Api, ResourceExt};
use serde_json::json;

use super::{
    overrides,
    resources::{self, Resource},
    store::{Store, id_of},
};
use crate::{
    api::{
        EtcdCluster, EtcdShard, OnQuorumLoss, Reason, Role,
        names::{FINALIZER, annotation::STORES},
    },
    capi::{Cluster, ControlPlane},
    controller::{
        runtime::{
            Context,
            error::{Error, halted, unless_gone},
            patch::merge,
        },
        scope::is_forced,
        services::{
            Services,
            certificates::cluster_ca::ClusterCa,
            sharding::{
                gateway_config::{MAX_TENANTS, tenant_ca},
                is_claimed, noted_stores, of_cluster, store_of, stores_of,
            },
        },
    },
    domain::ports,
    state::shards::{Placement, ShardId},
};

const MAX_DNS_NAME: usize = 253;

pub struct Shard<'a> {
    pub context: &'a Context,
    pub services: &'a Services,
    pub object: EtcdShard,
    pub id: ShardId,
    pub resources: BTreeSet<Resource>,
    pub cluster: Option<Cluster>,
    pub control_plane: Option<ControlPlane>,
}

impl<'a> Shard<'a> {
    pub fn is_custom(&self) -> bool {
        self.resources.iter().any(|resource| resource.is_custom)
    }

    /// A resource whose objects must not be lost.
    pub fn precious(&self) -> Option<&Resource> {
        self.resources.iter().find(|resource| !resource.is_events())
    }

    pub fn is_forced(&self) -> bool {
        is_forced(&self.object)
    }

    /// What all of the Cluster's keys start with.
    pub fn root(&self) -> String {
        let given = self.control_plane.as_ref().and_then(|control_plane| control_plane.api_server().get("etcd-prefix"));
        given.unwrap_or("registry").split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect()
    }

    pub async fn find_store(&self) -> Result<Option<EtcdCluster>, Error> {
        let (namespace, name) = store_of(&self.object);
        Ok(Api::namespaced(self.context.client.clone(), &namespace).get_opt(&name).await?)
    }

    pub fn noted_stores(&self) -> BTreeSet<String> {
        noted_stores(&self.object)
    }

    pub async fn note_stores(&self, stores: BTreeSet<String>) -> Result<(), Error> {
        if stores == self.noted_stores() {
            return Ok(());
        }
        let annotations = json!({STORES: Vec::from_iter(stores).join(",")});
        let api = Api::<EtcdShard>::namespaced(self.context.client.clone(), &self.id.namespace);
        Ok(merge(&api, &self.id.name, json!({"metadata": {"annotations": annotations}})).await.map(drop)?)
    }

    /// Those that are noted or named, and have a place for it.
    pub async fn open_holders(&self) -> Result<Vec<Store<'a>>, Error> {
        let mut holders = Vec::new();
        for (namespace, name) in stores_of(&self.object) {
            if let Some(etcd) = Api::namespaced(self.context.client.clone(), &namespace).get_opt(&name).await? {
                holders.extend(Store::open(self.services, etcd).await?.filter(|store| self.placement(store).is_some()));
            }
        }
        Ok(holders)
    }

    /// Whether the main store's gateways lead to it. Otherwise API servers do, by an override.
    pub fn is_routed(&self, main: Option<&Store<'_>>, is_placed: bool) -> bool {
        let (id, records) = (self.id.to_string(), main.map(|main| &main.state.shards));
        let is_known = records.is_some_and(|it| it.routes.contains_key(&id) || it.moves.contains_key(&id));
        let wants_override =
            is_placed || self.object.spec.control_plane_wiring.is_some() || self.overridden().is_some();
        // Until a Cluster has its control plane, nothing shows whether that has the override.
        let is_plain = self.control_plane.is_some()
            || self.cluster.as_ref().and_then(Cluster::control_plane).is_some_and(|it| it.kind != ControlPlane::KIND);
        let may_route = main.is_some_and(|main| !main.state.is_left()) && is_plain && !wants_override;
        self.is_custom() || is_known || !self.noted_stores().is_empty() || may_route
    }

    /// A resource of this shard for which the control plane has an override.
    pub fn overridden(&self) -> Option<&Resource> {
        let entries = overrides::entries(&self.control_plane.as_ref()?.api_server());
        self.resources.iter().find(|it| entries.iter().any(|entry| entry.split('#').next() == Some(&it.selector())))
    }

    pub async fn open_main(&self) -> Result<Option<Store<'a>>, Error> {
        match ClusterCa::main_store(&self.context.client, &self.id.namespace, &self.object.spec.cluster_name).await? {
            Some(main) => Store::open(self.services, main).await,
            None => Ok(None),
        }
    }

    pub fn placement<'s>(&self, store: &'s Store<'_>) -> Option<&'s Placement> {
        store.state.shards.placements.get(&self.id.to_string())
    }

    pub fn is_leaving(&self, store: &Store<'_>) -> bool {
        self.placement(store).is_some_and(|placement| placement.leaving)
    }

    pub fn urls(&self, store: &EtcdCluster) -> Vec<String> {
        let endpoint = &store.spec.endpoint;
        match store.spec.sharing {
            Some(_) => endpoint
                .names()
                .iter()
                .map(|name| format!("https://{}:{}", self.id.host(name), ports::CLIENT))
                .collect(),
            None => endpoint.urls(),
        }
    }

    /// The finalizer comes before anything is written for the shard, and so marks it as admitted.
    pub async fn set_claimed(&self, claimed: bool) -> Result<(), Error> {
        if is_claimed(&self.object) == claimed {
            return Ok(());
        }
        let others = self.object.finalizers().iter().map(String::as_str).filter(|other| *other != FINALIZER);
        let finalizers: Vec<_> = others.chain(claimed.then_some(FINALIZER)).collect();
        let metadata = json!({"resourceVersion": self.object.resource_version(), "finalizers": finalizers});
        let api = Api::<EtcdShard>::namespaced(self.context.client.clone(), &self.id.namespace);
        unless_gone(merge(&api, &self.id.name, json!({"metadata": metadata})).await)
    }

    /// Of two shards with a resource in common, the one that was admitted or made first has it.
    pub async fn check_overlap(&self) -> Result<(), Error> {
        let rank = |shard: &EtcdShard| (!is_claimed(shard), shard.creation_timestamp(), shard.name_any());
        for rival in of_cluster(self.context, &self.id.namespace, &self.object.spec.cluster_name).await? {
            let theirs = resources::parse(&rival.spec.resources).unwrap_or_default();
            if let Some(common) = theirs.intersection(&self.resources).next()
                && rank(&rival) < rank(&self.object)
            {
                return Err(halted(Reason::Overlap, format!("EtcdShard {} has {common} already", rival.name_any())));
            }
        }
        Ok(())
    }

    pub fn check_allowed(&self, store: &EtcdCluster) -> Result<(), Error> {
        let (spec, namespace) = (&store.spec, &self.id.namespace);
        let is_own =
            store.namespace().as_ref() == Some(namespace) && spec.cluster_name == self.object.spec.cluster_name;
        let erased = self.precious().filter(|_| spec.on_quorum_loss == OnQuorumLoss::Rebuild);
        let erased = erased
            .map(|precious| format!("has onQuorumLoss Rebuild, which would erase {precious}; it takes only events"));
        let is_next = !self.noted_stores().is_empty() && !self.noted_stores().contains(&id_of(store));
        let cause = match (spec.role, &spec.sharing) {
            _ if store.metadata.deletion_timestamp.is_some() => "is being deleted".into(),
            (Role::ControlPlane, _) => "is a main store; name one of role Shard, or a shared one".into(),
            // Once the store holds such a shard, it halts whatever it is set to.
            (Role::Shard, _) if is_own => match erased.filter(|_| !is_claimed(&self.object) || is_next) {
                Some(cause) => cause,
                None => return Ok(()),
            },
            (Role::Shard, _) => "is dedicated to another Cluster".into(),
            (Role::Standalone, Some(sharing)) if sharing.allowed_namespaces.contains(namespace) => {
                if spec.endpoint.names().iter().any(|name| self.id.host(name).len() > MAX_DNS_NAME) {
                    "has too long a DNS name for this shard's name and namespace to go in front".into()
                } else if let Some(cause) = erased {
                    cause
                } else {
                    return Ok(());
                }
            }
            (Role::Standalone, _) => format!("does not list namespace {namespace} in spec.sharing.allowedNamespaces"),
        };
        Err(halted(Reason::StoreNotAllowed, format!("EtcdCluster {} {cause}", store.name_any())))
    }

    /// Passes once the store serves this shard.
    pub async fn place(&self, store: &mut Store<'_>) -> Result<(), Error> {
        let (id, cluster) = (self.id.to_string(), &self.object.spec.cluster_name);
        let is_shared = store.etcd.spec.sharing.is_some();
        if is_shared {
            tenant_ca(&self.context.client, &self.id.namespace, cluster).await?;
        }
        if self.placement(store).is_none() {
            let taken: Vec<_> = store.state.shards.placements.values().filter_map(|other| other.tenant).collect();
            let tenant = (1..=MAX_TENANTS).find(|number| is_shared && !taken.contains(number));
            if is_shared && tenant.is_none() {
                let message = format!("EtcdCluster {} has its limit of {MAX_TENANTS} tenants", store.key.name);
                return Err(halted(Reason::StoreNotAllowed, message));
            }
            let neighbours =
                store.state.shards.tenants().filter(|(_, it, _)| it.shard.namespace == self.id.namespace).count();
            if let Some(sharing) =
                store.etcd.spec.sharing.as_ref().filter(|it| neighbours as i32 >= it.tenants_per_namespace)
            {
                let message = format!(
                    "EtcdCluster {} allows a namespace {} tenants; delete one, or have spec.sharing.tenantsPerNamespace raised",
                    store.key.name, sharing.tenants_per_namespace
                );
                return Err(halted(Reason::StoreNotAllowed, message));
            }
            let placement = Placement {
                shard: self.id.clone(),
                cluster: cluster.clone(),
                tenant,
                precious: self.precious().is_some(),
                used: false,
                leaving: false,
            };
            store.edit(|records| drop(records.placements.insert(id.clone(), placement.clone()))).await?;
        }
        // An earlier shard of this name was forced out while the store was down.
        if self.is_leaving(store) {
            self.evict(store).await?;
            return Err(store.waiting("is deleting the keys of an earlier shard of this name"));
        }
        store.check_available()?;
        if is_shared { store.check_gateways(|orders| orders.tenants.contains_key(&id)) } else { Ok(()) }
    }

    pub async fn amend(&self, store: &mut Store<'_>, change: fn(&mut Placement)) -> Result<(), Error> {
        store.edit(|records| records.placements.get_mut(&self.id.to_string()).into_iter().for_each(change)).await
    }

    /// A resource of this shard, other than events, of which the store holds objects.
    pub async fn find_data(&self, store: &mut Store<'_>) -> Result<Option<&Resource>, Error> {
        let prefix = if store.etcd.spec.sharing.is_some() { self.id.prefix() } else { String::new() };
        let key = |resource: &Resource| format!("{prefix}{}/", resource.key(&self.root()));
        let mut precious = self.resources.iter().filter(|resource| !resource.is_events());
        let keys: BTreeSet<_> = precious.clone().map(key).collect();
        if keys.is_empty() {
            return Ok(None);
        }
        let found = store.census(&self.id.to_string(), keys).await?;
        Ok(precious.find(|resource| found == Some(key(resource))))
    }

    /// Nothing writes to them any more.
    async fn back_up_keys(&self, store: &mut Store<'_>) -> Result<(), Error> {
        let id = self.id.to_string();
        if store.etcd.spec.backup.is_none() || store.census(&id, [self.id.prefix()].into()).await?.is_none() {
            return Ok(());
        }
        store.back_up(&id, &format!("tenant/{}", self.object.uid().unwrap_or_default())).await
    }

    /// Passes once the store has forgotten this shard. A tenant's keys go; a dedicated store's stay.
    pub async fn evict(&self, store: &mut Store<'_>) -> Result<(), Error> {
        let id = self.id.to_string();
        let is_tenant = self.placement(store).is_some_and(|placement| placement.tenant.is_some());
        if is_tenant && !store.is_going().await? {
            let is_given_up = self.is_forced() || store.is_lost();
            if !self.is_leaving(store) && !is_given_up {
                self.back_up_keys(store).await?;
            }
            self.amend(store, |placement| placement.leaving = true).await?;
            let emptied = async {
                store.check_gateways(|orders| !orders.tenants.contains_key(&id))?;
                let left = store.census(&id, [self.id.prefix()].into()).await?;
                if left.is_none() { Ok(()) } else { Err(store.waiting("is deleting this shard's keys")) }
            };
            match emptied.await {
                // The record stays, so the store deletes the keys whenever it can.
                Err(Error::Halted { .. })
                    if is_given_up && matches!(store.check_available(), Err(Error::Halted { .. })) =>
                {
                    return Ok(());
                }
                other => other?,
            }
        }
        store
            .edit(|records| {
                drop((records.placements.remove(&id), records.census.remove(&id), records.backups.remove(&id)))
            })
            .await
    }
}
