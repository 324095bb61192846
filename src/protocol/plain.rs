//! Plain HTTP on a control port, for what holds no secret and needs no trust: a build of the agent,
//! which its receiver checks against a hash, which machine has an address, and how many members serve.

use std::{io, net::IpAddr, path::PathBuf, sync::Mutex, time::Duration};

use futures::TryStreamExt;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::{
    Request, Response, StatusCode, body::Frame, header::CONTENT_LENGTH, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{fs::File, net::TcpStream, time::timeout};
use tokio_util::io::ReaderStream;

use super::Report;
use crate::sync::lock;

/// Followed by a SHA-256.
pub const BUILDS: &str = "/builds/";
/// Followed by a machine's name. Only that machine answers 200.
pub const MACHINES: &str = "/machines/";
/// Followed by a number. An agent answers 503 if it sees fewer members serve, its own included.
pub const SERVING: &str = "/serving/";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);
const BUFFER_BYTES: usize = 64 * 1024;

const MAX_TRANSFERS: usize = 32;
const MAX_TRANSFERS_PER_ADDRESS: usize = 4;

/// Apart from the turns of [`super::Admission`], so that slow readers keep no manager or machine out.
static READERS: Mutex<Vec<IpAddr>> = Mutex::new(Vec::new());

struct Turn(IpAddr);

impl Turn {
    fn take(address: IpAddr) -> Option<Self> {
        let mut readers = lock(&READERS);
        let own = readers.iter().filter(|reader| **reader == address).count();
        (readers.len() < MAX_TRANSFERS && own < MAX_TRANSFERS_PER_ADDRESS).then(|| {
            readers.push(address);
            Self(address)
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut readers = lock(&READERS);
        if let Some(at) = readers.iter().position(|reader| *reader == self.0) {
            readers.swap_remove(at);
        }
    }
}

pub enum Answer {
    File(PathBuf),
    Empty,
    NotFound,
    Unavailable,
}

impl Answer {
    /// `None` for a path that is not [`SERVING`].
    pub fn on_serving(path: &str, report: &Report) -> Option<Self> {
        let wanted = path.strip_prefix(SERVING)?.parse().ok()?;
        let serving = usize::from(report.view().is_some()) + report.peers.values().filter(|serves| **serves).count();
        Some(if serving < wanted { Self::Unavailable } else { Self::Empty })
    }
}

/// Waits for the first byte. Neither a TLS record nor a call starts with the `G` of `GET`.
pub async fn is_request(stream: &TcpStream) -> bool {
    let mut first = [0];
    stream.peek(&mut first).await.is_ok() && first == *b"G"
}

/// Answers one request, by its path.
pub async fn serve(stream: TcpStream, answer: impl Fn(&str) -> Answer) {
    let Some(_turn) = stream.peer_addr().ok().and_then(|from| Turn::take(from.ip())) else { return };
    let service = service_fn(|request: Request<_>| respond(answer(request.uri().path())));
    let mut server = http1::Builder::new();
    server.keep_alive(false).max_buf_size(BUFFER_BYTES).timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT);
    let _ = timeout(TRANSFER_TIMEOUT, server.serve_connection(TokioIo::new(stream), service)).await;
}

type Body = http_body_util::combinators::BoxBody<hyper::body::Bytes, io::Error>;

async fn respond(answer: Answer) -> io::Result<Response<Body>> {
    let mut response = Response::new(Empty::new().map_err(io::Error::other).boxed());
    match answer {
        Answer::File(path) => {
            let file = File::open(path).await?;
            response.headers_mut().insert(CONTENT_LENGTH, file.metadata().await?.len().into());
            let frames = ReaderStream::with_capacity(file, BUFFER_BYTES).map_ok(Frame::data);
            *response.body_mut() = BodyExt::boxed(StreamBody::new(frames));
        }
        Answer::Empty => {}
        Answer::NotFound => *response.status_mut() = StatusCode::NOT_FOUND,
        Answer::Unavailable => *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE,
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_members_that_serve_are_counted() {
        let report = Report { peers: [("b".into(), true), ("c".into(), false)].into(), ..Report::default() };
        assert!(matches!(Answer::on_serving("/serving/1", &report), Some(Answer::Empty)));
        assert!(matches!(Answer::on_serving("/serving/2", &report), Some(Answer::Unavailable)));
        assert!(Answer::on_serving("/serving/all", &report).is_none());
    }

    #[test]
    fn one_address_cannot_take_every_turn() {
        let take = |last| Turn::take([192, 0, 2, last].into());
        let mut held: Vec<_> = (0..MAX_TRANSFERS).filter_map(|_| take(1)).collect();
        assert_eq!((held.len(), take(2).is_some()), (MAX_TRANSFERS_PER_ADDRESS, true));
        held.pop();
        assert!(take(1).is_some());
    }
}
