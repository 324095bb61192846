//! Keeping requests back for a moment.
//!
//! Raft drops the writes that reach it while leadership is handed on. And etcd aborts every open request when it
//! is stopped, though its GOAWAY makes clients send those that it has not seen to another member.
//!
//! A request's headers and its body can travel apart, and TLS hides which is which. etcd would abort one that is cut
//! in two, and counts it nowhere. So a hold first keeps the answers back, which makes clients pause, and cuts there.

use std::{convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use tokio::{
    sync::{RwLock, watch},
    time::{Instant, sleep, timeout_at},
};

use super::flow::{Flow, quiet};
use crate::protocol::LONGEST_HOLD;

/// Longer than a busy client takes between the parts of a request, and than etcd takes to answer one.
pub const PAUSE: Duration = Duration::from_millis(50);
/// A connection that has not paused by then is held where it is.
pub const LONGEST_LEAD_IN: Duration = Duration::from_millis(160);

#[derive(Clone, Default)]
pub struct Hold {
    held: watch::Sender<Option<Held>>,
    /// Read by each connection whose requests still pass.
    leading_in: Arc<RwLock<()>>,
}

struct Held {
    since: Instant,
    only: Option<Vec<IpAddr>>,
}

impl Hold {
    /// Returns once no request has passed for a pause.
    pub async fn begin(&self, only: Option<Vec<IpAddr>>) {
        self.held.send_replace(Some(Held { since: Instant::now(), only }));
        sleep(PAUSE).await;
        drop(self.leading_in.write().await);
    }

    pub fn end(&self) {
        self.held.send_replace(None);
    }

    /// Ends a hold that was for this member alone.
    pub fn welcome(&self, member: &IpAddr) {
        let is_for_it = |held: &mut Held| held.only.as_ref().is_some_and(|only| only.contains(member));
        self.held.send_if_modified(|held| held.take_if(is_for_it).is_some());
    }

    /// When the hold on this member began, if there is one.
    pub fn since(&self, member: IpAddr) -> Option<Instant> {
        let held = self.held.borrow();
        let held = held.as_ref().filter(|held| held.only.as_ref().is_none_or(|only| only.contains(&member)))?;
        (held.since.elapsed() < LONGEST_HOLD).then_some(held.since)
    }

    /// Shuts and opens the two directions of one connection, for as long as it lasts.
    pub async fn govern(&self, member: IpAddr, [requests, answers]: &[Flow; 2]) -> Infallible {
        let mut changes = self.held.subscribe();
        loop {
            let Some(since) = self.since(member) else {
                requests.open();
                let _ = changes.changed().await;
                continue;
            };
            if !requests.is_shut() && since.elapsed() < LONGEST_LEAD_IN {
                let _leading_in = self.leading_in.try_read();
                answers.shut();
                let has_paused =
                    timeout_at(since + LONGEST_LEAD_IN, quiet(std::slice::from_ref(requests), PAUSE)).await;
                requests.shut();
                answers.open();
                if has_paused.is_err() {
                    sleep(PAUSE).await;
                }
                continue;
            }
            requests.shut();
            let _ = timeout_at(since + LONGEST_HOLD, changes.changed()).await;
        }
    }
}
