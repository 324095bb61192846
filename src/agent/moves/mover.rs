//! One attempt at a stage of a move. Each can be made again from its start.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::board::Board;
use crate::{
    changes::transfer::{Error, Side, Transfer},
    protocol::{Move, MoveReport, Revisions, Verdict},
};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// A hold begins only when the last changes were applied this fast.
const SHORT_ROUND: Duration = Duration::from_millis(500);
const ROLL_CALL_PATIENCE: Duration = Duration::from_secs(3);
const HOLD_PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_HOLDS: Duration = Duration::from_secs(5);

impl From<crate::agent::Error> for Error {
    fn from(error: crate::agent::Error) -> Self {
        Self(error.to_string())
    }
}

fn prefixes(of: &Move) -> impl Iterator<Item = String> + Send + use<> {
    of.keys.clone().into_iter().map(|key| format!("{key}/"))
}

async fn is_empty(side: &Side, of: &Move) -> Result<bool, Error> {
    for prefix in prefixes(of) {
        if !side.is_empty(&prefix).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub async fn survey(of: &Move, source: &Side, target: &Side) -> Result<MoveReport, Error> {
    let (mut objects, mut bytes) = (0, 0);
    for prefix in prefixes(of) {
        let mut pages = source.pages(&prefix, None);
        while let Some(page) = pages.next().await? {
            objects += page.len() as u64;
            bytes += page.iter().map(|pair| (pair.key.len() + pair.value.len()) as u64).sum::<u64>();
        }
    }
    Ok(MoveReport::Surveyed { objects, bytes, is_target_empty: is_empty(target, of).await? })
}

pub async fn clear(board: &Board<'_>, side: &Side) -> Result<MoveReport, Error> {
    for prefix in prefixes(board.of) {
        side.clear(&prefix).await?;
    }
    board.wipe().await?;
    Ok(MoveReport::Cleared)
}

pub struct Switch<'a> {
    pub board: &'a Board<'a>,
    pub source: Side,
    pub target: Side,
    pub report: &'a (dyn Fn(MoveReport) + Sync),
}

impl Switch<'_> {
    /// Returns the transfers, and a revision of the target that all their keys are above.
    async fn copy(&self) -> Result<(Vec<Transfer>, i64), Error> {
        let (mut transfers, mut objects, mut reported) = (Vec::new(), 0, Instant::now());
        if self.board.of.adopts {
            return Ok((transfers, 0));
        }
        (self.report)(MoveReport::Copying { objects });
        for prefix in prefixes(self.board.of) {
            let on_key = || {
                objects += 1;
                if reported.elapsed() > REPORT_INTERVAL {
                    reported = Instant::now();
                    (self.report)(MoveReport::Copying { objects });
                }
            };
            transfers.push(Transfer::copy(&self.source, &self.target, prefix, on_key).await?);
        }
        (self.report)(MoveReport::Verifying);
        let mut base = i64::MAX;
        for transfer in &mut transfers {
            base = base.min(transfer.verify().await?);
        }
        Ok((transfers, base))
    }

    /// The revisions at which the source and the target are equal, or for an adoption just where they stand.
    async fn catch_up(&self, transfers: &mut [Transfer]) -> Result<(i64, i64), Error> {
        let reached = try_join_all(transfers.iter_mut().map(Transfer::catch_up)).await?;
        if let Some(both) = reached.into_iter().reduce(|one, other| (one.0.max(other.0), one.1.max(other.1))) {
            return Ok(both);
        }
        if !is_empty(&self.source, self.board.of).await? {
            return Err(Error("both stores now have objects; delete the EtcdShard, or the objects of one".into()));
        }
        let key = self.board.of.key();
        Ok((self.source.head(&key).await?.revision, self.target.head(&key).await?.revision))
    }

    pub async fn run(&self) -> Result<Revisions, Error> {
        let (mut transfers, base) = self.copy().await?;
        (self.report)(MoveReport::Following);
        loop {
            match self.attempt(&mut transfers, base).await? {
                Ok(revisions) => return Ok(revisions),
                Err(cause) => (self.report)(MoveReport::Stalled { cause }),
            }
            sleep(BETWEEN_HOLDS).await;
        }
    }

    /// The inner error leaves the transfers fit for another attempt.
    async fn attempt(&self, transfers: &mut [Transfer], base: i64) -> Result<Result<Revisions, String>, Error> {
        let Self { board, .. } = self;
        let silence = |member| format!("the gateway of member {member} does not answer, and every gateway must");
        loop {
            let began = Instant::now();
            self.catch_up(transfers).await?;
            if began.elapsed() < SHORT_ROUND {
                break;
            }
        }
        // No client is held for a switch that cannot succeed.
        let (Verdict::Free, called) = board.insist(Verdict::Free).await? else {
            return Err(Error("the move has ended".into()));
        };
        if let Some(member) = board.silent_member(called, ROLL_CALL_PATIENCE).await? {
            return Ok(Err(silence(member)));
        }
        self.catch_up(transfers).await?;
        let Some(held) = board.post(Verdict::Held, called).await? else {
            return Ok(Err("the hold was not taken".into()));
        };
        if let Some(member) = board.silent_member(held, HOLD_PATIENCE).await? {
            board.post(Verdict::Free, held).await?;
            return Ok(Err(silence(member)));
        }
        let (last, head) = self.catch_up(transfers).await?;
        let revisions = Revisions::after(last + board.of.shift, base, head);
        let opened = board.post(Verdict::Open(revisions), held).await?;
        Ok(opened.map(|_| revisions).ok_or("the last changes took longer than requests may be held".into()))
    }
}
