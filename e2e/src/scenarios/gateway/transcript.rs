//! Answers as text, with revisions and lease IDs numbered as they first appear, so that two stores'
//! can be compared.

use etcd_client::{
    Error,
    proto::{PbDeleteResponse, PbEvent, PbKeyValue, PbPutResponse, PbRangeResponse, PbTxnOpResponse, PbTxnResponse},
};

#[derive(Default)]
pub struct Transcript {
    pub lines: Vec<String>,
    pub revisions: Vec<i64>,
    pub leases: Vec<i64>,
}

pub fn number(seen: &mut Vec<i64>, value: i64) -> usize {
    match seen.iter().position(|seen| *seen == value) {
        Some(index) => index + 1,
        None if value == 0 => 0,
        None => {
            seen.push(value);
            seen.len()
        }
    }
}

pub fn failure(error: Error) -> String {
    match error {
        Error::GRpcStatus(status) => format!("{:?}: {}", status.code(), status.message()),
        other => other.to_string(),
    }
}

impl Transcript {
    fn pairs<'a>(&mut self, pairs: impl IntoIterator<Item = &'a PbKeyValue>) -> String {
        let describe = |pair: &PbKeyValue| {
            format!(
                "[{}={} version {} created {} changed {} lease {}]",
                pair.key.escape_ascii(),
                pair.value.escape_ascii(),
                pair.version,
                number(&mut self.revisions, pair.create_revision),
                number(&mut self.revisions, pair.mod_revision),
                number(&mut self.leases, pair.lease),
            )
        };
        pairs.into_iter().map(describe).collect()
    }

    pub fn range(&mut self, answer: &PbRangeResponse) -> String {
        format!("range of {}, more {}: {}", answer.count, answer.more, self.pairs(&answer.kvs))
    }

    pub fn put(&mut self, answer: &PbPutResponse) -> String {
        let revision = number(&mut self.revisions, answer.header.map_or(0, |header| header.revision));
        format!("put at {revision} over {}", self.pairs(&answer.prev_kv))
    }

    pub fn delete(&mut self, answer: &PbDeleteResponse) -> String {
        format!("deleted {}: {}", answer.deleted, self.pairs(&answer.prev_kvs))
    }

    pub fn txn(&mut self, answer: &PbTxnResponse) -> String {
        let responses = answer.responses.iter().filter_map(|operation| operation.response.as_ref());
        let describe = |response: &PbTxnOpResponse| match response {
            PbTxnOpResponse::ResponseRange(range) => self.range(range),
            PbTxnOpResponse::ResponsePut(put) => self.put(put),
            PbTxnOpResponse::ResponseDeleteRange(delete) => self.delete(delete),
            PbTxnOpResponse::ResponseTxn(txn) => self.txn(txn),
        };
        format!("txn {} ({})", answer.succeeded, responses.map(describe).collect::<Vec<_>>().join("; "))
    }

    pub fn event(&mut self, event: &PbEvent) -> String {
        format!("event {}: {} over {}", event.r#type, self.pairs(&event.kv), self.pairs(&event.prev_kv))
    }
}
