//! Which range to ask for next, to page through many keys.
//!
//! Whatever the limit, etcd counts every key of a range, and takes no write meanwhile. Pages that all end where the
//! prefix does would cost the square of its keys. So a range ends a little beyond where its page is likely to.

use etcd_client::proto::PbRangeResponse;

/// A range of fewer pages is cheap to count.
const FEW_PAGES: i64 = 20;
/// How far a range reaches, in values of one byte.
const STEP: u8 = 4;
/// To etcd, this is the first key as a start, and no limit as an end.
const ZERO: &[u8] = b"\0";

pub struct Cursor {
    next: Option<Vec<u8>>,
    end: Vec<u8>,
    /// A range covers the keys that have about this many bytes in common with its first. 0 is all that are left.
    depth: usize,
    pub may_narrow: bool,
}

impl Cursor {
    pub fn over(prefix: &[u8]) -> Self {
        let mut end = prefix.to_vec();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        end.last_mut().into_iter().for_each(|byte| *byte += 1);
        let or_zero = |key: Vec<u8>| if key.is_empty() { ZERO.into() } else { key };
        Self { next: Some(or_zero(prefix.to_vec())), end: or_zero(end), depth: 0, may_narrow: true }
    }

    fn narrow_end(&self) -> Option<Vec<u8>> {
        let mut end: Vec<_> = self.next.as_ref()?.iter().copied().take(self.depth).collect();
        let last = end.last_mut()?;
        *last = last.checked_add(STEP)?;
        (self.end == ZERO || end < self.end).then_some(end)
    }

    pub fn range(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        Some((self.next.clone()?, self.narrow_end().unwrap_or_else(|| self.end.clone())))
    }

    pub fn advance(&mut self, page: &PbRangeResponse, limit: i64) {
        match (page.kvs.first(), page.kvs.last()) {
            (Some(first), Some(last)) if page.more => {
                if self.may_narrow && page.count > FEW_PAGES * limit {
                    self.depth = 1 + first.key.iter().zip(&last.key).take_while(|(one, other)| one == other).count();
                }
                self.next = Some([&last.key, ZERO].concat());
            }
            _ => {
                self.next = self.narrow_end();
                self.depth = self.depth.saturating_sub(usize::from(2 * page.count < limit));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::changes::Pair;

    /// Returns the keys that are read, how many etcd counts on the way, and the requests.
    fn page_through(mut keys: Vec<Vec<u8>>, prefix: &[u8], limit: usize) -> (Vec<Vec<u8>>, usize, usize) {
        keys.sort();
        keys.dedup();
        let (mut cursor, mut read, mut counted, mut requests) = (Cursor::over(prefix), Vec::new(), 0, 0);
        while let Some((start, end)) = cursor.range() {
            let held = &keys[keys.partition_point(|key| *key < start)..];
            let held = &held[..held.partition_point(|key| end == ZERO || *key < end)];
            let kvs = held.iter().take(limit).map(|key| Pair { key: key.clone(), ..Pair::default() }).collect();
            let page = PbRangeResponse { header: None, kvs, more: held.len() > limit, count: held.len() as i64 };
            cursor.advance(&page, limit as i64);
            read.extend(page.kvs.into_iter().map(|pair| pair.key));
            (counted, requests) = (counted + held.len(), requests + 1);
        }
        keys.retain(|key| key.starts_with(prefix));
        assert_eq!(read, keys);
        (read, counted, requests)
    }

    #[test]
    fn every_key_of_the_prefix_is_read_once_whatever_its_bytes() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut key = |_| (0..random.usize(1..7)).map(|_| [0, 1, 5, b'a', 0xfd, 0xff][random.usize(..6)]).collect();
            let keys: Vec<_> = (0..2000).map(&mut key).collect();
            let prefix: &[u8] = [&b""[..], b"a", b"\xff", b"a\xff"][seed as usize % 4];
            assert!(!page_through(keys, prefix, 1 + seed as usize % 5).0.is_empty());
        }
    }

    #[test]
    fn etcd_counts_far_less_than_the_square_of_the_keys() {
        let (count, limit) = (200_000, 100);
        for namespaces in [1, 200, 20_000] {
            let key = |number| format!("/registry/pods/team-{}/pod-{number}", number % namespaces).into_bytes();
            let (_, counted, requests) = page_through((0..count).map(key).collect(), b"", limit);
            let plain = count * count / limit / 2;
            assert!(counted < plain / 10 && requests < 4 * count / limit, "{namespaces}: {counted} in {requests}");
        }
    }
}
