//! What one tenant may take of one member.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use crate::gateway::{grpc::Status, reader::Budget};

/// A burst may hold a second's requests and these, so that an API server starts at any rate.
const START_REQUESTS: u32 = 200;
const MAX_RATE: u32 = 1_000_000;
/// A request takes one more turn for each.
const TURN_BYTES: usize = 4 << 10;
/// Health checks pass the queue, or a flood of events would get its API servers restarted.
const CHECKS_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).expect("it is not zero");
const MAX_CHECKS: usize = 64;
/// etcd builds each answer whole in memory. Others wait, so that an API server's start is not refused.
const MAX_UNPAGED: usize = 4;
const UNPAGED_TIMEOUT: Duration = Duration::from_secs(20);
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
/// More than all calls and streams hold at once.
const SMALL_MESSAGES: usize = 4 * MAX_CALLS;

/// For all tenants together. One that reads nothing leaves room for any answer.
static LARGE_ANSWERS: Semaphore = Semaphore::const_new(2 * ALL_ANSWERS_BYTES);

pub struct Limits {
    pub connections: Arc<Semaphore>,
    pub requests: Budget,
    pub answers: Budget,
    arrivals: Arc<Semaphore>,
    calls: Arc<Semaphore>,
    checks: Arc<Semaphore>,
    check_rate: DefaultDirectRateLimiter,
    unpaged: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    watches: Arc<Semaphore>,
    rate: AtomicU32,
    /// A rate, and when the turns taken at it will have been earned. The lock is fair, so requests
    /// take their turns in order.
    queue: Mutex<(u32, Instant)>,
}

impl Limits {
    pub fn new(rate: u32) -> Self {
        let places = |count| Arc::new(Semaphore::new(count));
        Self {
            connections: places(MAX_CONNECTIONS),
            requests: Budget::new(ALL_REQUESTS_BYTES, REQUEST_BYTES).with_reserve(SMALL_MESSAGES),
            answers: Budget::new(ALL_ANSWERS_BYTES, ANSWER_BYTES).with_reserve(SMALL_MESSAGES).within(&LARGE_ANSWERS),
            arrivals: places(MAX_CALLS),
            calls: places(MAX_CALLS),
            checks: places(MAX_CHECKS),
            check_rate: RateLimiter::direct(Quota::per_second(CHECKS_PER_SECOND)),
            unpaged: places(MAX_UNPAGED),
            streams: places(MAX_STREAMS),
            watches: places(MAX_WATCHES),
            rate: rate.into(),
            queue: Mutex::new((rate, Instant::now())),
        }
    }

    pub fn set_rate(&self, rate: u32) {
        self.rate.store(rate, Relaxed);
    }

    /// Waits for the next turn. Streams use it as it is: a refusal would end all their watches.
    pub async fn pace(&self) {
        self.take_turns(0).await;
    }

    /// Waits for one turn and owes the rest, so that a large request passes whenever a small one would.
    async fn take_turns(&self, size: usize) {
        let mut queue = self.queue.lock().await;
        let rate = self.rate.load(Relaxed).clamp(1, MAX_RATE);
        if queue.0 != rate {
            *queue = (rate, Instant::now());
        }
        let (turn, burst) = (Duration::from_secs(1) / rate, rate + START_REQUESTS);
        let wait = queue.1.saturating_duration_since(Instant::now()).saturating_sub(turn * (burst - 1));
        if !wait.is_zero() {
            sleep(wait).await;
        }
        queue.1 = queue.1.max(Instant::now()) + turn * burst.min(1 + (size / TURN_BYTES) as u32);
    }

    /// For as long as a request is being read, since only then is it known what it costs.
    pub fn admit_arrival(&self) -> Result<OwnedSemaphorePermit, Status> {
        take(&self.arrivals, MAX_CALLS, "requests under way")
    }

    pub async fn admit_call(&self, size: usize, is_check: bool) -> Result<OwnedSemaphorePermit, Status> {
        if is_check
            && self.check_rate.check().is_ok()
            && let Ok(place) = self.checks.clone().try_acquire_owned()
        {
            return Ok(place);
        }
        let place = take(&self.calls, MAX_CALLS, "requests under way")?;
        let waited = timeout(QUEUE_TIMEOUT, self.take_turns(size)).await;
        let what = "requests a second, and each 4 KiB in a request counts as one more";
        waited.map(|()| place).map_err(|_| exhausted(self.rate.load(Relaxed) as usize, what))
    }

    pub async fn admit_reading(&self, is_unpaged: bool) -> Result<Option<OwnedSemaphorePermit>, Status> {
        if !is_unpaged {
            return Ok(None);
        }
        match timeout(UNPAGED_TIMEOUT, self.unpaged.clone().acquire_owned()).await {
            Ok(Ok(place)) => Ok(Some(place)),
            _ => Err(exhausted(MAX_UNPAGED, "unpaged ranges at a time; set a limit on them")),
        }
    }

    pub fn admit_stream(&self) -> Result<OwnedSemaphorePermit, Status> {
        take(&self.streams, MAX_STREAMS, "streams")
    }

    pub fn admit_watch(&self) -> Result<OwnedSemaphorePermit, Status> {
        take(&self.watches, MAX_WATCHES, "watches")
    }
}

fn take(places: &Arc<Semaphore>, limit: usize, what: &str) -> Result<OwnedSemaphorePermit, Status> {
    places.clone().try_acquire_owned().map_err(|_| exhausted(limit, what))
}

fn exhausted(limit: usize, what: &str) -> Status {
    let reason = format!("etcdserver: too many requests: a tenant of this store is limited to {limit} {what}");
    Status::resource_exhausted(reason)
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    async fn flood(limits: &Limits, count: usize, size: usize) -> Vec<OwnedSemaphorePermit> {
        join_all((0..count).map(|_| limits.admit_call(size, false))).await.into_iter().flatten().collect()
    }

    #[tokio::test(start_paused = true)]
    async fn large_requests_use_up_the_rate_sooner_but_the_largest_passes_at_any_rate() {
        let small = flood(&Limits::new(100), 1000, 100).await.len();
        let large = flood(&Limits::new(100), 1000, 9 * TURN_BYTES).await.len();
        assert!((395..=401).contains(&small) && (39..=41).contains(&large), "{small} and {large}");
        let limits = Limits::new(1);
        assert_eq!(flood(&limits, 200, 100).await.len(), 200);
        assert!(limits.admit_call(REQUEST_BYTES, false).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_few_checks_pass_when_a_flood_has_taken_every_place() {
        let limits = Limits::new(MAX_RATE);
        let _under_way = flood(&limits, MAX_CALLS, 0).await;
        assert!(limits.admit_call(0, false).await.is_err());
        let checks = join_all((0..1000).map(|_| limits.admit_call(0, true))).await;
        assert!((20..=MAX_CHECKS).contains(&checks.iter().flatten().count()));
    }

    #[tokio::test(start_paused = true)]
    async fn unpaged_ranges_wait_for_each_other_and_paged_ones_do_not() {
        let limits = Limits::new(1);
        let under_way = join_all((0..MAX_UNPAGED).map(|_| limits.admit_reading(true))).await;
        assert!(limits.admit_reading(false).await.is_ok());
        assert_eq!(limits.admit_reading(true).await.unwrap_err().code(), tonic::Code::ResourceExhausted);
        let finish = async {
            sleep(UNPAGED_TIMEOUT / 2).await;
            drop(under_way);
        };
        assert!(tokio::join!(limits.admit_reading(true), finish).0.is_ok());
    }
}
