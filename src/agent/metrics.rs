//! What the member's own metrics tell of its state.

use std::{net::Ipv4Addr, time::Duration};

use tokio::{io::AsyncReadExt, net::TcpStream, time::timeout};

use super::converge::etcd_ports;
use crate::{
    net::http,
    protocol::{Fsyncs, Process},
};

const SCRAPE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BYTES: u64 = 4 << 20;
const FSYNCS: &str = "etcd_disk_wal_fsync_duration_seconds_";
const MAX_BUCKETS: usize = 32;

pub struct Page(String);

/// `None` if etcd does not answer.
pub async fn scrape(process: &Process) -> Option<Page> {
    let [.., health] = etcd_ports(process);
    let read = async {
        let (stream, mut text) = (TcpStream::connect((Ipv4Addr::LOCALHOST, health)).await?, String::new());
        http::get(stream, "/metrics", MAX_BYTES).await?.read_to_string(&mut text).await.map(|_| Page(text))
    };
    timeout(SCRAPE_TIMEOUT, read).await.ok()?.ok()
}

impl Page {
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Even counts are written as floats, such as `1.2e+06`.
    pub fn fsyncs(&self) -> Option<Fsyncs> {
        let (mut fsyncs, micros) = (Fsyncs::default(), |seconds: f64| (seconds * 1e6).round() as u64);
        for (series, value) in self.0.lines().filter_map(|line| line.strip_prefix(FSYNCS)?.split_once(' ')) {
            let value: f64 = value.parse().ok()?;
            match series.strip_prefix("bucket{le=\"").and_then(|rest| rest.strip_suffix("\"}")) {
                Some(bound) if bound != "+Inf" && fsyncs.buckets.len() < MAX_BUCKETS => {
                    fsyncs.buckets.push((micros(bound.parse().ok()?), value as u64));
                }
                None if series == "sum" => fsyncs.total_micros = micros(value),
                None if series == "count" => return Some(Fsyncs { count: value as u64, ..fsyncs }),
                _ => {}
            }
        }
        None
    }

    /// Of the series that start with `name` and have `label`.
    fn sum(&self, name: &str, label: &str) -> f64 {
        let lines = self.0.lines().filter(|line| line.starts_with(name) && line.contains(label));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    /// Watches and other streams do not count. etcd reads its counters one after the other, so a probe that passes
    /// meanwhile would hide an open write in their sums.
    pub fn has_open_requests(&self) -> bool {
        let [started, handled] = ["grpc_server_started_total{", "grpc_server_handled_total{"];
        let is_used = |line: &&str| line.starts_with(started) && line.contains(r#""unary""#) && !line.ends_with(" 0");
        let lines = self.0.lines().filter(is_used);
        let mut methods =
            lines.filter_map(|line| line.split(['{', ',']).find(|label| label.starts_with("grpc_method=")));
        methods.any(|method| self.sum(started, method) > self.sum(handled, method))
    }

    /// Whether the member has never had a leader, and was asked for its hash more than twice for each of `members`.
    /// Only a peer that is starting asks then.
    pub fn is_asked_in_vain(&self, members: usize) -> bool {
        self.sum("etcd_server_leader_changes_seen_total ", "") == 0.0
            && self.sum("etcd_mvcc_hash_rev_duration_seconds_count ", "") > 2.0 * members as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_histogram_is_picked_from_the_other_metrics_unless_it_is_cut_or_garbled() {
        let text = "etcd_disk_backend_commit_duration_seconds_count 7\n\
            etcd_disk_wal_fsync_duration_seconds_bucket{le=\"0.001\"} 5\n\
            etcd_disk_wal_fsync_duration_seconds_bucket{le=\"8.192\"} 1.2e+06\n\
            etcd_disk_wal_fsync_duration_seconds_bucket{le=\"+Inf\"} 1.200001e+06\n\
            etcd_disk_wal_fsync_duration_seconds_sum 2400.5\n\
            etcd_disk_wal_fsync_duration_seconds_count 1.200001e+06\n";
        let (read, buckets) = (|text: &str| Page(text.into()).fsyncs(), vec![(1000, 5), (8_192_000, 1_200_000)]);
        assert_eq!(read(text), Some(Fsyncs { buckets, count: 1_200_001, total_micros: 2_400_500_000 }));
        assert_eq!([read(&text[..text.find("_sum").unwrap()]), read(&text.replace("2400.5", "soon"))], [None, None]);
    }

    #[test]
    fn a_request_is_open_until_it_is_handled_with_any_code_and_a_watch_is_none_and_a_read_hides_none() {
        let (txn, range) = (r#"grpc_method="Txn",grpc_type="unary""#, r#"grpc_method="Range",grpc_type="unary""#);
        let page = |failed| {
            Page(format!(
                "grpc_server_handled_total{{grpc_code=\"OK\",{range}}} 8\n\
                grpc_server_handled_total{{grpc_code=\"OK\",{txn}}} 1.000001e+06\n\
                grpc_server_handled_total{{grpc_code=\"Canceled\",{txn}}} {failed}\n\
                grpc_server_started_total{{{range}}} 7\n\
                grpc_server_started_total{{{txn}}} 1.000003e+06\n\
                grpc_server_started_total{{grpc_method=\"Watch\",grpc_type=\"bidi_stream\"}} 60\n"
            ))
        };
        assert!(page(1).has_open_requests() && !page(2).has_open_requests());
    }

    #[test]
    fn a_member_is_asked_in_vain_only_if_it_never_had_a_leader_and_peers_keep_asking() {
        let is_so = |leaders, hashes| {
            let hashes = format!("etcd_mvcc_hash_rev_duration_seconds_count {hashes}");
            Page(format!("{hashes}\netcd_server_leader_changes_seen_total {leaders}\n")).is_asked_in_vain(3)
        };
        assert_eq!([is_so(0, 7), is_so(0, 3), is_so(1, 7)], [true, false, false]);
    }
}
