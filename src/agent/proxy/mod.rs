//! `capi-etcd-agent proxy`: one unchanging address for etcd, on each machine that uses it.
//!
//! The `pool` holds the roster and what `probe` sees of its members, and `forward` carries
//! connections as the pool says. New rosters come through `control` to the `store`, and nothing
//! that forwards waits for either.

mod commands;
mod control;
mod forward;
mod pool;
mod probe;
mod relay;
mod store;

use std::{
    io,
    net::Ipv4Addr,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    path::Path,
    sync::Arc,
};

use tokio::{net::TcpListener, task::JoinSet};

use self::{
    commands::Command,
    control::Control,
    pool::Pool,
    store::{Paths, Store},
};
use super::{Failure, files, port};
use crate::{domain::ports, protocol::ProxyConfig};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    if options.command.is_some() && !rustix::process::geteuid().is_root() {
        return Err(Failure::permanent("run this as root"));
    }
    let path = ProxyConfig::PATH;
    let config: ProxyConfig = files::read_json(path)?
        .ok_or_else(|| Failure::permanent(format!("no proxy is installed on this machine: {path} is missing")))?;
    let store = Store::open(Paths::of_host(), config.roster.clone());
    match options.command {
        Some(command) => Ok(command.run(store).await?),
        None => serve(config, store).await,
    }
}

/// Runs until a part that forwarding needs has failed, which systemd answers with a restart.
async fn serve(config: ProxyConfig, store: Store) -> Result<(), Failure> {
    let address = std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, ports::CLIENT));
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Failure::passing(format!("cannot listen on {address}: {error}; stop any etcd or other proxy on this machine"))
    })?;
    tracing::info!(%address, "listening");
    if let Err(error) = tell_systemd() {
        tracing::warn!(%error, "cannot tell systemd that the proxy listens");
    }

    let pool = Pool::new(store.in_force());
    let (offers, keeping) = store.keep(pool.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(keeping);
    tasks.spawn(probe::keep_probing(pool.clone(), ports::HEALTH));
    tasks.spawn(forward::keep_forwarding(listener, pool.clone(), ports::CLIENT));
    match Control::new(&config.token, pool, offers) {
        Ok(control) => drop(tokio::spawn(port::serve(Arc::new(control)))),
        Err(error) => tracing::error!(%error, "the manager cannot reach this proxy until it is restarted"),
    }
    tasks.join_next().await.transpose()?;
    Err(Failure::passing("a task of the proxy has ended"))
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
