//! One HTTP/2 connection to a store, made again when it is next needed.

use std::{
    io,
    net::{self, Shutdown, SocketAddr},
    os::fd::AsFd,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{
    Uri,
    client::conn::http2::{Builder, SendRequest},
    http::uri::Authority,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    net::{TcpStream, lookup_host},
    sync::{Mutex, oneshot, watch},
    time::{Instant, timeout},
};
use tokio_rustls::TlsConnector;

use super::{batched::Batched, body::Body, grpc::Status};
use crate::domain::ports;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// It covers the handshake, since the kernel of a frozen member still accepts connections.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);
/// kine hangs up on a client that pings more often than every 5 s.
const PING_INTERVAL: Duration = Duration::from_secs(6);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// What a store may send ahead of a reader that has stalled.
pub const STREAM_WINDOW: u32 = 128 << 10;
/// More than all the streams that a `Store` allows can fill, so that they never stall each other.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// What the gateway shows to stores, if the orders give it anything.
pub type Credentials = watch::Receiver<Option<Arc<ClientConfig>>>;

pub struct Lane {
    pub authority: Authority,
    pub healthy: AtomicBool,
    /// Otherwise the name is looked up.
    address: Option<SocketAddr>,
    /// Which of the name's addresses is next.
    turn: AtomicUsize,
    credentials: Credentials,
    state: Mutex<State>,
}

enum State {
    Idle,
    Open { sender: SendRequest<Body>, cut: oneshot::Sender<()> },
    Failed { at: Instant, status: Status },
}

impl Lane {
    pub fn local(address: SocketAddr, credentials: Credentials) -> Self {
        Self::new(Authority::from_static("localhost"), Some(address), 0, credentials)
    }

    pub fn remote(url: &str, turn: usize, credentials: Credentials) -> Option<Self> {
        let url = url.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https"))?;
        Some(Self::new(url.authority()?.clone(), None, turn, credentials))
    }

    fn new(authority: Authority, address: Option<SocketAddr>, turn: usize, credentials: Credentials) -> Self {
        Self { authority, healthy: true.into(), address, turn: turn.into(), credentials, state: State::Idle.into() }
    }

    pub async fn sender(&self) -> Result<SendRequest<Body>, Status> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Open { sender, .. } if !sender.is_closed() => return Ok(sender.clone()),
            State::Failed { at, status } if at.elapsed() < REDIAL_PAUSE => return Err(status.clone()),
            _ => {}
        }
        match self.dial().await {
            Ok((sender, cut)) => {
                *state = State::Open { sender: sender.clone(), cut };
                Ok(sender)
            }
            Err(error) => {
                let status = Status::unavailable(format!("the etcd gateway cannot reach {}: {error}", self.authority));
                if !matches!(*state, State::Failed { .. }) {
                    tracing::warn!("{}", status.message());
                }
                self.healthy.store(false, Relaxed);
                *state = State::Failed { at: Instant::now(), status: status.clone() };
                Err(status)
            }
        }
    }

    /// Ends everything on the connection, so that its clients try again elsewhere.
    pub async fn cut(&self) {
        let mut state = self.state.lock().await;
        if matches!(*state, State::Open { .. })
            && let State::Open { cut, .. } = std::mem::replace(&mut *state, State::Idle)
        {
            let _ = cut.send(());
        }
    }

    async fn dial(&self) -> io::Result<(SendRequest<Body>, oneshot::Sender<()>)> {
        let config = self.credentials.borrow().clone().ok_or(io::Error::other("it has no client certificate"))?;
        let host = self.authority.host().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let address = match self.address {
            Some(address) => address,
            None => self.look_up(host).await?,
        };
        let opening = async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            // hyper has no way to close a connection that streams still use.
            let socket = net::TcpStream::from(stream.as_fd().try_clone_to_owned()?);
            let stream = TlsConnector::from(config).connect(name, stream).await?;
            let opened = builder().handshake(TokioIo::new(Batched::new(stream))).await.map_err(io::Error::other)?;
            io::Result::Ok((socket, opened))
        };
        let (socket, (sender, connection)) = timeout(DIAL_TIMEOUT, opening).await??;
        let (cut, is_cut) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                _ = connection => {}
                Ok(()) = is_cut => drop(socket.shutdown(Shutdown::Both)),
            }
        });
        Ok((sender, cut))
    }

    async fn look_up(&self, host: &str) -> io::Result<SocketAddr> {
        let port = self.authority.port_u16().unwrap_or(ports::CLIENT);
        let mut found: Vec<_> = timeout(LOOKUP_TIMEOUT, lookup_host((host, port))).await??.collect();
        found.sort_unstable();
        let turn = self.turn.fetch_add(1, Relaxed).checked_rem(found.len());
        turn.map(|turn| found[turn]).ok_or(io::Error::other("the name has no address"))
    }
}

fn builder() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        // Late frames of cancelled streams count as errors, and would in time end the connection.
        .max_local_error_reset_streams(None);
    builder
}
