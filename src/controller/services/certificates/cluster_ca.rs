//! The etcd CA that a Cluster's API servers trust, for a store that serves them beside the main one.
//! It is only ever read: from our main store's Secrets, or from KCP's for stacked etcd.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};

use super::authorities::authorities;
use crate::{
    api::{
        EtcdCluster, Reason,
        names::{NAME_LABEL, secret},
    },
    controller::{
        runtime::error::{Error, halted},
        scope::{main_store, state_secret},
    },
    pki::Authority,
    state::trust::{Borrowed, Ca},
};

pub struct ClusterCa {
    pub signer: Arc<Authority>,
    pub trusted: Vec<Arc<Authority>>,
}

async fn get(client: &Client, namespace: &str, name: &str) -> Result<Option<Secret>, Error> {
    Ok(Api::namespaced(client.clone(), namespace).get_opt(name).await?)
}

impl ClusterCa {
    /// The EtcdCluster that the Cluster's control plane has been given, or is yet to be.
    pub async fn main_store(client: &Client, namespace: &str, cluster: &str) -> Result<Option<EtcdCluster>, Error> {
        let stores = Api::<EtcdCluster>::namespaced(client.clone(), namespace);
        if let Some(published) = get(client, namespace, &secret::control_plane_ca(cluster)).await? {
            let Some(name) = published.labels().get(NAME_LABEL) else { return Ok(None) };
            return Ok(stores.get_opt(name).await?);
        }
        main_store::any(client, namespace, cluster).await
    }

    pub async fn load(client: &Client, namespace: &str, cluster: &str) -> Result<Self, Error> {
        let waiting = |cause: String| {
            halted(Reason::WaitingForCA, format!("Cluster {cluster} has no etcd CA to sign with: {cause}"))
        };
        let Some(main) = Self::main_store(client, namespace, cluster).await? else {
            let name = secret::control_plane_ca(cluster);
            let stacked = get(client, namespace, &name).await?;
            let signer = stacked.iter().flat_map(authorities).next().map(Arc::new).ok_or_else(|| {
                waiting(format!(
                    "it has no EtcdCluster of role ControlPlane, and no Secret {name} with a CA and its key"
                ))
            })?;
            return Ok(Self { trusted: vec![signer.clone()], signer });
        };
        let name = secret::authority(&main.name_any(), Ca::Main.name());
        let found = Self::of_store(client, namespace, &main.name_any()).await?;
        found.ok_or_else(|| waiting(format!("Secret {name} does not hold it")))
    }

    /// The main CA of an EtcdCluster that has one of its own.
    pub async fn of_store(client: &Client, namespace: &str, store: &str) -> Result<Option<Self>, Error> {
        let name = secret::authority(store, Ca::Main.name());
        let lent = state_secret::read(client, namespace, store).await?.map(|state| state.trust.lent());
        let stored: Vec<_> = get(client, namespace, &name).await?.iter().flat_map(authorities).map(Arc::new).collect();
        let find = |fingerprint: &String| stored.iter().find(|ca| ca.fingerprint == *fingerprint).cloned();
        Ok(lent.and_then(|lent| {
            Some(Self { signer: find(&lent.signer)?, trusted: lent.trusted.iter().map(find).collect::<Option<_>>()? })
        }))
    }

    pub fn fingerprints(&self) -> Borrowed {
        let trusted = self.trusted.iter().map(|authority| authority.fingerprint.clone()).collect();
        Borrowed { signer: self.signer.fingerprint.clone(), trusted }
    }
}
