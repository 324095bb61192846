//! The leader's work: take what is due, then prune.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Catalog, Folder, publish, s3, take};
use crate::{
    agent::{Agent, Failure},
    domain::{Redacted, Schedule},
    protocol::{BackupRequest, Backups, Desired, Manifest, StoreOptions},
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);

/// What is known while this member leads under one configuration.
pub struct Leader {
    pub config: Backups,
    pub epoch: u64,
    catalog: Catalog,
    listed: bool,
    /// When there is next something to do, if ever.
    due: Option<Timestamp>,
    retry_at: Instant,
    pause: Duration,
    must_prune: bool,
}

impl Leader {
    pub fn new(config: Backups, epoch: u64) -> Self {
        Self {
            config,
            epoch,
            catalog: Catalog::default(),
            listed: false,
            due: Some(Timestamp::MIN),
            retry_at: Instant::now(),
            pause: FIRST_RETRY,
            must_prune: false,
        }
    }

    pub async fn pass(&mut self, agent: &Agent, desired: &Desired) {
        if Instant::now() < self.retry_at || !(has_come(self.due) || self.log_lacks_a_base(agent)) {
            return;
        }
        let result = self.work(agent, desired).await;
        self.show(agent, result.as_ref().err());
        match result {
            Ok(due) => (self.due, self.pause) = (due, FIRST_RETRY),
            Err(failure) => {
                tracing::warn!(%failure, "backing up failed; will try again");
                self.retry_at = Instant::now() + self.pause;
                self.pause = (self.pause * 2).min(SLOWEST_RETRY);
            }
        }
    }

    /// Returns when the next scheduled backup is due.
    async fn work(&mut self, agent: &Agent, desired: &Desired) -> Result<Option<Timestamp>, Failure> {
        let mut options = self.config.options.clone();
        match self.work_in(agent, desired, &options).await {
            Err(failure) if s3::wants_checksum(&failure.cause) => {
                options.insert(s3::CHECKSUM.0.into(), Redacted::new(s3::CHECKSUM.1));
                self.work_in(agent, desired, &options).await
            }
            result => result,
        }
    }

    async fn work_in(
        &mut self,
        agent: &Agent,
        desired: &Desired,
        options: &StoreOptions,
    ) -> Result<Option<Timestamp>, Failure> {
        let folder = Folder::open(&self.config.url, options).await?;
        self.refresh(&folder).await?;
        for request in self.config.requests.clone() {
            if self.catalog.answer(&self.config.instance, &request).is_none() {
                self.take(agent, desired, &folder, Some(&request)).await?;
                self.show_backups(agent);
            }
        }
        let latest = self.catalog.latest(&self.config.instance).filter(|_| self.config.schedule.is_some());
        let unfit =
            latest.and_then(|latest| latest.unfit_for(desired.order.process.release.version, &self.config.recipients));
        if unfit.is_some() || self.log_lacks_a_base(agent) || has_come(self.next_tick()?) {
            self.take(agent, desired, &folder, None).await?;
        }
        self.show_backups(agent);
        if self.must_prune && self.config.schedule.is_some() {
            for name in self.catalog.expired(&self.config, Timestamp::now()) {
                // A restore may have begun meanwhile, and may need this very backup.
                if agent.desired().is_none_or(|now| now.backups != desired.backups) {
                    break;
                }
                folder.delete(&name).await?;
            }
        }
        self.must_prune = false;
        self.next_tick()
    }

    fn next_tick(&self) -> Result<Option<Timestamp>, Failure> {
        next_tick(&self.config, self.epoch, self.catalog.latest(&self.config.instance))
    }

    async fn refresh(&mut self, folder: &Folder) -> Result<(), Failure> {
        self.catalog.refresh(folder).await?;
        self.listed = true;
        self.catalog.refuse_if_replaced(&self.config, self.epoch)
    }

    /// After a gap, the log is of no use until a snapshot reaches it.
    fn log_lacks_a_base(&self, agent: &Agent) -> bool {
        // Not the latest by time, which a new one never is while a clock that ran ahead has dated the last.
        let bases = self.catalog.whole(&self.config.instance).into_iter().filter(|base| base.at_most.is_some());
        let needed = agent.report.borrow().backups.log.unbroken_after.filter(|_| self.config.schedule.is_some());
        needed > bases.map(|base| base.revision).max()
    }

    async fn take(
        &mut self,
        agent: &Agent,
        desired: &Desired,
        folder: &Folder,
        request: Option<&BackupRequest>,
    ) -> Result<(), Failure> {
        publish(agent, |report| report.running = true);
        let manifest = take::take(desired, &self.config, folder, request).await?;
        self.refresh(folder).await?;
        if !self.catalog.holds(&manifest) {
            let url = folder.url_of(&manifest.file);
            return Err(Failure::passing(format!("{url} was written, but is not listed in full")));
        }
        self.must_prune = true;
        Ok(())
    }

    fn show_backups(&self, agent: &Agent) {
        let Backups { instance, requests, .. } = &self.config;
        publish(agent, |report| {
            if self.listed {
                report.latest = self.catalog.latest(instance).cloned();
            }
            for request in requests {
                if let Some(manifest) = self.catalog.answer(instance, request) {
                    report.requests.insert(request.id.clone(), Ok(manifest.clone()));
                }
            }
        });
    }

    fn show(&self, agent: &Agent, failure: Option<&Failure>) {
        self.show_backups(agent);
        publish(agent, |report| {
            report.problem = failure.map(Failure::to_string);
            let Some(failure) = failure else { return };
            for request in &self.config.requests {
                if !matches!(report.requests.get(&request.id), Some(Ok(_))) {
                    report.requests.insert(request.id.clone(), Err(failure.to_string()));
                }
            }
        });
    }
}

fn has_come(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| time <= Timestamp::now())
}

/// Counted from the latest backup, so a missed tick is made up, and only once.
pub fn next_tick(config: &Backups, epoch: u64, latest: Option<&Manifest>) -> Result<Option<Timestamp>, Failure> {
    let Some(schedule) = &config.schedule else { return Ok(None) };
    let schedule = schedule.parse::<Schedule>().map_err(|error| Failure::permanent(error.to_string()))?;
    Ok(match latest.filter(|latest| latest.epoch == epoch) {
        Some(latest) => schedule.next_after(latest.time),
        None => Some(Timestamp::MIN),
    })
}
