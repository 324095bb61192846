//! The leader's agent follows its member and writes segments. etcd's own history is the only buffer, so an outage of the
//! object store holds up no write and fills no disk. One that outlasts that history leaves a gap.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use etcd_client::Client;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::{
    Log, Segment,
    archive::Archive,
    index::{self, QUIET},
    sightings::{LONGEST_BLINK, Sightings},
};
use crate::{
    agent::{
        Agent, Failure,
        backup::{Folder, codec, leads, publish, s3, same_target},
        etcd,
    },
    changes::{Break, Change, Follower, segment},
    domain::{ClusterId, Redacted},
    protocol::{Backups, Desired, LogReport, Mark},
    sync::lock,
};

/// Before compression. A larger revision makes a larger segment.
const SEGMENT_BYTES: usize = 4 << 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// An election is over sooner, and is nobody's problem.
const QUIET_FAILURES: Duration = Duration::from_secs(10);
const LEASE_TIMEOUT: Duration = Duration::from_secs(15);

pub(in crate::agent) async fn keep_shipping(agent: Arc<Agent>) {
    let sightings = Mutex::new(Sightings::default());
    tokio::join!(keep_sighting(&agent, &sightings), ship_while_leading(&agent, &sightings));
}

/// On every member, since any may lead next. The report's revision is up to a second old.
async fn keep_sighting(agent: &Agent, sightings: &Mutex<Sightings>) {
    loop {
        if agent.desired().is_some_and(|desired| desired.backups.is_some()) {
            let client = agent.local.lock().await.as_ref().map(etcd::Local::client);
            if let Some(mut client) = client
                && let Ok(header) = etcd::read(&mut client).await
            {
                lock(sightings).note(Mark { revision: header.revision(), time: Timestamp::now() });
            }
        }
        sleep(LOOK_INTERVAL).await;
    }
}

fn interval_of(desired: &Desired) -> Option<SignedDuration> {
    desired.backups.as_ref()?.log_interval
}

async fn ship_while_leading(agent: &Agent, sightings: &Mutex<Sightings>) {
    let wanted = || agent.desired().filter(|desired| desired.backups.is_some() && leads(agent, desired));
    loop {
        if let Some(desired) = wanted() {
            let is_same = |now: Arc<Desired>| {
                same_target(Some(&now), &desired)
                    && (interval_of(&now), &now.credentials) == (interval_of(&desired), &desired.credentials)
            };
            let redirected = async {
                while wanted().is_some_and(is_same) {
                    sleep(LOOK_INTERVAL).await;
                }
            };
            tokio::select! { () = keep_trying(agent, &desired, sightings) => {}, () = redirected => {} }
            publish(agent, |report| report.log = LogReport::default());
        } else {
            sleep(LOOK_INTERVAL).await;
        }
    }
}

async fn keep_trying(agent: &Agent, desired: &Desired, sightings: &Mutex<Sightings>) {
    let Some(mut config) = desired.backups.clone() else { return };
    let mut last_success = Instant::now();
    loop {
        let Err(failure) = run(agent, desired, &config, sightings, &mut last_success).await;
        if s3::wants_checksum(&failure.cause) {
            config.options.insert(s3::CHECKSUM.0.into(), Redacted::new(s3::CHECKSUM.1));
        }
        tracing::warn!(%failure, "writing the log failed; will try again");
        if last_success.elapsed() > QUIET_FAILURES {
            publish(agent, |report| report.log.problem = Some(failure.cause));
        }
        sleep(RETRY).await;
    }
}

async fn run(
    agent: &Agent,
    desired: &Desired,
    config: &Backups,
    sightings: &Mutex<Sightings>,
    last_success: &mut Instant,
) -> Result<Infallible, Failure> {
    let folder = Folder::open(&config.url, &config.options).await?;
    let Some(interval) = config.log_interval else {
        // What was logged earlier still expires.
        return Archive::open(agent, &folder, "log", desired.epoch).await?.keep_in_step().await;
    };
    let mut client = etcd::connect_locally(&desired.credentials).await?;
    let cluster = ClusterId(etcd::read(&mut client).await?.cluster_id());
    let name = index::name(desired.epoch, &config.instance, cluster);
    let archive = Archive::open(agent, &folder, &name, desired.epoch).await?;
    let mut shipper = Shipper {
        folder: folder.within(&name),
        interval,
        recipients: &config.recipients,
        name: &name,
        archive: &archive,
        client,
        sightings,
        last_success,
    };
    tokio::select! { result = shipper.run() => result, result = archive.keep_in_step() => result }
}

struct Shipper<'a> {
    folder: Folder,
    name: &'a str,
    interval: SignedDuration,
    recipients: &'a [String],
    archive: &'a Archive<'a>,
    client: Client,
    sightings: &'a Mutex<Sightings>,
    last_success: &'a mut Instant,
}

/// A segment that is being filled.
struct Draft {
    writer: segment::Writer<Vec<u8>>,
    first: i64,
    end: Mark,
    ttls: BTreeMap<i64, i64>,
}

