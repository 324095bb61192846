//! Asking members whether they are ready.

use std::{collections::BTreeMap, io, net::SocketAddr, time::Duration};

use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::pool::Pool;
use crate::net::http;

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(500);
/// A change of leader fails one probe, and the member has to be seen to pass before it is cut.
const EAGER_INTERVAL: Duration = Duration::from_millis(100);
const EAGER_TRIES: u32 = 20;
const MAX_ANSWER_BYTES: u64 = 4096;

/// Each address has a task of its own, so that one that hangs delays no other.
pub async fn keep_probing(pool: Pool, port: u16) {
    let (mut changes, mut tasks) = (pool.subscribe(), BTreeMap::new());
    loop {
        let addresses = changes.borrow_and_update().addresses();
        tasks.retain(|address, _| addresses.contains(address));
        for address in addresses {
            let start = || tokio::spawn(watch(pool.clone(), SocketAddr::new(address, port)));
            tasks.entry(address).or_insert_with(|| AbortOnDropHandle::new(start()));
        }
        let _ = changes.changed().await;
    }
}

async fn watch(pool: Pool, address: SocketAddr) {
    let (mut failures, mut was_ready) = (0u32, None);
    loop {
        let began = Instant::now();
        let result = probe(address).await;
        let news = was_ready.replace(result.is_ok()) != Some(result.is_ok());
        match result {
            Ok(connect_time) => {
                if news {
                    tracing::info!(%address, "a member is ready");
                }
                pool.passed(address.ip(), connect_time);
                failures = 0;
            }
            Err(error) => {
                if news {
                    tracing::warn!(%address, %error, "a member is not ready");
                }
                pool.failed(address.ip());
                failures = failures.saturating_add(1);
            }
        }
        sleep_until(began + if (1..EAGER_TRIES).contains(&failures) { EAGER_INTERVAL } else { INTERVAL }).await;
    }
}

/// Returns how long it took to connect.
pub async fn probe(address: SocketAddr) -> io::Result<Duration> {
    let ask = async {
        let began = Instant::now();
        let stream = TcpStream::connect(address).await?;
        let connect_time = began.elapsed();
        http::get(stream, "/readyz", MAX_ANSWER_BYTES).await?.read_to_end(&mut Vec::new()).await?;
        io::Result::Ok(connect_time)
    };
    let silent = |_| io::Error::other(format!("no answer from port {} in {PROBE_TIMEOUT:?}", address.port()));
    timeout(PROBE_TIMEOUT, ask).await.map_err(silent)?
}
