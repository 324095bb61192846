//! The Secrets that consumers read: the connection Secret, and those that the control plane waits for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;

use super::ControlPlaneScope;
use crate::{
    api::{
        Obstacle, Reason, Role,
        names::{condition::CONTROL_PLANE_WIRED, secret},
    },
    capi::{CONTROL_PLANE_LABEL, Machine},
    controller::{
        runtime::{
            conditions::Verdict,
            error::{Error, Errors},
        },
        scope::{
            secrets::{self, Kind, Secrets},
            state_secret::Persisted,
            status::Summary,
        },
        services::{
            certificates::authorities::Authorities,
            sharding::{blockers, exchange::Exchange},
        },
    },
    domain::Redacted,
    pki::{self, KeyedCertificate, Lifetime, Profile},
    plan::{
        Wait,
        control_plane::{self, Roller},
    },
    state::{State, control_plane::Gate, trust::Ca},
};

/// What is known of those that use the store.
#[derive(Default)]
pub struct Consumers {
    held: BTreeMap<String, Secret>,
    /// Why the control plane does not use the store, if only its owner can change that.
    unwired: Option<Obstacle>,
    unready_shard: Option<Obstacle>,
    /// The control plane's machines cannot boot without the proxy's installer.
    lacks_installer: bool,
    machines: Vec<Machine>,
}

struct Content {
    name: String,
    data: Vec<(&'static str, String)>,
}

/// What consumers are to be given now.
#[derive(Default)]
pub struct Publication {
    pub plan: control_plane::Plan,
    connection: Option<Content>,
    of_control_plane: Vec<Content>,
    /// `ControlPlaneWired`, unless it stays as it is.
    condition: Option<Verdict>,
    renew_at: Vec<Timestamp>,
}

impl Consumers {
    fn holds(&self, Content { name, data }: &Content) -> bool {
        let has = |held| data.iter().all(|(key, value)| secrets::text(held, key) == Some(value));
        self.held.get(name).is_some_and(has)
    }
}

impl ControlPlaneScope<'_> {
    /// The client certificate's Secret comes last, since the control plane goes on once it is there.
    /// RKE2 keeps a CA of its own under the name that KCP reads ours from.
    pub(super) fn secret_names(&self) -> Vec<String> {
        let cluster = &self.scope.etcd.spec.cluster_name;
        match (self.scope.etcd.spec.role, &self.rke2) {
            (Role::ControlPlane, Some(_)) => vec![secret::rke2_datastore(cluster)],
            (Role::ControlPlane, None) => {
                vec![secret::control_plane_ca(cluster), secret::control_plane_client(cluster)]
            }
            _ => Vec::new(),
        }
    }

    pub async fn consumers(
        &self,
        secrets: &mut Secrets<'_>,
        shards: &Exchange,
        lacks_installer: bool,
        state: &State,
    ) -> Result<Consumers, Error> {
        let (scope, mut consumers) = (self.scope, Consumers { lacks_installer, ..Consumers::default() });
        let of_control_plane = self.secret_names().into_iter().filter(|_| state.gate() != Gate::Shut);
        for name in of_control_plane.chain([secret::connection(&scope.name)]) {
            consumers.held.extend(secrets.get(&name).await?.map(|found| (name.clone(), found.clone())));
        }
        if scope.etcd.spec.role != Role::ControlPlane || self.is_migrating {
            return Ok(consumers);
        }
        consumers.unwired = match (&self.refusal, &self.rke2) {
            (Some(refusal), _) => Some(refusal.clone()),
            (None, Some(reference)) => self.rke2_obstacle(reference).await?,
            (None, None) => self.kubeadm_obstacle(),
        };
        if state.gate() != Gate::Open {
            consumers.unready_shard = blockers::on_gate(scope, shards).await?;
        }
        if state.gate() == Gate::Open || state.trust.is_rotating(Ca::Main) {
            consumers.machines = scope.cluster_machines(CONTROL_PLANE_LABEL).await?;
        }
        Ok(consumers)
    }

