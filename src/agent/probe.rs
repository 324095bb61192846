//! The loops that fill the report.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::{Agent, Error, data_dir, etcd, hosts, kine, shedding::Pulse};
use crate::{
    domain::{ClusterId, ports},
    protocol::{Credentials, Desired, EtcdStatus},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// While something is expected to start answering at any moment.
const EAGER_INTERVAL: Duration = Duration::from_millis(50);
/// Failures in a row after which it no longer is.
const EAGER_TRIES: u32 = 100;

fn interval(failures: u32) -> Duration {
    if (1..EAGER_TRIES).contains(&failures) { EAGER_INTERVAL } else { INTERVAL }
}

pub async fn watch_member(agent: Arc<Agent>) {
    let mut host = agent.host.subscribe();
    let mut failures = 0u32;
    loop {
        host.mark_unchanged();
        refresh(&agent).await;
        let expected = agent.desired().is_some_and(|desired| desired.order.permit.is_some());
        let serving = agent.report.borrow().view().is_some();
        failures = if expected && !serving { failures.saturating_add(1) } else { 0 };
        if timeout(interval(failures), host.changed()).await.is_ok() {
            failures = 0;
        }
    }
}

/// The host's state is taken before etcd's, so a report never pairs a finished restart with the
/// health of the process before it.
pub async fn refresh(agent: &Agent) {
    let mut local = agent.local.lock().await;
    let host = agent.host.borrow().clone();
    let desired = agent.desired().filter(|desired| desired.order.permit.is_some());
    let began = Instant::now();
    let (status, database) = match &desired {
        Some(desired) => status(agent, &mut local, desired).await.ok().unzip(),
        None => (None, None),
    };
    // Open connections outlive the certificates that they were made with.
    local.take_if(|_| status.is_none());
    let applied_index = local.as_ref().and_then(|local| local.applied_index);
    let is_leaderless = local.as_ref().is_some_and(|local| local.is_leaderless);
    agent.pulse.send_modify(|pulse| *pulse = next_pulse(*pulse, status.as_ref(), began, is_leaderless));
    let free_bytes = data_dir::free_bytes();
    agent.report.send_modify(|report| {
        (report.generation, report.revision) = (host.generation, host.revision);
        (report.problem, report.staging_problem) = (host.problem, host.staging_problem);
        (report.staged, report.data, report.exits) = (host.staged, host.data, host.exits);
        (report.etcd, report.free_bytes) = (status, free_bytes.unwrap_or(0));
        report.disk_full = free_bytes.is_some_and(|free| free < data_dir::LOG_SEGMENT_BYTES);
        report.database = database.flatten();
        report.closed = desired.is_some_and(|desired| desired.order.shuts_out(report.database.as_ref()));
        (report.log_end, report.reboot_failure) = (host.log_end, host.reboot_failure);
        report.behind_at = applied_index.filter(|_| report.view().is_none());
    });
}

fn next_pulse(last: Pulse, status: Option<&EtcdStatus>, began: Instant, is_leaderless: bool) -> Pulse {
    match (status.and_then(|status| status.view.as_ref()), last) {
        (Some(view), _) => Pulse::Serves { is_only_voter: view.members.iter().filter(|m| !m.learner).count() < 2 },
        (None, _) if began.elapsed() < etcd::READ_TIMEOUT && !is_leaderless => Pulse::Refuses,
        (None, Pulse::Stalls { since, .. }) => Pulse::Stalls { since, is_leaderless },
        (None, _) => Pulse::Stalls { since: began + etcd::READ_TIMEOUT, is_leaderless },
    }
}

/// With the ID of kine's database.
async fn status(
    agent: &Agent,
    local: &mut Option<etcd::Local>,
    desired: &Desired,
) -> Result<(EtcdStatus, Option<String>), Error> {
    let connection = match local.take().filter(|local| local.credentials == desired.credentials) {
        Some(connection) => connection,
        None => etcd::Local::connect(&agent.identity.config.machine, &desired.credentials).await?,
    };
    let local = local.insert(connection);
    if desired.order.process.release.version.is_kine() {
        Ok((kine::status(local, &desired.order).await?, Some(local.database_id().await?)))
    } else {
        Ok((local.status().await?, None))
    }
}

/// Lets the manager tell a member that has failed from one that it merely cannot reach.
pub async fn watch_peers(agent: Arc<Agent>) {
    let mut connections = BTreeMap::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(desired) = agent.desired() else { continue };
        let cluster = agent.report.borrow().etcd.as_ref().map(|etcd| etcd.cluster);
        // Until a peer's name resolves, a failed read would say nothing about the peer.
        let others = desired
            .peers
            .iter()
            .filter(|(name, address)| **name != agent.identity.config.machine && hosts::lists(name, **address));
        let probes = others.map(|(name, address)| {
            let key = (name.clone(), SocketAddr::new(*address, ports::CLIENT));
            let open = connections.remove(&key);
            async { (read_from_peer(open, &key, &desired.credentials, cluster).await, key) }
        });
        let results = join_all(probes.collect::<Vec<_>>()).await;
        let peers = results.iter().map(|(client, (name, _))| (name.clone(), client.is_some())).collect();
        connections = results.into_iter().filter_map(|(client, key)| Some((key, client?))).collect();
        agent.report.send_modify(|report| report.peers = peers);
    }
}

/// Returns the connection if the peer served a read from `cluster`, or from any store if that
/// is not known.
async fn read_from_peer(
    open: Option<etcd_client::Client>,
    (machine, _): &(String, SocketAddr),
    credentials: &Credentials,
    cluster: Option<ClusterId>,
) -> Option<etcd_client::Client> {
    // By name, so that another member that has taken over the address cannot answer for it.
    let url = format!("https://{}:{}", crate::domain::peer_name(machine), ports::CLIENT);
    let mut client = match open {
        Some(client) => client,
        None => etcd::connect(&url, credentials).await.ok()?,
    };
    let header = etcd::read(&mut client).await.ok()?;
    cluster.is_none_or(|cluster| cluster == ClusterId(header.cluster_id())).then_some(client)
}

pub async fn verify_endpoints(agent: Arc<Agent>) {
    let mut documents = agent.desired.subscribe();
    let mut failures = 0u32;
    loop {
        let desired = documents.borrow_and_update().clone();
        let mut verified = BTreeMap::new();
        if let Some(desired) = desired {
            for url in &desired.verify {
                let read = async { etcd::read(&mut etcd::connect(url, &desired.credentials).await?).await };
                let result = read.await.map(|header| ClusterId(header.cluster_id()));
                let shown = if desired.order.process.release.version.is_kine() { kine::scrub } else { str::to_owned };
                verified.insert(url.clone(), result.map_err(|error| shown(&error.to_string())));
            }
        }
        failures = if verified.values().any(Result::is_err) { failures.saturating_add(1) } else { 0 };
        agent.report.send_if_modified(|report| std::mem::replace(&mut report.verified, verified) != report.verified);
        let _ = timeout(interval(failures), documents.changed()).await;
    }
}
