//! How long etcd waits for its disk, from its own metrics.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::AsyncBufReadExt,
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{Agent, converge::etcd_ports};
use crate::{net::http, protocol::Fsyncs};

const INTERVAL: Duration = Duration::from_secs(30);
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// etcd has 14.
const MAX_BUCKETS: usize = 32;
const METRIC: &str = "etcd_disk_wal_fsync_duration_seconds_";

pub async fn keep_measuring(agent: Arc<Agent>) {
    let mut reports = agent.report.subscribe();
    loop {
        let _ = reports.wait_for(|report| report.etcd.is_some()).await;
        let mut fsyncs = None;
        if let Some(desired) = agent.desired().filter(|desired| !desired.order.process.release.version.is_kine()) {
            let [.., port] = etcd_ports(&desired.order.process);
            fsyncs =
                timeout(SCRAPE_TIMEOUT, scrape((Ipv4Addr::LOCALHOST, port).into())).await.ok().and_then(Result::ok);
        }
        agent.report.send_modify(|report| report.fsyncs = fsyncs);
        sleep(INTERVAL).await;
    }
}

/// Holds one line at a time, and stops at the histogram's last.
async fn scrape(address: SocketAddr) -> io::Result<Fsyncs> {
    let stream = TcpStream::connect(address).await?;
    let mut lines = http::get(stream, "/metrics", MAX_ANSWER_BYTES).await?.lines();
    let mut fsyncs = Fsyncs::default();
    while let Some(line) = lines.next_line().await? {
        let Some((series, value)) = line.strip_prefix(METRIC).and_then(|rest| rest.split_once(' ')) else { continue };
        let value = number(value)?;
        match series.strip_prefix("bucket{le=\"").and_then(|rest| rest.strip_suffix("\"}")) {
            Some(bound) if bound != "+Inf" && fsyncs.buckets.len() < MAX_BUCKETS => {
                fsyncs.buckets.push((micros(number(bound)?), value as u64));
            }
            None if series == "sum" => fsyncs.total_micros = micros(value),
            None if series == "count" => return Ok(Fsyncs { count: value as u64, ..fsyncs }),
            _ => {}
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// Even counts are written as floats, such as `1.2e+06`.
fn number(text: &str) -> io::Result<f64> {
    text.parse().map_err(io::Error::other)
}

fn micros(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    const ANSWER: &str = "HTTP/1.0 200 OK\r\n\r\n\
        etcd_disk_backend_commit_duration_seconds_count 7\n\
        # TYPE etcd_disk_wal_fsync_duration_seconds histogram\n\
        etcd_disk_wal_fsync_duration_seconds_bucket{le=\"0.001\"} 5\n\
        etcd_disk_wal_fsync_duration_seconds_bucket{le=\"8.192\"} 1.2e+06\n\
        etcd_disk_wal_fsync_duration_seconds_bucket{le=\"+Inf\"} 1.200001e+06\n\
        etcd_disk_wal_fsync_duration_seconds_sum 2400.5\n\
        etcd_disk_wal_fsync_duration_seconds_count 1.200001e+06\n";

    async fn scraped(answer: &str) -> Option<Fsyncs> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let serve = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            stream.read_line(&mut String::new()).await.unwrap();
            stream.write_all(answer.as_bytes()).await.unwrap();
        };
        tokio::join!(scrape(listener.local_addr().unwrap()), serve).0.ok()
    }

    #[tokio::test]
    async fn the_histogram_is_picked_from_the_other_metrics() {
        let buckets = vec![(1000, 5), (8_192_000, 1_200_000)];
        assert_eq!(scraped(ANSWER).await, Some(Fsyncs { buckets, count: 1_200_001, total_micros: 2_400_500_000 }));
    }

    #[tokio::test]
    async fn a_cut_or_garbled_answer_gives_no_figures() {
        assert_eq!(scraped(&ANSWER[..ANSWER.find("_sum").unwrap()]).await, None);
        assert_eq!(scraped(&ANSWER.replace("2400.5", "soon")).await, None);
        assert_eq!(scraped("HTTP/1.0 404 Not Found\r\n\r\n").await, None);
    }
}
