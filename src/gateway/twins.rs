//! Leases for routed keys. A grant names no key, so it goes to the main store, and each lease is granted again in the
//! store where it is used. That twin ends when the first was due to, whether or not the first is renewed or revoked.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use etcd_client::proto::{
    PbLeaseGrantRequest, PbLeaseGrantResponse, PbLeaseTimeToLiveRequest, PbLeaseTimeToLiveResponse,
};
use hyper::HeaderMap;
use tokio::time::Instant;

use super::{
    grpc::{self, Status, method},
    reader::Budget,
    store::Store,
};
use crate::sync::lock;

/// An API server uses a lease for a minute.
const REMEMBERED: Duration = Duration::from_secs(120);

/// One store's twins by their first lease, each with when it is forgotten. Gateways do not share them.
#[derive(Default)]
pub struct Twins(Mutex<HashMap<i64, (i64, Instant)>>);

impl Twins {
    /// For when the store has lost them, as in a rebuild.
    pub fn forget(&self) {
        lock(&self.0).clear();
    }
}

pub async fn twin(id: i64, main: &Store, store: &Store, budget: &Budget) -> Result<i64, Status> {
    let now = Instant::now();
    if let Some((twin, _)) = lock(&store.leases.0).get(&id).filter(|(_, until)| now < *until) {
        return Ok(*twin);
    }
    let look = grpc::frame(&PbLeaseTimeToLiveRequest { id, keys: false });
    let first: PbLeaseTimeToLiveResponse =
        main.call(method::TIME_TO_LIVE, HeaderMap::new(), look, budget).await?.decode()?;
    if first.ttl < 0 {
        return Err(Status::not_found("etcdserver: requested lease not found"));
    }
    // etcd rounds what is left down.
    let grant = grpc::frame(&PbLeaseGrantRequest { ttl: first.ttl + 1, id: 0 });
    let twin: PbLeaseGrantResponse = store.call(method::GRANT, HeaderMap::new(), grant, budget).await?.decode()?;
    let mut known = lock(&store.leases.0);
    known.retain(|_, (_, until)| now < *until);
    known.insert(id, (twin.id, now + REMEMBERED.min(Duration::from_secs(first.ttl.unsigned_abs()))));
    Ok(twin.id)
}
