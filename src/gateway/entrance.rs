//! The client port. The name in the ClientHello decides what becomes of a connection.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use hyper::{
    Request, Response,
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::server::{Accepted, Acceptor};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_rustls::server::{StartHandshake, TlsStream};
use tokio_util::task::TaskTracker;

use super::{
    MAX_STRANGERS,
    batched::Batched,
    body::Body,
    lane::STREAM_WINDOW,
    local::Local,
    reload::{InForce, Pass, SETTLE},
    routed,
    rules::{Entry, Rules},
    tenant::{self, Share},
    tls::{Caller, H2},
};
use crate::net::listener::{self, Stranger};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests may go on once their client has been told to go elsewhere.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// Of each kind, passed through and routed. An API server opens one for each resource.
const MAX_CONNECTIONS: usize = 8192;
const MAX_STREAMS: u32 = 1024;
const CONNECTION_WINDOW: u32 = 1 << 20;
const COPY_BYTES: usize = 16 << 10;

struct Entrance {
    local: Arc<Local>,
    in_force: InForce,
    passed: Arc<Semaphore>,
    routed: Arc<Semaphore>,
}

/// Who called, by what name.
struct Origin {
    server_name: Option<String>,
    loopback: bool,
}

impl Origin {
    fn entry<'a>(&self, rules: &'a Rules) -> Entry<'a> {
        rules.entry(self.server_name.as_deref(), self.loopback)
    }
}

enum Opened {
    Passed { client: TcpStream, etcd: TcpStream },
    Terminated { stream: Box<TlsStream<TcpStream>>, caller: Caller, share: Option<Arc<Share>> },
}

pub async fn serve(
    listener: TcpListener,
    local: &Arc<Local>,
    in_force: &InForce,
    connections: &TaskTracker,
) -> Infallible {
    let places = || Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let (local, in_force) = (local.clone(), in_force.clone());
    let entrance = Arc::new(Entrance { local, in_force, passed: places(), routed: places() });
    listener::accept(listener, MAX_STRANGERS, |stream, from, stranger| {
        let entrance = entrance.clone();
        connections.track_future(async move {
            match entrance.receive(stream, from, stranger).await {
                Err(error) if !is_routine(&error) => tracing::warn!(%from, %error, "refused a connection"),
                _ => {}
            }
        })
    })
    .await
}

/// Port checks hang up without a word, and the log says once that etcd is down.
fn is_routine(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::ConnectionAborted
    )
}

impl Entrance {
    async fn receive(&self, stream: TcpStream, from: SocketAddr, stranger: Stranger) -> io::Result<()> {
        let (opened, origin, mut pass) = stranger.within(HANDSHAKE_TIMEOUT, Box::pin(self.open(stream, from))).await?;
        match opened {
            Opened::Passed { mut client, mut etcd } => {
                // The agent must get in, however many others do.
                let _place = if origin.loopback { None } else { Some(place(&self.passed)?) };
                // Unreadable orders are not reported, so no route can have gone live on their word.
                let allowed =
                    |_: &Rules, new: &Rules| new.routes.is_none() || matches!(origin.entry(new), Entry::PassedThrough);
                let copying = copy_bidirectional_with_sizes(&mut client, &mut etcd, COPY_BYTES, COPY_BYTES);
                if pass.guard(allowed, copying).await.is_err() {
                    drop((client, etcd));
                    // What was under way inside cannot be seen.
                    sleep(SETTLE).await;
                }
            }
            Opened::Terminated { stream, caller, share: Some(share) } => {
                let _place = place(&share.limits.connections)?;
                let allowed = |_: &Rules, new: &Rules| match origin.entry(new) {
                    Entry::Tenant(door, now) => Arc::ptr_eq(now, &share) && door.still_admits(&caller),
                    _ => false,
                };
                let answer = |request| tenant::answer(share.clone(), self.in_force.clone(), request);
                let _ = pass.guard(allowed, speak_http(stream, &self.local, answer)).await;
            }
            Opened::Terminated { stream, caller, share: None } => {
                let _place = place(&self.routed)?;
                let allowed = |_: &Rules, new: &Rules| {
                    let wanted = match origin.entry(new) {
                        Entry::Routed => true,
                        // The last route has gone, which is no reason to disturb other resources.
                        Entry::PassedThrough => new.can_reach_stores(),
                        Entry::Tenant(..) | Entry::Refused => false,
                    };
                    wanted && new.member.as_ref().is_none_or(|door| door.still_admits(&caller))
                };
                let answer = |request| routed::answer(self.in_force.clone(), request);
                let _ = pass.guard(allowed, speak_http(stream, &self.local, answer)).await;
            }
        }
        Ok(())
    }

