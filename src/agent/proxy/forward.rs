//! Taking clients' connections, and finding each a member.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    pool::{Fate, Lease, Pool},
    relay::relay,
    succession::Connection,
};

/// Each takes two of the descriptors that the unit allows. An API server opens about 100.
const MAX_CONNECTIONS: usize = 4096;
/// Below the 20 s that etcd's clients give a dial, so that they see a close and dial again.
pub const HOLD_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(5)).with_retries(3);

/// `port` is where members serve clients.
pub async fn keep_forwarding(listener: TcpListener, pool: Pool, port: u16) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let (mut was_full, failing) = (false, Arc::new(AtomicBool::new(false)));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        let full = places.available_permits() == 0;
        if full && !was_full {
            tracing::warn!("{MAX_CONNECTIONS} connections are open, so further ones wait");
        }
        was_full = full;
        let (pool, failing) = (pool.clone(), failing.clone());
        tokio::spawn(async move {
            let mut cause = "no member is ready".to_owned();
            match timeout(HOLD_TIMEOUT, find_member(&pool, port, &mut cause)).await {
                Ok((member, lease)) => {
                    failing.store(false, Relaxed);
                    if tune(&client).is_ok() {
                        relay(client, member, lease, &pool).await;
                    }
                }
                Err(_) if failing.swap(true, Relaxed) => {}
                Err(_) => tracing::warn!(cause, "closing connections that have waited {HOLD_TIMEOUT:?} for a member"),
            }
            drop(place);
        });
    }
}

/// Carries on with a connection of the last build, unless its member has left the roster.
pub fn resume([client, member]: Connection, pool: Pool) -> io::Result<()> {
    if let Some(lease) = pool.inherit(member.peer_addr()?.ip()) {
        let (client, member) = (TcpStream::from_std(client)?, TcpStream::from_std(member)?);
        tokio::spawn(async move { relay(client, member, lease, &pool).await });
    }
    Ok(())
}

/// Waits for as long as it takes, and leaves its last failure in `cause`.
async fn find_member(pool: &Pool, port: u16, cause: &mut String) -> (TcpStream, Lease) {
    let (mut changes, mut tried) = (pool.subscribe(), Vec::new());
    loop {
        changes.mark_unchanged();
        let Some(lease) = pool.lease(&tried) else {
            let _ = timeout(RETRY, changes.changed()).await;
            tried.clear();
            continue;
        };
        let address = SocketAddr::new(lease.address, port);
        match connect(address).await {
            Ok(member) if *lease.fate.borrow() == Fate::Serve => return (member, lease),
            // It failed or left meanwhile, and the client can still go elsewhere unawares.
            Ok(_) => {}
            Err(error) => *cause = format!("{address}: {error}"),
        }
        tried.push(lease.address);
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    tune(&stream)?;
    Ok(stream)
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&KEEPALIVE)
}
