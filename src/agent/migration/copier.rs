//! Following the source until the copy is opened or abandoned.

use std::{sync::Arc, time::Duration};

use etcd_client::Client;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{RETRY, fence, landing, stores};
use crate::{
    agent::{
        Agent, Error,
        etcd::{self, READ_TIMEOUT, within},
        operations,
    },
    changes::{Change, Digest, Fault, Follower, Mirror, Standing},
    protocol::{COMPACTION_KEY, CopyReport, Copying, Desired, Goal, Member, Stand},
};

const ROUND: Duration = Duration::from_millis(100);
/// A copy is in step if it reaches the source's present revision in this time. The switch holds writes about as long.
const IN_STEP: Duration = Duration::from_millis(700);
/// For a batch of changes, which has up to a thousand revisions.
const BATCH_TIMEOUT: Duration = Duration::from_secs(30);
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// For which a write outside the API servers' prefix shows that the source has another client.
const STRANGER_MEMORY: Duration = Duration::from_secs(300);

const RENEWAL_INTERVAL: Duration = Duration::from_secs(120);

pub type Stranger = Option<(Instant, String)>;

pub struct Copier<'a> {
    agent: &'a Agent,
    job: &'a Copying,
    stranger: &'a mut Stranger,
    members: Vec<(Member, String)>,
    is_verified: bool,
}

/// A follower of the source, and the copy that it feeds.
struct Feed {
    source: Client,
    follower: Follower,
    mirror: Mirror,
    reached: i64,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lost(error.to_string())
    }
}

async fn in_time<T, E: Into<Fault>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, Fault> {
    timeout(limit, work).await.map_err(|_| Fault::Lost(format!("no answer in {limit:?}")))?.map_err(Into::into)
}

impl<'a> Copier<'a> {
    pub async fn run(agent: &'a Agent, job: &'a Copying, stranger: &'a mut Stranger) {
        let Some(goal) = job.goal else { return };
        let mut copier = Self { agent, job, stranger, members: Vec::new(), is_verified: goal != Goal::Verify };
        copier.show(Stand::Preparing);
        while let Some(desired) = agent.desired() {
            let stand =
                copier.attempt(&desired).await.unwrap_or_else(|fault| Stand::Stalled { cause: fault.to_string() });
            let has_ended = matches!(stand, Stand::Open | Stand::Abandoned { .. });
            copier.show(stand);
            if has_ended {
                return;
            }
            sleep(RETRY).await;
        }
    }

    fn show(&self, stand: Stand) {
        let stranger = self.stranger.as_ref().filter(|(seen, _)| seen.elapsed() < STRANGER_MEMORY);
        let (key, members) = (self.job.key.clone(), self.members.clone());
        let new = CopyReport { key, stand, members, stranger: stranger.map(|(_, key)| key.clone()) };
        self.agent.report.send_if_modified(|report| {
            if report.copy.as_ref().is_none_or(|old| old.stand != new.stand) {
                tracing::info!(key = new.key, stand = ?new.stand, "the copy has changed");
            }
            report.copy.replace(Box::new(new)) != report.copy
        });
    }

    async fn attempt(&mut self, desired: &Desired) -> Result<Stand, Fault> {
        if let Some(address) = self.job.landing {
            landing::run(self.agent, desired, self.job, address).await.map_err(|failure| Fault::Lost(failure.cause))?;
        }
        let (mirror, standing) = match stores::target(desired).await {
            Ok(found) => found,
            Err(error) => return Ok(Stand::Unreachable { cause: error.to_string() }),
        };
        let mut spare = Mirror::new(mirror.client.clone(), &self.job.key);
        let cause = match standing {
            Standing::Open => return Ok(Stand::Open),
            Standing::At(_) if self.job.goal == Some(Goal::Abandon) => "it was called off".into(),
            Standing::At(reached) => match self.follow(stores::source(desired).await?, mirror, reached).await {
                Err(Fault::Spoiled(cause)) => cause,
                ended => return ended.map(|()| Stand::Open),
            },
            Standing::Diverged => "something else has written to the copy".into(),
            Standing::Abandoned => "it was given up".into(),
        };
        if !in_time(STALL_TIMEOUT, spare.abandon()).await? {
            return Ok(Stand::Open);
        }
        fence::lift(&mut stores::source(desired).await?, self.job.fence).await?;
        Ok(Stand::Abandoned { cause })
    }

