//! As much of gRPC as a proxy needs: statuses, framing, and the shapes of requests and replies.

use std::fmt::{self, Write};

use hyper::{
    HeaderMap, Method, Request, Response, Uri,
    body::{Bytes, Frame},
    header::{CONTENT_TYPE, HeaderName, HeaderValue, TE},
};

use super::body::{Body, Pipe};
use crate::domain::with_causes;

pub mod method {
    pub const RANGE: &str = "/etcdserverpb.KV/Range";
    pub const RANGE_STREAM: &str = "/etcdserverpb.KV/RangeStream";
    pub const PUT: &str = "/etcdserverpb.KV/Put";
    pub const DELETE: &str = "/etcdserverpb.KV/DeleteRange";
    pub const TXN: &str = "/etcdserverpb.KV/Txn";
    pub const COMPACT: &str = "/etcdserverpb.KV/Compact";
    pub const WATCH: &str = "/etcdserverpb.Watch/Watch";
    pub const GRANT: &str = "/etcdserverpb.Lease/LeaseGrant";
    pub const REVOKE: &str = "/etcdserverpb.Lease/LeaseRevoke";
    pub const KEEP_ALIVE: &str = "/etcdserverpb.Lease/LeaseKeepAlive";
    pub const TIME_TO_LIVE: &str = "/etcdserverpb.Lease/LeaseTimeToLive";
    pub const LEASES: &str = "/etcdserverpb.Lease/LeaseLeases";
    pub const STATUS: &str = "/etcdserverpb.Maintenance/Status";
}

pub mod code {
    pub const OK: u16 = 0;
    pub const CANCELLED: u16 = 1;
    pub const UNKNOWN: u16 = 2;
    pub const INVALID_ARGUMENT: u16 = 3;
    pub const DEADLINE_EXCEEDED: u16 = 4;
    pub const NOT_FOUND: u16 = 5;
    pub const PERMISSION_DENIED: u16 = 7;
    pub const RESOURCE_EXHAUSTED: u16 = 8;
    pub const FAILED_PRECONDITION: u16 = 9;
    pub const UNIMPLEMENTED: u16 = 12;
    pub const INTERNAL: u16 = 13;
    pub const UNAVAILABLE: u16 = 14;
}

/// Before each message: whether it is compressed, and its length.
pub const HEAD_BYTES: usize = 5;

const GRPC: &str = "application/grpc";
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub code: u16,
    /// Percent-encoded, as on the wire.
    message: String,
}

impl Status {
    pub fn new(code: u16, message: impl AsRef<str>) -> Self {
        Self { code, message: escaped(message.as_ref().as_bytes()) }
    }

    pub fn unavailable(message: impl AsRef<str>) -> Self {
        Self::new(code::UNAVAILABLE, message)
    }

    /// For a request that never left. On these very words, etcd's Go client sends even a write again.
    pub fn unsent() -> Self {
        Self::unavailable("there is no connection available")
    }

    pub fn broken(error: &hyper::Error) -> Self {
        Self::unavailable(format!("a connection of the etcd gateway broke: {}", with_causes(error)))
    }

    pub fn found_in(headers: &HeaderMap) -> Option<Self> {
        let code = headers.get(STATUS)?.to_str().ok().and_then(|code| code.parse().ok());
        let message = headers.get(MESSAGE).and_then(|message| message.to_str().ok());
        Some(Self { code: code.unwrap_or(code::UNKNOWN), message: message.unwrap_or_default().into() })
    }

    /// Whether a write that ended so may still take effect.
    pub fn leaves_doubt(&self) -> bool {
        matches!(self.code, code::CANCELLED | code::UNKNOWN | code::DEADLINE_EXCEEDED | code::UNAVAILABLE)
            && *self != Self::unsent()
    }

    pub fn without(self, text: &str) -> Self {
        Self { message: self.message.replace(&escaped(text.as_bytes()), ""), ..self }
    }

    pub fn trailers(&self) -> HeaderMap {
        let mut trailers = HeaderMap::new();
        trailers.insert(STATUS, self.code.into());
        if let Ok(message) = HeaderValue::from_str(&self.message)
            && !message.is_empty()
        {
            trailers.insert(MESSAGE, message);
        }
        trailers
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

fn escaped(text: &[u8]) -> String {
    text.iter().fold(String::new(), |mut escaped, &byte| {
        if byte != b'%' && (b' '..=b'~').contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
        escaped
    })
}

pub fn is_call<B>(request: &Request<B>) -> bool {
    request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(GRPC.as_bytes()))
}

pub fn frame(message: &impl prost::Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(HEAD_BYTES + length);
    frame.push(0);
    frame.extend((length as u32).to_be_bytes());
    message.encode_raw(&mut frame);
    frame.into()
}

pub fn request(method: &'static str, metadata: HeaderMap, body: Body) -> Request<Body> {
    let mut request = Request::new(body);
    *request.method_mut() = Method::POST;
    *request.uri_mut() = Uri::from_static(method);
    *request.headers_mut() = metadata;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(GRPC));
    request.headers_mut().insert(TE, HeaderValue::from_static("trailers"));
    request
}

/// The named headers only. A client's deadline is never among them: it cancels when that passes.
pub fn metadata(headers: &HeaderMap, names: &[&'static str]) -> HeaderMap {
    let found = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    found.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn response(headers: HeaderMap, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.headers_mut() = headers;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(GRPC));
    response
}

pub fn reply(frame: Bytes) -> Response<Body> {
    let trailers = Status::new(code::OK, "").trailers();
    response(HeaderMap::new(), Body::Whole { data: Some(frame), trailers: Some(trailers) })
}

pub fn refusal(status: Status) -> Response<Body> {
    response(status.trailers(), Body::EMPTY)
}

/// A streamed reply. `work` gets a task of its own, so it can end while the client reads nothing.
pub fn streamed<F>(work: impl FnOnce(Pipe) -> F) -> Response<Body>
where
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (pipe, body) = Body::pipe();
    let work = work(pipe.clone());
    tokio::spawn(async move {
        let status = tokio::select! {
            outcome = work => outcome.err().unwrap_or(Status::new(code::OK, "")),
            () = pipe.closed() => return,
        };
        let _ = pipe.send(Frame::trailers(status.trailers())).await;
    });
    response(HeaderMap::new(), body)
}

/// If the other end has gone, whoever reads from it learns why.
pub async fn send(pipe: &Pipe, data: Bytes) {
    let _ = pipe.send(Frame::data(data)).await;
}
