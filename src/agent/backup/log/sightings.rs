//! When this machine's member was first seen at each revision. etcd keeps no times, and a change that is shipped late,
//! after an election or an outage of the object store, would otherwise seem to have been made late.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::protocol::Mark;

/// An hour's worth, which is longer than an API server lets etcd keep its history.
const MOST: usize = 4 * 3600;
/// For a restart of the agent, beyond the time between two segments.
pub const LONGEST_BLINK: SignedDuration = SignedDuration::from_secs(15);

#[derive(Default)]
pub struct Sightings {
    /// Each with when the member had last been seen before.
    marks: VecDeque<(Mark, Option<Timestamp>)>,
    last: Option<Timestamp>,
}

impl Sightings {
    pub fn note(&mut self, mark: Mark) {
        if self.marks.back().is_none_or(|(last, _)| last.revision < mark.revision) {
            self.marks.push_back((mark, self.last));
            self.marks.drain(..self.marks.len().saturating_sub(MOST));
        }
        self.last = Some(mark.time);
    }

    pub fn first_sight(&self, revision: i64) -> Option<Timestamp> {
        self.marks.get(self.marks.partition_point(|(mark, _)| mark.revision < revision)).map(|(mark, _)| mark.time)
    }

    /// Whether each change after `known` can be dated to within `limit`.
    pub fn can_date_after(&self, known: Mark, limit: SignedDuration) -> bool {
        let mut later = self.marks.iter().enumerate().filter(|(_, (mark, _))| mark.revision > known.revision);
        later.all(|(index, (mark, before))| {
            let before = before.filter(|_| index > 0).map_or(known.time, |before| before.max(known.time));
            mark.time.duration_since(before) <= limit
        })
    }
}
