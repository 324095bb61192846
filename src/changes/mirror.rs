//! Applying changes to a running store, so that it goes through the very revisions of its source.
//!
//! Each revision is one transaction, which also moves the mirror's own key on from the revision before. So no change is
//! applied twice or out of order, whoever sends it, and none after that key has been given a verdict.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use etcd_client::{Client, Compare, CompareOp, LeaseGrantOptions, PutOptions, Txn, TxnOp};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;
use tonic::Code;

use super::{Break, Change};
use crate::{domain::with_causes, protocol::OPEN};

const ABANDONED: &str = "abandoned";
/// In seconds. A lease must end in the source first, or its keys would go in a revision that the source does not have.
const LEASE_MARGIN: i64 = 600;
const LONGEST_TTL: i64 = 9_000_000_000;
/// etcd allows 128 operations along any path through nested transactions.
const BRANCHES: usize = 40;
/// etcd may reorder requests that come together. These share its writes to disk, and still arrive one by one.
const STAGGER: Duration = Duration::from_millis(1);
const MOST_IN_FLIGHT: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Only a new snapshot helps.
    #[error("{0}")]
    Spoiled(String),
    #[error("{0}")]
    Lost(String),
}

impl From<etcd_client::Error> for Fault {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) if status.code() == Code::InvalidArgument => {
                Self::Spoiled(format!("the copy refuses a change: {}", status.message()))
            }
            etcd_client::Error::GRpcStatus(status) => Self::Lost(status.message().into()),
            other => Self::Lost(with_causes(&other)),
        }
    }
}

