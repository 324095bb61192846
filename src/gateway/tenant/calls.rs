//! A tenant's calls of one request and one answer.

use std::sync::Arc;

use etcd_client::proto::{
    PbCompactionRequest, PbCompactionResponse, PbDeleteRequest, PbDeleteResponse, PbLeaseGrantRequest,
    PbLeaseLeasesRequest, PbLeaseLeasesResponse, PbLeaseRevokeRequest, PbLeaseTimeToLiveRequest,
    PbLeaseTimeToLiveResponse, PbPutRequest, PbPutResponse, PbRangeRequest, PbRangeResponse, PbRangeStreamResponse,
    PbResponseHeader, PbStatusRequest, PbStatusResponse, PbTxnOpRequest, PbTxnRequest, PbTxnResponse,
};
use hyper::{HeaderMap, body::Bytes};
use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;

use super::{Share, compaction, denied, limits::REQUEST_BYTES};
use crate::{
    gateway::{
        body::Pipe,
        grpc::{self, Code, Status, method},
        history,
        messages::{Access, KeyRequest, KeyResponse},
        reader::{Message, Reader, SMALL_BYTES},
    },
    protocol::COMPACTION_KEY,
};

/// The most keys that an API server asks for at once.
const LARGEST_PAGE: i64 = 10_000;
const GRANT_ATTEMPTS: usize = 8;
/// Bounds the grants that one request can cause. An API server's has one lease.
const MAX_REVIVALS: usize = 4;

#[derive(Clone, Copy)]
pub enum Method {
    Range,
    Put,
    Delete,
    Txn,
    Compact,
    Grant,
    Revoke,
    TimeToLive,
    Leases,
    Status,
}

impl Method {
    pub fn writes(self) -> bool {
        matches!(self, Self::Put | Self::Delete | Self::Txn | Self::Compact | Self::Grant | Self::Revoke)
    }

    /// Whether this is how an API server asks if its store is well.
    pub fn is_check(self, message: &Message) -> bool {
        let of_health = |read: PbRangeRequest| read.range_end.is_empty() && read.key.ends_with(b"/health");
        message.size() <= SMALL_BYTES
            && match self {
                Self::Range => message.decode().is_ok_and(of_health),
                other => matches!(other, Self::Status),
            }
    }
}

pub struct Call {
    pub share: Arc<Share>,
    pub metadata: HeaderMap,
    pub message: Message,
    pub _place: OwnedSemaphorePermit,
}

/// A request as etcd is to see it, and some of the leases that it uses.
struct Confined {
    frame: Bytes,
    leases: Vec<i64>,
}

impl Call {
    pub async fn answer(self, method: Method) -> Result<Bytes, Status> {
        match method {
            Method::Range => self.range().await,
            Method::Put => {
                let request = self.confine(self.message.decode::<PbPutRequest>()?)?;
                self.write::<PbPutResponse>(method::PUT, request).await
            }
            Method::Delete => {
                let request = self.confine(self.message.decode::<PbDeleteRequest>()?)?;
                self.write::<PbDeleteResponse>(method::DELETE, request).await
            }
            Method::Txn => self.txn().await,
            Method::Compact => {
                let revision = self.message.decode::<PbCompactionRequest>()?.revision;
                Ok(grpc::frame(&PbCompactionResponse {
                    header: Some(compaction::compact(&self.share, revision).await?),
                }))
            }
            Method::Grant => self.grant().await,
            Method::Revoke => self.revoke().await,
            Method::TimeToLive => self.time_to_live().await,
            Method::Leases => self.leases().await,
            Method::Status => self.status().await,
        }
    }

    async fn send(&self, method: &'static str, frame: Bytes) -> Result<Message, Status> {
        self.share.store.call(method, self.metadata.clone(), frame, &self.share.limits.answers).await
    }

    async fn header(&self) -> Result<PbResponseHeader, Status> {
        let read = PbRangeRequest { key: self.share.prefix.as_str().into(), serializable: true, ..Default::default() };
        let answer: PbRangeResponse = self.send(method::RANGE, grpc::frame(&read)).await?.decode()?;
        Ok(answer.header.unwrap_or_default())
    }

