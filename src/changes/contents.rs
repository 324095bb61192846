//! Reading what a running store holds, in bounded memory.

use std::time::Duration;

use aws_lc_rs::digest;
use etcd_client::{Client, Error, GetOptions, KvClient};
use prost::Message;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::{Pair, cursor::Cursor};

/// An API server's pages are as long, so etcd is known to bear them.
const MOST_KEYS: i64 = 500;
const FIRST_KEYS: i64 = 8;
const PAGE_BYTES: usize = 4 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// How a request is refused that was not carried out, as when a tenant is over its rate.
pub const OVER_ITS_RATE: &str = "too many requests";
pub const RATE_PAUSE: Duration = Duration::from_millis(200);

/// The keys with some prefix, in order.
pub struct Pages {
    client: KvClient,
    cursor: Cursor,
    /// `None` reads each page as it is now, which no compaction can interrupt.
    revision: Option<i64>,
    limit: i64,
}

impl Pages {
    /// As they were at one revision. 0 is the present one.
    pub fn new(client: &Client, prefix: &[u8], revision: i64) -> Self {
        Self { revision: Some(revision), ..Self::latest(client, prefix) }
    }

    pub fn latest(client: &Client, prefix: &[u8]) -> Self {
        Self { client: client.kv_client(), cursor: Cursor::over(prefix), revision: None, limit: FIRST_KEYS }
    }

    /// Some releases of kine misread a range that does not end with its prefix.
    pub fn of_kine(mut self, is_kine: bool) -> Self {
        self.cursor.may_narrow = !is_kine;
        self
    }

    /// The one that is read, once a page has been.
    pub fn revision(&self) -> Option<i64> {
        self.revision
    }

    /// No page is empty.
    pub async fn next(&mut self) -> Result<Option<Vec<Pair>>, Error> {
        while let Some((start, end)) = self.cursor.range() {
            let options = GetOptions::new().with_range(end).with_revision(self.revision.unwrap_or(0));
            let most = if self.limit == 1 { usize::MAX } else { 2 * PAGE_BYTES };
            let mut client = self.client.clone().max_decoding_message_size(most);
            let answer = timeout(PAGE_TIMEOUT, client.get(start, Some(options.with_limit(self.limit)))).await;
            match answer.map_err(|_| Error::GRpcStatus(Status::deadline_exceeded("no answer in a minute")))? {
                Err(Error::GRpcStatus(status))
                    if status.code() == Code::OutOfRange && status.message().contains("too large") =>
                {
                    self.limit = (self.limit / 4).max(1);
                }
                Err(Error::GRpcStatus(status)) if status.message().contains(OVER_ITS_RATE) => sleep(RATE_PAUSE).await,
                answer => {
                    let page = answer?.0;
                    if self.revision == Some(0) {
                        self.revision = page.header.as_ref().map(|header| header.revision);
                    }
                    self.cursor.advance(&page, self.limit);
                    if page.more && page.encoded_len() < PAGE_BYTES / 2 {
                        self.limit = (self.limit * 2).min(MOST_KEYS);
                    }
                    if !page.kvs.is_empty() {
                        return Ok(Some(page.kvs));
                    }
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
