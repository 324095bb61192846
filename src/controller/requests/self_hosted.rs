//! A store that the management cluster itself runs on. A restore stops it before it starts it
//! again, and in between the manager could not read or write its own state.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};

use super::Requests;
use crate::{
    api::Role,
    controller::{consumers, error::Error, scope::Scope, state::State},
};

const REFUSAL: &str = "the management cluster runs on this store, so the manager could not start it again; \
    move the Cluster to another management cluster first, or use `capi-etcd-agent recover`";

impl Requests {
    pub async fn refuse_if_self_hosted(&self, scope: &Scope<'_>, state: &mut State) -> Result<(), Error> {
        let is_pending = self.restores.iter().any(|restore| !state.ledger.restores.contains_key(&restore.name_any()));
        if !is_pending || state.ledger.recovery.is_some() || scope.etcd.spec.role == Role::Standalone {
            return Ok(());
        }
        let nodes = Api::<Node>::all(scope.context.client.clone());
        for machine in consumers::machines(scope).await? {
            let Some(name) = machine.0.data["status"]["nodeRef"]["name"].as_str() else { continue };
            // Nodes of different clusters can have the same name.
            let provider_id = nodes.get_opt(name).await?.and_then(|node| node.spec?.provider_id);
            if provider_id.is_some_and(|id| machine.0.data["spec"]["providerID"] == id) {
                self.refuse_restores(scope, state, REFUSAL);
            }
        }
        Ok(())
    }
}
