//! Limits how many reconciles begin together, as all would after a restart.
//!
//! A store whose machines have news does not wait behind the others.

use std::{
    cell::Cell,
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};

use super::Key;
use crate::sync::lock;

const TURNS: usize = 16;
/// On top of those, and only for stores with news.
const URGENT_TURNS: usize = 4;
const TURN_LENGTH: Duration = Duration::from_secs(1);
/// How long a turn is kept while there is only waiting to do.
const IDLE_TURN_LENGTH: Duration = Duration::from_millis(100);
const REST: Duration = Duration::from_millis(600);

tokio::task_local!(static TURN: Cell<Option<OwnedSemaphorePermit>>);

pub struct Limiter {
    ordinary: Arc<Semaphore>,
    urgent: Arc<Semaphore>,
    news: Mutex<HashMap<Key, News>>,
    rests: Mutex<HashMap<Key, Instant>>,
    waiting: Gauge,
}

/// Whether a store's machines have said something that no reconcile has seen.
#[derive(Clone, Default)]
pub struct News(Arc<Notify>);

impl News {
    pub fn announce(&self) {
        self.0.notify_one();
    }

    /// Waits for it, and leaves it there.
    pub async fn comes(&self) {
        self.0.notified().await;
        self.announce();
    }

    /// For a reconcile that is about to read all of it.
    pub fn clear(&self) {
        self.0.notified().now_or_never();
    }
}

impl Limiter {
    /// `waiting` follows the length of the queue.
    pub fn new(waiting: Gauge) -> Self {
        let [ordinary, urgent] = [TURNS, URGENT_TURNS].map(|limiter| Arc::new(Semaphore::new(limiter)));
        Self { ordinary, urgent, news: Mutex::default(), rests: Mutex::default(), waiting }
    }

    pub fn news(&self, key: &Key) -> News {
        lock(&self.news).entry(key.clone()).or_default().clone()
    }

    pub fn is_busy(&self) -> bool {
        self.ordinary.available_permits() == 0
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.news).remove(key);
        lock(&self.rests).remove(key);
    }

    /// For a store that only waits for its machines. Its objects change dozens of times while they boot or restart.
    pub fn rest(&self, key: &Key) {
        lock(&self.rests).insert(key.clone(), Instant::now() + REST);
    }

    /// News ends a rest at once.
    pub async fn rested(&self, key: &Key) {
        let Some(end) = lock(&self.rests).remove(key) else { return };
        let _ = Box::pin(timeout_at(end, self.news(key).comes())).await;
    }

    /// Work that outlasts its turn goes on without one, so stores that wait hold up no others.
    pub async fn take<F: Future>(&self, news: News, begin: impl FnOnce() -> F) -> F::Output {
        let urgent = async {
            news.0.notified().await;
            self.urgent.clone().acquire_owned().await
        };
        let place = Place::take(&self.waiting);
        let turn = tokio::select! {
            biased;
            turn = urgent => turn,
            turn = self.ordinary.clone().acquire_owned() => turn,
        };
        drop(place);
        // Boxed here, so that those in the queue take no room.
        TURN.scope(Cell::new(turn.ok()), keeping_turn_for(TURN_LENGTH, Box::pin(begin()))).await
    }
}

/// A place in the queue.
struct Place<'a>(&'a Gauge);

impl<'a> Place<'a> {
    fn take(queue: &'a Gauge) -> Self {
        queue.inc();
        Self(queue)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.dec();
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
    use tokio::time::sleep;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);
    const MOMENT: Duration = Duration::from_millis(300);

    /// When each of a queue of slow reconciles began.
    async fn beginnings(limiter: &Limiter, queue: &[News]) -> Vec<Duration> {
        let start = Instant::now();
        let slow = || async {
            let began = start.elapsed();
            sleep(LONG).await;
            began
        };
        join_all(queue.iter().map(|news| limiter.take(news.clone(), slow))).await
    }

    fn queue(length: usize) -> (Limiter, Vec<News>) {
        let limiter = Limiter::new(Gauge::default());
        let queue = (0..length).map(|number| limiter.news(&Key::new(&number.to_string()))).collect();
        (limiter, queue)
    }

    #[tokio::test(start_paused = true)]
    async fn work_waits_for_a_turn_but_not_for_the_end_of_slow_work() {
        let (limiter, queue) = queue(TURNS + 1);
        assert_eq!(beginnings(&limiter, &queue).await, [vec![Duration::ZERO; TURNS], vec![TURN_LENGTH]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_only_waits_gives_up_its_turn_sooner() {
        let ((limiter, queue), start) = (queue(TURNS + 1), Instant::now());
        let waiting = || async {
            let began = start.elapsed();
            aside(sleep(LONG)).await;
            began
        };
        let began = join_all(queue.into_iter().map(|news| limiter.take(news, waiting))).await;
        assert_eq!(began, [vec![Duration::ZERO; TURNS], vec![IDLE_TURN_LENGTH]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn news_skips_the_queue_whether_it_came_before_the_wait_or_during_it() {
        let (limiter, queue) = queue(3 * TURNS);
        let (early, late, seen) = (3 * TURNS - 1, 3 * TURNS - 2, 3 * TURNS - 3);
        queue[early].announce();
        queue[seen].announce();
        queue[seen].clear();
        let (began, ()) = tokio::join!(beginnings(&limiter, &queue), async {
            sleep(MOMENT).await;
            limiter.news(&Key::new(&late.to_string())).announce();
        });
        assert_eq!([began[early], began[late], began[seen]], [Duration::ZERO, MOMENT, 2 * TURN_LENGTH]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rest_holds_up_one_reconcile_unless_there_is_news_which_stays_urgent() {
        let (limiter, key, start) = (Limiter::new(Gauge::default()), Key::new("one"), Instant::now());
        limiter.rest(&key);
        limiter.rested(&key).await;
        limiter.rested(&key).await;
        assert_eq!(start.elapsed(), REST);
        limiter.rest(&key);
        tokio::join!(limiter.rested(&key), async {
            sleep(MOMENT).await;
            limiter.news(&key).announce();
        });
        assert_eq!(start.elapsed(), REST + MOMENT);
        assert!(limiter.news(&key).comes().now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn news_from_every_store_is_limited_too_and_the_queue_is_counted() {
        let (limiter, queue) = queue(3 * TURNS);
        queue.iter().for_each(News::announce);
        let (_, waiting) = tokio::join!(beginnings(&limiter, &queue), async {
            sleep(MOMENT).await;
            limiter.waiting.get()
        });
        assert_eq!([waiting, limiter.waiting.get()], [(2 * TURNS - URGENT_TURNS) as i64, 0]);
    }
}