    fn confine(&self, mut request: impl KeyRequest) -> Result<Confined, Status> {
        let (share, mut leases) = (&self.share, Vec::new());
        request.each_access(&mut |access| {
            match access {
                Access::Range { key, .. } | Access::Put { key, .. } if key.is_empty() => {
                    return Err(Status::invalid_argument("etcdserver: key is not provided"));
                }
                Access::Range { key, end } => share.prefix.add_to_range(key, end),
                Access::Put { key, lease } => {
                    share.check_room()?;
                    share.prefix.add(key);
                    *lease = share.leases.confined(*lease);
                    if share.leases.owns(*lease) && leases.len() < MAX_REVIVALS && !leases.contains(lease) {
                        leases.push(*lease);
                    }
                }
            }
            Ok(())
        })?;
        // Prefixes can make it many times larger.
        if request.encoded_len() > REQUEST_BYTES {
            return Err(Status::invalid_argument("etcdserver: request is too large"));
        }
        Ok(Confined { frame: grpc::frame(&request), leases })
    }

    async fn check_history(&self, request: &mut impl KeyRequest) -> Result<(), Status> {
        match history::reads_the_past(request) {
            true => history::to_store(request, compaction::revisions(&self.share).await?),
            false => Ok(()),
        }
    }

    /// Holds a place for as long as the read lasts.
    async fn reading(&self) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Status> {
        let mut request: PbRangeRequest = self.message.decode()?;
        self.check_history(&mut request).await?;
        let place = self.share.limits.admit_reading(is_unpaged(&request)).await?;
        Ok((self.confine(request)?.frame, place))
    }

    async fn range(&self) -> Result<Bytes, Status> {
        let (frame, _place) = self.reading().await?;
        let answer = self.send(method::RANGE, frame).await?;
        answer.edited(|answer: &mut PbRangeResponse| self.share.remove_prefixes(answer)).await
    }

    /// etcd has it from 3.7, and says so itself before that.
    pub async fn range_stream(&self, pipe: &Pipe) -> Result<(), Status> {
        let (frame, _place) = self.reading().await?;
        let response = self.share.store.ask(method::RANGE_STREAM, self.metadata.clone(), frame).await?;
        let mut parts = Reader::of_response(response, self.share.limits.answers.clone());
        while let Some(part) = parts.next().await? {
            let part = part.edited(|part: &mut PbRangeStreamResponse| self.share.remove_prefixes(part)).await?;
            grpc::send(pipe, part).await;
        }
        Ok(())
    }

    async fn txn(&self) -> Result<Bytes, Status> {
        let mut request: PbTxnRequest = self.message.decode()?;
        let is_compactors = matches!(&request.compare[..], [only] if only.key == COMPACTION_KEY.as_bytes());
        self.check_history(&mut request).await?;
        let _place = self.share.limits.admit_reading(reads_unpaged(&request)).await?;
        let answer = self.send_write(method::TXN, self.confine(request)?).await?;
        let edit = |answer: &mut PbTxnResponse| {
            self.share.remove_prefixes(answer)?;
            is_compactors.then(|| compaction::spare_the_compactor(answer));
            Ok(())
        };
        answer.edited(edit).await
    }

    async fn send_write(&self, method: &'static str, request: Confined) -> Result<Message, Status> {
        let answer = self.send(method, request.frame.clone()).await;
        if answer.as_ref().is_err_and(|status| status.code() == Code::NotFound) && self.revive(&request.leases).await? {
            return self.send(method, request.frame).await;
        }
        answer
    }

    async fn write<A: KeyResponse>(&self, method: &'static str, request: Confined) -> Result<Bytes, Status> {
        self.send_write(method, request).await?.edited(|answer: &mut A| self.share.remove_prefixes(answer)).await
    }

