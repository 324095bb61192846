//! What agents post for gateways in the store itself: the verdicts on moves, and the tenants that are full.

use std::{collections::BTreeMap, time::Duration};

use etcd_client::proto::{
    PbCompare, PbCompareTarget, PbPutRequest, PbRangeRequest, PbRangeResponse, PbTargetUnion, PbTxnOpRequest,
    PbTxnRequest, PbTxnRequestOp,
};
use hyper::HeaderMap;
use tokio::time::{Instant, timeout};

use super::{
    grpc::{self, method},
    reader::{Budget, Message},
    rules::Rules,
    store::Store,
};
use crate::{
    domain::MemberId,
    protocol::{FULL_TENANTS_KEY, Move, Verdict},
};

/// After that the mover is taken for dead.
const LONGEST_HOLD: Duration = Duration::from_millis(1500);
/// Longer than an election.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_BYTES: usize = 64 << 10;

/// By move. One that cannot be read counts as a hold, since the switch may have been made.
pub type Verdicts = BTreeMap<String, Verdict>;

struct Posted {
    verdict: Verdict,
    /// 0 while the key is absent.
    revision: i64,
    member: MemberId,
    first_seen: Instant,
    is_answered: bool,
}

pub struct Board {
    store: Store,
    posted: BTreeMap<String, Posted>,
}

impl Board {
    pub fn new(store: Store) -> Self {
        Self { store, posted: BTreeMap::new() }
    }

    async fn call(&self, method: &'static str, request: &impl prost::Message) -> Option<Message> {
        let budget = Budget::new(2 * ANSWER_BYTES, ANSWER_BYTES);
        timeout(CALL_TIMEOUT, self.store.call(method, HeaderMap::new(), grpc::frame(request), &budget)).await.ok()?.ok()
    }

    async fn get(&self, key: &str, serializable: bool) -> Option<PbRangeResponse> {
        let read = PbRangeRequest { key: key.into(), serializable, ..Default::default() };
        self.call(method::RANGE, &read).await?.decode().ok()
    }

    async fn verdict(&self, it: &Move) -> Option<Posted> {
        let answer = self.get(&it.key(), false).await?;
        let (verdict, revision) = match answer.kvs.first() {
            Some(pair) => (serde_json::from_slice(&pair.value).ok()?, pair.mod_revision),
            None => (Verdict::Free, 0),
        };
        let member = MemberId(answer.header?.member_id);
        Some(Posted { verdict, revision, member, first_seen: Instant::now(), is_answered: revision == 0 })
    }

    pub async fn verdicts(&mut self, moves: &[Move]) -> Verdicts {
        let mut earlier = std::mem::take(&mut self.posted);
        for it in moves {
            let posted = match (earlier.remove(&it.id), self.verdict(it).await) {
                (Some(old), Some(new)) if old.revision == new.revision => Some(old),
                (Some(old), None) if old.verdict.is_final() => Some(old),
                (_, new) => new,
            };
            self.posted.extend(posted.map(|posted| (it.id.clone(), posted)));
        }
        self.posted.iter().map(|(id, posted)| (id.clone(), posted.verdict)).collect()
    }

    pub fn is_holding(&self) -> bool {
        self.posted.values().any(|posted| posted.verdict == Verdict::Held)
    }

    /// `is_obeyed` says that the last verdicts are in force, and that nothing runs under earlier ones.
    pub async fn answer(&mut self, moves: &[Move], is_obeyed: bool) {
        for it in moves {
            let Some(posted) = self.posted.get(&it.id).filter(|posted| !posted.verdict.is_final()) else { continue };
            let put = |key: String, value: String| PbPutRequest {
                key: key.into(),
                value: value.into(),
                ..Default::default()
            };
            let write = if posted.verdict == Verdict::Held && posted.first_seen.elapsed() > LONGEST_HOLD {
                put(it.key(), Verdict::Free.text())
            } else if is_obeyed && !posted.is_answered {
                put(it.answer_key(posted.member), posted.revision.to_string())
            } else {
                continue;
            };
            let unchanged = PbCompare {
                key: it.key().into(),
                target: PbCompareTarget::Mod as i32,
                target_union: Some(PbTargetUnion::ModRevision(posted.revision)),
                ..Default::default()
            };
            let success = vec![PbTxnRequestOp { request: Some(PbTxnOpRequest::RequestPut(write)) }];
            let txn = PbTxnRequest { compare: vec![unchanged], success, failure: Vec::new() };
            let is_answered = self.call(method::TXN, &txn).await.is_some();
            self.posted.entry(it.id.clone()).and_modify(|posted| posted.is_answered = is_answered);
        }
    }

    /// While etcd does not answer, each stays as it is.
    pub async fn mark_full_tenants(&self, rules: &Rules) {
        if rules.shares().next().is_some()
            && let Some(answer) = self.get(FULL_TENANTS_KEY, true).await
        {
            let full = answer.kvs.first().map(|pair| String::from_utf8_lossy(&pair.value)).unwrap_or_default();
            rules.shares().for_each(|share| share.mark_full_among(&full));
        }
    }
}
