//! A tenant's watch and keep-alive streams. Each has one of its own to etcd, which is read only as
//! fast as the tenant reads.

use std::{
    future::{pending, ready},
    sync::Arc,
};

use etcd_client::proto::{
    PbLeaseKeepAliveRequest, PbLeaseKeepAliveResponse, PbWatchRequest, PbWatchRequestUnion, PbWatchResponse,
};
use hyper::{Request, body::Incoming};
use tokio::sync::{Mutex, Semaphore, mpsc};

use super::{METADATA, Share, compaction};
use crate::{
    gateway::{
        body::{Body, Pipe, holding},
        grpc::{self, Status, method},
        history::Creations,
        reader::Reader,
    },
    protocol::Revisions,
};

/// etcd keeps a watch's keys for as long as it lasts.
const REQUEST_BYTES: usize = 8 << 10;
/// What may wait to be written. A larger answer waits alone.
const UNSENT_BYTES: usize = 256 << 10;

pub async fn watch(share: Arc<Share>, request: Request<Incoming>, pipe: Pipe) -> Result<(), Status> {
    let ((keep, mut places), creations) = (mpsc::unbounded_channel(), Creations::default());
    let (share, keep, creations) = (&*share, &keep, &creations);
    let confine = |mut request: PbWatchRequest| async move {
        let mut revisions = Revisions::default();
        if let Some(PbWatchRequestUnion::CreateRequest(create)) = &mut request.request_union {
            let _ = keep.send(share.limits.admit_watch()?);
            // As etcd reads it.
            if create.key.is_empty() {
                create.key.push(0);
            }
            share.prefix.add_to_range(&mut create.key, &mut create.range_end);
            if create.start_revision > 0 {
                revisions = compaction::revisions(share).await?;
            }
        }
        creations.to_store(&mut request, revisions);
        Ok(request)
    };
    let restore = |answer: &mut PbWatchResponse| {
        // etcd forgets a compacted watch only when it is cancelled, and then says so again.
        if answer.canceled && answer.compact_revision == 0 {
            drop(places.try_recv());
        }
        answer.cancel_reason = answer.cancel_reason.replace(share.prefix.as_str(), "");
        share.remove_prefixes(answer).map(|()| creations.amend(answer))
    };
    converse(share, method::WATCH, request, pipe, confine, restore).await
}

pub async fn keep_alive(share: Arc<Share>, request: Request<Incoming>, pipe: Pipe) -> Result<(), Status> {
    // etcd answers each, in order.
    let (remember, mut asked) = mpsc::unbounded_channel();
    let confine = |request: PbLeaseKeepAliveRequest| {
        let _ = remember.send(request.id);
        ready(Ok(PbLeaseKeepAliveRequest { id: share.leases.confined(request.id) }))
    };
    let restore = |answer: &mut PbLeaseKeepAliveResponse| {
        answer.id = asked.try_recv().unwrap_or(answer.id);
        Ok(None)
    };
    converse(&share, method::KEEP_ALIVE, request, pipe, confine, restore).await
}

/// `restore` can return a message that is to follow the one that it is given.
async fn converse<
    Q: prost::Message + Default,
    A: prost::Message + Default + 'static,
    F: Future<Output = Result<Q, Status>>,
>(
    share: &Share,
    method: &'static str,
    request: Request<Incoming>,
    to_client: Pipe,
    mut confine: impl FnMut(Q) -> F,
    mut restore: impl FnMut(&mut A) -> Result<Option<A>, Status>,
) -> Result<(), Status> {
    let _place = share.limits.admit_stream()?;
    share.limits.pace().await;
    let metadata = grpc::metadata(request.headers(), METADATA);
    let mut requests = Reader::of_request(request.into_body(), share.limits.requests.with_largest(REQUEST_BYTES));
    let (to_store, body) = Body::pipe();
    let delivering = Mutex::new(());
    let asking = async {
        while let Some(request) = requests.next().await? {
            share.limits.pace().await;
            // etcd would queue the requests of a client that reads nothing, without limit.
            drop(delivering.lock().await);
            grpc::send(&to_store, grpc::frame(&confine(request.decode()?).await?)).await;
        }
        drop(to_store);
        pending().await
    };
    let answering = async {
        let response = share.store.send(grpc::request(method, metadata, body)).await?;
        let mut answers = Reader::of_response(response, share.limits.answers.clone());
        let unsent = Arc::new(Semaphore::new(UNSENT_BYTES));
        while let Some(answer) = answers.next().await? {
            let mut sequel = None;
            let frame = answer.edited(|answer| restore(answer).map(|next| sequel = next)).await?;
            let _delivering = delivering.lock().await;
            if let Ok(room) = unsent.clone().acquire_many_owned(frame.len().min(UNSENT_BYTES) as u32).await {
                grpc::send(&to_client, holding(frame, room)).await;
            }
            if let Some(sequel) = sequel {
                grpc::send(&to_client, grpc::frame(&sequel)).await;
            }
        }
        Ok(())
    };
    let ended: Result<(), Status> = tokio::select! {
        ended = asking => ended,
        ended = answering => ended,
    };
    ended.map_err(|status| grpc::without(&status, share.prefix.as_str()))
}
