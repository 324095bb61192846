//! As much of gRPC as a proxy needs: statuses, framing, and the shapes of requests and replies.

use hyper::{
    HeaderMap, Method, Request, Response, Uri,
    body::{Bytes, Frame},
    header::{CONTENT_TYPE, HeaderValue, TE},
};
pub use tonic::{Code, Status};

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

/// Before each message: whether it is compressed, and its length.
pub const HEAD_BYTES: usize = 5;

const GRPC: &str = "application/grpc";
/// On these very words, etcd's Go client sends even a write again.
const UNSENT: &str = "there is no connection available";

/// For a request that never left.
pub fn unsent() -> Status {
    Status::unavailable(UNSENT)
}

pub fn broken(error: &hyper::Error) -> Status {
    Status::unavailable(format!("a connection of the etcd gateway broke: {}", with_causes(error)))
}

/// Only the code and the message. tonic would pass other headers on, and panics on malformed details.
pub fn status_in(headers: &HeaderMap) -> Option<Status> {
    Status::from_header_map(&metadata(headers, &["grpc-status", "grpc-message"]))
}

/// Whether a write that ended so may still take effect.
pub fn leaves_doubt(status: &Status) -> bool {
    match status.code() {
        Code::Cancelled | Code::Unknown | Code::DeadlineExceeded => true,
        Code::Unavailable => status.message() != UNSENT,
        _ => false,
    }
}

pub fn without(status: &Status, text: &str) -> Status {
    Status::new(status.code(), status.message().replace(text, ""))
}

pub fn trailers(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    // It fails only on bytes that it has already escaped.
    let _ = status.add_header(&mut trailers);
    trailers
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
    response(HeaderMap::new(), Body::Whole { data: Some(frame), trailers: Some(trailers(&Status::ok(""))) })
}

pub fn refusal(status: Status) -> Response<Body> {
    response(trailers(&status), Body::EMPTY)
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
            outcome = work => outcome.err().unwrap_or(Status::ok("")),
            () = pipe.closed() => return,
        };
        let _ = pipe.send(Frame::trailers(trailers(&status))).await;
    });
    response(HeaderMap::new(), body)
}

/// If the other end has gone, whoever reads from it learns why.
pub async fn send(pipe: &Pipe, data: Bytes) {
    let _ = pipe.send(Frame::data(data)).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_and_the_message_of_a_status_are_passed_on() {
        let sent = trailers(&Status::not_found("gone"));
        let mut received = sent.clone();
        received.insert("grpc-status-details-bin", HeaderValue::from_static("not base64"));
        received.insert("other", HeaderValue::from_static("header"));
        assert_eq!(trailers(&status_in(&received).unwrap()), sent);
    }
}
