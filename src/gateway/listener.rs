//! Listening sockets, and a bound on callers that have proved nothing yet.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::{sleep, timeout},
};

use super::Error;

const BACKLOG: i32 = 4096;
const MAX_STRANGERS: usize = 1024;
const RETRY: Duration = Duration::from_millis(100);
/// etcd sees only the gateway, so it cannot tell when a client's machine has gone.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let bound = if address.ip().is_unspecified() {
        listen((Ipv6Addr::UNSPECIFIED, address.port()).into())
            .or_else(|_| listen((Ipv4Addr::UNSPECIFIED, address.port()).into()))
    } else {
        listen(address)
    };
    bound.map_err(|source| Error::Listen { address, source })
}

/// Accepted sockets inherit the options.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(TCP_KEEPALIVE).with_interval(TCP_KEEPALIVE))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// A place among the strangers. When all are taken the oldest is given up, since making newcomers
/// wait would let silent callers shut everyone out.
pub struct Stranger(oneshot::Receiver<()>);

impl Stranger {
    pub async fn within<T>(self, limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::select! {
            outcome = timeout(limit, work) => outcome?,
            _ = self.0 => Err(io::Error::other("too many connections are being opened")),
        }
    }
}

pub async fn accept<F>(listener: TcpListener, handle: impl Fn(TcpStream, SocketAddr, Stranger) -> F) -> Infallible
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                strangers.retain(|place| !place.is_closed());
                if strangers.len() >= MAX_STRANGERS {
                    strangers.pop_front();
                }
                let (place, given_up) = oneshot::channel();
                strangers.push_back(place);
                tokio::spawn(handle(stream, from, Stranger(given_up)));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(RETRY).await;
            }
        }
    }
}
