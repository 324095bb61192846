//! A simulated agent: its own keys, real TLS, and the real agent's side of the conversation.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use capi_etcd::{
    domain::sha256_hex,
    protocol::{
        AgentConfig, Answer, Channel, Desired, HEARTBEAT, Hello, Leaf, Report, ToAgent, ToManager, plain, prove, tls,
    },
};
use rcgen::{CertificateParams, KeyPair, PublicKeyData};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::etcd::{Etcd, Fault};

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub type Stream = Channel<TlsStream<TcpStream>>;

/// The streams of all agents and proxies, from the greeting on.
#[derive(Clone, Copy, Default)]
pub struct Streams {
    pub open: usize,
    pub ended: usize,
}

impl Streams {
    pub async fn count(streams: &watch::Sender<Self>, conversation: impl Future) {
        streams.send_modify(|streams| streams.open += 1);
        conversation.await;
        streams.send_modify(|streams| *streams = Self { open: streams.open - 1, ended: streams.ended + 1 });
    }
}

pub struct Agent {
    config: AgentConfig,
    key: KeyPair,
    certificate: String,
    requests: BTreeMap<Leaf, String>,
    etcd: watch::Sender<Etcd>,
}

impl Agent {
    pub fn new(config: AgentConfig, etcd: watch::Sender<Etcd>) -> Result<Self> {
        let mut requests = BTreeMap::new();
        for leaf in Leaf::ALL {
            requests.insert(leaf, CertificateParams::default().serialize_request(&tls::new_key()?)?.pem()?);
        }
        let key = tls::new_key()?;
        let certificate = CertificateParams::default().self_signed(&key)?.pem();
        Ok(Self { config, key, certificate, requests, etcd })
    }

    /// Why a stream has ended is for the manager to say, in the store's status.
    pub async fn serve(self: Arc<Self>, socket: TcpStream, streams: watch::Sender<Streams>) {
        if self.fault().is_some() {
            return self.thawed().await;
        }
        if plain::is_request(&socket).await {
            return drop(self.answer(socket).await);
        }
        let Ok((mut stream, sent)) = self.greet(socket).await else { return };
        let conversation = async {
            let _ = self.converse(&mut stream, sent).await;
            self.thawed().await;
        };
        Streams::count(&streams, conversation).await;
    }

    /// [`plain::serve`] would share its limit of requests among all machines.
    async fn answer(&self, socket: TcpStream) -> Result<()> {
        let (mut socket, mut request) = (BufReader::new(socket), String::new());
        socket.read_line(&mut request).await?;
        let status = match plain::Answer::on_serving(request.split(' ').nth(1).unwrap_or_default(), &self.report()) {
            Some(plain::Answer::Empty) => "200 OK",
            Some(_) => "503 Service Unavailable",
            None => "404 Not Found",
        };
        Ok(socket.write_all(format!("HTTP/1.0 {status}\r\n\r\n").as_bytes()).await?)
    }

    fn fault(&self) -> Option<Fault> {
        self.etcd.borrow().faults.get(&self.config.machine).copied()
    }

    async fn thawed(&self) {
        let mut etcd = self.etcd.subscribe();
        let _ = etcd.wait_for(|etcd| etcd.faults.get(&self.config.machine) != Some(&Fault::Frozen)).await;
    }

    fn held(&self) -> Option<Desired> {
        self.etcd.borrow().documents.get(&self.config.machine).cloned()
    }

    fn report(&self) -> Report {
        self.etcd.borrow().report(&self.config.machine)
    }

    async fn greet(&self, socket: TcpStream) -> Result<(Stream, Report)> {
        socket.set_nodelay(true)?;
        let desired = self.held();
        let cas = desired.as_ref().map_or(&self.config.control_cas, |held| &held.credentials.control_cas);
        let acceptor =
            TlsAcceptor::from(Arc::new(tls::agent_config(&self.certificate, &self.key.serialize_pem(), cas)?));
        let mut stream = Channel::new(timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await??);
        let report = self.report();
        let hello = Hello {
            boot_id: String::new(),
            agent_version: "simulated".into(),
            proof: desired
                .is_none()
                .then(|| prove(&self.config.token, &sha256_hex(self.key.subject_public_key_info()))),
            requests: self.requests.clone(),
            desired,
            report: report.clone(),
        };
        stream.send(&ToManager::Hello(Box::new(hello))).await?;
        Ok((stream, report))
    }

    /// Returns when the machine fails.
    async fn converse(&self, stream: &mut Stream, mut sent: Report) -> Result<()> {
        let mut changes = self.etcd.subscribe();
        changes.mark_changed();
        let mut heartbeat = Instant::now() + HEARTBEAT;
        loop {
            let (mut performed, mut due) = (None, false);
            tokio::select! {
                message = stream.receive() => match message? {
                    ToAgent::Desire { desired } => stream.send(&self.accept(*desired)).await?,
                    ToAgent::Perform { id, members, operation } => {
                        let mut error = None;
                        self.etcd.send_modify(|etcd| error = etcd.perform(&self.config.machine, &members, &operation));
                        (performed, due) = (Some(ToManager::Performed { id, error }), true);
                    }
                    ToAgent::Ask { id, .. } => {
                        let page = "A".repeat(super::scraper::PAGE_BYTES / 3 * 4);
                        stream.send(&ToManager::Answered { id, answer: Ok(Answer::Metrics(page)) }).await?;
                        continue;
                    }
                    _ => continue,
                },
                _ = changes.changed() => {}
                () = sleep_until(heartbeat) => due = true,
            }
            if self.fault().is_some() {
                return Ok(());
            }
            let report = self.report();
            if due || report.is_news_after(&sent) {
                stream.send(&ToManager::Report(Box::new(report.clone()))).await?;
                (sent, heartbeat) = (report, Instant::now() + HEARTBEAT);
            }
            if let Some(performed) = performed {
                stream.send(&performed).await?;
            }
        }
    }

    fn accept(&self, offered: Desired) -> ToManager {
        if let Some(held) = self.held().filter(|held| offered.generation <= held.generation && *held != offered) {
            let refusal = Some(format!("generation {} is not newer than {}", offered.generation, held.generation));
            return ToManager::Holding { desired: Some(Box::new(held)), refusal };
        }
        self.etcd.send_modify(|etcd| drop(etcd.documents.insert(self.config.machine.clone(), offered.clone())));
        ToManager::Holding { desired: Some(Box::new(offered)), refusal: None }
    }
}
