//! Publishing the store: the connection Secret, and the gate that holds the control plane.

mod kubeadm;
mod rke2;

use kube::ResourceExt;
use serde_json::json;

use super::{
    consumers,
    error::Error,
    keyring::Keyring,
    scope::{Scope, merge},
    secrets::{self, Kind, Secrets},
    shards::holds,
    state::State,
    status::{self, Summary, Verdict},
    watches::Link,
};
use crate::{
    api::{
        Obstacle, Reason, Role,
        names::{annotation, condition, secret},
    },
    capi::{Cluster, ControlPlane, Reference, core_resource},
    domain::Redacted,
    pki::{self, KeyedCertificate, Profile},
    plan::rotation::Ca,
};

pub struct Handover<'a> {
    scope: &'a Scope<'a>,
    cluster: &'a Cluster,
    control_plane: Option<ControlPlane>,
    rke2: Option<Reference>,
    /// Why this Cluster must not be given this store.
    pub refusal: Option<Obstacle>,
}

impl<'a> Handover<'a> {
    pub async fn observe(
        scope: &'a Scope<'a>,
        secrets: &mut Secrets<'_>,
        cluster: &'a Cluster,
        state: &State,
    ) -> Result<Self, Error> {
        let rke2 = cluster.control_plane().filter(|reference| reference.kind == rke2::KIND);
        let mut handover = Self { scope, cluster, control_plane: None, rke2, refusal: None };
        let mut names = Vec::new();
        if !state.ledger.published {
            names.push(secret::connection(&scope.name));
            names.extend(scope.etcd.spec.endpoint.is_proxied().then(|| secret::proxy(&scope.name)));
        }
        if scope.etcd.spec.role == Role::ControlPlane {
            if let Some(reference) = cluster.control_plane().filter(|r| r.kind == ControlPlane::KIND) {
                scope.context.watches.watch(&ControlPlane::resource(), Link::OfCluster);
                let found = scope.api(&ControlPlane::resource()).get_opt(&reference.name).await?;
                handover.control_plane = found.map(ControlPlane);
            }
            let name = &scope.etcd.spec.cluster_name;
            // RKE2 keeps a CA of its own under the name that KCP reads ours from.
            let (ca, client) = match handover.rke2 {
                Some(_) => (None, secret::rke2_datastore(name)),
                None => (Some(secret::control_plane_ca(name)), secret::control_plane_client(name)),
            };
            let gate_is_open =
                !state.handouts.is_empty() || secrets.get(&client).await?.is_some_and(|s| scope.is_ours(s));
            if !gate_is_open {
                handover.refusal = handover.objection(state);
                names.extend(ca.into_iter().chain([client]));
            }
        }
        for name in names {
            handover.refusal = handover.refusal.or(secrets.conflict(&name).await?);
        }
        Ok(handover)
    }

