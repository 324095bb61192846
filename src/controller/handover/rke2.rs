//! An RKE2ControlPlane, which makes no bootstrap data while its datastore Secret is missing.

use kube::ResourceExt;
use serde_json::json;

use super::Handover;
use crate::{
    api::{
        Obstacle, Reason,
        names::{annotation::PUBLISHED, condition::CONTROL_PLANE_WIRED, secret},
    },
    capi::{Reference, contract_resource},
    controller::{
        consumers,
        error::{Error, unless_gone},
        keyring::Keyring,
        scope::merge,
        secrets::{Kind, Secrets},
        state::State,
        status::Summary,
    },
    plan::rotation::Ca,
};

pub const KIND: &str = "RKE2ControlPlane";

pub fn no_proxy() -> Obstacle {
    let message = "the provider cannot install or check its proxy on an RKE2ControlPlane; make the EtcdCluster again with spec.endpoint.dns";
    (Reason::ProxyUnsupported, message.into())
}

impl Handover<'_> {
    /// Returns a machine that has older credentials.
    pub(super) async fn publish_to_rke2(
        &self,
        control_plane: &Reference,
        secrets: &mut Secrets<'_>,
        keyring: &Keyring,
        state: &mut State,
        summary: &mut Summary,
    ) -> Result<Option<String>, Error> {
        let scope = self.scope;
        let name = secret::rke2_datastore(&scope.etcd.spec.cluster_name);
        let obstacle = self.rke2_obstacle(control_plane, &name, state).await?;
        // Once open, the gate never closes: without the Secret, no machine can be replaced.
        let is_held = obstacle.is_some() && state.handouts.is_empty();
        match obstacle {
            Some(obstacle) => self.report(obstacle, state, summary),
            None => {
                summary.set(CONTROL_PLANE_WIRED, true, Reason::Published, format!("Secret {name} is there for RKE2"))
            }
        }
        if is_held {
            return consumers::unrolled(scope, state).await;
        }

        let pair = self.client(secrets, keyring, state, &name, "kube-apiserver-etcd-client", summary).await?;
        let (endpoint, cas) = (scope.etcd.spec.endpoint.urls().join(","), keyring.bundle(&state.trust, Ca::Main));
        let data = [
            ("endpoint", endpoint.as_str()),
            ("ca.pem", &cas),
            ("cert.pem", &pair.certificate),
            ("key.pem", pair.key.expose()),
        ];
        secrets.put(&name, &data, Kind::Derived).await?;
        if state.handouts.is_empty() {
            self.wake_rke2().await?;
        }
        consumers::record(state, &pair.certificate)?;
        consumers::follow(scope, self.cluster, None, state, summary).await
    }

    /// A control plane that does not exist yet is no obstacle: it finds the Secret when it comes.
    async fn rke2_obstacle(
        &self,
        reference: &Reference,
        secret: &str,
        state: &State,
    ) -> Result<Option<Obstacle>, Error> {
        let scope = self.scope;
        if self.refusal.is_some() {
            return Ok(self.refusal.clone());
        }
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
        self.wait_for_store(state).await
    }

    /// A machine's RKE2Config backs off for up to 1000 s while the Secret is missing.
    async fn wake_rke2(&self) -> Result<(), Error> {
        let scope = self.scope;
        let machines = consumers::machines(scope).await?;
        for config in machines.iter().filter_map(|machine| machine.bootstrap_config()) {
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
