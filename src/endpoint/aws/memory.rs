//! What is remembered between passes to save calls. Losing any of it does no harm.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

const CAPACITY: usize = 1024;

struct Entry<K, V> {
    key: K,
    value: V,
    until: Instant,
}

pub(super) struct Memory<K, V>(Mutex<Vec<Entry<K, V>>>);

impl<K: PartialEq, V: Clone> Memory<K, V> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    fn live(&self) -> MutexGuard<'_, Vec<Entry<K, V>>> {
        let mut entries = lock(&self.0);
        let now = Instant::now();
        entries.retain(|entry| entry.until > now);
        entries
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        self.live().iter().find(|entry| entry.key == *key).map(|entry| entry.value.clone())
    }

    /// When full, the oldest entry makes room.
    pub(super) fn keep(&self, key: K, value: V, time: Duration) {
        let mut entries = self.live();
        entries.retain(|entry| entry.key != key);
        if entries.len() >= CAPACITY {
            entries.remove(0);
        }
        entries.push(Entry { key, value, until: Instant::now() + time });
    }

    pub(super) fn forget(&self, key: &K) {
        self.live().retain(|entry| entry.key != *key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn entries_go_when_their_time_is_up_or_their_room_is_needed() {
        let memory = Memory::new();
        for key in 0..=CAPACITY {
            memory.keep(key, key, Duration::from_secs(60));
        }
        assert_eq!([0, 1, CAPACITY].map(|key| memory.get(&key)), [None, Some(1), Some(CAPACITY)]);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(memory.get(&CAPACITY), None);
    }
}
