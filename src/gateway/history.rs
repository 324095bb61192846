//! Showing a client other revisions than the store's own: shifted after a move, and compacted where the store is not.

use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use etcd_client::{
    WatchFilterType,
    proto::{PbResponseHeader, PbWatchRequest, PbWatchRequestUnion, PbWatchResponse},
};

use super::{
    grpc::Status,
    messages::{KeyRequest, KeyResponse, Revision},
};
use crate::{protocol::Revisions, sync::lock};

pub fn compacted() -> Status {
    Status::out_of_range("etcdserver: mvcc: required revision has been compacted")
}

/// Zero stays, since it means "none" or "now". No key has the revision 1, so nothing matches one from before a move.
fn lower(revision: &mut i64, shift: i64) {
    if *revision > 0 {
        *revision = (*revision - shift).max(1);
    }
}

fn raise(revision: &mut i64, shift: i64) {
    if *revision > 0 {
        *revision += shift;
    }
}

pub fn reads_the_past(request: &mut impl KeyRequest) -> bool {
    let mut found = false;
    request.each_revision(&mut |revision| found |= matches!(revision, Revision::ReadAt(at) if *at > 0));
    found
}

pub fn to_store(request: &mut impl KeyRequest, Revisions { shift, floor }: Revisions) -> Result<(), Status> {
    let mut is_too_old = false;
    request.each_revision(&mut |revision| match revision {
        Revision::ReadAt(at) => {
            is_too_old |= (1..floor).contains(at);
            lower(at, shift);
        }
        Revision::Compared(with) => lower(with, shift),
    });
    if is_too_old { Err(compacted()) } else { Ok(()) }
}

pub fn to_client(answer: &mut impl KeyResponse, shift: i64) -> Result<(), Status> {
    answer.each_revision(&|revision| raise(revision, shift));
    answer.each_pair(&|pair| {
        raise(&mut pair.create_revision, shift);
        raise(&mut pair.mod_revision, shift);
        Ok(())
    })
}

/// The watches that one stream has asked for and not yet been given, each with the floor that it is below.
///
/// etcd creates a watch that is too old, and then cancels it. So such a watch is made one that sees nothing, and its
/// cancellation is added here. etcd answers requests to create in their order.
#[derive(Default)]
pub struct Creations {
    asked: Mutex<VecDeque<Option<i64>>>,
    /// The store's revision of a floor at which a watch has begun. etcd cannot say what came before its changes.
    edge: AtomicI64,
}

impl Creations {
    pub fn to_store(&self, request: &mut PbWatchRequest, Revisions { shift, floor }: Revisions) {
        let Some(PbWatchRequestUnion::CreateRequest(create)) = &mut request.request_union else { return };
        let is_too_old = (1..floor).contains(&create.start_revision);
        if create.start_revision == floor {
            self.edge.fetch_max(floor - shift, Relaxed);
        }
        lower(&mut create.start_revision, shift);
        if is_too_old {
            (create.start_revision, create.progress_notify) = (0, false);
            create.filters = vec![WatchFilterType::NoPut as i32, WatchFilterType::NoDelete as i32];
            // kine has no filters.
            create.range_end.clear();
        }
        lock(&self.asked).push_back(is_too_old.then_some(floor));
    }

    /// Returns what must follow this answer.
    pub fn amend(&self, answer: &mut PbWatchResponse) -> Option<PbWatchResponse> {
        for event in &mut answer.events {
            event
                .prev_kv
                .take_if(|_| event.kv.as_ref().is_some_and(|pair| pair.mod_revision == self.edge.load(Relaxed)));
        }
        let floor = answer.created.then(|| lock(&self.asked).pop_front())??.filter(|_| !answer.canceled)?;
        Some(PbWatchResponse {
            header: answer.header.map(|header| PbResponseHeader { revision: 0, ..header }),
            watch_id: answer.watch_id,
            canceled: true,
            compact_revision: floor,
            ..PbWatchResponse::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use etcd_client::proto::{PbCompare, PbKeyValue, PbRangeRequest, PbRangeResponse, PbTargetUnion, PbTxnRequest};

    use super::*;

    const MOVED: Revisions = Revisions { shift: 100, floor: 110 };

    #[test]
    fn a_read_below_the_floor_is_compacted_and_any_other_is_shifted() {
        let read_at = |revision| {
            let mut read = PbRangeRequest { revision, ..Default::default() };
            to_store(&mut read, MOVED).ok().map(|()| read.revision)
        };
        assert_eq!([0, 1, 109, 110, 150].map(read_at), [Some(0), None, None, Some(10), Some(50)]);
    }

    #[test]
    fn a_revision_from_before_the_move_never_compares_as_absent() {
        let compared = |revision| {
            let compare = PbCompare { target_union: Some(PbTargetUnion::ModRevision(revision)), ..Default::default() };
            let mut txn = PbTxnRequest { compare: vec![compare], ..Default::default() };
            to_store(&mut txn, MOVED).unwrap();
            txn.compare.remove(0).target_union.unwrap()
        };
        assert_eq!([0, 7, 100, 105].map(compared), [0, 1, 1, 5].map(PbTargetUnion::ModRevision));
    }

    #[test]
    fn every_revision_of_an_answer_is_shifted() {
        let answer = |shift: i64| PbRangeResponse {
            header: Some(PbResponseHeader { revision: 9 + shift, ..Default::default() }),
            kvs: vec![PbKeyValue { create_revision: 2 + shift, mod_revision: 3 + shift, ..Default::default() }],
            ..Default::default()
        };
        let mut found = answer(0);
        to_client(&mut found, 100).unwrap();
        assert_eq!(found, answer(100));
    }
}
