//! Finding a Cluster's EtcdCluster of role `ControlPlane`.

use kube::{Api, Client, ResourceExt, api::ListParams, core::DeserializeGuard};

use crate::{
    api::{EtcdCluster, Role, names::annotation::IN_USE},
    capi::CLUSTER_LABEL,
    controller::runtime::error::Error,
};

/// Among those that carry the Cluster's label, which their first reconcile gives them.
pub async fn adopted(client: &Client, namespace: &str, cluster: &str) -> Result<Option<EtcdCluster>, Error> {
    among(client, namespace, cluster, &ListParams::default().labels(&format!("{CLUSTER_LABEL}={cluster}"))).await
}

/// Also one that has just been applied. That takes a list of the whole namespace.
pub async fn any(client: &Client, namespace: &str, cluster: &str) -> Result<Option<EtcdCluster>, Error> {
    match adopted(client, namespace, cluster).await? {
        None => among(client, namespace, cluster, &ListParams::default()).await,
        found => Ok(found),
    }
}

/// Of several, the one that is in use, or else the first.
async fn among(
    client: &Client,
    namespace: &str,
    cluster: &str,
    selection: &ListParams,
) -> Result<Option<EtcdCluster>, Error> {
    let listed = Api::<DeserializeGuard<EtcdCluster>>::namespaced(client.clone(), namespace).list(selection).await?;
    let stores = listed.into_iter().filter_map(|guard| guard.0.ok());
    let candidates = stores.filter(|store| store.spec.role == Role::ControlPlane && store.spec.cluster_name == cluster);
    Ok(candidates.min_by_key(|store| (!store.annotations().contains_key(IN_USE), store.creation_timestamp())))
}
