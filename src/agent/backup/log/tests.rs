use jiff::{SignedDuration, Timestamp};

use super::{index::QUIET, sightings::Sightings, *};
use crate::{
    agent::{
        Failure,
        backup::{
            Folder,
            tests::{add, at, draft},
        },
    },
    changes::{Change, Pair, segment},
    domain::{EtcdVersion, Minor},
    protocol::{Manifest, Mark},
};

/// Revision N is made in hour N.
fn mark(revision: i64) -> Mark {
    Mark { revision, time: at(revision) }
}

fn base(epoch: u64, revision: i64) -> Manifest {
    Manifest { revision, at_most: Some(mark(revision)), ..draft("a", epoch, revision, None) }
}

fn sealed(log: &str, first: i64, last: i64) -> (Segment, Vec<u8>) {
    let mut writer = segment::Writer::new(Vec::new(), log).unwrap();
    for mod_revision in first..=last {
        let pair = Pair { key: b"key".into(), mod_revision, ..Pair::default() };
        writer.push(&Change { pair, seen: at(mod_revision).as_microsecond(), ..Change::default() }).unwrap();
    }
    let object = writer.finish().unwrap();
    (Segment { first, last, time: at(last), checksum: crc32c::crc32c(&object), encrypted: false }, object)
}

async fn folder_with(bases: &[i64], segments: &[(i64, i64)]) -> (Folder, Folder) {
    let (folder, name) = (Folder::in_memory(), name_of(&base(0, 1)));
    for revision in bases {
        add(&folder, base(0, *revision)).await;
    }
    let log = folder.within(&name);
    for (segment, object) in segments.iter().map(|(first, last)| sealed(&name, *first, *last)) {
        log.write(&segment.name(), object).await.unwrap();
    }
    (folder, log)
}

/// The base's revision, and the one that is replayed to.
async fn point(folder: &Folder, until: &str, now: Timestamp) -> Result<(i64, Option<i64>), Failure> {
    let wanted =
        Wanted { file: "", instance: Some("a"), owners: &[], until, asked: now, identities: None, series: Minor(6) };
    resolve(folder, &wanted, now).await.map(|point| (point.base.revision, point.revision))
}

#[tokio::test]
async fn a_point_gets_the_newest_snapshot_before_it_and_the_changes_up_to_it() {
    // Two leaders have overlapped.
    let (folder, _) = folder_with(&[2, 6], &[(3, 5), (4, 7), (6, 6), (8, 9)]).await;
    for (until, expected) in [
        ("end", (6, 9)),
        ("5", (2, 5)),
        ("1970-01-01T02:00:00Z", (2, 2)),
        ("1970-01-01T04:59:59Z", (2, 4)),
        ("1970-01-01T05:00:00Z", (2, 5)),
        ("1970-01-01 09:30 +01:00", (6, 8)),
        ("3h ago", (6, 7)),
    ] {
        assert_eq!(point(&folder, until, at(10)).await.unwrap(), (expected.0, Some(expected.1)), "{until}");
    }
    for until in ["1", "10", "1970-01-01T01:59:59Z", "1970-01-01T09:00:01Z", "1970-01-01T05:00:00"] {
        let failure = point(&folder, until, at(10)).await.unwrap_err();
        let window = "window is 1970-01-01T02:00:00.000000Z to 1970-01-01T09:00:00.000000Z, or revisions 2 to 9";
        assert!(failure.permanent && failure.cause.ends_with(window), "{until}: {failure}");
    }
}

#[tokio::test]
async fn a_quiet_store_can_be_restored_up_to_its_last_sign_of_life_and_the_next_is_waited_for() {
    let (folder, log) = folder_with(&[2], &[(3, 4)]).await;
    log.write(QUIET, serde_json::to_vec(&Mark { revision: 4, time: at(8) }).unwrap()).await.unwrap();
    assert_eq!(point(&folder, "2h", at(10)).await.unwrap(), (2, Some(4)));
    assert!(!point(&folder, "1s", at(8) + SignedDuration::from_secs(5)).await.unwrap_err().permanent);
    assert!(point(&folder, "1s", at(9)).await.unwrap_err().permanent);
}

#[tokio::test]
async fn a_snapshot_of_a_newer_etcd_is_passed_over_if_an_earlier_one_leads_there() {
    let (folder, _) = folder_with(&[2], &[(3, 9)]).await;
    add(&folder, Manifest { etcd_version: EtcdVersion::new(7, 4), ..base(0, 6) }).await;
    assert_eq!(point(&folder, "7", at(10)).await.unwrap(), (2, Some(7)));
}

