//! A stream under HTTP/2 that sends many frames in one write.
//!
//! h2 flushes after each message, which costs a TLS record, a system call and a wake-up of the peer. Here a flush only
//! wakes the connection's task again, behind all others that can run. h2 then reads, as in every poll, and that sends.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// From here on, a write waits for the earlier ones.
const FULL_BYTES: usize = 32 << 10;

pub struct Batched<S> {
    stream: S,
    unsent: Vec<u8>,
    /// Whether the stream will wake the task, once it can take more.
    is_blocked: bool,
}

impl<S: AsyncWrite + Unpin> Batched<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, unsent: Vec::new(), is_blocked: false }
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.unsent.is_empty() && !self.is_blocked {
            return Poll::Ready(Ok(()));
        }
        self.is_blocked = true;
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(self.unsent.drain(..written)),
            }
        }
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        // Most connections are idle, and keep no buffer.
        (self.unsent, self.is_blocked) = (Vec::new(), false);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Batched<S> {
    /// Reads first, so that a failed write hides no answer that has come.
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, into);
        if read.is_pending() {
            ready!(self.poll_send(context))?;
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batched<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.unsent.len() >= FULL_BYTES {
            ready!(self.poll_send(context))?;
        }
        if self.unsent.is_empty() {
            self.unsent.reserve(FULL_BYTES / 2);
        }
        Poll::Ready(io::Write::write_vectored(&mut self.unsent, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.unsent.is_empty() && !self.is_blocked {
            context.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn what_is_flushed_leaves_together_at_the_next_read() {
        let (near, mut far) = duplex(100);
        let (mut near, mut heard) = (Batched::new(near), Vec::new());
        for frame in [b"one", b"two"] {
            near.write_all(frame).await.unwrap();
            near.flush().await.unwrap();
        }
        assert!(far.read_u8().now_or_never().is_none());
        assert!(near.read_u8().now_or_never().is_none());
        far.read_buf(&mut heard).await.unwrap();
        assert_eq!(heard, b"onetwo");
    }

    #[tokio::test]
    async fn a_slow_peer_holds_the_writer_back_and_gets_every_byte() {
        let (near, mut far) = duplex(100);
        let (mut near, mut heard) = (Batched::new(near), Vec::new());
        let sent: Vec<_> = (0..4 * FULL_BYTES).map(|number| (number % 251) as u8).collect();
        let writing = async {
            for frame in sent.chunks(1000) {
                near.write_all(frame).await.unwrap();
                assert!(near.unsent.len() < FULL_BYTES + 1000);
            }
            near.shutdown().await.unwrap();
        };
        tokio::join!(writing, far.read_to_end(&mut heard)).1.unwrap();
        assert!(heard == sent);
    }
}
