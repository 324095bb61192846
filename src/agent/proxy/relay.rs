//! Carrying the bytes of one connection, until it ends or has to.

use std::{
    cell::RefCell,
    future::pending,
    io,
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::coop::consume_budget,
    time::{sleep, sleep_until, timeout_at},
};

use super::{
    hold::Hold,
    pool::{Fate, Lease, Pool},
};

/// TLS hides whether a request is open, but few take this long to be answered.
pub const QUIET: Duration = Duration::from_millis(250);
const STALL_POLL: Duration = Duration::from_millis(1);
const BUFFER_BYTES: usize = 64 * 1024;

thread_local! {
    /// All connections share it, and one keeps bytes only while their receiver is behind.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]);
}

/// What goes on in one direction.
#[derive(Default)]
pub struct Flow {
    pub moved: AtomicBool,
    pub stalled: AtomicBool,
    /// Nothing more is to be read.
    pub stopped: AtomicBool,
}

pub async fn relay(mut client: TcpStream, mut member: TcpStream, mut lease: Lease, pool: &Pool) {
    let flows = [Flow::default(), Flow::default()];
    let ((from_client, to_client), (from_member, to_member)) = (client.split(), member.split());
    let requests = pump(from_client, to_member, &flows[0], Some((pool.hold(), lease.address)));
    let both = async { tokio::try_join!(requests, pump(from_member, to_client, &flows[1], None)) };
    let (finished, fate) = tokio::select! {
        biased;
        fate = end(&mut lease.fate, &flows) => (false, Some(fate)),
        result = both => (result.is_ok(), None),
    };
    if fate == Some(Fate::HandOn) {
        if let (Ok(client), Ok(member)) = (client.into_std(), member.into_std()) {
            pool.give_up([client, member]);
        }
    } else if !finished {
        // The kernel must not deliver a request long after its client was told that it failed.
        let _ = member.set_zero_linger();
    }
}

/// Returns when the connection has to be closed or handed on.
pub async fn end(fate: &mut watch::Receiver<Fate>, flows: &[Flow]) -> Fate {
    loop {
        let current = *fate.borrow_and_update();
        let due = async {
            match current {
                Fate::Serve => pending().await,
                Fate::CutAt(time) => sleep_until(time).await,
                Fate::DrainBy(time) => timeout_at(time, quiet(flows)).await.unwrap_or(()),
                Fate::HandOn => {
                    flows.iter().for_each(|flow| flow.stopped.store(true, Relaxed));
                    while flows.iter().any(|flow| flow.stalled.load(Relaxed)) {
                        sleep(STALL_POLL).await;
                    }
                }
            }
        };
        tokio::select! {
            biased;
            Ok(()) = fate.changed() => {}
            () = due => return current,
        }
    }
}

async fn quiet(flows: &[Flow]) {
    loop {
        flows.iter().for_each(|flow| flow.moved.store(false, Relaxed));
        sleep(QUIET).await;
        if !flows.iter().any(|flow| flow.moved.load(Relaxed) || flow.stalled.load(Relaxed)) {
            return;
        }
    }
}

/// Passes the end of the stream on too, and leaves the other direction open.
async fn pump(from: ReadHalf<'_>, mut to: WriteHalf<'_>, flow: &Flow, hold: Option<(&Hold, IpAddr)>) -> io::Result<()> {
    loop {
        from.readable().await?;
        if let Some((hold, member)) = hold.filter(|(hold, member)| hold.is_on(*member)) {
            flow.stalled.store(true, Relaxed);
            hold.ended(member).await;
            flow.stalled.store(false, Relaxed);
        }
        if flow.stopped.load(Relaxed) {
            return pending().await;
        }
        let rest = match pass_on(&from, &to) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            Ok(None) => break,
            other => other?.unwrap_or_default(),
        };
        if !rest.is_empty() {
            flow.stalled.store(true, Relaxed);
            to.write_all(&rest).await?;
            flow.stalled.store(false, Relaxed);
        }
        flow.moved.store(true, Relaxed);
        // Neither call above ever yields while there are bytes.
        consume_budget().await;
    }
    to.shutdown().await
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