    async fn open(&self, mut client: TcpStream, from: SocketAddr) -> io::Result<(Opened, Origin, Pass)> {
        let (heard, hello) = read_hello(&mut client).await?;
        let server_name = hello.as_ref().ok().and_then(|hello| hello.client_hello().server_name().map(String::from));
        let origin = Origin { server_name, loopback: from.ip().to_canonical().is_loopback() };
        let pass = self.in_force.pass();
        let (door, share) = match (origin.entry(pass.rules()), &pass.rules().member) {
            (Entry::Tenant(door, share), _) => (door, Some(share.clone())),
            (Entry::Routed, Some(door)) => (door, None),
            (Entry::PassedThrough, _) => {
                let mut etcd = TcpStream::connect(self.local.address).await?;
                etcd.set_nodelay(true)?;
                etcd.write_all(&heard).await?;
                return Ok((Opened::Passed { client, etcd }, origin, pass));
            }
            _ => return Err(io::Error::other("the orders or certificates for its server name are unusable")),
        };
        if self.local.is_down() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let hello = hello.map_err(io::Error::other)?;
        let stream = Box::new(StartHandshake::from_parts(hello, client).into_stream(door.config.clone()).await?);
        let caller = door.caller(stream.get_ref().1.peer_certificates());
        Ok((Opened::Terminated { stream, caller, share }, origin, pass))
    }
}

fn place(places: &Arc<Semaphore>) -> io::Result<OwnedSemaphorePermit> {
    places.clone().try_acquire_owned().map_err(|_| io::Error::other("too many connections are open"))
}

/// Also returns the bytes, since etcd may take a hello that rustls does not.
async fn read_hello(client: &mut TcpStream) -> io::Result<(Vec<u8>, Result<Accepted, rustls::Error>)> {
    let (mut acceptor, mut heard, mut buffer) = (Acceptor::default(), Vec::new(), [0; 2048]);
    loop {
        let length = client.read(&mut buffer).await?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut fresh = &buffer[..length];
        heard.extend_from_slice(fresh);
        // This fails once the hello has grown too large.
        while !fresh.is_empty() && acceptor.read_tls(&mut fresh)? > 0 {}
        if let Some(hello) = acceptor.accept().map_err(|(error, _)| error).transpose() {
            return Ok((heard, hello));
        }
    }
}

async fn speak_http<F>(stream: Box<TlsStream<TcpStream>>, local: &Local, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let service = service_fn(|request| {
        let response = Box::pin(answer(request));
        async { Ok::<_, Infallible>(response.await) }
    });
    let ended = if stream.get_ref().1.alpn_protocol() == Some(H2) {
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(STREAM_WINDOW as usize)
            .max_concurrent_streams(MAX_STREAMS)
            // After a pause, many requests may have timed out before they are looked at.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .serve_connection(TokioIo::new(Batched::new(stream)), service);
        while_up(local, connection, |connection| connection.graceful_shutdown()).await
    } else {
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        while_up(local, connection, |connection| connection.graceful_shutdown()).await
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection broke");
    }
}

/// Drains first, since a client cannot repeat a write whose answer it did not get.
async fn while_up<C>(local: &Local, connection: C, drain: impl FnOnce(Pin<&mut C>)) -> hyper::Result<()>
where
    C: Future<Output = hyper::Result<()>>,
{
    let mut connection = pin!(connection);
    tokio::select! {
        ended = &mut connection => return ended,
        () = local.gone() => drain(connection.as_mut()),
    }
    timeout(DRAIN_TIMEOUT, connection).await.unwrap_or(Ok(()))
}
