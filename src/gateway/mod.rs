//! An etcd proxy that lets many clusters share one store, or sends some resources to another.
//!
//! `entrance` sorts connections by the `rules` that `reload` keeps in force. It passes some straight
//! to etcd, and hands the requests of the others to `tenant` or `routed`, which ask a `store`.

mod batched;
mod board;
mod body;
pub mod bridge;
mod entrance;
mod grpc;
mod health;
mod history;
pub(crate) mod keys;
mod lane;
mod local;
mod messages;
mod reader;
mod reload;
mod routed;
mod rules;
mod store;
mod tenant;
mod tls;
mod twins;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::task::TaskTracker;

use crate::net;

/// On the health port, answers with the digest of the orders in force.
pub const ORDERS_PATH: &str = "/gateway/orders";
/// And with this build's [`crate::protocol::PROTOCOL`].
pub const PROTOCOL_PATH: &str = "/gateway/protocol";
/// On each port, the callers that have proved nothing yet.
const MAX_STRANGERS: usize = 1024;
/// How long requests may go on once it is told to stop. Watches take all of that, and then resume elsewhere.
const FAREWELL: Duration = Duration::from_secs(4);

/// What is fixed for the life of the process. The files are read again whenever they change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// For clients. An unspecified address stands for all, of both families.
    pub listen: SocketAddr,
    pub health_listen: SocketAddr,
    /// This machine's etcd, whose certificate is from the main CA and names `localhost`.
    pub etcd: SocketAddr,
    pub etcd_health: SocketAddr,
    /// Whether callers on loopback that name no tenant go straight to etcd.
    pub pass_loopback: bool,
    /// The JSON of `protocol::Shards`. It may be missing.
    pub orders: PathBuf,
    pub server_certificate: PathBuf,
    pub server_key: PathBuf,
    /// The key of `Shards::client_certificate`.
    pub client_key: PathBuf,
    /// The CAs of this store's serving certificates, and of the stores that it routes to.
    pub main_cas: PathBuf,
    /// The CAs of this store's own clients.
    pub client_cas: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot go on reading the gateway's files: {0}")]
    Reload(#[from] io::Error),
    #[error("cannot wait for SIGTERM: {0}")]
    Signal(io::Error),
}

/// Serves until it fails, or until `stop` has come and clients have left. It is fastest on a runtime with one thread.
pub async fn run(settings: Settings, stop: impl Future) -> Result<(), Error> {
    let settings = Arc::new(settings);
    let (clients, checks) = (listen(settings.listen)?, listen(settings.health_listen)?);
    let (in_force, reloading) = reload::start(settings.clone());
    let local = in_force.pass().rules().local.clone();
    tracing::info!(address = %settings.listen, "listening");
    let serving = async {
        let connections = TaskTracker::new();
        tokio::select! {
            never = local.keep_watch() => match never {},
            never = entrance::serve(clients, &local, &in_force, &connections) => match never {},
            _ = stop => local.turn_away(),
        }
        connections.close();
        let _ = timeout(FAREWELL, connections.wait()).await;
    };
    // Health checks go on meanwhile, or proxies would cut what is still being answered.
    tokio::select! {
        Err(error) = reloading => Err(error.into()),
        () = serving => Ok(()),
        never = health::serve(checks, settings.etcd_health, &in_force) => match never {},
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    let wanted = if address.ip().is_unspecified() { net::everywhere(address.port()) } else { address };
    net::listen(wanted).map_err(|source| Error::Listen { address, source })
}
