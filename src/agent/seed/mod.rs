//! Seeds: the data of a new epoch, built in the background beside whatever the machine runs.

mod bring_back;
mod build;
mod fetch;
mod live;
mod replay;
mod scratch;
mod source;
mod tools;
mod work;

pub use build::{Build, Material, first_revision};
pub use fetch::{Fetch, manifest_beside};
#[cfg(feature = "manager")]
pub use live::unfit_source;
pub use scratch::Scratch;
pub use source::Source;
pub use work::Work;

use std::{sync::Arc, time::Duration};

use tokio::{
    task::block_in_place,
    time::{sleep, timeout},
};

use super::{Agent, Error, Failure, data_dir, migration, releases};
use crate::protocol::{Desired, Origin, Process, Seed, SeedAccess, SeedReport, Seeded};

const WAIT_INTERVAL: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);
/// A try that lasts longer has got past whatever failed before, which must not count against it.
const FAILS_WITHIN: Duration = Duration::from_secs(45);
/// A disk that is mounted late may bring old seeds with it.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// All of a document that this loop acts on. A change cancels what it is doing.
#[derive(Clone, PartialEq)]
struct Wanted {
    job: Option<Job>,
    /// The seed of a restoring permit, which is for the converger to move and remove.
    spoken_for: Option<u64>,
}

#[derive(Clone, PartialEq)]
struct Job {
    seed: Seed,
    access: SeedAccess,
    process: Process,
    /// A copy of a member that has run since would lack its last writes.
    needs_stop: bool,
}

impl Wanted {
    fn by(desired: &Desired) -> Self {
        let order = &desired.order;
        let spoken_for = order.permit.as_ref().filter(|p| p.restoring).map(|permit| permit.id);
        let job = order.seed.clone().filter(|seed| Some(seed.id) != spoken_for).map(|seed| Job {
            needs_stop: seed.origin == Origin::Survivor && !order.stopped,
            access: desired.seed_access.clone(),
            process: order.process.clone(),
            seed,
        });
        Self { job, spoken_for }
    }

    fn sweep(&self) {
        let building = self.job.as_ref().filter(|job| !job.needs_stop).map(|job| job.seed.id);
        let keep: Vec<_> = building.into_iter().chain(self.spoken_for).collect();
        if let Err(error) = block_in_place(|| work::sweep(&keep)) {
            tracing::warn!(%error, "cannot remove an old seed");
        }
    }
}

pub async fn keep_seeding(agent: Arc<Agent>) {
    let mut documents = agent.desired.subscribe();
    loop {
        let wanted = documents.borrow_and_update().as_deref().map(Wanted::by);
        let changed = async {
            let _ = documents.wait_for(|now| now.as_deref().map(Wanted::by) != wanted).await;
        };
        tokio::select! { biased; () = changed => {}, () = pursue(&agent, wanted.as_ref()) => {} }
    }
}

/// Never returns.
async fn pursue(agent: &Agent, wanted: Option<&Wanted>) {
    let Some(wanted) = wanted else { return std::future::pending().await };
    let job = wanted.job.as_ref().filter(|job| !job.needs_stop);
    let ready = job.and_then(|job| {
        let work = Work::of(job.seed.id);
        let outcome = work.ready(&job.seed).map(|revision| Seeded::Ready { revision }).or_else(|| work.conclusion())?;
        Some(SeedReport { id: job.seed.id, outcome })
    });
    show(agent, ready.clone());
    wanted.sweep();
    if let Some(job) = job.filter(|_| ready.is_none()) {
        finish(agent, job).await;
    }
    loop {
        sleep(SWEEP_INTERVAL).await;
        wanted.sweep();
    }
}

async fn finish(agent: &Agent, job: &Job) {
    let (id, mut pause) = (job.seed.id, FIRST_RETRY);
    loop {
        let mut this_try = std::pin::pin!(attempt(agent, job));
        let result = match timeout(FAILS_WITHIN, &mut this_try).await {
            Ok(result) => result,
            Err(_) => {
                show(agent, None);
                this_try.await
            }
        };
        match result {
            Ok(outcome) => {
                tracing::info!(id, ?outcome, "a seed is done");
                return show(agent, Some(SeedReport { id, outcome }));
            }
            Err(Failure { cause, permanent }) => {
                tracing::warn!(id, cause, permanent, "a seed failed; will try again");
                show(agent, Some(SeedReport { id, outcome: Seeded::Failed { cause, permanent } }));
                sleep(if permanent { SLOWEST_RETRY } else { pause }).await;
                pause = (pause * 2).min(SLOWEST_RETRY);
            }
        }
    }
}

fn show(agent: &Agent, seed: Option<SeedReport>) {
    agent.report.send_if_modified(|report| std::mem::replace(&mut report.seed, seed) != report.seed);
}

async fn attempt(agent: &Agent, job: &Job) -> Result<Seeded, Failure> {
    let Job { seed, access, process, .. } = job;
    let material = match &seed.origin {
        Origin::Survivor => Material::Survivor,
        Origin::Empty => Material::Empty,
        Origin::Live { .. } => {
            let desired = agent.desired().ok_or_else(|| Failure::passing("this machine has no orders"))?;
            Material::Live { source: Box::new(migration::source(&desired).await?), peer_url: None }
        }
        Origin::Part { of, only, asked } => return bring_back::conclude(agent, seed, of, only, *asked).await,
        origin => match Source::find(origin, access, &seed.owners, process.release.version.minor).await? {
            source if origin.is_vague() => return Ok(Seeded::Found { url: source.url(), revision: source.revision }),
            source => Material::Object(source),
        },
    };
    while !can_begin(agent, seed)? {
        sleep(WAIT_INTERVAL).await;
    }
    // It may have come with a disk that was mounted only now.
    if let Some(revision) = Work::of(seed.id).ready(seed) {
        return Ok(Seeded::Ready { revision });
    }
    let identities = access.identities.as_ref();
    let build = Build { identity: &agent.identity, process, seed, identities };
    Ok(Seeded::Ready { revision: build.run(&material).await? })
}

/// False while something is on its way, and an error if that is in trouble.
fn can_begin(agent: &Agent, seed: &Seed) -> Result<bool, Failure> {
    let Some(desired) = agent.desired() else { return Ok(false) };
    let order = &desired.order;
    if agent.identity.config.data_disk && !data_dir::is_mounted()? {
        return Err(Error::Unmounted.into());
    }
    if !releases::has_current(order) {
        let failure = agent.downloads.borrow().get(&order.process.release.version).cloned();
        return failure.map_or(Ok(false), |cause| Err(Failure::passing(cause)));
    }
    if seed.origin != Origin::Survivor {
        return Ok(true);
    }
    let host = agent.host.borrow();
    let is_stopped = order.stopped && host.generation == desired.generation;
    match host.log_end {
        _ if !is_stopped || host.data == crate::protocol::Data::Unmounted => Ok(false),
        Some(_) => Ok(true),
        None => Err(Failure::permanent("this machine has no member with a readable log")),
    }
}
