//! The Cluster's control plane: whether it may have this store, and giving it the store.

pub mod kubeadm;
pub mod patch;
mod publication;
mod rke2;

pub use publication::{Consumers, Publication};

use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{
        Obstacle, Reason, Role,
        names::{annotation, secret},
    },
    capi::{Cluster, ControlPlane, Reference, core_resource},
    controller::{
        runtime::{error::Error, patch::merge, watches::Link},
        scope::{Scope, secrets::Secrets, state_secret::Persisted},
    },
    state::{State, control_plane::Gate},
};

pub struct ControlPlaneScope<'a> {
    scope: &'a Scope<'a>,
    cluster: &'a Cluster,
    control_plane: Option<ControlPlane>,
    rke2: Option<Reference>,
    /// What the KubeadmControlPlane lacks, unless it is refused.
    changes: Vec<kubeadm::Change>,
    /// Whether a migration is changing the control plane, so that nothing here may.
    is_migrating: bool,
    /// Why this Cluster must not be given this store.
    pub refusal: Option<Obstacle>,
}

impl<'a> ControlPlaneScope<'a> {
    pub async fn observe(
        scope: &'a Scope<'a>,
        secrets: &mut Secrets<'_>,
        cluster: &'a Cluster,
        state: &State,
    ) -> Result<Self, Error> {
        let rke2 = cluster.control_plane().filter(|reference| reference.kind == rke2::KIND);
        let is_migrating = state.migration.as_ref().is_some_and(|migration| migration.has_control_plane());
        let mut this =
            Self { scope, cluster, control_plane: None, rke2, changes: Vec::new(), is_migrating, refusal: None };
        let mut names = Vec::new();
        if !state.membership.published {
            names.push(secret::connection(&scope.name));
            names.extend(scope.etcd.spec.endpoint.is_proxied().then(|| secret::proxy(&scope.name)));
        }
        if scope.etcd.spec.role == Role::ControlPlane && !is_migrating {
            if let Some(reference) = cluster.control_plane().filter(|r| r.kind == ControlPlane::KIND) {
                scope.context.watches.watch(&ControlPlane::resource(), Link::OfCluster);
                let found = scope.api(&ControlPlane::resource()).get_opt(&reference.name).await?;
                this.control_plane = found.map(ControlPlane);
            }
            let ours = this.secret_names();
            let client = ours.last().cloned().unwrap_or_default();
            let gate_is_open =
                state.gate() == Gate::Open || secrets.get(&client).await?.is_some_and(|s| scope.is_ours(s));
            if !gate_is_open {
                this.refusal = this.objection(state);
                names.extend(ours);
            }
        }
        for name in names {
            this.refusal = this.refusal.or(secrets.conflict(&name).await?);
        }
        if let Some(control_plane) =
            this.control_plane.as_ref().filter(|_| this.refusal.is_none() && state.migration.is_none())
        {
            this.changes = kubeadm::changes(control_plane, &scope.name, &scope.etcd.spec.endpoint);
        }
        Ok(this)
    }

    fn objection(&self, state: &State) -> Option<Obstacle> {
        let cluster = &self.scope.etcd.spec.cluster_name;
        if let Some(stacked) = self.control_plane.as_ref().filter(|kcp| kcp.endpoints().is_none()) {
            let name = stacked.0.name_any();
            return Some((
                Reason::StackedEtcd,
                format!(
                    "KubeadmControlPlane {name} uses stacked etcd, so it is left untouched; move its data here with `clusterctl etcd migrate {cluster}`"
                ),
            ));
        }
        let restored_from = self.scope.etcd.spec.restore_from.as_ref().map(|from| &from.url);
        let earlier = self.cluster.0.annotations().get(annotation::RESTORED_FROM).and_then(|mark| mark.split_once(' '));
        if self.cluster.is_initialized()
            && earlier.is_some_and(|(instance, url)| {
                instance != state.membership.instance && restored_from.is_some_and(|ours| ours == url)
            })
        {
            let message = format!(
                "an earlier store of Cluster {cluster} was made from this spec.restoreFrom, so it may lack all that was written since; name the backup that you want now, or remove the Cluster's annotation {}",
                annotation::RESTORED_FROM
            );
            return Some((Reason::ControlPlaneInitialized, message));
        }
        let is_restored = restored_from.is_some();
        if self.rke2.is_some() && state.membership.published && self.cluster.is_initialized() && !is_restored {
            let connection = secret::connection(&self.scope.name);
            let message = format!(
                "Cluster {cluster} was initialized without our datastore Secret, so it gets none; if it uses this store, keep it wired from Secret {connection}"
            );
            return Some((Reason::ControlPlaneNotFound, message));
        }
        if self.rke2.is_some() && self.scope.etcd.spec.endpoint.is_proxied() {
            return Some(rke2::no_proxy());
        }
        // Another kind of control plane may be using the connection Secret of this very store.
        let by_connection = self.control_plane.is_none() && state.membership.published;
        let initialized =
            self.cluster.is_initialized() || self.control_plane.as_ref().is_some_and(ControlPlane::is_initialized);
        (initialized && !by_connection && !is_restored).then(|| {
            (Reason::ControlPlaneInitialized, format!("Cluster {cluster} is already initialized, and an empty store would erase it, so none is made for it"))
        })
    }

    /// Comes before anything is published.
    pub async fn mark_in_use(&self, state: &Persisted) -> Result<(), Error> {
        if state.membership.published && !state.is_left() && self.scope.annotation(annotation::IN_USE).is_empty() {
            let patch = json!({"metadata": {"annotations": {annotation::IN_USE: "true"}}});
            merge(&self.scope.etcd_api(), &self.scope.name, patch).await?;
        }
        // It outlasts the store, whose manifest may be applied again long after.
        let spec = &self.scope.etcd.spec;
        let from = spec.restore_from.as_ref().filter(|_| state.membership.published && spec.role == Role::ControlPlane);
        if let Some(mark) = from.map(|from| format!("{} {}", state.membership.instance, from.url))
            && self.cluster.0.annotations().get(annotation::RESTORED_FROM) != Some(&mark)
        {
            let patch = json!({"metadata": {"annotations": {annotation::RESTORED_FROM: mark}}});
            merge(&self.scope.api(&core_resource("Cluster")), &spec.cluster_name, patch).await?;
        }
        Ok(())
    }
}
