//! A store that the management cluster itself runs on. A restore stops it before it starts it
//! again, and in between the manager could not read or write its own state.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::ListParams};

use super::Requests;
use crate::{
    api::Role,
    capi::CONTROL_PLANE_LABEL,
    controller::{runtime::error::Error, scope::Scope},
    state::{State, recovery::Phase},
};

const REFUSAL: &str = "the management cluster runs on this store, so the manager could not start it again; \
    move the Cluster to another management cluster first, or use `capi-etcd-agent recover`";

impl Requests {
    /// Why the restores that wait must fail, if so.
    pub async fn self_hosted(&self, scope: &Scope<'_>, state: &State) -> Result<Option<&'static str>, Error> {
        let is_pending =
            self.restores.iter().any(|restore| !state.membership.restores.contains_key(&restore.name_any()));
        // A restore that began elsewhere may have moved here.
        let is_too_late = state.membership.recovery.as_ref().is_some_and(|recovery| recovery.phase >= Phase::Starting);
        if !is_pending || is_too_late || scope.etcd.spec.role == Role::Standalone {
            return Ok(None);
        }
        let nodes = Api::<Node>::all(scope.context.client.clone());
        for machine in scope.cluster_machines(CONTROL_PLANE_LABEL).await? {
            let Some(id) = machine.provider_id() else { continue };
            let candidates = match machine.node() {
                Some(name) => nodes.get_opt(&name).await?.into_iter().collect(),
                // Just after a move, a Machine has no status.
                None => nodes.list(&ListParams::default()).await?.items,
            };
            // Nodes of different clusters can have the same name.
            if candidates.into_iter().filter_map(|node| node.spec?.provider_id).any(|found| found == id) {
                return Ok(Some(REFUSAL));
            }
        }
        Ok(None)
    }
}
