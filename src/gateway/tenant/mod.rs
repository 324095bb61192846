//! A tenant's requests. Only the methods named here are served, and only what was decoded and
//! confined goes on to etcd.

mod calls;
mod compaction;
mod leases;
mod limits;
mod streams;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use etcd_client::proto::PbKeyValue;
use hyper::{Request, Response, StatusCode, body::Incoming};

use self::{
    calls::{Call, Method},
    leases::Leases,
    limits::Limits,
};
use super::{
    body::{Body, text},
    grpc::{self, Status, method},
    keys::Prefix,
    messages::KeyResponse,
    reader,
    reload::InForce,
    store::Store,
};
use crate::protocol::Tenant;

const METADATA: &[&str] = &["hasleader"];

/// What all of a tenant's connections have in common.
pub struct Share {
    pub limits: Limits,
    prefix: Prefix,
    leases: Leases,
    is_full: AtomicBool,
    /// A connection of its own to this machine's etcd.
    store: Store,
}

impl Share {
    pub fn new(tenant: &Tenant, store: Store) -> Result<Self, &'static str> {
        Ok(Self {
            limits: Limits::new(tenant.requests_per_second),
            prefix: Prefix::new(&tenant.prefix).ok_or("its prefix does not end in a slash")?,
            leases: Leases::new(tenant.number).ok_or("its number is not from 1 to 32767")?,
            is_full: false.into(),
            store,
        })
    }

    pub fn carries_over_to(&self, tenant: &Tenant) -> bool {
        self.prefix.as_str() == tenant.prefix && self.leases.number == tenant.number
    }

    /// `prefixes` has one on each line.
    pub fn mark_full_among(&self, prefixes: &str) {
        self.is_full.store(prefixes.lines().any(|prefix| prefix == self.prefix.as_str()), Relaxed);
    }

    fn check_room(&self) -> Result<(), Status> {
        let reason =
            "etcdserver: mvcc: database space exceeded: this tenant of a shared store may only read and delete";
        if self.is_full.load(Relaxed) { Err(Status::resource_exhausted(reason)) } else { Ok(()) }
    }

    fn remove_prefixes(&self, response: &mut impl KeyResponse) -> Result<(), Status> {
        response.each_pair(&|pair: &mut PbKeyValue| {
            let own = self.prefix.remove(&mut pair.key);
            own.then_some(()).ok_or_else(|| Status::internal("the store answered with another's key"))
        })
    }
}

pub async fn answer(share: Arc<Share>, in_force: InForce, request: Request<Incoming>) -> Response<Body> {
    if !grpc::is_call(&request) {
        return text(StatusCode::FORBIDDEN, "a tenant of a shared store may use only gRPC");
    }
    let method = match request.uri().path() {
        method::RANGE => Method::Range,
        method::PUT => Method::Put,
        method::DELETE => Method::Delete,
        method::TXN => Method::Txn,
        method::COMPACT => Method::Compact,
        method::GRANT => Method::Grant,
        method::REVOKE => Method::Revoke,
        method::TIME_TO_LIVE => Method::TimeToLive,
        method::LEASES => Method::Leases,
        method::STATUS => Method::Status,
        method::WATCH => return grpc::streamed(|pipe| streams::watch(share, request, pipe)),
        method::KEEP_ALIVE => return grpc::streamed(|pipe| streams::keep_alive(share, request, pipe)),
        method::RANGE_STREAM => {
            return grpc::streamed(|pipe| async move {
                let sent = async { admit(&share, Method::Range, request).await?.range_stream(&pipe).await }.await;
                sent.map_err(|status| grpc::without(&status, share.prefix.as_str()))
            });
        }
        _ => return grpc::refusal(denied("call this method")),
    };
    let answer = call(&share, &in_force, method, request).await;
    answer.unwrap_or_else(|status| grpc::refusal(grpc::without(&status, share.prefix.as_str())))
}

fn denied(action: &str) -> Status {
    let reason = format!("etcdserver: permission denied: a tenant of a shared store may not {action}");
    Status::permission_denied(reason)
}

async fn admit(share: &Arc<Share>, method: Method, request: Request<Incoming>) -> Result<Call, Status> {
    let arrival = share.limits.admit_arrival()?;
    let metadata = grpc::metadata(request.headers(), METADATA);
    let message = reader::request(request.into_body(), &share.limits.requests).await?;
    drop(arrival);
    let place = share.limits.admit_call(message.size(), method.is_check(&message)).await?;
    Ok(Call { share: share.clone(), metadata, message, _place: place })
}

async fn call(
    share: &Arc<Share>,
    in_force: &InForce,
    method: Method,
    request: Request<Incoming>,
) -> Result<Response<Body>, Status> {
    let call = admit(share, method, request).await?;
    // Reads and streams end with their connection.
    if !method.writes() {
        return call.answer(method).await.map(grpc::reply);
    }
    let (pass, share) = (in_force.pass(), share.clone());
    if !pass.rules().serves(&share) {
        return Err(Status::unavailable("this tenant has left the store"));
    }
    pass.see_through(move |_, new| new.serves(&share), call.answer(method)).await.map(grpc::reply)
}
