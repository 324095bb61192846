//! What each tenant has in the store, and which may have no more.

use std::collections::{BTreeMap, VecDeque};

use crate::changes::Pair;

/// Of the store's quota.
const CROWDED_PERCENT: u64 = 80;
const NEARLY_FULL_PERCENT: u64 = 90;

#[derive(Default)]
struct Usage {
    live: u64,
    /// Of values that were replaced or deleted, and have not been compacted yet.
    history: u64,
}

/// By prefix.
pub struct Ledger {
    tenants: BTreeMap<String, Usage>,
    /// History in rounds, each with its last revision.
    rounds: VecDeque<(i64, BTreeMap<String, u64>)>,
    this_round: BTreeMap<String, u64>,
}

fn size(pair: &Pair) -> u64 {
    (pair.key.len() + pair.value.len()) as u64
}

impl Ledger {
    pub fn new(prefixes: impl Iterator<Item = String>) -> Self {
        let tenants = prefixes.map(|prefix| (prefix, Usage::default())).collect();
        Self { tenants, rounds: VecDeque::new(), this_round: BTreeMap::new() }
    }

    /// `before` is what the key held, if anything.
    pub fn note(&mut self, pair: &Pair, is_deleted: bool, before: Option<&Pair>) {
        let Some((prefix, usage)) = self.tenants.iter_mut().find(|(prefix, _)| pair.key.starts_with(prefix.as_bytes()))
        else {
            return;
        };
        let old = before.map_or(0, size);
        usage.live = (usage.live + if is_deleted { 0 } else { size(pair) }).saturating_sub(old);
        if old > 0 {
            usage.history += old;
            *self.this_round.entry(prefix.clone()).or_default() += old;
        }
    }

    pub fn end_round(&mut self, revision: i64) {
        if !self.this_round.is_empty() {
            self.rounds.push_back((revision, std::mem::take(&mut self.this_round)));
        }
    }

    pub fn oldest_round(&self) -> Option<i64> {
        self.rounds.front().map(|(revision, _)| *revision)
    }

    pub fn forget_oldest_round(&mut self) {
        for (prefix, bytes) in self.rounds.pop_front().map(|(_, round)| round).unwrap_or_default() {
            self.tenants.entry(prefix).and_modify(|usage| usage.history -= bytes);
        }
    }

    /// A count begins with no history. So a tenant that was stopped for its history stays so until the next compaction.
    pub fn inherit(&mut self, stopped: &str, quota: u64) {
        for (prefix, usage) in &mut self.tenants {
            if usage.live < quota && stopped.lines().any(|line| line == prefix) {
                usage.history = 2 * quota - usage.live;
                self.this_round.insert(prefix.clone(), usage.history);
            }
        }
    }

    /// By prefix, with the cause. Quotas may add up to more than the store has, so in a crowded one the largest stop.
    pub fn full(&self, quota: u64, used_percent: u64) -> BTreeMap<String, String> {
        let sizes = || self.tenants.values().map(|usage| usage.live + usage.history);
        let large = match used_percent {
            ..CROWDED_PERCENT => u64::MAX,
            CROWDED_PERCENT..NEARLY_FULL_PERCENT => sizes().max().unwrap_or(0) / 2,
            _ => (sizes().max().unwrap_or(0) / 2).min(sizes().sum::<u64>() / self.tenants.len().max(1) as u64),
        };
        let cause = |Usage { live, history }: &Usage| {
            if *live >= quota {
                Some("it has reached sharing.tenantQuota; delete objects, or raise that")
            } else if live + history >= 2 * quota {
                Some(
                    "with their history, its objects take twice sharing.tenantQuota; write less until the store compacts",
                )
            } else if live + history > large {
                Some(
                    "the store is nearly full, and this tenant is among its largest; delete objects, or raise spec.etcd.quota",
                )
            } else {
                None
            }
        };
        self.tenants.iter().filter_map(|(prefix, usage)| Some((prefix.clone(), cause(usage)?.into()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(key: &str, bytes: usize) -> Pair {
        Pair { key: key.into(), value: vec![0; bytes - key.len()], ..Pair::default() }
    }

    fn ledger() -> Ledger {
        Ledger::new(["/a/", "/b/"].map(String::from).into_iter())
    }

    fn full(ledger: &Ledger, used_percent: u64) -> Vec<String> {
        ledger.full(100, used_percent).into_keys().collect()
    }

    #[test]
    fn a_tenant_is_full_at_its_quota_and_has_room_as_soon_as_it_deletes() {
        let mut ledger = ledger();
        [pair("/a/1", 60), pair("/b/1", 99), pair("/c/1", 500)].iter().for_each(|pair| ledger.note(pair, false, None));
        assert!(full(&ledger, 0).is_empty());
        ledger.note(&pair("/a/2", 40), false, None);
        assert_eq!(full(&ledger, 0), ["/a/"]);
        ledger.note(&pair("/a/2", 4), true, Some(&pair("/a/2", 40)));
        assert!(full(&ledger, 0).is_empty());
    }

    #[test]
    fn rewriting_one_key_counts_until_it_is_compacted() {
        let (mut ledger, one) = (ledger(), pair("/a/1", 50));
        ledger.note(&one, false, None);
        (0..3).for_each(|_| ledger.note(&one, false, Some(&one)));
        ledger.end_round(7);
        assert_eq!((full(&ledger, 0), ledger.oldest_round()), (vec!["/a/".into()], Some(7)));
        ledger.forget_oldest_round();
        assert!(full(&ledger, 0).is_empty());
    }

    #[test]
    fn a_new_count_keeps_a_tenant_stopped_for_its_history_until_that_is_compacted() {
        let mut ledger = ledger();
        [pair("/a/1", 10), pair("/b/1", 100)].iter().for_each(|pair| ledger.note(pair, false, None));
        ledger.inherit("/a/\n/b/", 100);
        ledger.note(&pair("/b/1", 4), true, Some(&pair("/b/1", 100)));
        ledger.end_round(7);
        assert_eq!(full(&ledger, 0), ["/a/"]);
        ledger.forget_oldest_round();
        assert!(full(&ledger, 0).is_empty());
    }

    #[test]
    fn in_a_crowded_store_the_largest_tenants_stop_first() {
        let mut ledger = Ledger::new(["/a/", "/b/", "/c/", "/d/", "/e/"].map(String::from).into_iter());
        assert!(full(&ledger, 95).is_empty());
        [pair("/a/1", 30), pair("/b/1", 80), pair("/c/1", 5)].iter().for_each(|pair| ledger.note(pair, false, None));
        assert_eq!([79, 80, 90].map(|percent| full(&ledger, percent).concat()), ["", "/b/", "/a//b/"]);
    }
}
