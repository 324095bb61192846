//! What the member's own metrics tell of its state.

use std::{net::Ipv4Addr, time::Duration};

use tokio::{io::AsyncReadExt, net::TcpStream, time::timeout};

use super::converge::etcd_ports;
use crate::{net::http, protocol::Process};

const SCRAPE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BYTES: u64 = 1 << 20;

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
    /// Of the series that start with `name` and have `label`.
    fn sum(&self, name: &str, label: &str) -> f64 {
        let lines = self.0.lines().filter(|line| line.starts_with(name) && line.contains(label));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    /// Watches and other streams do not count.
    pub fn has_open_requests(&self) -> bool {
        let count = |name| self.sum(name, r#"grpc_type="unary""#);
        count("grpc_server_started_total{") > count("grpc_server_handled_total{")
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
    fn a_request_is_open_until_it_is_handled_with_any_code_and_a_watch_is_none() {
        let page = |failed| {
            Page(format!(
                "grpc_server_handled_total{{grpc_code=\"OK\",grpc_type=\"unary\"}} 1.000001e+06\n\
                grpc_server_handled_total{{grpc_code=\"Canceled\",grpc_type=\"unary\"}} {failed}\n\
                grpc_server_started_total{{grpc_type=\"unary\"}} 1.000003e+06\n\
                grpc_server_started_total{{grpc_type=\"bidi_stream\"}} 60\n"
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
