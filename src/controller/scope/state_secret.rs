//! Reading and writing the state Secret. Only an EtcdCluster's own reconcile has the [`Scope`] to write it.

use std::ops::Deref;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};

use super::{
    Scope,
    secrets::{self, Kind, Secrets},
};
use crate::{
    api::{Reason, names::secret},
    controller::runtime::error::{Error, halted},
    state::{KEY, State},
};

/// A state that the Secret holds. Whatever acts on a decision takes this, so that a manager can die at any
/// point and the next knows all that may have been done.
pub struct Persisted(State);

impl Deref for Persisted {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

pub async fn load(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<Option<Persisted>, Error> {
    secrets.get(&secret::state(&scope.name)).await?.map(|found| open(found).map(Persisted)).transpose()
}

/// Fails if another manager has written since this one read. A reconcile calls it at most once.
pub async fn write(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: State) -> Result<Persisted, Error> {
    secrets.put(&secret::state(&scope.name), &[(KEY, &state.to_json())], Kind::Irreplaceable).await?;
    Ok(Persisted(state))
}

/// That of another EtcdCluster than the one being reconciled.
pub async fn read(client: &Client, namespace: &str, etcd_cluster: &str) -> Result<Option<State>, Error> {
    let found = Api::namespaced(client.clone(), namespace).get_opt(&secret::state(etcd_cluster)).await?;
    found.as_ref().map(open).transpose()
}

pub fn open(secret: &Secret) -> Result<State, Error> {
    State::parse(secrets::text(secret, KEY).unwrap_or_default()).map_err(|cause| {
        let message = format!("Secret {} cannot be used, so nothing is changed: {cause}", secret.name_any());
        halted(Reason::StateLost, message)
    })
}
