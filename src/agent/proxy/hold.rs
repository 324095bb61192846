//! Keeping requests back for a moment. Raft drops the writes that reach it while leadership is handed on.

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::protocol::LONGEST_HOLD;

/// When it ends by itself, if it has begun.
#[derive(Clone, Default)]
pub struct Hold(watch::Sender<Option<Instant>>);

impl Hold {
    pub fn begin(&self) {
        self.0.send_replace(Some(Instant::now() + LONGEST_HOLD));
    }

    pub fn end(&self) {
        self.0.send_replace(None);
    }

    pub fn is_on(&self) -> bool {
        self.0.borrow().is_some_and(|deadline| Instant::now() < deadline)
    }

    pub async fn ended(&self) {
        let mut changes = self.0.subscribe();
        let deadline = *changes.borrow_and_update();
        if let Some(deadline) = deadline {
            let _ = timeout_at(deadline, changes.changed()).await;
        }
    }
}