    pub fn plan(
        &self,
        consumers: &Consumers,
        authorities: &Authorities,
        state: &mut State,
    ) -> Result<Publication, Error> {
        let (scope, mut publication) = (self.scope, Publication::default());
        if scope.etcd.spec.role == Role::ControlPlane && !self.is_migrating {
            self.plan_control_plane(consumers, authorities, state, &mut publication)?;
            self.describe(consumers, state, &mut publication);
        }
        if state.membership.published {
            let name = secret::connection(&scope.name);
            let (pair, lifetime) = self.client(consumers, authorities, state, &name, "etcd-client")?;
            publication.renew_at.push(lifetime.renew_at(scope.etcd.spec.certificates.validity.0));
            let data = vec![
                ("endpoints", scope.etcd.spec.endpoint.urls().join(",")),
                ("ca.crt", authorities.bundle(&state.trust, Ca::Main)),
                ("tls.crt", pair.certificate),
                ("tls.key", pair.key.expose().into()),
            ];
            let connection = publication.connection.insert(Content { name, data });
            if !consumers.holds(connection) {
                publication.plan.laggard = Some(format!("Secret {}", connection.name));
            }
        }
        Ok(publication)
    }

    fn plan_control_plane(
        &self,
        consumers: &Consumers,
        authorities: &Authorities,
        state: &mut State,
        publication: &mut Publication,
    ) -> Result<(), Error> {
        let spec = &self.scope.etcd.spec;
        let machines = consumers.machines.iter().map(|machine| (machine.0.name_any(), machine.created())).collect();
        let roller = match (&self.control_plane, &self.rke2) {
            (Some(kubeadm), _) if self.refusal.is_none() => Roller::Kubeadm(kubeadm.rollout_after()),
            (_, Some(_)) if consumers.unwired.is_none() || state.gate() == Gate::Open => Roller::User,
            _ => {
                state.gate_opening = false;
                publication.plan.laggard = control_plane::unrolled(state, &machines);
                return Ok(());
            }
        };
        if !state.membership.published {
            return Ok(());
        }
        let mut names = self.secret_names();
        let name = names.pop().unwrap_or_default();
        let (pair, certificate) = self.client(consumers, authorities, state, &name, "kube-apiserver-etcd-client")?;
        let (cas, key) = (authorities.bundle(&state.trust, Ca::Main), pair.key.expose().to_owned());
        let contents = match names.pop() {
            Some(of_cas) => vec![
                Content { name: of_cas, data: vec![("tls.crt", cas)] },
                Content { name, data: vec![("tls.crt", pair.certificate), ("tls.key", key)] },
            ],
            None => {
                let endpoint = spec.endpoint.urls().join(",");
                let data =
                    vec![("endpoint", endpoint), ("ca.pem", cas), ("cert.pem", pair.certificate), ("key.pem", key)];
                vec![Content { name, data }]
            }
        };
        let seen = control_plane::Seen {
            now: self.scope.now,
            validity: spec.certificates.validity.0,
            is_wired: consumers.unwired.is_none() && self.changes.is_empty() && !consumers.lacks_installer,
            shards_are_ready: consumers.unready_shard.is_none(),
            is_in_secrets: contents.iter().all(|content| consumers.holds(content)),
            certificate,
            machines,
            roller,
        };
        publication.plan = control_plane::plan(state, &seen);
        if state.gate() == Gate::Open {
            publication.of_control_plane = contents;
            publication.renew_at.push(certificate.renew_at(seen.validity));
        }
        Ok(())
    }

