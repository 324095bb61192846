//! AWS limits calls per account, so all sites queue here.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// Admits at most `calls` in any `window`, in order of arrival.
pub(super) struct RateLimit {
    calls: usize,
    window: Duration,
    admitted: Mutex<VecDeque<Instant>>,
}

impl RateLimit {
    pub(super) fn new(calls: usize, window: Duration) -> Self {
        Self { calls, window, admitted: Mutex::default() }
    }

    pub(super) async fn admit(&self) {
        let mut admitted = self.admitted.lock().await;
        if admitted.len() >= self.calls
            && let Some(&oldest) = admitted.front()
        {
            sleep_until(oldest + self.window).await;
            admitted.pop_front();
        }
        admitted.push_back(Instant::now());
    }
}
