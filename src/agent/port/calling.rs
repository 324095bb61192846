//! Calling a manager that has no route to this machine.

use std::{convert::Infallible, future::pending, io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::{TcpStream, lookup_host},
    time::{Instant, sleep, timeout},
};

use super::{Party, Stream, handshake};
use crate::protocol::{Call, CallOut, SILENCE_TIMEOUT};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const FASTEST_REDIAL: Duration = Duration::from_millis(200);
const SLOWEST_REDIAL: Duration = Duration::from_secs(2);
/// For one outage. The text of some causes changes with every attempt.
const MAX_LOG_LINES: usize = 8;

pub async fn keep_calling<P: Party>(party: Arc<P>) {
    let mut known = None;
    loop {
        let calling = async {
            match &known {
                Some(call_out) => stay_connected(&party, call_out).await,
                None => pending().await,
            }
        };
        known = tokio::select! {
            next = party.next_call_out(known.as_ref()) => next,
            never = calling => match never {},
        };
    }
}

async fn stay_connected<P: Party>(party: &Arc<P>, call_out: &CallOut) -> Infallible {
    let (mut pause, mut logged) = (FASTEST_REDIAL, Vec::new());
    let log_once = |logged: &mut Vec<String>, news: String| {
        if logged.len() < MAX_LOG_LINES && !logged.contains(&news) {
            tracing::info!(manager = call_out.manager, "{news}");
            logged.push(news);
        }
    };
    loop {
        match call(&**party, call_out).await {
            Ok(stream) => {
                log_once(&mut logged, "the manager has taken the call".into());
                let began = Instant::now();
                let Err(error) = party.clone().converse(stream).await;
                // A manager that hangs up after the greeting has not ended the outage.
                if began.elapsed() > SILENCE_TIMEOUT {
                    (pause, logged) = (FASTEST_REDIAL, Vec::new());
                }
                log_once(&mut logged, format!("the call to the manager has ended: {error}"));
            }
            Err(cause) => log_once(&mut logged, format!("cannot call the manager, and will keep trying: {cause}")),
        }
        sleep(jittered(pause)).await;
        pause = (pause * 3 / 2).min(SLOWEST_REDIAL);
    }
}

/// Up to a quarter less, so that machines that lost the manager together do not return together.
fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// An address that connects but hangs up may be a manager on standby, so the next is tried too.
async fn call(party: &impl Party, call_out: &CallOut) -> Result<Stream, String> {
    let resolved = timeout(RESOLVE_TIMEOUT, lookup_host(call_out.manager.as_str())).await;
    let addresses = resolved.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let mut failures = Vec::new();
    for address in addresses.map_err(|error| format!("its address does not resolve: {error}"))? {
        match call_at(party, &call_out.store, address).await {
            Ok(stream) => return Ok(stream),
            Err(error) if is_hang_up(&error) => {
                failures.push(format!("{address} hangs up, as a manager does until it expects this machine"));
            }
            Err(error) => failures.push(format!("{address}: {error}")),
        }
    }
    failures.sort();
    Err(failures.join("; "))
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
}

/// Gives each of the party's names in turn, for as long as the manager hangs up.
async fn call_at(party: &impl Party, store: &str, address: SocketAddr) -> io::Result<Stream> {
    let mut tried = 0;
    loop {
        let announce = async {
            let mut stream = TcpStream::connect(address).await?;
            let mut callers = party.callers(stream.local_addr()?.ip().to_canonical()).into_iter().skip(tried);
            let caller = callers.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            Call { store: store.into(), caller }.send(&mut stream).await?;
            io::Result::Ok((stream, callers.len()))
        };
        let (stream, left) = timeout(CONNECT_TIMEOUT, announce).await??;
        match handshake(party, stream).await {
            Err(error) if is_hang_up(&error) && left > 0 => tried += 1,
            result => return result,
        }
    }
}
