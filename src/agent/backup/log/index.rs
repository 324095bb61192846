//! What a log's folder holds. A segment's name says all that is needed to choose it.

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use crate::{
    agent::{
        Failure,
        backup::{Folder, catalog::instance_tag},
    },
    domain::ClusterId,
    protocol::{Manifest, Mark},
};

const TIME: &str = "%Y%m%dT%H%M%S%.6fZ";
/// The one object that is overwritten: a [`Mark`] in JSON, for a time when nothing had changed since the last segment.
pub const QUIET: &str = "quiet";

pub fn name(epoch: u64, instance: &str, cluster: ClusterId) -> String {
    format!("log-{epoch:010}-{}-{cluster}", instance_tag(instance))
}

/// The log that goes on from a backup.
pub fn name_of(base: &Manifest) -> String {
    name(base.epoch, &base.instance, base.cluster_id)
}

pub fn is_of(name: &str, instance: &str) -> bool {
    matches!(name.split('-').collect::<Vec<_>>()[..], ["log", _, tag, _] if tag == instance_tag(instance))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub first: i64,
    pub last: i64,
    /// When its last change was seen.
    pub time: Timestamp,
    /// The CRC-32C of the object, which can be checked without a key.
    pub checksum: u32,
    pub encrypted: bool,
}

impl Segment {
    pub fn name(&self) -> String {
        let Self { first, last, time, checksum, encrypted } = self;
        let age = if *encrypted { ".age" } else { "" };
        format!("{first:020}-{last:020}-{}-{checksum:08x}.log.zst{age}", time.strftime(TIME))
    }

    pub fn parse(name: &str) -> Option<Self> {
        let [first, last, time, checksum] = name.split_once(".log.zst")?.0.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let segment = Self {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            time: Offset::UTC.to_timestamp(DateTime::strptime(TIME, time).ok()?).ok()?,
            checksum: u32::from_str_radix(checksum, 16).ok()?,
            encrypted: name.ends_with(".age"),
        };
        (segment.name() == name && segment.first <= segment.last && segment.last < i64::MAX).then_some(segment)
    }

    pub fn end(&self) -> Mark {
        Mark { revision: self.last, time: self.time }
    }
}

#[derive(Clone, Default)]
pub struct Log {
    pub name: String,
    /// In order. They overlap where two members both took themselves for the leader.
    pub segments: Vec<Segment>,
    pub quiet: Option<Mark>,
}

impl Log {
    pub async fn list(parent: &Folder, name: &str) -> Result<Self, Failure> {
        let (folder, mut segments) = (parent.within(name), Vec::new());
        // First, so that the segments before it are in the listing.
        let quiet = folder.read(QUIET).await?.and_then(|json| serde_json::from_slice(&json).ok());
        folder.each_name(|name| segments.extend(Segment::parse(name))).await?;
        segments.sort_unstable();
        Ok(Self { name: name.into(), segments, quiet })
    }

    /// The segments that lead on from a revision, up to the first hole.
    pub fn after(&self, mut revision: i64) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| {
            let fits = segment.first <= revision + 1 && segment.last > revision;
            if fits {
                revision = segment.last;
            }
            fits
        })
    }

    /// As many of those as it takes to reach `until`.
    pub fn between(&self, revision: i64, until: i64) -> Vec<Segment> {
        self.after(revision).take_while(|segment| segment.first <= until).copied().collect()
    }

    /// The revision after which it has no hole, given that its writer went on from `start`.
    pub fn unbroken_after(&self, start: i64) -> i64 {
        let (mut after, mut reached) = (0, 0);
        let end = self.quiet.map_or(start, |quiet| quiet.revision.max(start));
        for (first, last) in self.segments.iter().map(|segment| (segment.first, segment.last)).chain([(end + 1, end)]) {
            if first > reached + 1 {
                after = first - 1;
            }
            reached = last.max(reached);
        }
        after
    }

    /// The last that is known of the store, whatever holes there are before it.
    pub fn end(&self) -> Option<Mark> {
        self.segments.iter().map(Segment::end).chain(self.quiet).max()
    }
}