#[tokio::test]
async fn a_hole_is_never_offered_or_passed_over() {
    let (folder, _) = folder_with(&[2], &[(3, 4), (7, 9)]).await;
    let failure = point(&folder, "end", at(10)).await.unwrap_err();
    assert!(failure.permanent && failure.cause.contains("can be had is revision 4,"), "{failure}");

    add(&folder, base(0, 8)).await;
    assert_eq!(point(&folder, "end", at(10)).await.unwrap(), (8, Some(9)));
    assert_eq!(point(&folder, "4", at(10)).await.unwrap(), (2, Some(4)));
    let failure = point(&folder, "1970-01-01T07:00:00Z", at(10)).await.unwrap_err();
    assert!(
        failure.cause.contains("revisions 8 to 9; and before that") && failure.cause.ends_with("2 to 4"),
        "{failure}"
    );
    let log = Log::list(&folder, &name_of(&base(0, 1))).await.unwrap();
    assert_eq!([9, 12].map(|start| log.unbroken_after(start)), [6, 12]);
}

#[tokio::test]
async fn the_end_of_a_store_with_no_log_or_an_old_backup_is_its_latest_snapshot() {
    let (folder, _) = folder_with(&[2], &[(3, 4)]).await;
    add(&folder, Manifest { at_most: None, ..base(0, 7) }).await;
    assert_eq!(point(&folder, "end", at(10)).await.unwrap(), (7, None));
    add(&folder, base(1, 8)).await;
    assert_eq!(point(&folder, "end", at(10)).await.unwrap(), (8, None));
    assert_eq!(point(&folder, "3", at(10)).await.unwrap(), (2, Some(3)));
}

#[tokio::test]
async fn a_foreign_or_altered_segment_is_refused_with_the_last_point_before_it() {
    let (foreign, object) = sealed("log-of-another", 5, 6);
    for (object, cause) in [(object.clone(), "another store"), (object[1..].to_vec(), "checksum")] {
        let (folder, log) = folder_with(&[2], &[(3, 4)]).await;
        log.write(&foreign.name(), object).await.unwrap();
        let failure = point(&folder, "1970-01-01T05:00:00Z", at(10)).await.unwrap_err();
        assert!(failure.cause.contains(cause) && failure.cause.contains("can be had is revision 4,"), "{failure}");
    }
}

#[test]
fn a_log_is_kept_back_to_a_snapshot_of_two_days_ago_and_never_without_one() {
    let log = Log { name: name_of(&base(0, 1)), segments: vec![sealed("", 2, 100).0], quiet: None };
    let expired = |bases: &[i64], is_current, hour| {
        log.expired_to(&bases.iter().map(|revision| base(0, *revision)).collect::<Vec<_>>(), is_current, at(hour))
    };
    assert_eq!(
        [expired(&[10, 40, 60, 90], true, 100), expired(&[60, 90], true, 100), expired(&[], true, 100)],
        [40, 60, 0]
    );
    assert_eq!(
        [expired(&[90], false, 148), expired(&[90], false, 149), expired(&[], false, 100)],
        [90, i64::MAX, i64::MAX]
    );
}

#[test]
fn a_pinned_snapshot_holds_the_log_for_ten_days_unless_it_is_the_only_one() {
    let log = Log { name: name_of(&base(0, 1)), ..Log::default() };
    let expired = |young, hour| log.expired_to(&[base(0, 10), base(0, young)], true, at(hour));
    assert_eq!([expired(249, 250), expired(249, 251), expired(10, 900)], [10, 249, 10]);
}

#[tokio::test]
async fn a_snapshot_that_is_named_is_used_if_it_can_be_so_that_a_damaged_one_can_be_passed_over() {
    let ((folder, _), file) = (folder_with(&[2, 6], &[(3, 9)]).await, base(0, 2).file);
    for until in ["end", "7", "3h"] {
        let wanted = Wanted {
            file: &file,
            instance: None,
            owners: &[],
            until,
            asked: at(10),
            identities: None,
            series: Minor(6),
        };
        assert_eq!(resolve(&folder, &wanted, at(10)).await.unwrap().base.file, file);
    }
}

#[test]
fn changes_are_dated_by_their_first_sight_unless_nobody_was_looking() {
    let mut sightings = Sightings::default();
    for (revision, hour) in [(5, 5), (5, 6), (8, 7), (9, 12)] {
        sightings.note(Mark { revision, time: at(hour) });
    }
    assert_eq!(
        [5, 6, 8, 10].map(|revision| sightings.first_sight(revision)),
        [Some(at(5)), Some(at(7)), Some(at(7)), None]
    );
    let can_date = |revision, hours| sightings.can_date_after(mark(revision), SignedDuration::from_hours(hours));
    assert_eq!([can_date(9, 0), can_date(5, 4), can_date(5, 5), can_date(-1, 5)], [true, false, true, false]);
}
