//! Answering each kind of request, so that none notices the switch.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use etcd_client::proto::{PbStatusRequest, PbStatusResponse, PbTxnOpRequest, PbTxnRequest};
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Incoming},
    http::request::Parts,
};

use super::{Bridge, budget};
use crate::{
    gateway::{
        body::Body,
        grpc::{self, Code, Status, method},
        reader::{self, Reader},
        store::Connection,
    },
    protocol::Alarm,
};

fn only_reads(txn: &PbTxnRequest) -> bool {
    txn.success.iter().chain(&txn.failure).all(|operation| match &operation.request {
        Some(PbTxnOpRequest::RequestRange(_)) | None => true,
        Some(PbTxnOpRequest::RequestTxn(inner)) => only_reads(inner),
        Some(_) => false,
    })
}

async fn is_fenced(member: &mut Connection) -> Result<bool, Status> {
    let request = grpc::request(method::STATUS, HeaderMap::new(), Body::of(grpc::frame(&PbStatusRequest {})));
    let status = Reader::of_response(member.send(request).await?, budget()).only().await?;
    Ok(status.decode::<PbStatusResponse>()?.errors.iter().flat_map(|text| Alarm::parse(text)).any(|a| a.is_fence()))
}

/// A fenced store still serves reads. But a member has applied all that was committed before a read that it answers, so
/// if it knows of no fence afterwards, the target had taken no write when the read began.
async fn read(member: &mut Connection, request: Request<Body>) -> Option<Result<Response<Body>, Status>> {
    let response = member.send(request).await.ok()?;
    (!is_fenced(member).await.ok()?).then_some(Ok(response))
}

/// A write is ordered against the fence by the source itself. One that it refuses for that has had no effect.
async fn write(member: &mut Connection, request: Request<Body>) -> Option<Result<Response<Body>, Status>> {
    let answer = async { Reader::of_response(member.send(request).await?, budget()).only().await };
    match answer.await {
        Err(status) if status.code() == Code::DataLoss => None,
        outcome => Some(outcome.map(|message| grpc::reply(message.untouched()))),
    }
}

impl Bridge {
    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let is_call = grpc::is_call(&request);
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        self.is_used.fetch_or(path == method::TXN, Relaxed);
        match path {
            _ if self.has_switched() || !is_call => self.pass(head, Body::Relayed(body)).await,
            method::RANGE
            | method::TXN
            | method::PUT
            | method::DELETE
            | method::COMPACT
            | method::GRANT
            | method::REVOKE => {
                let message = reader::request(body, &budget()).await?;
                let reads = path == method::RANGE || (path == method::TXN && only_reads(&message.decode()?));
                self.call(head, message.untouched(), reads).await
            }
            // An API server then reads page by page, as from any etcd before 3.7.
            method::RANGE_STREAM => {
                Err(Status::unimplemented("unknown method RangeStream for service etcdserverpb.KV"))
            }
            _ => Ok(self.stream(head, body)),
        }
    }

    /// As etcd's own client would, it waits for a connection until the caller gives up.
    async fn pass(&self, head: Parts, body: Body) -> Result<Response<Body>, Status> {
        loop {
            let store = self.store(self.has_switched());
            if store.connection().await.is_ok() {
                return store.send(Request::from_parts(head, body)).await;
            }
            tokio::time::sleep(super::RETRY).await;
        }
    }

    async fn call(&self, head: Parts, frame: Bytes, reads: bool) -> Result<Response<Body>, Status> {
        while !self.has_switched() {
            if let Ok(mut member) = self.store(false).connection().await {
                let request = Request::from_parts(head.clone(), Body::of(frame.clone()));
                let outcome = if reads { read(&mut member, request).await } else { write(&mut member, request).await };
                if let Some(outcome) = outcome {
                    return outcome;
                }
            }
            self.hold().await;
        }
        self.pass(head, Body::of(frame)).await
    }

    /// At the switch it ends between two messages. A watch then goes on from its last revision, which the target has too.
    fn stream(self: Arc<Self>, head: Parts, body: Incoming) -> Response<Body> {
        grpc::streamed(move |pipe| async move {
            let relay = async {
                let mut messages = Reader::of_response(self.pass(head, Body::Relayed(body)).await?, budget());
                while let Some(message) = messages.next().await? {
                    grpc::send(&pipe, message.untouched()).await;
                }
                Ok(())
            };
            tokio::select! {
                ended = relay => ended,
                () = self.until_switched() => Err(Status::unavailable("the cluster has moved to another etcd")),
            }
        })
    }
}
