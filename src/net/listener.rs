//! A bound on callers that have proved nothing yet.

use std::{collections::VecDeque, convert::Infallible, io, net::SocketAddr, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::{sleep, timeout},
};

const RETRY: Duration = Duration::from_millis(100);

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

pub async fn accept<F>(
    listener: TcpListener,
    max_strangers: usize,
    handle: impl Fn(TcpStream, SocketAddr, Stranger) -> F,
) -> Infallible
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                strangers.retain(|place| !place.is_closed());
                if strangers.len() >= max_strangers {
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
