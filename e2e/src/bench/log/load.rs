//! Concurrent writers, each of which updates its own keys as fast as the store allows.

use std::time::Duration;

use etcd_client::{KvClient, Txn, TxnOp};
use futures::future::try_join_all;

use crate::{
    bench::{big::LIMIT_SECONDS, objects},
    harness::{blocking::call_within, prelude::*},
};

pub const WRITERS: usize = 32;
const KEYS_PER_WRITER: usize = 300;
/// So many that a value repeats only beyond the reach of the log's compression.
const VALUES: usize = 10_007;

pub struct Writers {
    values: Vec<Vec<u8>>,
}

impl Writers {
    pub fn prepare() -> Self {
        Self { values: objects::values(VALUES) }
    }

    /// Each sends transactions of `size` puts while `goes_on` holds for its count of puts. Returns the count of all.
    pub fn write(&self, etcd: &Etcd, size: usize, goes_on: impl Fn(usize) -> bool) -> Result<usize> {
        let writers = (0..WRITERS).map(|writer| self.write_as(writer, etcd.client.kv_client(), size, &goes_on));
        Ok(call_within(Duration::from_secs(LIMIT_SECONDS), try_join_all(writers))?.into_iter().sum())
    }

    async fn write_as(
        &self,
        writer: usize,
        mut client: KvClient,
        size: usize,
        goes_on: &impl Fn(usize) -> bool,
    ) -> Result<usize> {
        let put = |number: usize| {
            let key = format!("{}team-{writer}/pod-{}", objects::PREFIX, number % KEYS_PER_WRITER);
            TxnOp::put(key, self.values[(number * WRITERS + writer) % VALUES].as_slice(), None)
        };
        let mut count = 0;
        while goes_on(count) {
            let puts: Vec<_> = (count..count + size).map(put).collect();
            client.txn(Txn::new().and_then(puts)).await?;
            count += size;
        }
        Ok(count)
    }
}