    /// After a rebuild, an API server goes on using its lease. Returns whether any is back.
    async fn revive(&self, leases: &[i64]) -> Result<bool, Status> {
        let (cluster, mut revived) = (self.header().await?.cluster_id, false);
        for &id in leases {
            if let Some(ttl) = self.share.leases.lost_in_rebuild(id, cluster, Timestamp::now().as_second()) {
                match self.send(method::GRANT, grpc::frame(&PbLeaseGrantRequest { ttl, id })).await {
                    Err(status) if !is_taken(&status) => return Err(status),
                    _ => revived = true,
                }
            }
        }
        Ok(revived)
    }

    async fn grant(&self) -> Result<Bytes, Status> {
        let PbLeaseGrantRequest { ttl, id } = self.message.decode()?;
        self.share.check_room()?;
        if id != 0 {
            return Err(denied("choose a lease's ID"));
        }
        let (cluster, mut attempt) = (self.header().await?.cluster_id, 1);
        loop {
            let id = self.share.leases.new_id(ttl, cluster, Timestamp::now().as_second());
            match self.send(method::GRANT, grpc::frame(&PbLeaseGrantRequest { ttl, id })).await {
                Err(status) if is_taken(&status) && attempt < GRANT_ATTEMPTS => attempt += 1,
                answer => return answer.map(Message::untouched),
            }
        }
    }

    async fn revoke(&self) -> Result<Bytes, Status> {
        let id = self.share.leases.confined(self.message.decode::<PbLeaseRevokeRequest>()?.id);
        // An ID that etcd chose for one of the store's own clients can begin with the tenant's number.
        let look = grpc::frame(&PbLeaseTimeToLiveRequest { id, keys: true });
        let lease: PbLeaseTimeToLiveResponse = self.send(method::TIME_TO_LIVE, look).await?.decode()?;
        if !lease.keys.into_iter().all(|key| self.share.prefix.holds(&key)) {
            return Err(Status::not_found("etcdserver: requested lease not found"));
        }
        self.send(method::REVOKE, grpc::frame(&PbLeaseRevokeRequest { id })).await.map(Message::untouched)
    }

    async fn time_to_live(&self) -> Result<Bytes, Status> {
        let PbLeaseTimeToLiveRequest { id, keys } = self.message.decode()?;
        let request = PbLeaseTimeToLiveRequest { id: self.share.leases.confined(id), keys };
        self.send(method::TIME_TO_LIVE, grpc::frame(&request))
            .await?
            .edited(|answer: &mut PbLeaseTimeToLiveResponse| {
                answer.id = id;
                answer.keys.retain_mut(|key| self.share.prefix.remove(key));
                Ok(())
            })
            .await
    }

    async fn leases(&self) -> Result<Bytes, Status> {
        let answer = self.send(method::LEASES, grpc::frame(&PbLeaseLeasesRequest {})).await?;
        answer
            .edited(|answer: &mut PbLeaseLeasesResponse| {
                answer.leases.retain(|lease| self.share.leases.owns(lease.id));
                Ok(())
            })
            .await
    }

    /// An API server needs the version. Sizes and alarms tell of other tenants.
    async fn status(&self) -> Result<Bytes, Status> {
        let answer = self.send(method::STATUS, grpc::frame(&PbStatusRequest {})).await?;
        answer
            .edited(|answer: &mut PbStatusResponse| {
                let PbStatusResponse { header, version, leader, raft_term, .. } = std::mem::take(answer);
                // etcdctl divides by the size.
                *answer = PbStatusResponse { header, version, leader, raft_term, db_size: 1, ..Default::default() };
                Ok(())
            })
            .await
    }
}

fn is_unpaged(read: &PbRangeRequest) -> bool {
    !read.range_end.is_empty() && !read.count_only && !(1..=LARGEST_PAGE).contains(&read.limit)
}

fn reads_unpaged(txn: &PbTxnRequest) -> bool {
    txn.success.iter().chain(&txn.failure).any(|operation| match &operation.request {
        Some(PbTxnOpRequest::RequestRange(read)) => is_unpaged(read),
        Some(PbTxnOpRequest::RequestTxn(txn)) => reads_unpaged(txn),
        _ => false,
    })
}

fn is_taken(grant: &Status) -> bool {
    grant.code() == Code::FailedPrecondition && grant.message() == "etcdserver: lease already exists"
}
