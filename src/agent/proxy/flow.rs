//! One direction of a connection.

use std::{
    cell::RefCell,
    future::pending,
    io,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    net::tcp::{ReadHalf, WriteHalf},
    sync::Notify,
    task::{coop::consume_budget, yield_now},
    time::sleep,
};

const BUFFER_BYTES: usize = 64 * 1024;

thread_local! {
    /// All connections share it, and one keeps bytes only while their receiver is behind.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]);
}

#[derive(Default)]
pub struct Flow {
    /// How often bytes have passed.
    pub moves: AtomicUsize,
    pub stalled: AtomicBool,
    /// Nothing more is to be read.
    pub stopped: AtomicBool,
    is_shut: AtomicBool,
    opened: Notify,
}

impl Flow {
    pub fn shut(&self) {
        self.is_shut.store(true, Relaxed);
    }

    pub fn open(&self) {
        if self.is_shut.swap(false, Relaxed) {
            self.opened.notify_one();
        }
    }

    pub fn is_shut(&self) -> bool {
        self.is_shut.load(Relaxed)
    }

    /// Passes the end of the stream on too, and leaves the other direction open.
    pub async fn pump(&self, from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        loop {
            from.readable().await?;
            while self.is_shut() {
                self.stalled.store(true, Relaxed);
                self.opened.notified().await;
                self.stalled.store(false, Relaxed);
            }
            if self.stopped.load(Relaxed) {
                return pending().await;
            }
            let rest = match pass_on(&from, &to) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                Ok(None) => break,
                other => other?.unwrap_or_default(),
            };
            if !rest.is_empty() {
                self.stalled.store(true, Relaxed);
                to.write_all(&rest).await?;
                self.stalled.store(false, Relaxed);
            }
            self.moves.fetch_add(1, Relaxed);
            // Neither call above ever yields while there are bytes.
            consume_budget().await;
        }
        to.shutdown().await
    }
}

/// Returns once nothing has come or waited for that long.
pub async fn quiet(flows: &[Flow], length: Duration) {
    let moves = || flows.iter().map(|flow| flow.moves.load(Relaxed)).sum::<usize>();
    loop {
        let before = moves();
        sleep(length).await;
        // It may be the proxy that has stood still.
        yield_now().await;
        if moves() == before && !flows.iter().any(|flow| flow.stalled.load(Relaxed)) {
            return;
        }
    }
}

/// Reads once. Returns what `to` did not take at once, or nothing at the end of the stream.
fn pass_on(from: &ReadHalf, to: &WriteHalf) -> io::Result<Option<Vec<u8>>> {
    BUFFER.with_borrow_mut(|buffer| {
        let length = from.try_read(buffer)?;
        let bytes = &buffer[..length];
        if bytes.is_empty() {
            return Ok(None);
        }
        let written = match to.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            other => other?,
        };
        Ok(Some(bytes[written..].to_vec()))
    })
}
