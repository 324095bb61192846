//! Keeping requests back for a moment.
//!
//! Raft drops the writes that reach it while leadership is handed on. And etcd aborts every open request when it
//! is stopped, though its GOAWAY makes clients send those that it has not seen to another member.

use std::net::IpAddr;

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::protocol::LONGEST_HOLD;

#[derive(Clone, Default)]
pub struct Hold(watch::Sender<Option<Held>>);

struct Held {
    until: Instant,
    only: Option<Vec<IpAddr>>,
}

impl Hold {
    pub fn begin(&self, only: Option<Vec<IpAddr>>) {
        self.0.send_replace(Some(Held { until: Instant::now() + LONGEST_HOLD, only }));
    }

    pub fn end(&self) {
        self.0.send_replace(None);
    }

    /// Ends a hold that was for this member alone.
    pub fn welcome(&self, member: &IpAddr) {
        let is_for_it = |held: &mut Held| held.only.as_ref().is_some_and(|only| only.contains(member));
        self.0.send_if_modified(|held| held.take_if(is_for_it).is_some());
    }

    fn deadline(&self, member: IpAddr) -> Option<Instant> {
        let held = self.0.borrow();
        let held = held.as_ref().filter(|held| held.only.as_ref().is_none_or(|only| only.contains(&member)))?;
        (Instant::now() < held.until).then_some(held.until)
    }

    pub fn is_on(&self, member: IpAddr) -> bool {
        self.deadline(member).is_some()
    }

    pub async fn ended(&self, member: IpAddr) {
        let mut changes = self.0.subscribe();
        while let Some(deadline) = self.deadline(member) {
            let _ = timeout_at(deadline, changes.changed()).await;
        }
    }
}
