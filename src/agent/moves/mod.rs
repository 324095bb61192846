//! Carrying out the moves that name this machine as their mover.

mod board;
mod mover;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use etcd_client::{Client, TlsOptions};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use self::{board::Board, mover::Switch};
use super::{Agent, etcd};
use crate::{
    changes::transfer::{Error, Side},
    protocol::{Desired, Move, MoveReport, Place, Stage, Verdict},
};

/// Also how long a write that was cut off is given to land.
const RETRY: Duration = Duration::from_secs(2);
const MEMBERSHIP_CHECK: Duration = Duration::from_secs(1);
/// A move that is refused is measured again, with this much rest for each second of reading.
const SURVEY_REST: u32 = 30;

pub async fn keep_moving(agent: Arc<Agent>) {
    let (mut documents, mut running) = (agent.desired.subscribe(), BTreeMap::new());
    loop {
        let moves = documents.borrow_and_update().as_ref().map(|desired| desired.shards.moves.clone());
        let own = moves.unwrap_or_default().into_values().filter(|it| it.mover == agent.identity.config.machine);
        let mut earlier: BTreeMap<String, (Move, AbortOnDropHandle<()>)> = std::mem::take(&mut running);
        for it in own {
            let work = earlier.remove(&it.id).filter(|(old, _)| *old == it).map(|(_, work)| work);
            let work = work.unwrap_or_else(|| AbortOnDropHandle::new(tokio::spawn(work_on(agent.clone(), it.clone()))));
            running.insert(it.id.clone(), (it, work));
        }
        for (id, _) in earlier {
            agent.report.send_modify(|report| drop(report.shards.get_or_insert_default().moves.remove(&id)));
        }
        let _ = documents.changed().await;
    }
}

async fn work_on(agent: Arc<Agent>, it: Move) {
    let report = |stand: MoveReport| {
        agent.report.send_if_modified(|report| {
            report.shards.get_or_insert_default().moves.insert(it.id.clone(), stand.clone()) != Some(stand)
        });
    };
    while let Some(desired) = agent.desired().filter(|_| !matches!(it.stage, Stage::Prepare | Stage::Settle)) {
        let began = Instant::now();
        match attempt(&desired, &it, &report).await {
            Ok(stand) => {
                tracing::info!(id = it.id, stage = ?it.stage, ?stand, "a stage of a move is done");
                report(stand);
                if it.stage != Stage::Survey {
                    return;
                }
                sleep(began.elapsed().max(MEMBERSHIP_CHECK) * SURVEY_REST).await;
            }
            Err(Error(cause)) => {
                tracing::warn!(id = it.id, cause, "a move has stalled");
                report(MoveReport::Stalled { cause });
                sleep(RETRY).await;
            }
        }
    }
}

async fn side(desired: &Desired, main: &Client, Place { urls, is_kine }: &Place) -> Result<Side, Error> {
    let mut found = Ok(main.clone());
    for url in urls {
        let connect = async {
            let mut client = etcd::log_in(url, TlsOptions::new(), &etcd::gateway_login(desired)?).await?;
            etcd::read(&mut client).await.map(|_| client)
        };
        found = connect.await.map_err(|error| Error(format!("{url} does not serve this machine: {error}")));
        if found.is_ok() {
            break;
        }
    }
    Ok(Side { client: found?, is_kine: *is_kine })
}

/// Another mover is chosen only once this machine's member has been removed, so that is when it must stop.
async fn while_a_member(mut main: Client) -> Result<Infallible, Error> {
    loop {
        etcd::read(&mut main).await?;
        sleep(MEMBERSHIP_CHECK).await;
    }
}

async fn attempt(desired: &Desired, it: &Move, report: &(dyn Fn(MoveReport) + Sync)) -> Result<MoveReport, Error> {
    let main = etcd::connect_locally(&desired.credentials).await?;
    let (board, open) = (&Board { main: main.clone(), of: it }, |place| side(desired, &main, place));
    let work = async {
        match it.stage {
            Stage::Switch | Stage::Abandon => {}
            // Once the verdict has gone, a later move may have put these keys there again.
            Stage::Purge if matches!(board.read().await?.0, Verdict::Open(_)) => {
                return mover::clear(board, &open(&it.from).await?).await;
            }
            Stage::Purge => return Ok(MoveReport::Cleared),
            _ => return mover::survey(it, &open(&it.from).await?, &open(&it.to).await?).await,
        }
        match board.insist(if it.stage == Stage::Switch { Verdict::Free } else { Verdict::Abandoned }).await?.0 {
            Verdict::Open(revisions) => Ok(MoveReport::Open(revisions)),
            Verdict::Abandoned if it.adopts => Ok(board.wipe().await.map(|()| MoveReport::Cleared)?),
            Verdict::Abandoned => {
                report(MoveReport::Abandoned);
                sleep(RETRY).await;
                mover::clear(board, &open(&it.to).await?).await
            }
            Verdict::Free | Verdict::Held => {
                let (source, target) = (open(&it.from).await?, open(&it.to).await?);
                Switch { board, source, target, report }.run().await.map(MoveReport::Open)
            }
        }
    };
    tokio::select! {
        outcome = work => outcome,
        Err(error) = while_a_member(main.clone()) => Err(error),
    }
}