    fn describe(&self, consumers: &Consumers, state: &State, publication: &mut Publication) {
        let waiting = |message: &str| (Reason::WaitingForStore, message.to_owned());
        let unpublished = (!state.membership.published)
            .then(|| waiting("the control plane is held until a read has gone through the endpoint"));
        let (reason, message) = match consumers.unwired.clone().or(unpublished).or(consumers.unready_shard.clone()) {
            Some(obstacle) => {
                if state.membership.published || self.refusal.is_some() {
                    publication.plan.wait = Some(Wait::blocked(&obstacle));
                }
                obstacle
            }
            None if state.gate() != Gate::Open => {
                let (reason, message) = waiting("the control plane is being given the store");
                publication.plan.wait = Some(Wait::Underway { reason, message: message.clone() });
                (reason, message)
            }
            None if !self.changes.is_empty() => return,
            None if self.rke2.is_some() => {
                (Reason::Published, format!("Secret {} is there for RKE2", self.secret_names().concat()))
            }
            None => (Reason::Wired, String::new()),
        };
        let is_wired = matches!(reason, Reason::Published | Reason::Wired);
        publication.condition = Some(Verdict::new(CONTROL_PLANE_WIRED, is_wired, reason, message));
    }

    fn client(
        &self,
        consumers: &Consumers,
        authorities: &Authorities,
        state: &State,
        secret: &str,
        name: &str,
    ) -> Result<(KeyedCertificate, Lifetime), Error> {
        let held = consumers.held.get(secret).map(|secret| {
            // The second of each is what RKE2 calls it.
            let part = |keys: [&str; 2]| keys.iter().find_map(|key| secrets::text(secret, key)).unwrap_or_default();
            let (certificate, key) = (part(["tls.crt", "cert.pem"]), part(["tls.key", "key.pem"]));
            KeyedCertificate { certificate: certificate.into(), key: Redacted::new(key) }
        });
        let profile = Profile::client(name, self.scope.etcd.spec.certificates.validity.0);
        let signer = authorities.signer(&state.trust, Ca::Main)?;
        let pair = signer.keep_or_issue(held.unwrap_or_default(), &profile, self.scope.now)?;
        let lifetime = pki::lifetime(&pair.certificate)?;
        Ok((pair, lifetime))
    }

    pub async fn publish(
        &self,
        secrets: &mut Secrets<'_>,
        _: &Persisted,
        consumers: &Consumers,
        publication: &Publication,
        errors: &mut Errors,
    ) {
        errors.ok(put(secrets, publication.connection.as_slice()).await);
        errors.ok(self.give_to_control_plane(secrets, consumers, publication).await);
    }

    async fn give_to_control_plane(
        &self,
        secrets: &mut Secrets<'_>,
        consumers: &Consumers,
        Publication { plan, of_control_plane, .. }: &Publication,
    ) -> Result<(), Error> {
        if of_control_plane.is_empty() {
            return Ok(());
        }
        put(secrets, of_control_plane).await?;
        let Some(control_plane) = &self.control_plane else { return self.wake_rke2(&consumers.machines).await };
        self.wake(secrets, control_plane, &self.secret_names()).await?;
        if let (Some(after), Some(wait)) = (plan.roll_after, &plan.wait) {
            self.roll(control_plane, after).await?;
            let cause = Some(wait).filter(|wait| wait.reason() == Reason::RollingControlPlane);
            let message =
                cause.map_or("the control plane is rolled for a new client certificate".into(), Wait::to_string);
            self.scope.warn(Reason::RollingControlPlane, message);
        }
        Ok(())
    }
}

async fn put(secrets: &mut Secrets<'_>, contents: &[Content]) -> Result<(), Error> {
    for Content { name, data } in contents {
        let data: Vec<_> = data.iter().map(|(key, value)| (*key, value.as_str())).collect();
        secrets.put(name, &data, Kind::Derived).await?;
    }
    Ok(())
}

impl Publication {
    pub fn report(&self, now: Timestamp, summary: &mut Summary) {
        if let Some(condition) = &self.condition {
            summary.put(condition.clone());
        }
        if !self.of_control_plane.is_empty() {
            summary.status.client_certificate_expiry = self.plan.expiry.map(Time);
        }
        self.renew_at.iter().chain(&self.plan.wake_at).for_each(|time| summary.wake_at(*time, now));
        // The control plane's Machines are not watched.
        if self.plan.wait.is_some() {
            summary.poll();
        }
    }
}
