//! An RKE2ControlPlane, which makes no bootstrap data while its datastore Secret is missing.

use kube::ResourceExt;
use serde_json::json;

use super::ControlPlaneScope;
use crate::{
    api::{
        Obstacle, Reason,
        names::{annotation::PUBLISHED, secret},
    },
    capi::{Machine, Reference, contract_resource},
    controller::runtime::{
        error::{Error, unless_gone},
        patch::merge,
    },
};

pub const KIND: &str = "RKE2ControlPlane";

pub fn no_proxy() -> Obstacle {
    let message = "the provider cannot install or check its proxy on an RKE2ControlPlane; make the EtcdCluster again with spec.endpoint.dns";
    (Reason::ProxyUnsupported, message.into())
}

impl ControlPlaneScope<'_> {
    /// A control plane that does not exist yet is no obstacle: it finds the Secret when it comes.
    pub(super) async fn rke2_obstacle(&self, reference: &Reference) -> Result<Option<Obstacle>, Error> {
        let (scope, secret) = (self.scope, secret::rke2_datastore(&self.scope.etcd.spec.cluster_name));
        if let Some(resource) = contract_resource(&scope.context.client, &reference.group, KIND).await?
            && let Some(control_plane) = scope.api(&resource).get_opt(&reference.name).await?
        {
            let (given, namespace) =
                (&control_plane.data["spec"]["serverConfig"]["externalDatastoreSecret"], &scope.namespace);
            if given["name"] != secret || given["namespace"] != *namespace {
                let name = control_plane.name_any();
                let message = format!(
                    "{KIND} {name} does not use this store; it must be created with spec.serverConfig.externalDatastoreSecret set to {{name: {secret}, namespace: {namespace}}}"
                );
                return Ok(Some((Reason::DatastoreDiffers, message)));
            }
        }
        Ok(None)
    }

    /// A machine's RKE2Config backs off for up to 1000 s while the Secret is missing.
    pub(super) async fn wake_rke2(&self, machines: &[Machine]) -> Result<(), Error> {
        let scope = self.scope;
        let waiting = machines.iter().filter(|machine| !machine.has_bootstrap_data());
        for config in waiting.filter_map(|machine| machine.bootstrap_config()) {
            if config.kind == "RKE2Config"
                && let Some(resource) = contract_resource(&scope.context.client, &config.group, &config.kind).await?
            {
                let patch = json!({"metadata": {"annotations": {PUBLISHED: "true"}}});
                unless_gone(merge(&scope.api(&resource), &config.name, patch).await)?;
            }
        }
        Ok(())
    }
}
