//! The control port of an agent or a proxy. Whichever side connects, this one is the TLS server.

mod calling;

pub use calling::keep_calling;

use std::{convert::Infallible, io, net::IpAddr, sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::Error;
use crate::{
    domain::ports,
    net,
    protocol::{Admission, CallOut, Caller, Channel, FrameError, plain},
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the memory that callers without a certificate can take.
const MAX_HANDSHAKES: usize = 32;
const MAX_HANDSHAKES_PER_ADDRESS: usize = 8;
const RETRY: Duration = Duration::from_secs(1);

pub type Stream = Channel<TlsStream<TcpStream>>;

/// What the manager finds behind the port.
pub trait Party: Send + Sync + 'static {
    /// Asked for each connection, since the control CAs change.
    fn tls(&self) -> Result<rustls::ServerConfig, Error>;

    /// The names that the manager may know it by, best first. `local` is this end of the connection.
    fn callers(&self, local: IpAddr) -> Vec<Caller>;

    /// For anyone who asks in plain HTTP.
    fn answer(&self, _path: &str) -> plain::Answer {
        plain::Answer::NotFound
    }

    /// Where to call, as soon as that is not `known`.
    fn next_call_out(&self, known: Option<&CallOut>) -> impl Future<Output = Option<CallOut>> + Send;

    /// Dropped midway if the place to call changes.
    fn converse(self: Arc<Self>, stream: Stream) -> impl Future<Output = Result<Infallible, FrameError>> + Send;
}

pub async fn serve<P: Party>(party: Arc<P>) {
    let answering = async { keep_answering(party.clone(), listen().await).await };
    tokio::join!(answering, keep_calling(party.clone()));
}

pub async fn keep_answering<P: Party>(party: Arc<P>, listener: TcpListener) {
    let mut admission = Admission::new(MAX_HANDSHAKES, MAX_HANDSHAKES_PER_ADDRESS);
    loop {
        let (stream, from, turn) = admission.accept(&listener).await;
        let party = party.clone();
        tokio::spawn(async move {
            let Ok(is_plain) = timeout(HANDSHAKE_TIMEOUT, plain::is_request(&stream)).await else { return };
            if is_plain {
                drop(turn);
                return plain::serve(stream, |path| party.answer(path)).await;
            }
            let stream = handshake(&*party, stream).await;
            drop(turn);
            match stream {
                Ok(stream) => {
                    let Err(error) = party.converse(stream).await;
                    tracing::info!(%from, %error, "the manager's stream has ended");
                }
                Err(error) => tracing::warn!(%from, %error, "refused a connection"),
            }
        });
    }
}

async fn listen() -> TcpListener {
    loop {
        match net::listen(net::everywhere(ports::AGENT)) {
            Ok(listener) => {
                tracing::info!(port = ports::AGENT, "listening");
                return listener;
            }
            Err(error) => tracing::warn!(port = ports::AGENT, %error, "waiting for the port"),
        }
        sleep(RETRY).await;
    }
}

async fn handshake(party: &impl Party, stream: TcpStream) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    let acceptor = TlsAcceptor::from(Arc::new(party.tls().map_err(io::Error::other)?));
    Ok(Channel::new(timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??))
}
