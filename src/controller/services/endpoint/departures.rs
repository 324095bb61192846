//! Releasing the user's Secrets that a move leaves behind.

use std::{collections::HashMap, sync::Mutex};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::json;

use super::needed_secrets;
use crate::{
    api::EtcdCluster,
    controller::{
        runtime::{
            Key,
            error::{Error, unless_gone},
        },
        scope::{Scope, secrets},
    },
    sync::lock,
};

/// The user's Secrets that were held for each store when it was last seen paused. clusterctl takes
/// our finalizer off the EtcdCluster, so those that stay behind can be released only afterwards.
#[derive(Default)]
pub struct Departures(Mutex<HashMap<Key, Vec<String>>>);

impl Departures {
    pub fn expect(&self, scope: &Scope<'_>) {
        let held: Vec<_> = needed_secrets(&scope.etcd.spec.endpoint).into_iter().flatten().collect();
        if !held.is_empty() {
            lock(&self.0).insert(scope.key.clone(), held);
        }
    }

    pub fn release(&self, client: &Client, key: &Key) {
        let Some(names) = lock(&self.0).remove(key) else { return };
        let (client, namespace, store) = (client.clone(), key.namespace.clone().unwrap_or_default(), key.name.clone());
        tokio::spawn(async move {
            if let Err(error) = release(client, &namespace, &store, names).await {
                tracing::warn!(namespace, cluster = store, %error, "cannot take the used-by finalizer off a Secret");
            }
        });
    }
}

async fn release(client: Client, namespace: &str, store: &str, names: Vec<String>) -> Result<(), Error> {
    // It may only have left this manager's watch filter.
    if Api::<EtcdCluster>::namespaced(client.clone(), namespace).get_metadata_opt(store).await?.is_some() {
        return Ok(());
    }
    let (api, ours) = (Api::<Secret>::namespaced(client, namespace), secrets::used_by(store));
    for name in names {
        let Some(secret) = api.get_metadata_opt(&name).await? else { continue };
        if secret.finalizers().contains(&ours) {
            // Stores that shared the Secret leave together, and this way their patches do not conflict.
            let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [ours]}});
            unless_gone(api.patch(&name, &Default::default(), &Patch::Strategic(patch)).await)?;
        }
    }
    Ok(())
}
