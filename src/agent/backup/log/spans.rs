//! Which moments a log and its snapshots can give, and which segments are no longer needed. No I/O.

use jiff::{SignedDuration, Timestamp};

use super::index::{Log, Segment, name_of};
use crate::protocol::{Manifest, Mark, Window};

/// A log reaches back this far, if its snapshots do. A longer one would take minutes to list.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(48);
/// Enough for weekly snapshots. One that is pinned for good must not hold the log for good.
const LONGEST: SignedDuration = SignedDuration::from_hours(10 * 24);

/// What can be restored from one snapshot.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub base: &'a Manifest,
    pub log: &'a Log,
    pub from: Mark,
    pub to: Mark,
}

impl Log {
    /// Oldest first.
    pub fn spans<'a>(&'a self, backups: impl IntoIterator<Item = &'a Manifest>) -> Vec<Span<'a>> {
        let span = |base: &'a Manifest| {
            let from = base.at_most.filter(|_| name_of(base) == self.name)?;
            let last = self.after(base.revision).last().map(Segment::end);
            let revision = last.map_or(base.revision, |last| last.revision);
            let marks = last.into_iter().chain(self.quiet.filter(|quiet| quiet.revision == revision));
            let time = marks.map(|mark| mark.time).fold(from.time, Timestamp::max);
            (revision >= from.revision).then_some(Span { base, log: self, from, to: Mark { revision, time } })
        };
        let mut spans: Vec<_> = backups.into_iter().filter_map(span).collect();
        spans.sort_by_key(|span| span.from);
        spans
    }

    /// Segments up to this revision can go. `backups` are those that stay, and `is_current` is whether it still grows.
    pub fn expired_to(&self, backups: &[Manifest], is_current: bool, now: Timestamp) -> i64 {
        let is_old = |time: Timestamp| now.duration_since(time) > KEPT_FOR;
        let bases = || backups.iter().filter(|base| name_of(base) == self.name && base.at_most.is_some());
        let (old, young): (Vec<_>, Vec<_>) = bases().partition(|base| is_old(base.time));
        let is_too_old = |base: &&Manifest| !young.is_empty() && now.duration_since(base.time) > LONGEST;
        let newest_old = old.into_iter().max_by_key(|base| base.revision).filter(|base| !is_too_old(base));
        match newest_old.or(young.iter().copied().min_by_key(|base| base.revision)).map(|base| base.revision) {
            Some(revision) if is_current || self.end().is_some_and(|end| !is_old(end.time)) => revision,
            // Its first snapshot is being taken.
            None if is_current => 0,
            _ => i64::MAX,
        }
    }
}

/// Joins the spans that share an unbroken log.
pub fn windows(spans: &[Span<'_>]) -> Vec<Window> {
    let chains = spans.chunk_by(|a, b| (&a.log.name, a.to.revision) == (&b.log.name, b.to.revision));
    chains.map(|chain| Window { from: chain[0].from, to: chain[chain.len() - 1].to }).collect()
}
