//! Keeping members that start together from waiting for each other.
//!
//! Before it answers any peer, etcd asks each for a hash of its data. One that is starting too takes the connection and
//! says nothing, which costs 7 s and compares nothing. So a starting member hangs up on those whose names come before its
//! own. They go ahead, and it compares its data with theirs.

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{Agent, converge::etcd_ports, sockets};
use crate::{
    domain::ports,
    net::http,
    protocol::{Desired, Process, Report},
};

const INTERVAL: Duration = Duration::from_millis(100);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_METRICS_BYTES: u64 = 1 << 20;

pub async fn keep_order(agent: Arc<Agent>) {
    let mut reports = agent.report.subscribe();
    // A member that stops looks the same from outside, and needs its peers to hand on the lead.
    let none_serves = |report: &Report| report.view().is_none() && !report.peers.values().any(|serves| *serves);
    while reports.wait_for(none_serves).await.is_ok() {
        if let Some(desired) = agent.desired() {
            let_earlier_go(&agent.identity.config.machine, &desired).await;
        }
        sleep(INTERVAL).await;
    }
}

async fn let_earlier_go(machine: &str, desired: &Desired) {
    let earlier = desired.peers.iter().filter(|(name, _)| name.as_str() < machine).map(|(_, address)| *address);
    let Some(earlier) = sockets::any_of("dst", earlier) else { return };
    // etcd opens its peer port first, and its health port once it answers there.
    let [_, peer, health] = etcd_ports(&desired.order.process);
    if !is_open(health).await && is_open(peer).await {
        sockets::reset(&format!("sport = :{peer} and {earlier}")).await;
    }
}

async fn is_open(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok()
}

/// Without a majority of other machines, a bad copy that started in this one's place might not be compared again.
pub async fn keeps_majority_down(machine: &str, desired: &Desired) -> bool {
    let others = desired.peers.iter().filter(|(name, _)| *name != machine).map(|(_, address)| *address);
    let (others, members) = (others.collect::<Vec<_>>(), desired.peers.len());
    keeps_peers_down(&desired.order.process, members).await
        && join_all(others.into_iter().map(is_up)).await.into_iter().filter(|is_up| *is_up).count() > members / 2
}

async fn is_up(machine: IpAddr) -> bool {
    let attempt = timeout(ANSWER_TIMEOUT, TcpStream::connect((machine, ports::PEER))).await;
    attempt.is_ok_and(|made| made.err().is_none_or(|error| error.kind() == ErrorKind::ConnectionRefused))
}

/// Whether the member has never had a leader, and was asked for its hash more than twice for each of `members`.
/// Only a peer that is starting asks then.
async fn keeps_peers_down(process: &Process, members: usize) -> bool {
    let [.., health] = etcd_ports(process);
    let scrape = async {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, health)).await?;
        let mut page = String::new();
        http::get(stream, "/metrics", MAX_METRICS_BYTES).await?.read_to_string(&mut page).await.map(|_| page)
    };
    matches!(timeout(ANSWER_TIMEOUT, scrape).await, Ok(Ok(page)) if is_asked_in_vain(&page, members))
}

fn is_asked_in_vain(metrics: &str, members: usize) -> bool {
    let value = |name| metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok());
    value("etcd_server_leader_changes_seen_total ") == Some(0)
        && value("etcd_mvcc_hash_rev_duration_seconds_count ") > Some(2 * members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_gives_way_only_if_it_never_had_a_leader_and_peers_keep_asking() {
        let page = |leaders, hashes| {
            format!(
                "etcd_mvcc_hash_rev_duration_seconds_count {hashes}\netcd_server_leader_changes_seen_total {leaders}\n"
            )
        };
        assert!(is_asked_in_vain(&page(0, 7), 3));
        assert!(!is_asked_in_vain(&page(0, 3), 3) && !is_asked_in_vain(&page(1, 7), 3) && !is_asked_in_vain("", 3));
    }
}