fn unwritten(error: io::Error) -> Failure {
    Failure::passing(format!("cannot write the log: {error}"))
}

impl Shipper<'_> {
    /// Goes on from the log's end, or else from the latest snapshot, or else from now, which takes a new snapshot.
    async fn run(&mut self) -> Result<Infallible, Failure> {
        let mut starts = self.archive.starts().await?;
        loop {
            let present = self.present().await?;
            lock(self.sightings).note(Mark { time: Timestamp::now(), ..present });
            let can_date = |start: &Mark| lock(self.sightings).can_date_after(*start, self.interval + LONGEST_BLINK);
            starts.retain(|start| start.revision <= present.revision && can_date(start));
            let start = starts.first().copied().unwrap_or(present);
            let lost_after = self.follow(start).await?;
            tracing::warn!(revision = lost_after, "the log has a gap, since etcd has compacted what comes next");
            starts.retain(|start| start.revision > lost_after);
        }
    }

    /// The store has reached this revision, and had not gone past it at this time.
    async fn present(&mut self) -> Result<Mark, Failure> {
        let time = Timestamp::now();
        Ok(Mark { revision: etcd::read(&mut self.client).await?.revision(), time })
    }

    /// Returns at a gap, with the revision before it.
    async fn follow(&mut self, mut end: Mark) -> Result<i64, Failure> {
        let lost = |error: Break| Failure::passing(error.to_string());
        let silent = |_| Failure::passing("etcd gives no answer");
        let watch = timeout(etcd::READ_TIMEOUT, Follower::after(&self.client, end.revision));
        let mut follower = watch.await.map_err(silent)?.map_err(lost)?;
        self.archive.goes_on_from(end.revision);
        let period = self.interval.unsigned_abs();
        let mut ticks = interval_at(Instant::now() + period.min(Duration::from_secs(1)), period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut draft, mut is_whole) = (None::<Draft>, true);
        loop {
            let batch = tokio::select! {
                biased;
                _ = ticks.tick(), if is_whole => {
                    match draft.take() {
                        Some(draft) => self.ship(draft).await?,
                        None => self.mark_quiet(&mut end).await?,
                    }
                    continue;
                }
                batch = follower.next() => batch,
            };
            let batch = match batch {
                Err(Break::Gap(revision)) => {
                    if let Some(draft) = draft.filter(|_| is_whole) {
                        self.ship(draft).await?;
                    }
                    return Ok(revision);
                }
                batch => batch.map_err(lost)?,
            };
            let now = Timestamp::now();
            for mut change in batch.changes {
                let revision = change.revision();
                if revision > end.revision {
                    if let Some(full) = draft.take_if(|draft| draft.writer.bytes >= SEGMENT_BYTES) {
                        self.ship(full).await?;
                    }
                    let seen = lock(self.sightings).first_sight(revision).map_or(now, |seen| seen.min(now));
                    // Past the last, even if the clock has gone back, so that a time that was offered keeps its meaning.
                    let micros = seen.as_microsecond().max(end.time.as_microsecond() + 1);
                    end = Mark { revision, time: Timestamp::from_microsecond(micros).unwrap_or(seen) };
                }
                let draft = match &mut draft {
                    Some(draft) => draft,
                    None => {
                        let writer = segment::Writer::new(Vec::new(), self.name).map_err(unwritten)?;
                        draft.insert(Draft { writer, first: revision, end, ttls: BTreeMap::new() })
                    }
                };
                let ttl = timeout(LEASE_TIMEOUT, follower.add_ttl(&mut change, &mut draft.ttls));
                ttl.await.map_err(silent)?.map_err(lost)?;
                draft.writer.push(&Change { seen: end.time.as_microsecond(), ..change }).map_err(unwritten)?;
                draft.end = end;
            }
            is_whole = batch.is_whole;
        }
    }

    async fn ship(&mut self, Draft { writer, first, end, .. }: Draft) -> Result<(), Failure> {
        let object = codec::seal(writer.finish().map_err(unwritten)?, self.recipients)?;
        let (checksum, encrypted) = (crc32c::crc32c(&object), !self.recipients.is_empty());
        let segment = Segment { first, last: end.revision, time: end.time, checksum, encrypted };
        self.folder.write(&segment.name(), object).await?;
        self.written(|log| log.segments.insert(log.segments.partition_point(|other| *other < segment), segment));
        Ok(())
    }

    async fn mark_quiet(&mut self, end: &mut Mark) -> Result<(), Failure> {
        let present = self.present().await?;
        if present.revision == end.revision {
            *end = present.max(*end);
            self.folder.write(QUIET, serde_json::json!(end).to_string().into()).await?;
            self.written(|log| log.quiet = Some(*end));
        }
        Ok(())
    }

    fn written(&mut self, change: impl FnOnce(&mut Log)) {
        *self.last_success = Instant::now();
        self.archive.add(change);
    }
}
