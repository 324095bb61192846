//! From what a user has asked for to one snapshot and one revision.

use std::{collections::BTreeSet, pin::pin};

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};

use super::{
    Log, fetch, name_of,
    spans::{Span, windows},
    unseal,
};
use crate::{
    agent::{
        Failure,
        backup::{Catalog, Folder},
    },
    domain::{Minor, Redacted, Until},
    protocol::{Manifest, Mark, Window},
};

/// A store that lives brings its log up to a moment within this: the longest interval, and an upload.
const CATCHES_UP_IN: SignedDuration = SignedDuration::from_secs(75);
const WINDOWS_SHOWN: usize = 4;

pub struct Wanted<'a> {
    /// A backup of the store that is meant, or else empty.
    pub file: &'a str,
    pub instance: Option<&'a str>,
    pub owners: &'a [String],
    pub until: &'a str,
    pub asked: Timestamp,
    /// Of the etcd that is to open it.
    pub series: Minor,
    pub identities: Option<&'a Redacted>,
}

#[derive(Debug, PartialEq)]
pub struct Point {
    pub base: Manifest,
    /// `None` for the snapshot as it is.
    pub revision: Option<i64>,
    /// Up to when its writes reach, if that is known.
    pub time: Option<Timestamp>,
}

pub fn last_point(mark: Mark) -> String {
    format!("the last point that can be had is revision {}, at {:.6}", mark.revision, mark.time)
}

fn offer(windows: &[Window]) -> String {
    let shown: Vec<_> = windows.iter().rev().take(WINDOWS_SHOWN).map(Window::to_string).collect();
    match shown.len() {
        0 => "there is no recovery window, since no log goes on from a backup; leave out until".into(),
        _ => format!("the recovery window is {}", shown.join("; and before that ")),
    }
}

pub async fn resolve(folder: &Folder, wanted: &Wanted<'_>, now: Timestamp) -> Result<Point, Failure> {
    let mut catalog = Catalog::default();
    catalog.refresh(folder).await?;
    let chosen = match wanted.file {
        "" => catalog.latest_to_restore(wanted.instance, wanted.owners).map_err(Failure::permanent)?,
        file => catalog.backups().map(|(manifest, _)| manifest).find(|manifest| manifest.file == file),
    };
    let missing =
        || Failure::permanent(format!("a backup with a manifest does not exist at {}", folder.url_of(wanted.file)));
    let instance = &chosen.ok_or_else(missing)?.instance;
    let own = || catalog.backups().map(|(manifest, _)| manifest).filter(|manifest| manifest.instance == *instance);
    let mut logs = Vec::new();
    for name in own().map(name_of).collect::<BTreeSet<_>>() {
        logs.push(Log::list(folder, &name).await?);
    }
    // Oldest first, since a log's name starts with its epoch.
    let spans: Vec<_> = logs.iter().flat_map(|log| log.spans(catalog.whole(instance))).collect();
    let refusal = |cause: String| Failure::permanent(format!("{cause}; {}", offer(&windows(&spans))));
    // The newest that will do, unless the one that was named will too.
    let choose = |fits: &dyn Fn(&Span<'_>) -> bool| {
        let fitting = spans.iter().filter(|span| fits(span));
        let last = fitting.clone().next_back()?;
        // After a downgrade, the log leads there from an earlier snapshot too.
        let opens =
            |span: &&Span<'_>| span.to.revision == last.to.revision && span.base.etcd_version.minor <= wanted.series;
        let newest = fitting.clone().rfind(opens).unwrap_or(last);
        let is_named =
            |span: &&Span<'_>| span.base.file == wanted.file && span.to.revision == newest.to.revision && fits(span);
        Some(*spans.iter().find(is_named).unwrap_or(newest))
    };
    match Until::parse(wanted.until, wanted.asked).map_err(refusal)? {
        Until::End => {
            let newest = own().max_by_key(|manifest| (manifest.epoch, manifest.time));
            end(newest.ok_or_else(missing)?, &logs, choose(&|_| true))
        }
        Until::Revision(revision) => {
            let span = choose(&|span| (span.from.revision..=span.to.revision).contains(&revision));
            let span = span.ok_or_else(|| refusal(format!("revision {revision} cannot be restored")))?;
            Ok(Point { base: span.base.clone(), revision: Some(revision), time: None })
        }
        Until::Time(time) => {
            let Some(span) = choose(&|span| (span.from.time..=span.to.time).contains(&time)) else {
                let is_due = |last: &Span<'_>| {
                    (last.to.time..=now).contains(&time) && now.duration_since(last.to.time) < CATCHES_UP_IN
                };
                let failure = refusal(format!("{time} cannot be restored"));
                return Err(Failure { permanent: !spans.last().is_some_and(is_due), ..failure });
            };
            let revision = revision_at(folder, &span, time, wanted.identities).await?;
            Ok(Point { base: span.base.clone(), revision: Some(revision), time: Some(time) })
        }
    }
}

/// All that there is. Nobody gets less unawares, so a hole in the log is an error, and so is a damaged last snapshot.
fn end(newest: &Manifest, logs: &[Log], last: Option<Span<'_>>) -> Result<Point, Failure> {
    let name = name_of(newest);
    let known = logs.iter().find(|log| log.name == name).and_then(Log::end);
    let held = newest.at_most.map_or(newest.revision, |mark| mark.revision);
    match (last.filter(|span| span.log.name == name), known) {
        (Some(span), Some(known)) if span.to.revision >= known.revision.max(held) => {
            Ok(Point { base: span.base.clone(), revision: Some(span.to.revision), time: Some(span.to.time) })
        }
        (span, Some(known)) if known.revision > held => {
            let last = span.filter(|span| span.to.revision >= held).map(|span| last_point(span.to));
            let last = last.unwrap_or_else(|| format!("the last point that can be had is the backup {}", newest.file));
            let cause = format!("the log reaches revision {}, but a segment on the way is missing", known.revision);
            Err(Failure::permanent(format!("{cause}; {last}")))
        }
        _ => Ok(Point { base: newest.clone(), revision: None, time: Some(newest.time) }),
    }
}

/// Only one segment can have changes on both sides of a moment.
async fn revision_at(
    folder: &Folder,
    span: &Span<'_>,
    time: Timestamp,
    identities: Option<&Redacted>,
) -> Result<i64, Failure> {
    let (mut before, mut straddling) = (span.from, Vec::new());
    for segment in span.log.after(span.base.revision) {
        if segment.time > time {
            straddling.push(*segment);
            break;
        }
        before = before.max(segment.end());
    }
    let mut revision = before.revision;
    if let Some((segment, object)) = pin!(fetch(folder, span.log, straddling)).next().await {
        let read = object.and_then(|object| {
            unseal(&span.log.name, &segment, &object, identities, |change| {
                if change.seen <= time.as_microsecond() {
                    revision = revision.max(change.revision());
                }
                Ok(())
            })
        });
        read.map_err(|failure| failure.and(&last_point(before)))?;
    }
    Ok(revision)
}
