//! Asking others than the agents whether a store without quorum is really down: its consumers, and
//! the infrastructure provider.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Mutex,
    time::Duration,
};

use kube::client::Body;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::client::{Login, kubeconfig_secret};
use crate::{
    api::{OnQuorumLoss, names::secret},
    controller::{
        runtime::{Key, error::Error},
        scope::{
            Scope,
            secrets::{self, Secrets},
        },
        services::machines,
    },
    domain::Redacted,
    link::Sessions,
    plan::recovery::Witness,
    state::{State, control_plane::Gate},
    sync::lock,
};

/// An API server gives its etcd check two seconds.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
struct Probe {
    login: Login,
    path: &'static str,
    /// A balancer with no healthy target may lead to the small side of a partition.
    failure_is_evidence: bool,
}

struct Inquiry {
    probes: Vec<Probe>,
    answers: watch::Receiver<Option<Vec<Option<bool>>>>,
    _task: AbortOnDropHandle<()>,
}

/// Consumers are asked in the background, since one that does not answer takes seconds to say so.
#[derive(Default)]
pub struct Probes {
    inquiries: Mutex<HashMap<Key, Inquiry>>,
    /// The state's generation when the store was last seen to serve.
    heard: Mutex<HashMap<Key, u64>>,
}

/// The machines out of reach that their provider says will never run again.
pub async fn terminated(scope: &Scope<'_>, state: &State, sessions: &Sessions) -> Result<BTreeSet<String>, Error> {
    let mut terminated = BTreeSet::new();
    for (name, record) in state.membership.machines.iter().filter(|(_, record)| record.created) {
        if sessions.get(name).is_none_or(Result::is_err)
            && machines::is_terminated(scope, name, &record.template).await?
        {
            terminated.insert(name.clone());
        }
    }
    Ok(terminated)
}

impl Probes {
    pub fn forget(&self, key: &Key) {
        lock(&self.inquiries).remove(key);
        lock(&self.heard).remove(key);
    }

    pub async fn ask(
        &self,
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        state: &State,
        sessions: &Sessions,
    ) -> Result<Witness, Error> {
        let serves = sessions.values().flatten().any(|session| session.report.view().is_some());
        if serves {
            lock(&self.heard).insert(scope.key.clone(), state.generation);
        }
        let mut witness = Witness::default();
        if serves || state.membership.cluster.is_none() {
            lock(&self.inquiries).remove(&scope.key);
            return Ok(witness);
        }
        witness.terminated = terminated(scope, state, sessions).await?;
        witness.state_in_doubt = lock(&self.heard).get(&scope.key).is_none_or(|heard| *heard > state.generation);
        if scope.etcd.spec.on_quorum_loss == OnQuorumLoss::Halt {
            lock(&self.inquiries).remove(&scope.key);
            return Ok(witness);
        }
        let probes = probes(scope, secrets, state).await?;
        let mut inquiries = lock(&self.inquiries);
        if inquiries.get(&scope.key).is_none_or(|inquiry| inquiry.probes != probes) {
            inquiries.insert(scope.key.clone(), inquire(probes, scope.context.watches.trigger(&scope.key)));
        }
        if let Some(answers) = inquiries.get(&scope.key).and_then(|inquiry| inquiry.answers.borrow().clone()) {
            witness.asked = true;
            (witness.found_healthy, witness.found_down) =
                (answers.contains(&Some(true)), answers.contains(&Some(false)));
        }
        Ok(witness)
    }
}

fn inquire(probes: Vec<Probe>, notify: impl Fn() + Send + 'static) -> Inquiry {
    let (sender, answers) = watch::channel(None);
    let asked = probes.clone();
    let task = tokio::spawn(async move {
        loop {
            let answers = Some(futures::future::join_all(asked.iter().map(Probe::finds_healthy)).await);
            if sender.send_replace(answers.clone()) != answers {
                notify();
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    });
    Inquiry { probes, answers, _task: AbortOnDropHandle::new(task) }
}

async fn probes(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &State) -> Result<Vec<Probe>, Error> {
    let mut probes = Vec::new();
    // The proxy's address means nothing in the management cluster.
    if !scope.etcd.spec.endpoint.is_proxied()
        && let Some(connection) = secrets.get(&secret::connection(&scope.name)).await?
    {
        let part = |key| secrets::text(connection, key).unwrap_or_default().to_owned();
        probes.extend(scope.etcd.spec.endpoint.urls().into_iter().map(|server| Probe {
            login: Login {
                server,
                cas: part("ca.crt"),
                certificate: part("tls.crt"),
                key: Redacted::new(part("tls.key")),
            },
            path: "/readyz",
            failure_is_evidence: false,
        }));
    }
    if state.gate() == Gate::Open {
        let kubeconfig = secrets.get(&kubeconfig_secret(&scope.etcd.spec.cluster_name)).await?;
        let login = kubeconfig.and_then(|secret| Login::from_kubeconfig(secrets::text(secret, "value")?));
        probes.extend(login.map(|login| Probe { login, path: "/readyz/etcd", failure_is_evidence: true }));
    }
    Ok(probes)
}

impl Probe {
    /// `None` if there is no answer that says either.
    async fn finds_healthy(&self) -> Option<bool> {
        let request = axum::http::Request::get(self.path).body(Body::empty()).ok()?;
        let client = self.login.client()?;
        match tokio::time::timeout(PROBE_TIMEOUT, client.send(request)).await.ok()?.ok()?.status().as_u16() {
            200 => Some(true),
            500 if self.failure_is_evidence => Some(false),
            _ => None,
        }
    }
}
