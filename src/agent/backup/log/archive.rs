//! What the leader knows its folder to hold. It reports the recovery window, and deletes segments that have expired.

use std::{convert::Infallible, sync::Mutex, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::{
    Log, Segment,
    index::{self, QUIET, name_of},
    spans::windows,
};
use crate::{
    agent::{
        Agent, Failure,
        backup::{Catalog, Folder, publish},
    },
    protocol::{Backups, Manifest, Mark},
    sync::lock,
};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// Others can delete objects too.
const SURVEY_INTERVAL: Duration = Duration::from_secs(3600);
/// What lies further back may only have been pruned.
const GAP_IS_NEWS: SignedDuration = SignedDuration::from_hours(24);

pub struct Archive<'a> {
    agent: &'a Agent,
    folder: &'a Folder,
    epoch: u64,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    log: Log,
    /// Those that retention will leave.
    backups: Vec<Manifest>,
    /// Where the segments that are being written have begun.
    start: Option<i64>,
}

impl<'a> Archive<'a> {
    pub async fn open(agent: &'a Agent, folder: &'a Folder, name: &str, epoch: u64) -> Result<Self, Failure> {
        let known = Known { log: Log { name: name.into(), ..Log::default() }, ..Known::default() };
        let archive = Self { agent, folder, epoch, known: Mutex::new(known) };
        archive.survey(&mut Catalog::default()).await?;
        Ok(archive)
    }

    /// Where the log could go on from, best first. A new store's first snapshot is waited for, which spares it a second.
    pub async fn starts(&self) -> Result<Vec<Mark>, Failure> {
        let known = || {
            let Known { log, backups, .. } = &*lock(&self.known);
            let bases = backups.iter().filter(|base| name_of(base) == log.name);
            let latest = bases.map(|base| Mark { revision: base.revision, time: base.time }).max();
            log.end().into_iter().chain(latest).collect::<Vec<_>>()
        };
        if known().is_empty() {
            while self.agent.report.borrow().backups.latest.as_ref().is_none_or(|latest| latest.epoch != self.epoch) {
                sleep(LOOK_INTERVAL).await;
            }
            self.survey(&mut Catalog::default()).await?;
        }
        Ok(known())
    }

    pub fn goes_on_from(&self, revision: i64) {
        lock(&self.known).start = Some(revision);
        self.show();
    }

    pub fn add(&self, change: impl FnOnce(&mut Log)) {
        change(&mut lock(&self.known).log);
        publish(self.agent, |report| report.log.problem = None);
        self.show();
    }

    fn show(&self) {
        let Known { log, backups, start } = &*lock(&self.known);
        let running = self.agent.desired().map(|desired| desired.order.process.release.version.minor);
        let windows = windows(&log.spans(backups.iter().filter(|base| Some(base.etcd_version.minor) <= running)));
        let unbroken_after = start.map(|start| log.unbroken_after(start));
        publish(self.agent, |report| {
            let (log, mut windows) = (&mut report.log, windows.iter().rev());
            log.window = windows.next().copied();
            let before = windows.next().filter(|before| Timestamp::now().duration_since(before.to.time) < GAP_IS_NEWS);
            log.gap = before.zip(log.window).map(|(before, after)| (before.to.time, after.from.time));
            log.unbroken_after = unbroken_after;
        });
    }

    fn settings(&self) -> Option<Backups> {
        self.agent.desired()?.backups.clone()
    }

    /// Looks again after each snapshot, and when the settings change.
    pub async fn keep_in_step(&self) -> Result<Infallible, Failure> {
        let inputs = || (self.agent.report.borrow().backups.latest.clone(), self.settings());
        let mut catalog = Catalog::default();
        loop {
            let before = inputs();
            self.survey(&mut catalog).await?;
            if let Err(failure) = self.prune().await {
                tracing::warn!(%failure, "cannot delete old segments");
            }
            let changed = async {
                while inputs() == before {
                    sleep(LOOK_INTERVAL).await;
                }
            };
            let _ = tokio::time::timeout(SURVEY_INTERVAL, changed).await;
        }
    }

    async fn survey(&self, catalog: &mut Catalog) -> Result<(), Failure> {
        let Some(config) = self.settings() else { return Ok(()) };
        let (name, end_before) = {
            let log = &lock(&self.known).log;
            (log.name.clone(), log.segments.last().map(|last| last.last))
        };
        catalog.refresh(self.folder).await?;
        catalog.refuse_if_replaced(&config, self.epoch)?;
        let mut listed = Log::list(self.folder, &name).await?;
        let expired = catalog.expired(&config, Timestamp::now());
        {
            let known = &mut *lock(&self.known);
            listed.segments.extend(known.log.segments.iter().filter(|since| Some(since.last) > end_before));
            listed.segments.sort_unstable();
            listed.segments.dedup();
            known.log = Log { quiet: listed.quiet.max(known.log.quiet), ..listed };
            let staying = catalog.whole(&config.instance).into_iter().filter(|base| !expired.contains(&base.file));
            known.backups = staying.cloned().collect();
        }
        self.show();
        Ok(())
    }

    async fn prune(&self) -> Result<(), Failure> {
        // There is no schedule during a restore, which may need these very segments.
        let is_free = || self.settings().filter(|config| config.schedule.is_some());
        let Some(config) = is_free() else { return Ok(()) };
        let (current, backups) = {
            let known = lock(&self.known);
            (known.log.clone(), known.backups.clone())
        };
        for name in self.folder.subfolders().await?.iter().filter(|name| index::is_of(name, &config.instance)) {
            let is_current = *name == current.name;
            let log = if is_current { current.clone() } else { Log::list(self.folder, name).await? };
            let revision = log.expired_to(&backups, is_current, Timestamp::now());
            let expired = log.segments.iter().filter(|segment| segment.last <= revision);
            if is_current {
                lock(&self.known).log.segments.retain(|segment| segment.last > revision);
                self.show();
            }
            let names = expired.map(Segment::name).chain((revision == i64::MAX).then(|| QUIET.into()));
            for batch in names.collect::<Vec<_>>().chunks(Folder::DELETED_AT_ONCE).take_while(|_| is_free().is_some()) {
                self.folder.within(name).delete_all(batch).await?;
            }
        }
        Ok(())
    }
}