    /// Returns only once it has opened the copy.
    async fn follow(&mut self, source: Client, mirror: Mirror, reached: i64) -> Result<(), Fault> {
        let follower = in_time(STALL_TIMEOUT, Follower::after(&source, reached)).await?;
        let (mut feed, mut comparison) = (Feed { source, follower, mirror, reached }, None);
        let mut renewal = Instant::now();
        loop {
            // Writes may be held by now.
            if renewal <= Instant::now() && self.job.goal != Some(Goal::Switch) {
                in_time(BATCH_TIMEOUT, feed.mirror.renew_leases_of(&mut feed.source)).await?;
                renewal = Instant::now() + RENEWAL_INTERVAL;
            }
            let began = Instant::now();
            self.catch_up(&mut feed, began).await?;
            let is_in_step = began.elapsed() < IN_STEP;
            if self.job.goal == Some(Goal::Switch) && is_in_step {
                return self.switch(&mut feed).await;
            }
            if !self.is_verified {
                let running = comparison.get_or_insert_with(|| feed.compare(&self.job.key));
                if running.is_finished() {
                    running.await.map_err(Error::from)??;
                    self.is_verified = true;
                }
            }
            self.tend_members(&mut feed.mirror).await?;
            self.show(match (self.is_verified, is_in_step) {
                (false, _) => Stand::Comparing,
                (true, false) => Stand::CatchingUp,
                (true, true) => Stand::InStep,
            });
            sleep(ROUND).await;
        }
    }

    /// Up to the revision that the source has now.
    async fn catch_up(&mut self, feed: &mut Feed, began: Instant) -> Result<(), Fault> {
        let head = etcd::read(&mut feed.source).await?.revision();
        if head < feed.reached {
            return Err(Fault::Spoiled("the source has gone back to an earlier revision".into()));
        }
        let mut changes = Vec::new();
        while feed.reached < head {
            let batch = in_time(STALL_TIMEOUT, feed.follower.next()).await?;
            changes.extend(batch.changes);
            if let Some(last) = changes.last().filter(|_| batch.is_whole).map(Change::revision) {
                in_time(BATCH_TIMEOUT, feed.mirror.apply(&mut feed.source, &changes)).await?;
                feed.reached = last;
                changes.drain(..).filter(|change| !change.deleted).for_each(|put| self.heed(&put, &feed.mirror));
            }
            if began.elapsed() > IN_STEP && self.is_verified {
                self.show(Stand::CatchingUp);
            }
        }
        Ok(())
    }

    fn heed(&mut self, Change { pair, .. }: &Change, mirror: &Mirror) {
        let key = String::from_utf8_lossy(&pair.key);
        if key == COMPACTION_KEY {
            // The API servers write this as they compact, which no watch shows. One that fails is made up by the next.
            if let Some(revision) = str::from_utf8(&pair.value).ok().and_then(|text| text.parse().ok()) {
                let mut client = mirror.client.clone();
                tokio::spawn(async move { within(BATCH_TIMEOUT, client.compact(revision, None)).await });
            }
        } else if !key.starts_with(&self.job.prefix) {
            let start: String = key.split_inclusive('/').take(2).flat_map(str::chars).take(40).collect();
            *self.stranger = Some((Instant::now(), start));
        }
    }

    async fn switch(&mut self, feed: &mut Feed) -> Result<(), Fault> {
        in_time(BATCH_TIMEOUT, feed.mirror.grant_leases_of(&mut feed.source)).await?;
        self.catch_up(feed, Instant::now()).await?;
        if in_time(STALL_TIMEOUT, feed.mirror.standing()).await? != Standing::At(feed.reached) {
            return Err(Fault::Lost("the copy has changed meanwhile".into()));
        }
        let began = Instant::now();
        fence::raise(&mut feed.source, self.job.fence).await?;
        self.catch_up(feed, began).await?;
        in_time(STALL_TIMEOUT, feed.mirror.grant_leases_of(&mut feed.source)).await?;
        if !in_time(STALL_TIMEOUT, feed.mirror.open(feed.reached)).await? {
            return Err(Fault::Lost("the copy has changed meanwhile".into()));
        }
        tracing::info!(revision = feed.reached, held_ms = began.elapsed().as_millis(), "switched");
        Ok(())
    }

    /// etcd refuses a change that has been made already, or that comes too early. The next report shows which.
    async fn tend_members(&mut self, mirror: &mut Mirror) -> Result<(), Fault> {
        if !self.job.is_leaving {
            return Ok(());
        }
        let order = self.agent.desired().map(Arc::unwrap_or_clone).and_then(|desired| desired.copying);
        if let Some(operation) = order.and_then(|order| order.operation)
            && let Err(error) = within(READ_TIMEOUT, operations::call(&mut mirror.client, operation)).await
        {
            tracing::debug!(%error, "the target's members stay as they are");
        }
        etcd::read(&mut mirror.client).await?;
        self.members = etcd::named_members(&mut mirror.client).await?;
        Ok(())
    }
}

impl Feed {
    /// Every key, as it is at the revision that the copy has reached.
    fn compare(&self, key: &str) -> AbortOnDropHandle<Result<(), Fault>> {
        let (source, copy, key, revision) =
            (self.source.clone(), self.mirror.client.clone(), key.to_owned(), self.reached);
        AbortOnDropHandle::new(tokio::spawn(async move {
            let digests = (Digest::of(&source, revision), Digest::without(&copy, revision, key.as_bytes()));
            match tokio::try_join!(digests.0, digests.1)? {
                (theirs, ours) if theirs == ours => Ok(()),
                _ => Err(Fault::Spoiled(format!("the copy differs from its source at revision {revision}"))),
            }
        }))
    }
}
