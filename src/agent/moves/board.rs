//! The mover's side of the agreement in [`crate::protocol::Verdict`].

use std::time::Duration;

use etcd_client::{Client, Compare, CompareOp, DeleteOptions, GetOptions, Txn, TxnOp};
use tokio::time::{Instant, sleep};

use crate::{
    agent::{
        Error,
        etcd::{self, READ_TIMEOUT, within},
    },
    protocol::{Move, Verdict},
};

const POLL: Duration = Duration::from_millis(10);

pub struct Board<'a> {
    pub main: Client,
    pub of: &'a Move,
}

impl Board<'_> {
    /// With its revision, which is 0 while there is none.
    pub async fn read(&self) -> Result<(Verdict, i64), Error> {
        let answer = within(READ_TIMEOUT, self.main.kv_client().get(self.of.key(), None)).await?;
        let Some(pair) = answer.kvs().first() else { return Ok((Verdict::Free, 0)) };
        let verdict = serde_json::from_slice(pair.value());
        Ok((verdict.map_err(|_| Error::Etcd(format!("the key {} is damaged", self.of.key())))?, pair.mod_revision()))
    }

    /// Returns its revision, unless another verdict has come since the one `after`.
    pub async fn post(&self, verdict: Verdict, after: i64) -> Result<Option<i64>, Error> {
        let txn = Txn::new()
            .when([Compare::mod_revision(self.of.key(), CompareOp::Equal, after)])
            .and_then([TxnOp::put(self.of.key(), verdict.text(), None)]);
        let answer = within(READ_TIMEOUT, self.main.kv_client().txn(txn)).await?;
        Ok(answer.header().map(|header| header.revision()).filter(|_| answer.succeeded()))
    }

    /// Posts it unless there is a final one, and returns what stands. No earlier attempt can land after this.
    pub async fn insist(&self, verdict: Verdict) -> Result<(Verdict, i64), Error> {
        loop {
            let (found, revision) = self.read().await?;
            if found.is_final() {
                return Ok((found, revision));
            }
            if let Some(revision) = self.post(verdict, revision).await? {
                return Ok((verdict, revision));
            }
        }
    }

    /// The name of a member whose gateway has not answered the verdict of that revision in time.
    ///
    /// The members are listed after it was posted. One that joins later reads it before it serves the keys.
    pub async fn silent_member(&self, revision: i64, patience: Duration) -> Result<Option<String>, Error> {
        let (deadline, mut main) = (Instant::now() + patience, self.main.clone());
        etcd::read(&mut main).await?;
        let members = etcd::named_members(&mut main).await?;
        loop {
            let answers =
                within(READ_TIMEOUT, main.get(format!("{}/", self.of.key()), Some(GetOptions::new().with_prefix())))
                    .await?;
            let has_answered = |key: String| {
                answers
                    .kvs()
                    .iter()
                    .any(|pair| pair.key() == key.as_bytes() && pair.value() == revision.to_string().as_bytes())
            };
            match members.iter().find(|(member, _)| !has_answered(self.of.answer_key(member.id))) {
                Some(_) if Instant::now() < deadline => sleep(POLL).await,
                Some((member, name)) if name.is_empty() => return Ok(Some(member.id.to_string())),
                silent => return Ok(silent.map(|(_, name)| name.clone())),
            }
        }
    }

    pub async fn wipe(&self) -> Result<(), Error> {
        let answers = TxnOp::delete(format!("{}/", self.of.key()), Some(DeleteOptions::new().with_prefix()));
        let txn = Txn::new().and_then([answers, TxnOp::delete(self.of.key(), None)]);
        within(READ_TIMEOUT, self.main.kv_client().txn(txn)).await.map(drop)
    }
}
