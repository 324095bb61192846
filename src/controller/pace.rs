//! Keeping the manager's own load level as its fleet grows.
//!
//! Watches and agents' reports start a reconcile at once, at any size. Only the rounds that look
//! for what nothing tells of are spaced out.

use std::{
    cell::Cell,
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// Catches what no watch or report tells of, such as a database that has slowly filled with waste.
const RESYNC: Duration = Duration::from_secs(30);
/// For a wait on something that is not watched, such as a template or a user's Secret.
const POLL: Duration = Duration::from_secs(3);
const RESYNC_PER_STORE: Duration = Duration::from_millis(500);
const LONGEST_RESYNC: Duration = Duration::from_secs(600);

const TURNS: usize = 16;
const TURN_LENGTH: Duration = Duration::from_secs(1);
/// How long a turn is kept while there is only waiting to do.
const IDLE_TURN_LENGTH: Duration = Duration::from_millis(100);

tokio::task_local!(static TURN: Cell<Option<OwnedSemaphorePermit>>);

/// The intervals of one reconcile.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Nothing, up to 60 stores.
    extra: Duration,
}

impl Pace {
    /// Drawn at random, so that stores that began together drift apart.
    pub fn draw(stores: usize) -> Self {
        let [low, high, ..] = RandomState::new().hash_one(stores).to_le_bytes();
        Self::at(stores, f64::from(u16::from_le_bytes([low, high])) / f64::from(u16::MAX))
    }

    fn at(stores: usize, chance: f64) -> Self {
        let longest = RESYNC_PER_STORE.saturating_mul(stores.try_into().unwrap_or(u32::MAX)).min(LONGEST_RESYNC);
        Self { extra: longest.saturating_sub(RESYNC).mul_f64(chance) }
    }

    pub fn stretch(self, interval: Duration) -> Duration {
        interval + self.extra
    }

    pub fn resync(self) -> Duration {
        self.stretch(RESYNC)
    }

    pub fn poll(self) -> Duration {
        POLL + self.extra / 10
    }
}

/// Limits how many reconciles begin together, as all would after a restart.
pub struct Turns(Arc<Semaphore>);

impl Turns {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(TURNS)))
    }

    /// Work that outlasts its turn goes on without one, so stores that wait hold up no others.
    pub async fn take<F: Future>(&self, begin: impl FnOnce() -> F) -> F::Output {
        let turn = self.0.clone().acquire_owned().await.ok();
        // Boxed here, so that those in the queue take no room.
        TURN.scope(Cell::new(turn), keeping_turn_for(TURN_LENGTH, Box::pin(begin()))).await
    }
}

/// For a wait on machines, of which hundreds may never answer.
pub async fn aside<F: Future>(wait: F) -> F::Output {
    keeping_turn_for(IDLE_TURN_LENGTH, wait).await
}

async fn keeping_turn_for<F: Future>(length: Duration, work: F) -> F::Output {
    let mut work = pin!(work);
    if let Ok(output) = timeout(length, &mut work).await {
        return output;
    }
    drop(TURN.try_with(Cell::take));
    work.await
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[test]
    fn a_small_fleet_is_not_slowed_and_a_large_one_only_up_to_a_limit() {
        let seconds = |stores, chance| Pace::at(stores, chance).resync().as_secs();
        assert_eq!([seconds(1, 1.0), seconds(60, 1.0), seconds(1000, 0.0)], [30; 3]);
        assert_eq!([seconds(100, 1.0), seconds(1000, 1.0), seconds(usize::MAX, 1.0)], [50, 500, 600]);
        assert_eq!([60, 1000].map(|stores| Pace::at(stores, 1.0).poll().as_secs()), [3, 50]);
    }

    #[test]
    fn draws_spread_over_the_whole_range() {
        let drawn: Vec<_> = (0..1000).map(|_| Pace::draw(1000).resync().as_secs()).collect();
        assert!(drawn.iter().any(|seconds| *seconds < 100) && drawn.iter().any(|seconds| *seconds > 400));
    }

    #[tokio::test(start_paused = true)]
    async fn work_waits_for_a_turn_but_not_for_the_end_of_slow_work() {
        let (turns, start) = (Turns::new(), Instant::now());
        let slow = || async {
            let began = start.elapsed();
            sleep(Duration::from_secs(60)).await;
            began
        };
        let began = join_all((0..=TURNS).map(|_| turns.take(slow))).await;
        assert_eq!(began, [vec![Duration::ZERO; TURNS], vec![TURN_LENGTH]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_only_waits_gives_up_its_turn_sooner() {
        let (turns, start) = (Turns::new(), Instant::now());
        let waiting = || async {
            let began = start.elapsed();
            aside(sleep(Duration::from_secs(60))).await;
            began
        };
        let began = join_all((0..=TURNS).map(|_| turns.take(waiting))).await;
        assert_eq!(began, [vec![Duration::ZERO; TURNS], vec![IDLE_TURN_LENGTH]].concat());
    }
}