    fn objection(&self, state: &State) -> Option<Obstacle> {
        let cluster = &self.scope.etcd.spec.cluster_name;
        if let Some(stacked) = self.control_plane.as_ref().filter(|kcp| kcp.endpoints().is_none()) {
            let name = stacked.0.name_any();
            return Some((
                Reason::StackedEtcd,
                format!(
                    "KubeadmControlPlane {name} uses stacked etcd, which Cluster API cannot convert, so it is left untouched; create the cluster with etcd.external"
                ),
            ));
        }
        let restored_from = self.scope.etcd.spec.restore_from.as_ref().map(|from| &from.url);
        let earlier = self.cluster.0.annotations().get(annotation::RESTORED_FROM).and_then(|mark| mark.split_once(' '));
        if self.cluster.is_initialized()
            && earlier.is_some_and(|(instance, url)| {
                instance != state.ledger.instance && restored_from.is_some_and(|ours| ours == url)
            })
        {
            let message = format!(
                "an earlier store of Cluster {cluster} was made from this spec.restoreFrom, so it may lack all that was written since; name the backup that you want now, or remove the Cluster's annotation {}",
                annotation::RESTORED_FROM
            );
            return Some((Reason::ControlPlaneInitialized, message));
        }
        let is_restored = restored_from.is_some();
        if self.rke2.is_some() && state.ledger.published && self.cluster.is_initialized() && !is_restored {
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
        let by_connection = self.control_plane.is_none() && state.ledger.published;
        let initialized =
            self.cluster.is_initialized() || self.control_plane.as_ref().is_some_and(ControlPlane::is_initialized);
        (initialized && !by_connection && !is_restored).then(|| {
            (Reason::ControlPlaneInitialized, format!("Cluster {cluster} is already initialized, and an empty store would erase it, so none is made for it"))
        })
    }

    /// Comes before anything is published.
    pub async fn mark_in_use(&self, state: &State) -> Result<(), Error> {
        if state.ledger.published && self.scope.annotation(annotation::IN_USE).is_empty() {
            let patch = json!({"metadata": {"annotations": {annotation::IN_USE: "true"}}});
            merge(&self.scope.etcd_api(), &self.scope.name, patch).await?;
        }
        // It outlasts the store, whose manifest may be applied again long after.
        let spec = &self.scope.etcd.spec;
        let from = spec.restore_from.as_ref().filter(|_| state.ledger.published && spec.role == Role::ControlPlane);
        if let Some(mark) = from.map(|from| format!("{} {}", state.ledger.instance, from.url))
            && self.cluster.0.annotations().get(annotation::RESTORED_FROM) != Some(&mark)
        {
            let patch = json!({"metadata": {"annotations": {annotation::RESTORED_FROM: mark}}});
            merge(&self.scope.api(&core_resource("Cluster")), &spec.cluster_name, patch).await?;
        }
        Ok(())
    }

    /// Writes what consumers read, again if need be. Returns a consumer that has older credentials.
    pub async fn publish(
        &self,
        secrets: &mut Secrets<'_>,
        keyring: &Keyring,
        state: &mut State,
        summary: &mut Summary,
    ) -> Result<Option<String>, Error> {
        let scope = self.scope;
        let cas = keyring.bundle(&state.trust, Ca::Main);
        if state.ledger.published {
            let name = secret::connection(&scope.name);
            let pair = self.client(secrets, keyring, state, &name, "etcd-client", summary).await?;
            let endpoints = scope.etcd.spec.endpoint.urls().join(",");
            let data = [
                ("endpoints", endpoints.as_str()),
                ("ca.crt", &cas),
                ("tls.crt", &pair.certificate),
                ("tls.key", pair.key.expose()),
            ];
            secrets.put(&name, &data, Kind::Derived).await?;
        }
        if scope.etcd.spec.role != Role::ControlPlane {
            return Ok(None);
        }
        if let Some(control_plane) = &self.rke2 {
            return self.publish_to_rke2(control_plane, secrets, keyring, state, summary).await;
        }

        let obstacle = self.wire(state).await?;
        let gate_opens = obstacle.is_none();
        match obstacle {
            Some(obstacle) => self.report(obstacle, state, summary),
            None => summary.set(condition::CONTROL_PLANE_WIRED, true, Reason::Wired, ""),
        }
        let Some(control_plane) = self.control_plane.as_ref().filter(|_| self.refusal.is_none()) else {
            return consumers::unrolled(scope, state).await;
        };
        let available = summary.verdict(condition::AVAILABLE).filter(|_| !control_plane.resets_etcd_health()).cloned();
        let healthy = available.map(|v| Verdict {
            kind: "EtcdClusterHealthy",
            reason: match v.status {
                Some(true) => Reason::Healthy,
                Some(false) => Reason::NotHealthy,
                None => Reason::HealthUnknown,
            },
            ..v
        });
        status::write_conditions(scope, &ControlPlane::resource(), &control_plane.0, healthy.as_slice()).await?;
        // Once open, the gate never closes: without the Secrets, KCP cannot even repair itself.
        if !gate_opens && state.handouts.is_empty() {
            return Ok(None);
        }

        let names =
            [secret::control_plane_ca, secret::control_plane_client].map(|name| name(&scope.etcd.spec.cluster_name));
        let pair = self.client(secrets, keyring, state, &names[1], "kube-apiserver-etcd-client", summary).await?;
        // Shards of real data are admitted only while the state says that the gate is shut. So it says
        // otherwise first, and one that was admitted just before shuts it again.
        if state.handouts.is_empty() {
            consumers::record(state, &pair.certificate)?;
            state.save(scope, secrets).await?;
            if holds::on_gate(scope).await?.is_some() {
                state.handouts.clear();
                summary.poll();
                return state.save(scope, secrets).await.map(|()| None);
            }
        }
        secrets.put(&names[0], &[("tls.crt", &cas)], Kind::Derived).await?;
        secrets
            .put(&names[1], &[("tls.crt", &pair.certificate), ("tls.key", pair.key.expose())], Kind::Derived)
            .await?;
        self.wake(secrets, control_plane, &names).await?;
        consumers::record(state, &pair.certificate)?;
        consumers::follow(scope, self.cluster, Some(control_plane), state, summary).await
    }

    async fn client(
        &self,
        secrets: &mut Secrets<'_>,
        keyring: &Keyring,
        state: &State,
        secret: &str,
        name: &str,
        summary: &mut Summary,
    ) -> Result<KeyedCertificate, Error> {
        let held = secrets.get(secret).await?.map(|secret| {
            // The second of each is what RKE2 calls it.
            let part = |keys: [&str; 2]| keys.iter().find_map(|key| secrets::text(secret, key)).unwrap_or_default();
            let (certificate, key) = (part(["tls.crt", "cert.pem"]), part(["tls.key", "key.pem"]));
            KeyedCertificate { certificate: certificate.into(), key: Redacted::new(key) }
        });
        let profile = Profile::client(name, self.scope.etcd.spec.certificates.validity.0);
        let pair = keyring.signer(&state.trust, Ca::Main)?.keep_or_issue(
            held.unwrap_or_default(),
            &profile,
            self.scope.now,
        )?;
        summary.wake_at(pki::lifetime(&pair.certificate)?.renew_at(profile.validity), self.scope.now);
        Ok(pair)
    }

    /// What holds the gate for a control plane that is wired.
    async fn wait_for_store(&self, state: &State) -> Result<Option<Obstacle>, Error> {
        if !state.ledger.published {
            let message = "the control plane is held until a read has gone through the endpoint";
            return Ok(Some((Reason::WaitingForStore, message.into())));
        }
        if state.handouts.is_empty() { holds::on_gate(self.scope).await } else { Ok(None) }
    }

    fn report(&self, (reason, message): Obstacle, state: &State, summary: &mut Summary) {
        summary.set(condition::CONTROL_PLANE_WIRED, false, reason, message.clone());
        if state.ledger.published || self.refusal.is_some() {
            summary.blocked(reason, message);
        }
    }
}
