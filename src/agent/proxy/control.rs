//! What the proxy says on the control stream.

use std::{collections::BTreeMap, convert::Infallible, net::IpAddr, sync::Arc};

use rcgen::{CertificateParams, PublicKeyData};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    pool::{Pool, State},
    recent,
};
use crate::{
    agent::{
        Error,
        port::{Party, Stream},
        update::{Orders, Supply},
    },
    domain::{Redacted, sha256_hex},
    protocol::{
        Answer, CallOut, Caller, FrameError, HEARTBEAT, Hello, PROTOCOL, Question, Report, Roster, ToAgent, ToManager,
        prove, tls,
    },
};

pub struct Control {
    pool: Pool,
    offers: mpsc::Sender<Roster>,
    updates: Orders,
    supply: Supply,
    /// Made at each start and never pinned: the proof is what the manager knows a proxy by.
    key: Redacted,
    certificate: String,
    proof: String,
}

impl Control {
    pub fn new(
        token: &Redacted,
        pool: Pool,
        offers: mpsc::Sender<Roster>,
        (updates, supply): (Orders, Supply),
    ) -> Result<Self, Error> {
        let key = tls::new_key()?;
        let certificate = CertificateParams::default().self_signed(&key)?.pem();
        let proof = prove(token, &sha256_hex(key.subject_public_key_info()));
        Ok(Self { pool, offers, updates, supply, key: Redacted::new(key.serialize_pem()), certificate, proof })
    }

    fn tls_for(&self, roster: &Roster) -> Result<rustls::ServerConfig, Error> {
        Ok(tls::agent_config(&self.certificate, self.key.expose(), &roster.control_cas)?)
    }

    async fn offer(&self, roster: Roster) {
        match self.tls_for(&roster) {
            Ok(_) => drop(self.offers.send(roster).await),
            // Nobody could send the roster that puts it right.
            Err(error) => self.pool.set_problem(Some(format!("roster {} has no usable CA: {error}", roster.number))),
        }
    }
}

fn report(state: &State) -> Report {
    Report {
        proxy: Some(state.report()),
        problem: state.problem.clone(),
        build: state.build.clone(),
        protocol: PROTOCOL,
        ..Report::default()
    }
}

impl Party for Control {
    fn tls(&self) -> Result<rustls::ServerConfig, Error> {
        self.tls_for(&self.pool.subscribe().borrow().roster)
    }

    fn callers(&self, local: IpAddr) -> Vec<Caller> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        vec![Caller::Proxy(local), Caller::proxy_on(&host)]
    }

    async fn next_call_out(&self, known: Option<&CallOut>) -> Option<CallOut> {
        let mut changes = self.pool.subscribe();
        let state = changes.wait_for(|state| state.roster.call_out.as_ref() != known).await;
        state.ok()?.roster.call_out.clone()
    }

    async fn converse(self: Arc<Self>, mut stream: Stream) -> Result<Infallible, FrameError> {
        let mut changes = self.pool.subscribe();
        let hello = Hello {
            boot_id: String::new(),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            proof: Some(self.proof.clone()),
            requests: BTreeMap::new(),
            desired: None,
            report: report(&changes.borrow_and_update()),
        };
        stream.send(&ToManager::Hello(Box::new(hello))).await?;
        let (mut heartbeat, mut wants) = (Instant::now() + HEARTBEAT, self.supply.wants());
        loop {
            tokio::select! {
                message = stream.receive() => {
                    match message? {
                        ToAgent::Roster { roster, lingering } => {
                            self.pool.let_linger(lingering);
                            self.offer(roster).await;
                        }
                        ToAgent::Hold { id, only } => {
                            self.pool.hold().begin(only).await;
                            stream.send(&ToManager::Performed { id, error: None }).await?;
                        }
                        ToAgent::Ask { id, question } => {
                            let answer = match question {
                                Question::Journal(reading) => recent::read(reading.from).await.map(Answer::Journal),
                                _ => Err("a proxy cannot tell that".into()),
                            };
                            stream.send(&ToManager::Answered { id, answer }).await?;
                        }
                        ToAgent::Release => self.pool.hold().end(),
                        ToAgent::Update { update } => self.updates.give(update),
                        ToAgent::Piece { piece } => self.supply.receive(piece),
                        _ => {}
                    }
                    continue;
                }
                place = wants.next() => {
                    stream.send(&ToManager::WantPiece { place }).await?;
                    continue;
                }
                _ = changes.changed() => {}
                () = sleep_until(heartbeat) => {}
            }
            let report = report(&changes.borrow_and_update());
            stream.send(&ToManager::Report(Box::new(report))).await?;
            heartbeat = Instant::now() + HEARTBEAT;
        }
    }
}
