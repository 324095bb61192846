//! Which connections are taken on a port that anyone can reach.

use std::{collections::HashMap, net::IpAddr, num::NonZeroU32, sync::Arc, time::Duration};

use governor::{Quota, RateLimiter, clock::DefaultClock, state::keyed::HashMapStateStore};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Interval, interval, sleep},
};

/// For each source address, behind which a whole network's machines may be.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(50).expect("not zero");
const BURST: NonZeroU32 = NonZeroU32::new(100).expect("not zero");
const TIDY_INTERVAL: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Held until the other side has shown who it is.
pub struct Turn {
    _of_all: OwnedSemaphorePermit,
    _of_source: OwnedSemaphorePermit,
}

pub struct Admission {
    rates: RateLimiter<IpAddr, HashMapStateStore<IpAddr>, DefaultClock>,
    strangers: Arc<Semaphore>,
    sources: HashMap<IpAddr, Arc<Semaphore>>,
    per_source: usize,
    tidy: Interval,
    refused: u64,
}

impl Admission {
    /// Takes how many connections may be unproved at once, in all and from one address.
    pub fn new(strangers: usize, per_source: usize) -> Self {
        Self {
            rates: RateLimiter::hashmap(Quota::per_second(PER_SECOND).allow_burst(BURST)),
            strangers: Arc::new(Semaphore::new(strangers)),
            sources: HashMap::new(),
            per_source,
            tidy: interval(TIDY_INTERVAL),
            refused: 0,
        }
    }

    /// Closes connections that are over the limits. Safe to cancel.
    pub async fn accept(&mut self, listener: &TcpListener) -> (TcpStream, IpAddr, Turn) {
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, from)) => match self.admit(from.ip()) {
                        Some(turn) => return (stream, from.ip(), turn),
                        None => self.refused += 1,
                    },
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
                _ = self.tidy.tick() => {
                    self.rates.retain_recent();
                    self.sources.retain(|_, turns| Arc::strong_count(turns) > 1);
                    if self.refused > 0 {
                        let count = std::mem::take(&mut self.refused);
                        tracing::warn!(count, "closed connections that were over the limits");
                    }
                }
            }
        }
    }

    fn admit(&mut self, from: IpAddr) -> Option<Turn> {
        self.rates.check_key(&from).ok()?;
        let _of_all = self.strangers.clone().try_acquire_owned().ok()?;
        let source = self.sources.entry(from).or_insert_with(|| Arc::new(Semaphore::new(self.per_source)));
        Some(Turn { _of_all, _of_source: source.clone().try_acquire_owned().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> IpAddr {
        [192, 0, 2, last].into()
    }

    #[tokio::test]
    async fn one_address_cannot_take_every_turn_and_a_turn_comes_back() {
        let mut admission = Admission::new(3, 2);
        let mut turns = [1, 1, 1, 2, 3].map(|last| admission.admit(address(last)));
        assert_eq!(turns.each_ref().map(Option::is_some), [true, true, false, true, false]);
        turns[0] = None;
        assert!(admission.admit(address(3)).is_some());
    }

    #[tokio::test]
    async fn an_address_that_connects_too_often_is_refused_and_others_are_not() {
        let mut admission = Admission::new(1, 1);
        let first_refused = (0..100_000).find(|_| admission.admit(address(1)).is_none());
        assert!(first_refused >= Some(BURST.get()), "{first_refused:?}");
        assert!(admission.admit(address(2)).is_some());
    }
}
