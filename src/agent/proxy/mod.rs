//! `capi-etcd-agent proxy`: one unchanging address for etcd, on each machine that uses it.
//!
//! The `pool` holds the roster and what `probe` sees of its members, and `forward` carries
//! connections as the pool says. New rosters come through `control` to the `store`, and nothing
//! that forwards waits for either. While a cluster is migrated, a bridge takes the place of `forward`.

mod commands;
mod control;
mod flow;
mod forward;
mod hold;
mod pool;
mod probe;
mod recent;
mod relay;
mod store;
mod succession;

use std::{
    io,
    net::Ipv4Addr,
    os::{
        fd::AsFd,
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    path::Path,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use tokio::{net::TcpListener, task::JoinSet};

use self::{
    commands::Command,
    control::Control,
    pool::Pool,
    store::{Paths, Store},
};
use super::{
    Failure, files, log, port,
    update::{Orders, Updater},
};
use crate::{domain::ports, gateway::bridge::Bridge, protocol::ProxyConfig};

/// For a connection whose receiver is behind, before an update. All others wait meanwhile.
const HAND_ON_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
}

impl Options {
    /// Whether it writes to the journal, and not to a person.
    pub fn is_service(&self) -> bool {
        self.command.is_none()
    }
}

pub async fn run(options: Options) -> Result<(), Failure> {
    if options.command.is_some() && !rustix::process::geteuid().is_root() {
        return Err(Failure::permanent("run this as root"));
    }
    let path = ProxyConfig::PATH;
    let config: ProxyConfig = files::read_json(path)?
        .ok_or_else(|| Failure::permanent(format!("no proxy is installed on this machine: {path} is missing")))?;
    log::identify(&config.cluster, "");
    log::copy_to(recent::keep);
    let store = Store::open(Paths::of_host(), config.roster.clone());
    match options.command {
        Some(command) => Ok(command.run(store).await?),
        None => serve(config, store).await,
    }
}

/// Runs until a part that forwarding needs has failed, which systemd answers with a restart.
async fn serve(config: ProxyConfig, store: Store) -> Result<(), Failure> {
    let port = if config.bridge.is_some() { ports::BRIDGE } else { ports::CLIENT };
    let address = std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let listener = listen(address).await.map_err(|error| {
        Failure::passing(format!("cannot listen on {address}: {error}; stop any etcd or other proxy on this machine"))
    })?;
    tracing::info!(%address, "listening");
    if let Err(error) = tell_systemd() {
        tracing::warn!(%error, "cannot tell systemd that the proxy listens");
    }

    let heirloom = listener.as_fd().try_clone_to_owned();
    let heirloom = heirloom.map_err(|error| Failure::passing(format!("cannot hold on to {address}: {error}")))?;
    let pool = Pool::new(store.in_force());
    for connection in succession::unpack(io::stdout().as_fd()) {
        // This fails for one that was reset meanwhile.
        let _ = forward::resume(connection, pool.clone());
    }
    let (mut updater, updates) = (Updater::open(), Orders::default());
    pool.set_build(updater.report.clone());
    let (offers, keeping) = store.keep(pool.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(keeping);
    tasks.spawn(probe::keep_probing(pool.clone(), ports::HEALTH));
    let accepting = match config.bridge {
        Some(bridge) => {
            let bridge = Bridge::new(*bridge, &pool.subscribe().borrow().roster).map_err(super::Error::from)?;
            tasks.spawn(keep_informed(bridge.clone(), pool.clone()));
            tasks.spawn(bridge.serve(listener))
        }
        None => tasks.spawn(forward::keep_forwarding(listener, pool.clone(), ports::CLIENT)),
    };
    match Control::new(&config.token, pool.clone(), offers, (updates.clone(), updater.supply.clone())) {
        Ok(control) => drop(tokio::spawn(port::serve(Arc::new(control)))),
        Err(error) => tracing::error!(%error, "the manager cannot reach this proxy until it is restarted"),
    }
    tokio::select! {
        ended = tasks.join_next() => {
            ended.transpose()?;
            return Err(Failure::passing("a task of the proxy has ended"));
        }
        () = updater.follow(&updates, |build| pool.set_build(build), || false) => {}
    }
    // The socket stays open, so a client that dials now waits for the next build and is not refused.
    accepting.abort();
    let parcel = succession::pack(&pool.hand_on(HAND_ON_TIMEOUT).await);
    let parcel = parcel.and_then(|parcel| succession::discard_later(&parcel).map(|()| parcel));
    let parcel = parcel.inspect_err(|error| tracing::warn!(%error, "cannot hand connections on, so they are closed"));
    Err(updater.make_way(heirloom.into(), parcel.map_or(Stdio::null(), Stdio::from)).into())
}

async fn keep_informed(bridge: Arc<Bridge>, pool: Pool) {
    let mut changes = pool.subscribe();
    let rosters = async {
        loop {
            bridge.follow(&changes.borrow_and_update().roster);
            let _ = changes.changed().await;
        }
    };
    tokio::join!(rosters, bridge.keep_looking(|report| pool.set_bridge(report)));
}

/// The build before this one hands its socket on as standard input.
async fn listen(address: std::net::SocketAddr) -> io::Result<TcpListener> {
    let inherited = io::stdin().as_fd().try_clone_to_owned().map(std::net::TcpListener::from);
    match inherited {
        Ok(listener) if listener.local_addr().is_ok_and(|bound| bound == address) => {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        }
        _ => TcpListener::bind(address).await,
    }
}

/// kubelet and the installer wait for this.
fn tell_systemd() -> io::Result<()> {
    let Ok(socket) = std::env::var("NOTIFY_SOCKET") else { return Ok(()) };
    let address = match socket.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(Path::new(&socket))?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address).map(drop)
}

#[cfg(test)]
mod tests;
