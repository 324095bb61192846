//! The control port.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{Agent, operations, probe};
use crate::{
    domain::ports,
    protocol::{Channel, FrameError, HEARTBEAT, Hello, ToAgent, ToManager},
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the memory that callers without a certificate can take.
const MAX_HANDSHAKES: usize = 32;
const RETRY: Duration = Duration::from_secs(1);

pub async fn serve(agent: Arc<Agent>) {
    let listener = listen().await;
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Ok(turn) = handshakes.clone().acquire_owned().await {
        let Ok((stream, from)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        let agent = agent.clone();
        tokio::spawn(async move {
            let stream = handshake(&agent, stream).await;
            drop(turn);
            match stream {
                Ok(stream) => {
                    let Err(error) = converse(&agent, Channel::new(stream)).await;
                    tracing::info!(%from, %error, "the manager's stream has ended");
                }
                Err(error) => tracing::warn!(%from, %error, "refused a connection"),
            }
        });
    }
}

async fn listen() -> TcpListener {
    let both_families = SocketAddr::from((Ipv6Addr::UNSPECIFIED, ports::AGENT));
    let ipv4_only = SocketAddr::from((Ipv4Addr::UNSPECIFIED, ports::AGENT));
    loop {
        match TcpListener::bind(&[both_families, ipv4_only][..]).await {
            Ok(listener) => {
                tracing::info!(port = ports::AGENT, "listening");
                return listener;
            }
            Err(error) => tracing::warn!(port = ports::AGENT, %error, "waiting for the port"),
        }
        sleep(RETRY).await;
    }
}

async fn handshake(agent: &Agent, stream: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
    stream.set_nodelay(true)?;
    let desired = agent.desired();
    let config = agent.identity.tls(desired.as_ref().map(|desired| &desired.credentials));
    let acceptor = TlsAcceptor::from(Arc::new(config.map_err(std::io::Error::other)?));
    timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await?
}

async fn converse(
    agent: &Arc<Agent>,
    mut channel: Channel<TlsStream<TcpStream>>,
) -> Result<std::convert::Infallible, FrameError> {
    let held = || agent.desired().map(Arc::unwrap_or_clone);
    let mut reports = agent.report.subscribe();
    let mut sent = reports.borrow_and_update().clone();
    let desired = held();
    let hello = Hello {
        agent_version: env!("CARGO_PKG_VERSION").into(),
        proof: desired.is_none().then(|| agent.identity.proof()),
        requests: agent.identity.requests.clone(),
        desired,
        report: sent.clone(),
    };
    channel.send(&ToManager::Hello(Box::new(hello))).await?;

    let (finish, mut finished) = mpsc::channel(1);
    let mut heartbeat = Instant::now() + HEARTBEAT;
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
                ToAgent::Ping | ToAgent::Unknown => {}
            },
            // The report goes first, so the manager never plans on what an operation has outdated.
            performed = finished.recv() => (reply, due) = (performed, true),
            _ = reports.changed() => {}
            () = sleep_until(heartbeat) => due = true,
        }
        let report = reports.borrow_and_update().clone();
        if due || report.is_news_after(&sent) {
            channel.send(&ToManager::Report(Box::new(report.clone()))).await?;
            (sent, heartbeat) = (report, Instant::now() + HEARTBEAT);
        }
        if let Some(reply) = reply {
            channel.send(&reply).await?;
        }
    }
}
