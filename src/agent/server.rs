//! What the agent says on the control stream.

use std::{convert::Infallible, net::IpAddr, sync::Arc};

use jiff::Timestamp;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    Agent, Error, operations,
    port::{Party, Stream},
    probe, questions,
};
use crate::protocol::{CallOut, Caller, FrameError, HEARTBEAT, Hello, Report, ToAgent, ToManager, plain};

impl Party for Agent {
    fn tls(&self) -> Result<rustls::ServerConfig, Error> {
        self.identity.tls(self.desired().as_ref().map(|desired| &desired.credentials))
    }

    fn callers(&self, _: IpAddr) -> Vec<Caller> {
        vec![Caller::Agent(self.identity.config.machine.clone())]
    }

    fn answer(&self, path: &str) -> plain::Answer {
        match path.strip_prefix(plain::BUILDS).and_then(|sha256| self.supply.held(sha256)) {
            Some(build) => plain::Answer::File(build),
            None if path.strip_prefix(plain::MACHINES) == Some(&self.identity.config.machine) => plain::Answer::Empty,
            None => plain::Answer::on_serving(path, &self.report.borrow()).unwrap_or(plain::Answer::NotFound),
        }
    }

    async fn next_call_out(&self, known: Option<&CallOut>) -> Option<CallOut> {
        let mut documents = self.desired.subscribe();
        loop {
            let desired = documents.borrow_and_update().clone();
            let call_out = desired.as_ref().map_or(&self.identity.config.call_out, |desired| &desired.call_out);
            if call_out.as_ref() != known {
                return call_out.clone();
            }
            let _ = documents.changed().await;
        }
    }

    async fn converse(self: Arc<Self>, stream: Stream) -> Result<Infallible, FrameError> {
        converse(&self, stream).await
    }
}

fn stamped(report: &Report) -> Report {
    Report { clock: Some(Timestamp::now()), ..report.clone() }
}

async fn converse(agent: &Arc<Agent>, mut channel: Stream) -> Result<Infallible, FrameError> {
    let held = || agent.desired().map(Arc::unwrap_or_clone);
    let mut reports = agent.report.subscribe();
    let mut sent = reports.borrow_and_update().clone();
    let desired = held();
    let hello = Hello {
        boot_id: std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        agent_version: env!("CARGO_PKG_VERSION").into(),
        proof: desired.is_none().then(|| agent.identity.proof()),
        requests: agent.identity.requests.clone(),
        desired,
        report: stamped(&sent),
    };
    channel.send(&ToManager::Hello(Box::new(hello))).await?;

    let (finish, mut finished) = mpsc::channel(1);
    let (mut heartbeat, mut wants) = (Instant::now() + HEARTBEAT, agent.supply.wants());
    loop {
        let (mut reply, mut due) = (None, false);
        tokio::select! {
            message = channel.receive() => match message? {
                ToAgent::Desire { desired } => {
                    let refusal = agent.accept(*desired).err();
                    reply = Some(ToManager::Holding { desired: held().map(Box::new), refusal });
                }
                ToAgent::Perform { id, members, operation } => {
                    let (agent, finish) = (agent.clone(), finish.clone());
                    tokio::spawn(async move {
                        let error = match agent.desired() {
                            Some(desired) => {
                                let result = operations::perform(&desired, &members, operation).await;
                                result.err().map(|error| error.to_string())
                            }
                            None => Some("this machine runs no member".into()),
                        };
                        probe::refresh(&agent).await;
                        let _ = finish.send(ToManager::Performed { id, error }).await;
                    });
                }
                ToAgent::Ask { id, question } => {
                    let (agent, finish) = (agent.clone(), finish.clone());
                    tokio::spawn(async move {
                        let answer = questions::answer(&agent, question).await;
                        let _ = finish.send(ToManager::Answered { id, answer }).await;
                    });
                }
                ToAgent::Update { update } => agent.updates.give(update),
                ToAgent::Piece { piece } => agent.supply.receive(piece),
                ToAgent::Roster { .. } | ToAgent::Hold { .. } | ToAgent::Release | ToAgent::Ping | ToAgent::Unknown => {}
            },
            // The report goes first, so the manager never plans on what an operation has outdated.
            done = finished.recv() => (due, reply) = (matches!(done, Some(ToManager::Performed { .. })), done),
            place = wants.next() => reply = Some(ToManager::WantPiece { place }),
            _ = reports.changed() => {}
            () = sleep_until(heartbeat) => due = true,
        }
        let report = reports.borrow_and_update().clone();
        if due || report.is_news_after(&sent) {
            channel.send(&ToManager::Report(Box::new(stamped(&report)))).await?;
            (sent, heartbeat) = (report, Instant::now() + HEARTBEAT);
        }
        if let Some(reply) = reply {
            channel.send(&reply).await?;
        }
    }
}