impl From<Break> for Fault {
    fn from(cause: Break) -> Self {
        match cause {
            Break::Gap(_) => Self::Spoiled(cause.to_string()),
            Break::Lost(cause) => Self::Lost(cause),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    At(i64),
    /// Something else has written to it.
    Diverged,
    Open,
    Abandoned,
}

pub struct Mirror {
    pub client: Client,
    key: String,
    leases: BTreeSet<i64>,
}

pub(super) fn longer(ttl: i64) -> i64 {
    ttl.max(0).saturating_add(LEASE_MARGIN).min(LONGEST_TTL)
}

fn nested(mut operations: Vec<TxnOp>) -> Vec<TxnOp> {
    while operations.len() > BRANCHES {
        operations = operations.chunks(BRANCHES).map(|part| TxnOp::txn(Txn::new().and_then(part))).collect();
    }
    operations
}

fn diverged() -> Fault {
    Fault::Spoiled("something else has written to the copy".into())
}

impl Mirror {
    pub fn new(client: Client, key: &str) -> Self {
        Self { client, key: key.into(), leases: BTreeSet::new() }
    }

    pub async fn standing(&mut self) -> Result<Standing, Fault> {
        let answer = self.client.get(self.key.as_str(), None).await?;
        let own = answer.kvs().first().ok_or_else(|| Fault::Lost("it does not hold this copy".into()))?;
        let head = answer.header().map(|header| header.revision());
        Ok(match own.value_str().unwrap_or_default() {
            OPEN => Standing::Open,
            ABANDONED => Standing::Abandoned,
            text if text.parse() == Ok(own.mod_revision()) && head == Some(own.mod_revision()) => {
                Standing::At(own.mod_revision())
            }
            _ => Standing::Diverged,
        })
    }

    fn after(&self, revision: i64, value: String, mut operations: Vec<TxnOp>) -> Txn {
        let key = self.key.as_str();
        operations.push(TxnOp::put(key, value, None));
        let is_next = [
            Compare::mod_revision(key, CompareOp::Equal, revision),
            Compare::value(key, CompareOp::Equal, revision.to_string()),
        ];
        Txn::new().when(is_next).and_then(nested(operations))
    }

    /// A client may hold a lease that no key has yet, so the changes alone do not bring them all.
    pub async fn grant_leases_of(&mut self, source: &mut Client) -> Result<(), Fault> {
        self.leases = self.client.leases().await?.leases().iter().map(|lease| lease.id()).collect();
        for lease in source.leases().await?.leases() {
            self.grant(source, lease.id()).await?;
        }
        Ok(())
    }

    /// A source renews its leases with each new leader, and their clients may do so for ever.
    pub async fn renew_leases_of(&mut self, source: &mut Client) -> Result<(), Fault> {
        self.grant_leases_of(source).await?;
        for lease in source.leases().await?.leases().iter().filter(|lease| self.leases.contains(&lease.id())) {
            self.client.lease_keep_alive(lease.id()).await?;
        }
        Ok(())
    }

    async fn grant(&mut self, source: &mut Client, id: i64) -> Result<(), Fault> {
        if id == 0 || self.leases.contains(&id) {
            return Ok(());
        }
        let ttl = longer(source.lease_time_to_live(id, None).await?.granted_ttl());
        match self.client.lease_grant(ttl, Some(LeaseGrantOptions::new().with_id(id))).await {
            Err(etcd_client::Error::GRpcStatus(status)) if status.code() == Code::FailedPrecondition => {}
            other => drop(other?),
        }
        self.leases.insert(id);
        Ok(())
    }

    /// `changes` are whole revisions, of which the mirror has reached the one before the first.
    pub async fn apply(&mut self, source: &mut Client, changes: &[Change]) -> Result<(), Fault> {
        let mut pending = VecDeque::new();
        for of_one in changes.chunk_by(|one, next| one.revision() == next.revision()) {
            let mut operations = Vec::new();
            for Change { pair, deleted, .. } in of_one {
                self.grant(source, pair.lease).await?;
                operations.push(match deleted {
                    true => TxnOp::delete(&*pair.key, None),
                    false => TxnOp::put(&*pair.key, &*pair.value, Some(PutOptions::new().with_lease(pair.lease))),
                });
            }
            let revision = of_one[0].revision();
            pending.push_back((revision, self.after(revision - 1, revision.to_string(), operations)));
        }
        while let Some((first, _)) = pending.front() {
            let reached = match self.send(&pending).await? {
                Some(reached) => reached,
                None => match self.standing().await? {
                    Standing::At(reached) if reached >= first - 1 => reached,
                    Standing::At(_) | Standing::Diverged => return Err(diverged()),
                    Standing::Open | Standing::Abandoned => return Err(Fault::Lost("the copy has ended".into())),
                },
            };
            pending.retain(|(revision, _)| *revision > reached);
        }
        Ok(())
    }

    /// Returns the last revision that was applied, if any was.
    async fn send(&self, pending: &VecDeque<(i64, Txn)>) -> Result<Option<i64>, Fault> {
        let (mut in_flight, mut reached, mut is_in_order) = (FuturesUnordered::new(), None, true);
        let mut waiting = pending.iter();
        loop {
            let next = (is_in_order && in_flight.len() < MOST_IN_FLIGHT).then(|| waiting.next()).flatten();
            match next.cloned() {
                Some((revision, txn)) => {
                    let mut client = self.client.kv_client();
                    in_flight.push(async move { (revision, client.txn(txn).await) });
                }
                None if in_flight.is_empty() => return Ok(reached),
                None => {}
            }
            let land = async {
                while let Some((revision, answer)) = in_flight.next().await {
                    let answer = answer?;
                    match (answer.succeeded(), answer.header().map(|header| header.revision())) {
                        (false, _) => is_in_order = false,
                        (true, at) if at == Some(revision) => reached = reached.max(Some(revision)),
                        (true, _) => return Err(diverged()),
                    }
                }
                Ok(())
            };
            timeout(STAGGER, land).await.unwrap_or(Ok(()))?;
        }
    }

    /// Lets it take the place of a source that has ended at `revision`, unless it is elsewhere or abandoned.
    pub async fn open(&mut self, revision: i64) -> Result<bool, Fault> {
        let txn = self.after(revision, OPEN.into(), Vec::new());
        Ok(self.client.txn(txn).await?.succeeded())
    }

    /// Returns whether it can never be opened now. Otherwise it has been.
    pub async fn abandon(&mut self) -> Result<bool, Fault> {
        let key = self.key.as_str();
        let is_shut = Compare::value(key, CompareOp::NotEqual, OPEN);
        self.client.txn(Txn::new().when([is_shut]).and_then([TxnOp::put(key, ABANDONED, None)])).await?;
        Ok(self.standing().await? == Standing::Abandoned)
    }
}
