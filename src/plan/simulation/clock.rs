//! Time in whole seconds, which jumps to the next moment at which anything can happen.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

pub struct Clock {
    pub now: u32,
    pub rng: Rng,
    next: Option<u32>,
}

impl Clock {
    pub fn new(seed: u64) -> Self {
        Self { now: 0, rng: Rng::with_seed(seed), next: None }
    }

    pub fn timestamp(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_secs(self.now.into())
    }

    /// Whether `at` has come. If not, the clock stops there.
    pub fn due(&mut self, at: u32) -> bool {
        if at > self.now {
            self.next = Some(self.next.map_or(at, |next| next.min(at)));
        }
        at <= self.now
    }

    /// Has the clock stop at the next second, for whatever follows from a change.
    pub fn stir(&mut self) {
        self.due(self.now + 1);
    }

    /// Whether something that is bound to happen does so in this second.
    pub fn soon(&mut self) -> bool {
        self.stir();
        self.rng.u8(..4) != 0
    }

    /// False if nothing is left to wait for.
    pub fn advance(&mut self) -> bool {
        let Some(next) = self.next.take() else { return false };
        self.now = next;
        true
    }
}
