//! Calls to DNS and balancers run beside the reconciles, so a slow or throttled one never holds up
//! a repair.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{sync::Semaphore, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    controller::{runtime::Key, scope::Scope},
    endpoint::{Backends, BalancerSite, Error, Observed, Site, Targets},
    sync::lock,
};

/// While a back end is still changing or failing, passes repeat at a growing interval.
const FASTEST_REPEAT: Duration = Duration::from_millis(500);
const SLOWEST_REPEAT: Duration = Duration::from_secs(15);
/// A Service can lose its address, or be deleted, far more easily than a cloud's balancer.
const SERVICE_RESYNC: Duration = Duration::from_secs(5);
/// Checks of endpoints that were in order. With few at once, they never fill Route 53's queue ahead of a repair.
const ROUTINE_PASSES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    Inspect(Site),
    Ensure(Site, Targets),
    Remove(Site),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Nobody else holds the names.
    Free,
    Ensured(Observed),
    Removing,
    Removed,
}

#[derive(Default)]
struct Slot {
    /// The job of the running pass, or else of the last.
    job: Option<Job>,
    running: Option<AbortOnDropHandle<()>>,
    /// `running` is a routine pass that has not had its turn, and gives way to another job.
    queued: bool,
    /// The last result, and whether it is `job`'s.
    result: Option<(Result<Outcome, Error>, bool)>,
    /// A reconcile came during the running pass, and waits for its end.
    awaited: bool,
    due: Option<Instant>,
    repeats: u32,
    /// When `job` was first found to be carried out.
    settled: Option<Instant>,
}

pub struct Worker {
    backends: Arc<Backends>,
    routine: Arc<Semaphore>,
    slots: Arc<Mutex<HashMap<Key, Slot>>>,
}

impl Worker {
    pub async fn new(client: kube::Client) -> Self {
        let backends = Arc::new(Backends::new(client).await);
        Self { backends, routine: Arc::new(Semaphore::new(ROUTINE_PASSES)), slots: Arc::default() }
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.slots).remove(key);
    }

    /// The result of exactly this job, if no other has started since.
    pub fn result(&self, key: &Key, job: &Job) -> Option<Result<Outcome, Error>> {
        let slots = lock(&self.slots);
        let slot = slots.get(key).filter(|slot| slot.job.as_ref() == Some(job))?;
        slot.result.clone().filter(|(_, current)| *current).map(|(result, _)| result)
    }

    /// The last result of any job, which is good enough for a condition.
    pub fn latest(&self, key: &Key) -> Option<Result<Outcome, Error>> {
        lock(&self.slots).get(key)?.result.clone().map(|(result, _)| result)
    }

    /// For how long the last job has been carried out.
    pub fn settled_for(&self, key: &Key) -> Duration {
        lock(&self.slots).get(key).and_then(|slot| slot.settled).map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Starts a pass if the job is new or due. Returns when to call again; a pass that ends
    /// with news triggers a reconcile by itself.
    pub fn drive(&self, scope: &Scope<'_>, job: Job) -> Option<Duration> {
        let mut slots = lock(&self.slots);
        let slot = slots.entry(scope.key.clone()).or_default();
        if slot.queued && slot.job.as_ref() != Some(&job) {
            (slot.running, slot.queued) = (None, false);
        }
        if slot.running.is_some() {
            slot.awaited = true;
            return None;
        }
        if slot.job.as_ref() != Some(&job) {
            (slot.job, slot.repeats, slot.settled) = (Some(job.clone()), 0, None);
            slot.result.iter_mut().for_each(|(_, current)| *current = false);
        } else if let Some(due) = slot.due.filter(|due| *due > Instant::now()) {
            return Some(due - Instant::now());
        }
        let (backends, slots, key) = (self.backends.clone(), self.slots.clone(), scope.key.clone());
        let (resync, trigger) = (scope.context.settings.endpoint_resync, scope.context.watches.trigger(&key));
        let is_service = matches!(&job, Job::Ensure(Site { balancer: Some(BalancerSite::Service(_)), .. }, _));
        let resync = if is_service { resync.min(SERVICE_RESYNC) } else { resync };
        let resync = scope.pace.stretch(resync);
        let next = Instant::now() + resync;
        let is_routine = slot.settled.is_some() && slot.repeats == 0;
        slot.queued = is_routine;
        let (routine, span) = (self.routine.clone(), tracing::Span::current());
        slot.running = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            // In order of arrival. Stores fall due together, so the same ones would lose every race.
            let turn = if is_routine { routine.acquire().await.ok() } else { None };
            if is_routine && !lock(&slots).get_mut(&key).is_some_and(|slot| std::mem::take(&mut slot.queued)) {
                return;
            }
            let result = Box::pin(perform(&backends, &job)).instrument(span).await;
            drop(turn);
            let mut slots = lock(&slots);
            let Some(slot) = slots.get_mut(&key) else { return };
            let settled = is_settled(&job, &result);
            slot.repeats = if settled { 0 } else { slot.repeats.saturating_add(1) };
            slot.settled = slot.settled.or(settled.then(Instant::now));
            let repeat = FASTEST_REPEAT.saturating_mul(slot.repeats).min(SLOWEST_REPEAT);
            slot.due = Some(if settled { next } else { Instant::now() + repeat.min(resync) });
            let result = Some((result, true));
            if std::mem::take(&mut slot.awaited) || !is_routine || result != slot.result {
                trigger();
            }
            (slot.result, slot.running) = (result, None);
        })));
        is_routine.then_some(resync)
    }
}

async fn perform(backends: &Backends, job: &Job) -> Result<Outcome, Error> {
    Ok(match job {
        Job::Inspect(site) => backends.open(site).inspect().await.map(|()| Outcome::Free)?,
        Job::Ensure(site, targets) => Outcome::Ensured(backends.open(site).ensure(targets).await?),
        Job::Remove(site) if backends.open(site).remove().await? => Outcome::Removed,
        Job::Remove(_) => Outcome::Removing,
    })
}

fn is_settled(job: &Job, result: &Result<Outcome, Error>) -> bool {
    matches!(
        (job, result),
        (Job::Ensure(_, Targets { addresses, .. }), Ok(Outcome::Ensured(seen)))
            if seen.pending.is_none() && seen.trouble.is_none() && seen.registered == *addresses && seen.healthy == *addresses
    )
}
