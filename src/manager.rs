//! The manager process: flags, probes, metrics and leader election around the controller.

use std::{collections::BTreeMap, io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, uri::Authority},
    routing::get,
};
use clap::Args;
use kube::Client;
use kube_lease_manager::LeaseManagerBuilder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    task::spawn_blocking,
};

use crate::{
    api::Span,
    bootstrap::AgentSource,
    controller::{self, OwnAddress, Scrapes, Settings},
    domain::{file_checksum, listed_checksum},
    link::{Builds, Switchboard},
    metrics::{self, Metrics},
    net,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The folder of all releases, in the repository that this one was published from.
pub(crate) const AGENT_RELEASES: Option<&str> = option_env!("CAPI_ETCD_RELEASES");
pub(crate) const ETCD_RELEASES: &str = "https://github.com/etcd-io/etcd/releases/download";
pub(crate) const KINE_RELEASES: &str = "https://github.com/k3s-io/kine/releases/download";
pub(crate) const AGENT_FILE: &str = "capi-etcd-agent-linux-";

pub(crate) const LEASE: &str = "capi-etcd-manager";
const LEASE_SECONDS: u64 = 15;
const LEASE_GRACE_SECONDS: u64 = 5;
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args, Debug)]
pub struct Flags {
    /// Watch only this namespace
    #[arg(long)]
    namespace: Option<String>,

    /// Reconcile only EtcdClusters whose label cluster.x-k8s.io/watch-filter has this value
    #[arg(long)]
    watch_filter: Option<String>,

    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, requires = "pod_name")]
    leader_elect: bool,

    /// The address of /healthz and /readyz
    #[arg(long, default_value = ":9440", value_parser = listen_address)]
    health_addr: SocketAddr,

    /// The address of /metrics and /members [default: that of the probes]
    #[arg(long, value_parser = listen_address)]
    metrics_addr: Option<SocketAddr>,

    /// A server from which machines download etcd, kine and any agent that the manager does not carry
    #[arg(long, env = "CAPI_ETCD_MIRROR", hide_env_values = true, value_parser = http_url)]
    mirror: Option<String>,

    /// The checksums of the agent's binaries, as sha256sum writes them. Those that lie beside it are delivered to machines
    #[arg(long, default_value = "/usr/share/capi-etcd/SHA256SUMS")]
    agent_checksums: PathBuf,

    /// How often each balancer and DNS name is checked for outside changes
    #[arg(long, default_value = "30s", value_parser = interval)]
    endpoint_resync: Duration,

    /// HOST:PORT, at which agents and proxies call the manager, for machines that it has no route to
    #[arg(long, env = "CAPI_ETCD_MANAGER_ADDRESS", value_parser = host_and_port)]
    manager_address: Option<String>,

    /// Where those calls are taken
    #[arg(long, default_value = ":2382", value_parser = listen_address)]
    listen_addr: SocketAddr,

    /// The AWS provider's namespace, which holds the Secrets of its static identities
    #[arg(long, env = "CAPI_ETCD_AWS_IDENTITY_NAMESPACE", default_value = "capa-system")]
    aws_identity_namespace: String,

    /// The namespaces, or *, that may use the manager's own AWS rights where there is no AWSClusterControllerIdentity
    #[arg(long, env = "CAPI_ETCD_AWS_NAMESPACES", value_delimiter = ',')]
    aws_namespaces: Vec<String>,

    /// This replica's name in the Lease and in Events
    #[arg(long, env = "POD_NAME")]
    pod_name: Option<String>,

    /// The namespace of the Lease [default: the ServiceAccount's]
    #[arg(long, env = "POD_NAMESPACE")]
    pod_namespace: Option<String>,
}

fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix(':') {
        Some(port) => port.parse().ok().map(net::everywhere),
        None => text.parse().ok(),
    };
    address.ok_or("it must be :PORT or ADDRESS:PORT, with an IPv6 address in brackets")
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let authority = text.trim().parse::<Authority>().ok();
    let whole = |found: &Authority| found.port_u16() > Some(0) && !found.host().is_empty() && !text.contains('@');
    authority
        .filter(whole)
        .map(|found| found.to_string())
        .ok_or("it must be HOST:PORT, with an IPv6 address in brackets")
}

