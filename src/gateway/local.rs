//! This machine's etcd. Clients leave an endpoint only when its connections end, so the gateway
//! must look down for as long as etcd is.
//!
//! A frozen etcd is down too: pings end its connections, and it completes no handshake. One without
//! quorum is up, and tells clients so itself.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use super::{
    lane::{Credentials, Lane},
    store::Store,
};

const POLL: Duration = Duration::from_millis(200);

pub struct Local {
    pub address: SocketAddr,
    credentials: Credentials,
    missed: Arc<Notify>,
    down: watch::Sender<bool>,
}

impl Local {
    pub fn new(address: SocketAddr, credentials: Credentials) -> Self {
        Self { address, credentials, missed: Arc::default(), down: watch::Sender::new(false) }
    }

    /// With a connection of its own.
    pub fn store(&self) -> Store {
        Store::local(self.lane(), self.missed.clone())
    }

    /// The same, for calls whose failure says nothing to clients.
    pub fn unwatched_store(&self) -> Store {
        Store::local(self.lane(), Arc::default())
    }

    fn lane(&self) -> Lane {
        Lane::local(self.address, self.credentials.clone())
    }

    pub fn is_down(&self) -> bool {
        *self.down.borrow()
    }

    pub fn turn_away(&self) {
        self.down.send_replace(true);
    }

    pub async fn gone(&self) {
        let _ = self.down.subscribe().wait_for(|down| *down).await;
    }

    /// Dials again before it believes a store, so that one unlucky dial disturbs nobody else.
    pub async fn keep_watch(&self) -> Infallible {
        loop {
            self.missed.notified().await;
            let lane = self.lane();
            while lane.sender().await.is_err() {
                if !self.down.send_replace(true) {
                    tracing::warn!("turning clients away until etcd is back");
                }
                sleep(POLL).await;
            }
            if self.down.send_replace(false) {
                tracing::info!("etcd is back");
            }
        }
    }
}
