use jiff::SignedDuration;

use super::*;
use crate::protocol::Fsyncs;

const PROD: &str = r#"namespace="team",name="prod""#;

fn seen(ago: SignedDuration, member: Member) -> Metrics {
    let metrics = Metrics::new("1.2.3");
    let members = vec![Member { machine: "m1".into(), ..member }];
    let sight = Sight { time: Timestamp::now() - ago, has_quorum: true, members };
    metrics.expect_store("team", "prod");
    metrics.update_store("team", "prod", |store| store.sight = Some(sight));
    metrics
}

fn text(metrics: &Metrics) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(&metrics.render().unwrap()[..])).unwrap()
}

fn value(metrics: &Metrics, name: &str, more_labels: &str) -> Option<String> {
    let series = format!("capi_etcd_{name}{{{PROD}{more_labels}}} ");
    text(metrics).lines().find_map(|line| Some(line.strip_prefix(&series)?.to_owned()))
}

#[test]
fn what_is_not_known_of_a_member_has_no_sample() {
    let metrics = seen(SignedDuration::ZERO, Member { lag: Some(7), ..Member::default() });
    let of_member = |name| value(&metrics, name, r#",member="m1""#);
    assert_eq!(of_member("member_lag_entries").as_deref(), Some("7"));
    assert_eq!(of_member("member_healthy").as_deref(), Some("0"));
    assert_eq!(of_member("member_db_size_bytes"), None);
    assert_eq!(of_member("member_wal_fsync_duration_seconds_count"), None);
}

#[test]
fn a_store_that_no_reconcile_has_seen_of_late_is_unseen_and_not_without_quorum() {
    let state = |minutes| {
        let metrics = seen(SignedDuration::from_mins(minutes), Member::default());
        ["cluster_seen", "cluster_has_quorum"].map(|name| value(&metrics, name, ""))
    };
    assert_eq!(state(0), [Some("1".into()), Some("1".into())]);
    assert_eq!(state(3), [Some("0".into()), None]);
}

#[test]
fn the_reconcile_that_lets_a_store_go_does_not_bring_it_back() {
    let metrics = seen(SignedDuration::ZERO, Member::default());
    assert!(text(&metrics).contains(PROD));
    metrics.forget_store("team", "prod");
    metrics.update_store("team", "prod", |store| store.is_deleting = true);
    assert!(!text(&metrics).contains(PROD));
}

#[test]
fn fsyncs_keep_the_buckets_that_etcd_gave() {
    let fsyncs = Fsyncs { buckets: vec![(1000, 5), (2000, 8)], count: 9, total_micros: 500_000 };
    let metrics = seen(SignedDuration::ZERO, Member { fsyncs: Some(fsyncs), ..Member::default() });
    let page = text(&metrics);
    let buckets = page.lines().filter(|line| line.starts_with("capi_etcd_member_wal_fsync_duration_seconds_bucket"));
    let buckets: Vec<_> = buckets.collect();
    assert_eq!(buckets.len(), 3);
    for (line, (bound, count)) in buckets.iter().zip([("0.001", 5), ("0.002", 8), ("+Inf", 9)]) {
        assert!(line.contains(&format!(r#"le="{bound}""#)) && line.ends_with(&format!(" {count}")), "{line}");
    }
}
