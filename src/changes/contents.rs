//! Reading what a running store holds, in bounded memory.

use std::time::Duration;

use aws_lc_rs::digest;
use etcd_client::{Client, Error, GetOptions, KvClient};
use prost::Message;
use tonic::{Code, Status};

use super::Pair;

/// An API server's pages are as long, so etcd is known to bear them.
const MOST_KEYS: i64 = 500;
const FIRST_KEYS: i64 = 8;
const PAGE_BYTES: usize = 4 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The keys with some prefix, as they were at one revision.
pub struct Pages {
    client: KvClient,
    next: Option<Vec<u8>>,
    end: Vec<u8>,
    revision: i64,
    limit: i64,
}

impl Pages {
    /// A `revision` of 0 is the present one.
    pub fn new(client: &Client, prefix: &[u8], revision: i64) -> Self {
        let mut end = prefix.to_vec();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        end.last_mut().into_iter().for_each(|byte| *byte += 1);
        // To etcd, a lone zero is the first key as a start, and no limit as an end.
        let or_zero = |key: Vec<u8>| if key.is_empty() { vec![0] } else { key };
        Self {
            client: client.kv_client(),
            next: Some(or_zero(prefix.to_vec())),
            end: or_zero(end),
            revision,
            limit: FIRST_KEYS,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Pair>>, Error> {
        while let Some(start) = self.next.clone() {
            let options =
                GetOptions::new().with_range(self.end.clone()).with_revision(self.revision).with_limit(self.limit);
            let most = if self.limit == 1 { usize::MAX } else { 2 * PAGE_BYTES };
            let mut client = self.client.clone().max_decoding_message_size(most);
            let answer = tokio::time::timeout(PAGE_TIMEOUT, client.get(start, Some(options))).await;
            match answer.map_err(|_| Error::GRpcStatus(Status::deadline_exceeded("no answer in a minute")))? {
                Err(Error::GRpcStatus(status))
                    if status.code() == Code::OutOfRange && status.message().contains("too large") =>
                {
                    self.limit = (self.limit / 4).max(1);
                }
                answer => {
                    let page = answer?.0;
                    if self.revision == 0 {
                        self.revision = page.header.as_ref().map_or(0, |header| header.revision);
                    }
                    if page.encoded_len() < PAGE_BYTES / 2 {
                        self.limit = (self.limit * 2).min(MOST_KEYS);
                    }
                    self.next = page.kvs.last().filter(|_| page.more).map(|last| [&last.key[..], &[0]].concat());
                    return Ok(Some(page.kvs));
                }
            }
        }
        Ok(None)
    }
}

/// Of every key, with its value, revisions, version and lease. etcd's own hash covers history too.
#[derive(Clone, Debug, PartialEq)]
pub struct Digest {
    pub keys: usize,
    hash: Vec<u8>,
}

impl Digest {
    pub async fn of(client: &Client, revision: i64) -> Result<Self, Error> {
        Self::without(client, revision, b"").await
    }

    pub async fn without(client: &Client, revision: i64, key: &[u8]) -> Result<Self, Error> {
        let (mut pages, mut hash, mut keys) =
            (Pages::new(client, b"", revision), digest::Context::new(&digest::SHA256), 0);
        while let Some(mut page) = pages.next().await? {
            page.retain(|pair| pair.key != key);
            keys += page.len();
            page.iter().for_each(|pair| hash.update(&pair.encode_length_delimited_to_vec()));
        }
        Ok(Self { keys, hash: hash.finish().as_ref().to_vec() })
    }
}
