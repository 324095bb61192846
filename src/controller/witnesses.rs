//! Asking others than the agents whether a store without quorum is really down: its consumers, and
//! the infrastructure provider.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::{Client, Config, client::Body};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Key,
    documents::Sessions,
    error::Error,
    lock, machines,
    scope::Scope,
    secrets::{self, Secrets},
    state::State,
};
use crate::{
    api::{OnQuorumLoss, names::secret},
    domain::Redacted,
    plan::recovery::Witness,
};

/// An API server gives its etcd check two seconds.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
struct Probe {
    server: String,
    path: &'static str,
    cas: String,
    certificate: String,
    key: Redacted,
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
pub struct Witnesses(Mutex<HashMap<Key, Inquiry>>);

impl Witnesses {
    pub fn forget(&self, key: &Key) {
        lock(&self.0).remove(key);
    }

    pub async fn ask(
        &self,
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        state: &State,
        sessions: &Sessions,
    ) -> Result<Witness, Error> {
        let serves = sessions.values().flatten().any(|session| session.report.view().is_some());
        let mut witness = Witness::default();
        if serves || state.ledger.cluster.is_none() {
            self.forget(&scope.key);
            return Ok(witness);
        }
        for (name, record) in state.ledger.machines.iter().filter(|(_, record)| record.created) {
            if sessions.get(name).is_none_or(Result::is_err)
                && machines::is_terminated(scope, name, &record.template).await?
            {
                witness.terminated.insert(name.clone());
            }
        }
        if scope.etcd.spec.on_quorum_loss == OnQuorumLoss::Halt {
            self.forget(&scope.key);
            return Ok(witness);
        }
        let probes = probes(scope, secrets, state).await?;
        let mut inquiries = lock(&self.0);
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
            server,
            path: "/readyz",
            cas: part("ca.crt"),
            certificate: part("tls.crt"),
            key: Redacted::new(part("tls.key")),
            failure_is_evidence: false,
        }));
    }
    if !state.handouts.is_empty() {
        let kubeconfig = secrets.get(&format!("{}-kubeconfig", scope.etcd.spec.cluster_name)).await?;
        probes.extend(kubeconfig.and_then(|secret| api_server(secrets::text(secret, "value")?)));
    }
    Ok(probes)
}

/// Takes only inline data. A whole kubeconfig could make the manager run a command or read a file.
fn api_server(kubeconfig: &str) -> Option<Probe> {
    let config: Value = serde_saphyr::from_str(kubeconfig).ok()?;
    let (cluster, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
    let decoded = |value: &Value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok();
    Some(Probe {
        server: cluster["server"].as_str().filter(|server| server.starts_with("https://"))?.to_owned(),
        path: "/readyz/etcd",
        cas: decoded(&cluster["certificate-authority-data"])?,
        certificate: decoded(&user["client-certificate-data"])?,
        key: Redacted::new(decoded(&user["client-key-data"])?),
        failure_is_evidence: true,
    })
}

impl Probe {
    /// `None` if there is no answer that says either.
    async fn finds_healthy(&self) -> Option<bool> {
        let mut config = Config::new(self.server.parse().ok()?);
        config.root_cert =
            Some(CertificateDer::pem_slice_iter(self.cas.as_bytes()).flatten().map(|ca| ca.to_vec()).collect());
        config.auth_info.client_certificate_data = Some(STANDARD.encode(&self.certificate));
        config.auth_info.client_key_data = Some(STANDARD.encode(self.key.expose()).into());
        config.default_retry = false;
        let request = axum::http::Request::get(self.path).body(Body::empty()).ok()?;
        let client = Client::try_from(config).ok()?;
        match tokio::time::timeout(PROBE_TIMEOUT, client.send(request)).await.ok()?.ok()?.status().as_u16() {
            200 => Some(true),
            500 if self.failure_is_evidence => Some(false),
            _ => None,
        }
    }
}
