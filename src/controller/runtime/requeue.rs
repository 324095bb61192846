//! Keeping the manager's own load level as its fleet grows.
//!
//! Watches and agents' reports start a reconcile at once, at any size. Only the rounds that look
//! for what nothing tells of are spaced out.

use std::time::Duration;

/// Catches what no watch or report tells of, such as a database that has slowly filled with waste.
const RESYNC: Duration = Duration::from_secs(30);
/// For a wait on something that is not watched, such as a template or a user's Secret.
const POLL: Duration = Duration::from_secs(3);
const RESYNC_PER_STORE: Duration = Duration::from_millis(500);
const LONGEST_RESYNC: Duration = Duration::from_secs(600);

/// The intervals of one reconcile.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Nothing, up to 60 stores.
    extra: Duration,
}

impl Pace {
    /// Drawn at random, so that stores that began together drift apart.
    pub fn draw(stores: usize) -> Self {
        Self::at(stores, fastrand::f64())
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

#[cfg(test)]
mod tests {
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
}
