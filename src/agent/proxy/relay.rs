//! Carrying the bytes of one connection, until it ends or has to.

use std::{future::pending, sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::{
    net::TcpStream,
    sync::watch,
    time::{sleep, sleep_until, timeout_at},
};

use super::{
    flow::{Flow, quiet},
    pool::{Fate, Lease, Pool},
};

/// TLS hides whether a request is open, but few take this long to be answered.
pub const QUIET: Duration = Duration::from_millis(250);
const STALL_POLL: Duration = Duration::from_millis(1);

pub async fn relay(mut client: TcpStream, mut member: TcpStream, mut lease: Lease, pool: &Pool) {
    let flows = [Flow::default(), Flow::default()];
    let ((from_client, to_client), (from_member, to_member)) = (client.split(), member.split());
    let both = async { tokio::try_join!(flows[0].pump(from_client, to_member), flows[1].pump(from_member, to_client)) };
    let (finished, fate) = tokio::select! {
        biased;
        fate = end(&mut lease.fate, &flows) => (false, Some(fate)),
        never = pool.hold().govern(lease.address, &flows) => match never {},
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
                Fate::DrainBy(time) => timeout_at(time, quiet(flows, QUIET)).await.unwrap_or(()),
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
