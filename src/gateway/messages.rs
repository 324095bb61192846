//! Where the keys are in etcd's messages.

use etcd_client::proto::{
    PbDeleteRequest, PbDeleteResponse, PbKeyValue, PbPutRequest, PbPutResponse, PbRangeRequest, PbRangeResponse,
    PbTxnOpRequest, PbTxnOpResponse, PbTxnRequest, PbTxnResponse, PbWatchResponse,
};

use super::grpc::Status;

pub enum Access<'a> {
    Range { key: &'a mut Vec<u8>, end: &'a mut Vec<u8> },
    Put { key: &'a mut Vec<u8>, lease: &'a mut i64 },
}

/// Always encode it again to pass it on: etcd may read odd bytes, such as a repeated field, in
/// another way than was checked.
pub trait KeyRequest: prost::Message + Default {
    fn each_access(&mut self, visit: &mut impl FnMut(Access) -> Result<(), Status>) -> Result<(), Status>;
}

impl KeyRequest for PbRangeRequest {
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

pub trait KeyResponse: prost::Message + Default {
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status>;
}

impl KeyResponse for PbRangeResponse {
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.kvs.iter_mut().try_for_each(visit)
    }
}

impl KeyResponse for PbPutResponse {
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.prev_kv.iter_mut().try_for_each(visit)
    }
}

impl KeyResponse for PbDeleteResponse {
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.prev_kvs.iter_mut().try_for_each(visit)
    }
}

impl KeyResponse for PbTxnResponse {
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
    fn each_pair(&mut self, visit: &impl Fn(&mut PbKeyValue) -> Result<(), Status>) -> Result<(), Status> {
        self.events.iter_mut().flat_map(|event| event.kv.iter_mut().chain(&mut event.prev_kv)).try_for_each(visit)
    }
}
