//! Seeded comparisons with a model that asks about one key at a time.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::fuzzing::selects as etcd_selects;

const SEEDS: u64 = 2000;
/// The extremes, a slash, and its neighbours.
const BYTES: [u8; 6] = [0, b'.', b'/', b'0', b'a', 0xff];

fn word(random: &mut Rng, longest: usize) -> Vec<u8> {
    (0..random.usize(..=longest)).map(|_| BYTES[random.usize(..BYTES.len())]).collect()
}

fn all_words(longest: usize) -> Vec<Vec<u8>> {
    let mut words = vec![Vec::new()];
    if longest > 0 {
        words.extend(all_words(longest - 1).iter().flat_map(|word| BYTES.map(|byte| [&[byte], &word[..]].concat())));
    }
    words
}

#[test]
fn a_prefixed_range_selects_the_same_keys_of_the_tenant_and_no_others() {
    let (prefix, stored) = (Prefix::new("a/").unwrap(), all_words(4));
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let (key, end) = (word(&mut random, 2), word(&mut random, 2));
        let (mut inner_key, mut inner_end) = (key.clone(), end.clone());
        prefix.add_to_range(&mut inner_key, &mut inner_end);
        for candidate in &stored {
            let mut seen = candidate.clone();
            let wanted = prefix.remove(&mut seen) && etcd_selects(&key, &end, &seen);
            assert_eq!(etcd_selects(&inner_key, &inner_end, candidate), wanted, "seed {seed}, key {candidate:?}");
        }
    }
}

#[test]
fn a_prefix_must_end_in_a_slash() {
    assert_eq!([Prefix::new(""), Prefix::new("/tenants/a")], [None, None]);
}

type Table = Vec<(&'static str, u8)>;

fn table(random: &mut Rng) -> Table {
    ["a", "a.", "a0", "0"].into_iter().map(|key| (key, random.u8(..4))).filter(|(_, store)| *store < 2).collect()
}

fn model(table: &Table, key: &[u8]) -> Option<u8> {
    let holds = |route: &str| matches!(key.strip_prefix(route.as_bytes()), Some([] | [b'/', ..]));
    table.iter().find(|(route, _)| holds(route)).map(|(_, store)| *store)
}

/// Often with a routed key in front, which chance alone would seldom give.
fn range(random: &mut Rng) -> (Vec<u8>, Vec<u8>) {
    let start = [&b""[..], b"a", b"a/"][random.usize(..3)];
    let key = [start, &word(random, 3 - start.len())].concat();
    let end = [if random.u8(..4) == 0 { &[] } else { start }, &word(random, 1)[..]].concat();
    (key, end)
}

#[test]
fn a_range_goes_to_a_store_exactly_if_that_holds_all_of_it() {
    let (keys, mut outcomes) = (all_words(4), BTreeSet::new());
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let (table, (key, end)) = (table(&mut random), range(&mut random));
        let selected = keys.iter().filter(|candidate| etcd_selects(&key, &end, candidate));
        let stores: BTreeSet<_> = selected.chain([&key]).map(|key| model(&table, key)).collect();
        let found = Routes::new(table).store_of(&Span::new(&key, &end)).ok().map(Option::<&u8>::copied);
        assert_eq!(found, stores.first().copied().filter(|_| stores.len() == 1), "seed {seed}");
        outcomes.insert(found);
    }
    assert_eq!(outcomes.len(), 4, "each store and a refusal must occur");
}

#[test]
fn routes_agree_on_a_range_exactly_if_none_of_its_keys_moves() {
    let keys = all_words(4);
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let (before, after, (key, end)) = (table(&mut random), table(&mut random), range(&mut random));
        let selected = keys.iter().filter(|candidate| etcd_selects(&key, &end, candidate));
        let still = selected.chain([&key]).all(|key| model(&before, key) == model(&after, key));
        assert_eq!(Routes::new(before).agree_on(&Routes::new(after), &Span::new(&key, &end)), still, "seed {seed}");
    }
}

#[test]
fn two_spans_together_cover_each() {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let [a, b] = [range(&mut random), range(&mut random)].map(|(key, end)| Span::new(&key, &end));
        let both = a.clone().with(b.clone());
        assert!(both.covers(&a) && both.covers(&b), "seed {seed}");
    }
}

#[test]
fn a_key_that_two_routes_claim_goes_to_neither() {
    let routes = Routes::new([("/registry/a/b", 1), ("/registry/a/b", 2)]);
    assert_eq!(routes.store_of(&Span::new(b"/registry/a/b/c", b"")), Err(Straddles));
}