pub(crate) fn http_url(text: &str) -> Result<String, &'static str> {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
    let scheme = ["http", "https"].into_iter().find(|known| known.eq_ignore_ascii_case(scheme));
    let scheme = scheme.ok_or("it must start with http:// or https://")?;
    Ok(format!("{scheme}://{}", rest.trim_end_matches('/')))
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<Span>().map(|span| span.0).or_else(|_| text.parse()).ok().map(|span| span.as_secs());
    let seconds = seconds.filter(|seconds| (1..=86_400).contains(seconds));
    seconds
        .map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
        .ok_or("it must be a duration from 1s to 24h, such as 30s")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read --agent-checksums {}: {source}", path.display())]
    Checksums { path: PathBuf, source: io::Error },
    #[error("cannot deliver the agent {}: {source}", path.display())]
    Agent { path: PathBuf, source: io::Error },
    #[error("--mirror must not hold a password, since the bootstrap data of every namespace would show it")]
    MirrorPassword,
    #[error("cannot serve --health-addr: {0}")]
    Health(io::Error),
    #[error("cannot serve --metrics-addr: {0}")]
    Metrics(io::Error),
    #[error("cannot serve --listen-addr: {0}")]
    Listen(io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot use the management cluster: {0}")]
    Kube(#[from] kube::Error),
    #[error("cannot take part in leader election: {0}")]
    Lease(#[from] kube_lease_manager::LeaseManagerError),
    #[error("another replica has taken the lease")]
    LeaseLost,
}

impl Flags {
    fn settings(&self) -> Result<Settings, Error> {
        if self.mirror.as_ref().and_then(|url| url.split('/').nth(2)).is_some_and(|host| host.contains('@')) {
            return Err(Error::MirrorPassword);
        }
        let unreadable = |source| Error::Checksums { path: self.agent_checksums.clone(), source };
        let sums = std::fs::read_to_string(&self.agent_checksums).map_err(unreadable)?;
        let listed = |arch| Some((arch, listed_checksum(&sums, &format!("{AGENT_FILE}{arch}"))?));
        let sha256: BTreeMap<_, _> = ["amd64", "arm64"].into_iter().filter_map(listed).collect();
        if sha256.is_empty() {
            return Err(unreadable(io::Error::other(format!("it lists no {AGENT_FILE}amd64 or arm64"))));
        }
        let builds = Arc::new(self.builds(&sha256)?);
        let mirrored = |folder| self.mirror.as_ref().map(|mirror| format!("{mirror}/{folder}"));
        let base = |folder, releases: &str| mirrored(folder).unwrap_or(releases.into());
        let agents = mirrored("agent").or(AGENT_RELEASES.map(str::to_owned));
        Ok(Settings {
            namespace: self.namespace.clone().filter(|namespace| !namespace.is_empty()),
            watch_filter: self.watch_filter.clone().filter(|value| !value.is_empty()),
            agent: AgentSource {
                url_prefix: agents.map(|agents| format!("{agents}/v{VERSION}/{AGENT_FILE}")).unwrap_or_default(),
                sha256,
                ..AgentSource::default()
            },
            etcd_url: format!("{}/{{version}}/etcd-{{version}}-linux-{{arch}}.tar.gz", base("etcd", ETCD_RELEASES)),
            kine_url: format!("{}/{{version}}/kine-{{arch}}", base("kine", KINE_RELEASES)),
            endpoint_resync: self.endpoint_resync,
            instance: self.pod_name.clone(),
            aws_identity_namespace: self.aws_identity_namespace.clone(),
            aws_namespaces: self.aws_namespaces.iter().map(|namespace| namespace.trim().into()).collect(),
            switchboard: self
                .manager_address
                .clone()
                .map(|address| Arc::new(Switchboard::new(address, builds.clone()))),
            builds,
            metrics: Arc::new(Metrics::new(VERSION)),
        })
    }

    /// A file that is there must be the one that is listed, or every machine would refuse it.
    fn builds(&self, listed: &BTreeMap<&str, String>) -> Result<Builds, Error> {
        let mut files = BTreeMap::new();
        for (arch, sha256) in listed {
            let path = self.agent_checksums.with_file_name(format!("{AGENT_FILE}{arch}"));
            let checked = file_checksum(&path).and_then(|found| match found == *sha256 {
                true => Ok(path.metadata()?.len()),
                false => {
                    Err(io::Error::other(format!("its checksum is {found}, but --agent-checksums lists {sha256}")))
                }
            });
            match checked {
                Ok(size) => drop(files.insert(sha256.clone(), (path, size))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    tracing::warn!(path = %path.display(), "machines must download this agent, since it is not here");
                }
                Err(source) => return Err(Error::Agent { path, source }),
            }
        }
        Ok(Builds::new(files))
    }
}

/// Only the leader listens, so a machine that reaches another replica is refused at once and tries again.
async fn work(client: Client, settings: Settings, members: Scrapes, address: SocketAddr) -> Result<(), Error> {
    if let Some(switchboard) = settings.switchboard.clone() {
        let listener = net::listen(address).map_err(Error::Listen)?;
        tokio::spawn(switchboard.serve(listener));
    }
    settings.metrics.lead();
    controller::run(client, settings, members).await;
    Ok(())
}

fn scrapes(metrics: Arc<Metrics>) -> Router {
    // A fleet's page would keep the worker from probes and streams.
    let turns = Arc::new(Semaphore::new(1));
    let scrape = async move |request: HeaderMap| {
        let turn = turns.acquire_owned().await;
        match spawn_blocking(move || (metrics.render(), drop(turn))).await {
            Ok((Ok(page), ())) => Ok(metrics::page::respond(&request, metrics::CONTENT_TYPE, page, u64::MAX)),
            _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    Router::new().route("/metrics", get(scrape))
}

fn serve(address: SocketAddr, routes: Router) -> io::Result<()> {
    let listener = net::listen(address)?;
    tokio::spawn(axum::serve(listener, routes.into_make_service_with_connect_info::<OwnAddress>()).into_future());
    Ok(())
}

/// Each machine takes a connection, and container runtimes start with room for 1,024.
fn allow_all_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit of open files");
    }
}

/// Returns on SIGTERM. Nothing needs to finish first: the manager may die after any write.
pub async fn run(flags: Flags) -> Result<(), Error> {
    let settings = flags.settings()?;
    allow_all_files();
    let client = Client::try_default().await?;
    let mut probes = Router::new().route("/healthz", get("ok")).route("/readyz", get("ok"));
    let members = Scrapes::default();
    let scrapes = scrapes(settings.metrics.clone()).merge(members.routes());
    match flags.metrics_addr {
        Some(address) => serve(address, scrapes).map_err(Error::Metrics)?,
        None => probes = probes.merge(scrapes),
    }
    serve(flags.health_addr, probes).map_err(Error::Health)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    tracing::info!(version = VERSION, "started");

    let Some(identity) = flags.pod_name.filter(|_| flags.leader_elect) else {
        return tokio::select! { result = work(client, settings, members, flags.listen_addr) => result, _ = terminate.recv() => Ok(()) };
    };
    let lease = LeaseManagerBuilder::new(client.clone(), LEASE)
        .with_namespace(flags.pod_namespace.unwrap_or_else(|| client.default_namespace().into()))
        .with_identity(identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(LEASE_GRACE_SECONDS);
    let (mut leading, elector) = lease.build().await?.watch().await;
    // A leader that is cut off does not learn that it has lost the lease. It is harmless, because
    // it cannot store the state either, and acts only on what it has stored.
    let lead = async move {
        let _ = leading.wait_for(|leading| *leading).await;
        tracing::info!("leading");
        tokio::select! {
            result = work(client, settings, members, flags.listen_addr) => result,
            _ = leading.wait_for(|leading| !leading) => Err(Error::LeaseLost),
        }
    };
    let result = tokio::select! { result = lead => result, _ = terminate.recv() => Ok(()) };
    // With its channel closed, the elector gives the lease up.
    let _ = tokio::time::timeout(RELEASE_TIMEOUT, elector).await;
    result
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    #[test]
    fn a_password_in_the_mirror_is_refused_and_not_repeated() {
        let words = ["manager", "--mirror=https://user:hush@mirror.example/etcd"];
        let flags =
            Flags::from_arg_matches(&Flags::augment_args(Command::new("manager")).get_matches_from(words)).unwrap();
        let error = flags.settings().err().unwrap().to_string();
        assert!(error.contains("must not hold a password") && !error.contains("hush"), "{error}");
    }
}
