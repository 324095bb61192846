//! One store of a transfer. kine takes only the transactions that an API server makes, and a tenant has a rate.

use std::{collections::BTreeMap, time::Duration};

use etcd_client::{Client, Compare, CompareOp, DeleteOptions, GetOptions, PutOptions, Txn, TxnOp, TxnOpResponse};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{sleep, timeout};

use super::Error;
use crate::changes::{
    Pages, Pair,
    contents::{OVER_ITS_RATE, RATE_PAUSE},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const KINE_WRITES_AT_ONCE: usize = 16;

/// By key: a value with its lease, or `None` to delete.
pub type Writes = BTreeMap<Vec<u8>, Option<(Vec<u8>, i64)>>;

#[derive(Clone)]
pub struct Side {
    pub client: Client,
    pub is_kine: bool,
}

/// Which store answers, and how far it has come.
#[derive(Clone, Copy)]
pub struct Head {
    pub cluster: u64,
    pub revision: i64,
}

pub async fn in_time<T>(call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T, Error> {
    Ok(timeout(CALL_TIMEOUT, call).await.map_err(|_| Error("a store has not answered in time".into()))??)
}

async fn at_its_rate<T, F: Future<Output = Result<T, etcd_client::Error>>>(call: impl Fn() -> F) -> Result<T, Error> {
    loop {
        match in_time(call()).await {
            Err(Error(cause)) if cause.contains(OVER_ITS_RATE) => sleep(RATE_PAUSE).await,
            outcome => return outcome,
        }
    }
}

impl Side {
    pub fn pages(&self, prefix: &str, revision: Option<i64>) -> Pages {
        let (client, prefix) = (&self.client, prefix.as_bytes());
        revision.map_or(Pages::latest(client, prefix), |at| Pages::new(client, prefix, at)).of_kine(self.is_kine)
    }

    pub async fn head(&self, prefix: &str) -> Result<Head, Error> {
        let answer = at_its_rate(|| async { self.client.kv_client().get(prefix, None).await }).await?;
        let header = answer.0.header.ok_or_else(|| Error("an answer has no header".into()))?;
        Ok(Head { cluster: header.cluster_id, revision: header.revision })
    }

    pub async fn is_empty(&self, prefix: &str) -> Result<bool, Error> {
        let first = GetOptions::new().with_prefix().with_keys_only().with_limit(1);
        Ok(at_its_rate(|| async { self.client.kv_client().get(prefix, Some(first.clone())).await })
            .await?
            .kvs()
            .is_empty())
    }

    /// In seconds. A lease of kine's is its TTL.
    pub async fn time_left(&self, lease: i64) -> Result<i64, Error> {
        match self.is_kine {
            true => Ok(lease),
            false => {
                Ok(at_its_rate(|| async { self.client.lease_client().time_to_live(lease, None).await }).await?.ttl())
            }
        }
    }

    pub async fn grant(&self, ttl: i64) -> Result<i64, Error> {
        Ok(at_its_rate(|| async { self.client.lease_client().grant(ttl, None).await }).await?.id())
    }

    pub async fn write(&self, writes: Writes) -> Result<(), Error> {
        let Some(first) = writes.keys().next().map(|key| String::from_utf8_lossy(key).into_owned()) else {
            return Ok(());
        };
        if self.is_kine {
            let writes = stream::iter(writes).map(|(key, value)| self.write_one(key, value));
            return writes.buffer_unordered(KINE_WRITES_AT_ONCE).try_collect().await;
        }
        let txn = Txn::new().and_then(writes.into_iter().map(|(key, value)| operation(key, value)).collect::<Vec<_>>());
        at_its_rate(|| async { self.client.kv_client().txn(txn.clone()).await }).await?;
        // A tenant now owes for those bytes, and its next page would be refused.
        self.head(&first).await.map(drop)
    }

    async fn write_one(&self, key: Vec<u8>, value: Option<(Vec<u8>, i64)>) -> Result<(), Error> {
        let mut revision = 0;
        loop {
            let txn = Txn::new()
                .when([Compare::mod_revision(&*key, CompareOp::Equal, revision)])
                .and_then([operation(key.clone(), value.clone())])
                .or_else([TxnOp::get(&*key, None)]);
            let answer = in_time(self.client.kv_client().txn(txn)).await?;
            revision = match answer.op_responses().first() {
                _ if answer.succeeded() => return Ok(()),
                Some(TxnOpResponse::Get(found)) => found.kvs().first().map_or(0, |pair| pair.mod_revision()),
                _ => return Err(Error("kine has refused a write, and not said why".into())),
            };
            if revision == 0 && value.is_none() {
                return Ok(());
            }
        }
    }

    /// A page at a time, since etcd takes no other write while it deletes.
    pub async fn clear(&self, prefix: &str) -> Result<(), Error> {
        let mut pages = self.pages(prefix, None);
        while let Some(page) = pages.next().await? {
            match (&page[..], self.is_kine) {
                ([Pair { key: first, .. }, .., Pair { key: last, .. }], false) => {
                    let through_last = DeleteOptions::new().with_range([&last[..], &[0]].concat());
                    at_its_rate(|| async {
                        self.client.kv_client().delete(&**first, Some(through_last.clone())).await
                    })
                    .await?;
                }
                _ => self.write(page.into_iter().map(|pair| (pair.key, None)).collect()).await?,
            }
        }
        Ok(())
    }
}

fn operation(key: Vec<u8>, value: Option<(Vec<u8>, i64)>) -> TxnOp {
    match value {
        Some((value, lease)) => TxnOp::put(key, value, Some(PutOptions::new().with_lease(lease))),
        None => TxnOp::delete(key, None),
    }
}
