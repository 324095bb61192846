//! Where the keys and revisions are in etcd's messages.

use etcd_client::proto::{
    PbDeleteRequest, PbDeleteResponse, PbKeyValue, PbPutRequest, PbPutResponse, PbRangeRequest, PbRangeResponse,
    PbRangeStreamResponse, PbTargetUnion, PbTxnOpRequest, PbTxnOpResponse, PbTxnRequest, PbTxnResponse,
    PbWatchResponse,
};

use super::grpc::Status;

pub enum Access<'a> {
    Range { key: &'a mut Vec<u8>, end: &'a mut Vec<u8> },
    Put { key: &'a mut Vec<u8>, lease: &'a mut i64 },
}

pub enum Revision<'a> {
    ReadAt(&'a mut i64),
    Compared(&'a mut i64),
}

/// Always encode it again to pass it on: etcd may read odd bytes, such as a repeated field, in
/// another way than was checked.
pub trait KeyRequest: prost::Message + Default {
    fn each_access(&mut self, visit: &mut impl FnMut(Access) -> Result<(), Status>) -> Result<(), Status>;

    fn each_revision(&mut self, _: &mut impl FnMut(Revision)) {}

    fn each_lease(&mut self, mut visit: impl FnMut(&mut i64)) {
        let _ = self.each_access(&mut |access| {
            match access {
                Access::Put { lease, .. } if *lease != 0 => visit(lease),
                _ => {}
            }
            Ok(())
        });
    }
}

impl KeyRequest for PbRangeRequest {
    fn each_revision(&mut self, visit: &mut impl FnMut(Revision)) {
        visit(Revision::ReadAt(&mut self.revision));
        let Self { min_mod_revision, max_mod_revision, min_create_revision, max_create_revision, .. } = self;
        for bound in [min_mod_revision, max_mod_revision, min_create_revision, max_create_revision] {
            visit(Revision::Compared(bound));
        }
    }

    fn each_access(&mut self, visit: &mut impl FnMut(Access) -> Result<(), Status>) -> Result<(), Status> {
        visit(Access::Range { key: &mut self.key, end: &mut self.range_end })
    }
}

impl KeyRequest for PbPutRequest {
    fn each_access(&mut self, visit: &mut impl FnMut(Access) -> Result<(), Status>) -> Result<(), Status> {
        visit(Access::Put { key: &mut self.key, lease: &mut self.lease })
    }
}

impl KeyRequest for PbDeleteRequest {
    fn each_access(&mut self, visit: &mut impl FnMut(Access) -> Result<(), Status>) -> Result<(), Status> {
        visit(Access::Range { key: &mut self.key, end: &mut self.range_end })
    }
}

/// The decoder limits how deep transactions nest.
impl KeyRequest for PbTxnRequest {
    fn each_revision(&mut self, visit: &mut impl FnMut(Revision)) {
        for target in self.compare.iter_mut().filter_map(|compare| compare.target_union.as_mut()) {
            if let PbTargetUnion::CreateRevision(revision) | PbTargetUnion::ModRevision(revision) = target {
                visit(Revision::Compared(revision));
            }
        }
        for operation in self.success.iter_mut().chain(&mut self.failure) {
            match &mut operation.request {
                Some(PbTxnOpRequest::RequestRange(range)) => range.each_revision(visit),
                Some(PbTxnOpRequest::RequestTxn(txn)) => txn.each_revision(visit),
                _ => {}
            }
        }
    }

    fn each_access(&mut self, visit: &mut impl FnMut(Access) -> Result<(), Status>) -> Result<(), Status> {
        for compare in &mut self.compare {
            visit(Access::Range { key: &mut compare.key, end: &mut compare.range_end })?;
        }
        let operations = self.success.iter_mut().chain(&mut self.failure);
        operations.filter_map(|operation| operation.request.as_mut()).try_for_each(|request| match request {
            PbTxnOpRequest::RequestRange(range) => range.each_access(visit),
            PbTxnOpRequest::RequestPut(put) => put.each_access(visit),
            PbTxnOpRequest::RequestDeleteRange(delete) => delete.each_access(visit),
            PbTxnOpRequest::RequestTxn(txn) => txn.each_access(visit),
        })
    }
}

pub trait KeyResponse: prost::Message + Default + 'static {
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status>;

    /// Those outside its pairs.
    fn each_revision(&mut self, visit: &impl Fn(&mut i64));
}

impl KeyResponse for PbRangeStreamResponse {
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.range_response.iter_mut().try_for_each(|part| part.each_pair(visit))
    }

    fn each_revision(&mut self, visit: &impl Fn(&mut i64)) {
        self.range_response.iter_mut().for_each(|part| part.each_revision(visit));
    }
}

impl KeyResponse for PbRangeResponse {
    fn each_revision(&mut self, visit: &impl Fn(&mut i64)) {
        self.header.iter_mut().for_each(|header| visit(&mut header.revision));
    }

    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.kvs.iter_mut().try_for_each(visit)
    }
}

impl KeyResponse for PbPutResponse {
    fn each_revision(&mut self, visit: &impl Fn(&mut i64)) {
        self.header.iter_mut().for_each(|header| visit(&mut header.revision));
    }

    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.prev_kv.iter_mut().try_for_each(visit)
    }
}

impl KeyResponse for PbDeleteResponse {
    fn each_revision(&mut self, visit: &impl Fn(&mut i64)) {
        self.header.iter_mut().for_each(|header| visit(&mut header.revision));
    }

    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.prev_kvs.iter_mut().try_for_each(visit)
    }
}

impl KeyResponse for PbTxnResponse {
    fn each_revision(&mut self, visit: &impl Fn(&mut i64)) {
        self.header.iter_mut().for_each(|header| visit(&mut header.revision));
        for response in self.responses.iter_mut().filter_map(|operation| operation.response.as_mut()) {
            match response {
                PbTxnOpResponse::ResponseRange(range) => range.each_revision(visit),
                PbTxnOpResponse::ResponsePut(put) => put.each_revision(visit),
                PbTxnOpResponse::ResponseDeleteRange(delete) => delete.each_revision(visit),
                PbTxnOpResponse::ResponseTxn(txn) => txn.each_revision(visit),
            }
        }
    }

    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        let mut responses = self.responses.iter_mut().filter_map(|operation| operation.response.as_mut());
        responses.try_for_each(|response| match response {
            PbTxnOpResponse::ResponseRange(range) => range.each_pair(visit),
            PbTxnOpResponse::ResponsePut(put) => put.each_pair(visit),
            PbTxnOpResponse::ResponseDeleteRange(delete) => delete.each_pair(visit),
            PbTxnOpResponse::ResponseTxn(txn) => txn.each_pair(visit),
        })
    }
}

impl KeyResponse for PbWatchResponse {
    fn each_revision(&mut self, visit: &impl Fn(&mut i64)) {
        self.header.iter_mut().for_each(|header| visit(&mut header.revision));
        visit(&mut self.compact_revision);
    }

    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.events.iter_mut().flat_map(|event| event.kv.iter_mut().chain(&mut event.prev_kv)).try_for_each(visit)
    }
}
