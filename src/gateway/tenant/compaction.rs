//! A tenant's own compaction revision. Below it the gateway answers as etcd would, and the store keeps all it has.
//!
//! A compaction must not move the revision on, so it cannot always be written down. API servers write it to
//! `compact_rev_key` themselves, just before they ask. Only any other is stored, under the bare prefix, which no
//! tenant can name.

use etcd_client::proto::{
    PbKeyValue, PbPutRequest, PbRangeRequest, PbResponseHeader, PbTxnOpRequest, PbTxnOpResponse, PbTxnRequest,
    PbTxnRequestOp, PbTxnResponse,
};
use hyper::HeaderMap;

use super::Share;
use crate::{
    gateway::{
        grpc::{self, Status, method},
        history::compacted,
    },
    protocol::{COMPACTION_KEY, Revisions},
};

/// The revision that API servers have announced, the one that was stored here, and the store's own.
async fn marks(share: &Share, serializable: bool) -> Result<([i64; 2], PbResponseHeader), Status> {
    let read = |key| {
        let read =
            PbRangeRequest { key: [share.prefix.as_str(), key].concat().into(), serializable, ..Default::default() };
        PbTxnRequestOp { request: Some(PbTxnOpRequest::RequestRange(read)) }
    };
    let both = grpc::frame(&PbTxnRequest { success: [COMPACTION_KEY, ""].map(read).into(), ..Default::default() });
    let answer: PbTxnResponse =
        share.store.call(method::TXN, HeaderMap::new(), both, &share.limits.answers).await?.decode()?;
    let mark = |index: usize| match answer.responses.get(index)?.response.as_ref()? {
        PbTxnOpResponse::ResponseRange(read) => {
            let pair = read.kvs.first()?;
            str::from_utf8(&pair.value).ok()?.parse().ok().filter(|revision| *revision <= pair.mod_revision)
        }
        _ => None,
    };
    Ok(([0, 1].map(|index| mark(index).unwrap_or(0)), answer.header.unwrap_or_default()))
}

pub async fn revisions(share: &Share) -> Result<Revisions, Status> {
    let ([announced, stored], _) = marks(share, true).await?;
    Ok(Revisions { shift: 0, floor: announced.max(stored) })
}

pub async fn compact(share: &Share, revision: i64) -> Result<PbResponseHeader, Status> {
    let ([announced, stored], header) = marks(share, false).await?;
    if revision > header.revision {
        return Err(Status::out_of_range("etcdserver: mvcc: required revision is a future revision"));
    }
    if revision < announced || (stored > 0 && revision <= stored) {
        return Err(compacted());
    }
    if revision > announced {
        let (key, value) = (share.prefix.as_str().into(), revision.to_string().into());
        let put = grpc::frame(&PbPutRequest { key, value, ..Default::default() });
        share.store.call(method::PUT, HeaderMap::new(), put, &share.limits.answers).await?;
    }
    Ok(header)
}

/// An API server panics if its compactor loses a turn and then finds no key, as in a store that was rebuilt.
pub fn spare_the_compactor(answer: &mut PbTxnResponse) {
    if let [only] = &mut answer.responses[..]
        && let Some(PbTxnOpResponse::ResponseRange(read)) = &mut only.response
        && !answer.succeeded
        && read.kvs.is_empty()
    {
        read.kvs.push(PbKeyValue { key: COMPACTION_KEY.into(), value: "0".into(), ..Default::default() });
    }
}
