//! JSON messages, each behind a four-byte big-endian length.

use std::io;

use futures::{SinkExt, StreamExt};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::codec::{Framed, LengthDelimitedCodec, LengthDelimitedCodecError};

use super::SILENCE_TIMEOUT;

pub const MAX_MESSAGE_BYTES: usize = 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the other side closed the stream")]
    Closed,
    #[error("the other side has been silent for {} s", SILENCE_TIMEOUT.as_secs())]
    Silent,
    #[error("a message is larger than its limit, which is at most {MAX_MESSAGE_BYTES} bytes")]
    Oversized,
    #[error("a message cannot be read: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for FrameError {
    fn from(error: io::Error) -> Self {
        if error.get_ref().is_some_and(|inner| inner.is::<LengthDelimitedCodecError>()) {
            Self::Oversized
        } else {
            Self::Io(error)
        }
    }
}

pub struct Channel<S> {
    frames: Framed<S, LengthDelimitedCodec>,
    heard: Instant,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Channel<S> {
    pub fn new(stream: S) -> Self {
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_MESSAGE_BYTES).new_framed(stream);
        Self { frames, heard: Instant::now() }
    }

    /// For a side that has yet to show who it is.
    pub fn limit_messages(&mut self, bytes: usize) {
        self.frames.codec_mut().set_max_frame_length(bytes);
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), FrameError> {
        let frame = tokio_util::bytes::Bytes::from(serde_json::to_vec(message)?);
        Ok(timeout(SILENCE_TIMEOUT, self.frames.send(frame)).await.or(Err(FrameError::Silent))??)
    }

    /// Safe to cancel: no message is lost, and the silence timeout keeps running.
    pub async fn receive<M: DeserializeOwned>(&mut self) -> Result<M, FrameError> {
        let next = timeout_at(self.heard + SILENCE_TIMEOUT, self.frames.next()).await;
        let frame = next.or(Err(FrameError::Silent))?.ok_or(FrameError::Closed)??;
        self.heard = Instant::now();
        Ok(serde_json::from_slice(&frame)?)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;
    use crate::protocol::ToAgent;

    #[tokio::test]
    async fn an_oversized_message_is_refused_from_its_length_alone() {
        let (mut sender, receiver) = duplex(64);
        sender.write_u32(MAX_MESSAGE_BYTES as u32 + 1).await.unwrap();
        let result = Channel::new(receiver).receive::<ToAgent>().await;
        assert!(matches!(result, Err(FrameError::Oversized)), "{result:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_the_wait() {
        let (_sender, receiver) = duplex(64);
        let result = Channel::new(receiver).receive::<ToAgent>().await;
        assert!(matches!(result, Err(FrameError::Silent)), "{result:?}");
    }
}
