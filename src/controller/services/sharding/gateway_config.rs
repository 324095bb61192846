//! The part of each agent's document that is about shards.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use kube::Client;

use crate::{
    api::Reason,
    controller::{
        runtime::error::{Error, halted},
        scope::Scope,
        services::certificates::{authorities::Authorities, cluster_ca::ClusterCa},
    },
    link::{Session, Sessions},
    pki::{Profile, Usage},
    protocol::{Leaf, Shards, Tenant},
    state::{
        State,
        shards::cluster_id,
        trust::{Borrowed, Ca},
    },
};

/// Each tenant's certificates travel in every agent's document, which has a limit.
pub const MAX_TENANTS: u16 = 64;
const MAX_CA_BYTES: usize = 3072;

/// The CA of each tenant, by shard. One that cannot be read must not stop the store for the rest.
pub struct Orders(BTreeMap<String, ClusterCa>);

pub async fn tenant_ca(client: &Client, namespace: &str, cluster: &str) -> Result<ClusterCa, Error> {
    let ca = ClusterCa::load(client, namespace, cluster).await?;
    if ca.trusted.iter().any(|authority| authority.pair.certificate.len() > MAX_CA_BYTES) {
        let message =
            format!("the etcd CA of Cluster {cluster} is over a shared store's limit of {MAX_CA_BYTES} bytes of PEM");
        return Err(halted(Reason::StoreNotAllowed, message));
    }
    Ok(ca)
}

pub fn needs_gateway(scope: &Scope<'_>, state: &State) -> bool {
    scope.etcd.spec.sharing.is_some() || state.shards.orders().is_routing()
}

impl Orders {
    pub async fn load(scope: &Scope<'_>, state: &State) -> Self {
        let loads = state.shards.tenants().map(async |(id, placement, _)| {
            let found = tenant_ca(&scope.context.client, &placement.shard.namespace, &placement.cluster).await;
            Some((id.clone(), found.ok()?))
        });
        Self(join_all(loads.collect::<Vec<_>>()).await.into_iter().flatten().collect())
    }

    /// Says which tenant a new member could not serve. Those that do serve it must then stay.
    pub fn unreadable(&self, state: &State) -> Option<String> {
        let (id, placement, _) = state.shards.tenants().find(|(id, ..)| !self.0.contains_key(*id))?;
        Some(format!(
            "the etcd CA of Cluster {} cannot be read, so no new member can serve EtcdShard {id}; bring that Cluster's Secrets back, or delete the shard",
            cluster_id(&placement.shard.namespace, &placement.cluster)
        ))
    }

    pub fn for_machine(
        &self,
        scope: &Scope<'_>,
        state: &State,
        authorities: &Authorities,
        session: &Session,
    ) -> Result<Shards, Error> {
        let (spec, records) = (&scope.etcd.spec, &state.shards);
        let held = session.desired.as_ref().map(|held| &held.shards);
        let request = |leaf| session.requests.get(&leaf).map_or("", String::as_str);
        let validity = spec.certificates.validity.0;
        let mut shards = records.orders().for_protocol(session.report.protocol);
        // A gateway that is on its way out serves until its member's turn comes.
        let has_gateway = state.membership.machines.values().any(|record| record.order.process.gateway);
        // A migration shows this certificate to stacked members, and a move to its stores.
        if needs_gateway(scope, state) || has_gateway || state.migration.is_some() || !records.moves.is_empty() {
            shards.client_certificate = authorities.signer(&state.trust, Ca::Main)?.keep_or_sign(
                held.map(|held| &held.client_certificate),
                request(Leaf::PeerClient),
                &Profile::client("capi-etcd-gateway", validity),
                scope.now,
            )?;
        }
        for (id, placement, number) in state.shards.tenants() {
            let held = held.and_then(|held| held.tenants.get(id));
            let renewed = self.0.get(id).and_then(|ca| {
                let names: BTreeSet<_> = spec.endpoint.names().iter().map(|name| placement.shard.host(name)).collect();
                let usage = Usage::Server { names: names.clone(), addresses: BTreeSet::new() };
                let profile = Profile { common_name: "capi-etcd-gateway".into(), usage, validity };
                let certificate = held.map(|held| &held.certificate);
                Some(Tenant {
                    certificate: ca
                        .signer
                        .keep_or_sign(certificate, request(Leaf::Server), &profile, scope.now)
                        .ok()?,
                    client_cas: ca.trusted.iter().map(|authority| authority.pair.certificate.as_str()).collect(),
                    prefix: placement.shard.prefix(),
                    requests_per_second: spec.sharing.as_ref()?.requests_per_second.unsigned_abs(),
                    cluster: placement.cluster.clone(),
                    names,
                    number,
                })
            });
            shards.tenants.extend(renewed.or(held.cloned()).map(|tenant| (id.clone(), tenant)));
        }
        Ok(shards)
    }

    /// The Clusters' CAs that the documents were made from.
    pub fn followed(&self, scope: &Scope<'_>, state: &State) -> BTreeMap<String, Borrowed> {
        let own =
            state.trust.borrowed.clone().map(|cas| (cluster_id(&scope.namespace, &scope.etcd.spec.cluster_name), cas));
        let of_tenants = state.shards.tenants().filter_map(|(id, placement, _)| {
            Some((cluster_id(&placement.shard.namespace, &placement.cluster), self.0.get(id)?.fingerprints()))
        });
        own.into_iter().chain(of_tenants).collect()
    }
}

/// Whether a machine has been given orders that leave a tenant out.
pub fn lacks_a_tenant(state: &State, sessions: &Sessions) -> bool {
    let mut held = sessions.values().flatten().filter_map(|session| session.desired.as_ref());
    held.any(|held| state.shards.tenants().any(|(id, ..)| !held.shards.tenants.contains_key(id)))
}
