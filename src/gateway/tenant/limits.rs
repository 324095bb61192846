//! What one tenant may take of one member.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use governor::{
    DefaultDirectRateLimiter, Quota, RateLimiter,
    clock::{Clock, DefaultClock},
};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use crate::gateway::{
    grpc::{Status, code},
    reader::Budget,
};

/// A burst may hold a second's requests and these, so that an API server starts at any rate.
const START_REQUESTS: u32 = 200;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONNECTIONS: usize = 512;
const MAX_CALLS: usize = 1024;
const MAX_STREAMS: usize = 256;
const MAX_WATCHES: usize = 10_000;
/// What etcd takes by default.
pub const REQUEST_BYTES: usize = 2 << 20;
const ALL_REQUESTS_BYTES: usize = 64 << 20;
/// An answer is held whole, since its length comes first and changes with its keys.
const ANSWER_BYTES: usize = 256 << 20;
const ALL_ANSWERS_BYTES: usize = 320 << 20;

pub struct Limits {
    pub connections: Arc<Semaphore>,
    pub requests: Budget,
    pub answers: Budget,
    calls: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    watches: Arc<Semaphore>,
    rate: AtomicU32,
    /// The lock is fair, so requests take their turns in order.
    queue: Mutex<(u32, DefaultDirectRateLimiter)>,
}

impl Limits {
    pub fn new(rate: u32) -> Self {
        let places = |count| Arc::new(Semaphore::new(count));
        Self {
            connections: places(MAX_CONNECTIONS),
            requests: Budget::new(ALL_REQUESTS_BYTES, REQUEST_BYTES),
            answers: Budget::new(ALL_ANSWERS_BYTES, ANSWER_BYTES),
            calls: places(MAX_CALLS),
            streams: places(MAX_STREAMS),
            watches: places(MAX_WATCHES),
            rate: rate.into(),
            queue: Mutex::new((rate, limiter(rate))),
        }
    }

    pub fn set_rate(&self, rate: u32) {
        self.rate.store(rate, Relaxed);
    }

    /// Waits for the next turn. Streams use it as it is: a refusal would end all their watches.
    pub async fn pace(&self) {
        let mut queue = self.queue.lock().await;
        let rate = self.rate.load(Relaxed);
        if queue.0 != rate {
            *queue = (rate, limiter(rate));
        }
        while let Err(not_yet) = queue.1.check() {
            sleep(not_yet.wait_time_from(DefaultClock::default().now())).await;
        }
    }

    pub async fn admit_call(&self) -> Result<OwnedSemaphorePermit, Status> {
        let place = take(&self.calls, MAX_CALLS, "requests under way")?;
        let waited = timeout(QUEUE_TIMEOUT, self.pace()).await;
        waited.map(|()| place).map_err(|_| exhausted(self.rate.load(Relaxed) as usize, "requests a second"))
    }

    pub fn admit_stream(&self) -> Result<OwnedSemaphorePermit, Status> {
        take(&self.streams, MAX_STREAMS, "streams")
    }

    pub fn admit_watch(&self) -> Result<OwnedSemaphorePermit, Status> {
        take(&self.watches, MAX_WATCHES, "watches")
    }
}

fn limiter(rate: u32) -> DefaultDirectRateLimiter {
    let rate = NonZeroU32::new(rate.min(1_000_000)).unwrap_or(NonZeroU32::MIN);
    RateLimiter::direct(Quota::per_second(rate).allow_burst(rate.saturating_add(START_REQUESTS)))
}

fn take(places: &Arc<Semaphore>, limit: usize, what: &str) -> Result<OwnedSemaphorePermit, Status> {
    places.clone().try_acquire_owned().map_err(|_| exhausted(limit, what))
}

fn exhausted(limit: usize, what: &str) -> Status {
    let reason = format!("etcdserver: too many requests: a tenant of this store is limited to {limit} {what}");
    Status::new(code::RESOURCE_EXHAUSTED, reason)
}
