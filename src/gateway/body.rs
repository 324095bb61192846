//! The one type of HTTP body that the gateway sends, either way.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use hyper::{
    HeaderMap, Response, StatusCode,
    body::{Bytes, Frame, Incoming},
    header::CONTENT_LENGTH,
};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::grpc;

/// Enough for a burst of events to leave in one write.
const PIPE_FRAMES: usize = 16;

pub type Pipe = mpsc::Sender<Frame<Bytes>>;

pub enum Body {
    Whole {
        data: Option<Bytes>,
        trailers: Option<HeaderMap>,
    },
    Piped(mpsc::Receiver<Frame<Bytes>>),
    Relayed(Incoming),
    /// A store's answer. If it breaks off, it ends with a status after which clients try again.
    Answer {
        incoming: Incoming,
        _room: OwnedSemaphorePermit,
    },
}

impl Body {
    pub const EMPTY: Self = Self::Whole { data: None, trailers: None };

    pub fn of(data: Bytes) -> Self {
        Self::Whole { data: Some(data), trailers: None }
    }

    pub fn pipe() -> (Pipe, Self) {
        let (sender, receiver) = mpsc::channel(PIPE_FRAMES);
        (sender, Self::Piped(receiver))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        match this {
            Self::Whole { data, trailers } => {
                Poll::Ready(data.take().map(Frame::data).or_else(|| trailers.take().map(Frame::trailers)).map(Ok))
            }
            Self::Piped(frames) => frames.poll_recv(context).map(|frame| frame.map(Ok)),
            Self::Relayed(incoming) => Pin::new(incoming).poll_frame(context),
            Self::Answer { incoming, .. } => match ready!(Pin::new(incoming).poll_frame(context)) {
                Some(Err(error)) => {
                    *this = Self::EMPTY;
                    Poll::Ready(Some(Ok(Frame::trailers(grpc::trailers(&grpc::broken(&error))))))
                }
                frame => Poll::Ready(frame),
            },
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole { data, trailers } => data.is_none() && trailers.is_none(),
            Self::Piped(_) => false,
            Self::Relayed(incoming) | Self::Answer { incoming, .. } => incoming.is_end_stream(),
        }
    }
}

pub fn text(status: StatusCode, text: impl Into<String>) -> Response<Body> {
    let text = text.into();
    let length = text.len();
    let mut response = Response::new(Body::of(text.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    response
}

/// Keeps `room` taken until the last of `bytes` has been written to a socket, or given up.
pub fn holding(bytes: Bytes, room: impl Send + 'static) -> Bytes {
    struct Held<R> {
        bytes: Bytes,
        _room: R,
    }
    impl<R> AsRef<[u8]> for Held<R> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(Held { bytes, _room: room })
}
