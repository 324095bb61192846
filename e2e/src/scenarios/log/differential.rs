//! After any seeded history, a snapshot and the changes after it give what the store held, in each etcd series.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::Path,
    time::Duration,
};

use capi_etcd::changes::{Break, Change, Digest, Follower, Pair, Replay};
use etcd_client::{Client, Compare, CompareOp, DeleteOptions, GetOptions, LeaseGrantOptions, PutOptions, Txn, TxnOp};
use fastrand::Rng;

use super::{mirror, servers::Servers};
use crate::{
    harness::{blocking::call_within, prelude::*},
    scenarios::gateway::rig::soon,
};

const SERIES: [&str; 3] = ["3.5", "3.6", "3.7"];
const STAGES: usize = 4;
const STEPS: usize = 250;
/// Longer than a run, so that the history has no expiry of its own between a look and its revision.
const TTL: i64 = 1000;
const SHORT_TTL: i64 = 4;

pub fn run() -> Result<()> {
    let seed = std::env::var("SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
    for (number, series) in (0..).zip(SERIES) {
        let (release, folder) = (lab::folder()?.with_file_name(format!("tools/etcd-{series}")), tempfile::tempdir()?);
        let compared =
            call_within(Duration::from_secs(300), compare(&release, folder.path(), Rng::with_seed(3 * seed + number)));
        say(format!("etcd {series}: {}", compared.with_context(|| format!("etcd {series}, SEED={seed}"))?));
    }
    Ok(())
}

pub(super) struct Stage {
    pub revision: i64,
    pub pairs: Vec<Pair>,
    pub ttls: BTreeMap<i64, i64>,
}

pub(super) async fn look(client: &Client) -> Result<Stage> {
    let mut reader = client.kv_client().max_decoding_message_size(usize::MAX);
    let answer = reader.get("", Some(GetOptions::new().with_all_keys())).await?.0;
    let mut ttls = BTreeMap::new();
    for lease in answer.kvs.iter().map(|pair| pair.lease).filter(|lease| *lease != 0) {
        ttls.insert(lease, client.clone().lease_time_to_live(lease, None).await?.granted_ttl());
    }
    Ok(Stage { revision: answer.header.context("it has no header")?.revision, pairs: answer.kvs, ttls })
}

pub(super) async fn step(client: &mut Client, random: &mut Rng, leases: &mut Vec<i64>) -> Result<()> {
    let key = |random: &mut Rng| {
        [format!("/{}/{}", random.u8(..8), random.u8(..40)).as_bytes(), &[random.u8(..2) * 255]].concat()
    };
    let value = |random: &mut Rng| vec![random.u8(..); [0, 30, 3000, 20_000][random.usize(..4)]];
    let lease =
        random.choice(leases.clone()).filter(|_| random.u8(..4) == 0).map(|id| PutOptions::new().with_lease(id));
    match random.u8(..20) {
        0 => leases.push(client.lease_grant(TTL + random.i64(0..100), None).await?.id()),
        1 if leases.len() > 3 => _ = client.lease_revoke(leases.swap_remove(random.usize(..leases.len()))).await?,
        2 => drop(client.delete(format!("/{}/1", random.u8(..8)), Some(DeleteOptions::new().with_prefix())).await?),
        3..=5 => drop(client.delete(key(random), None).await?),
        6..=9 => {
            let mut keys: Vec<_> = (0..6).map(|_| key(random)).collect();
            keys.sort();
            keys.dedup();
            random.shuffle(&mut keys);
            let mut write = |key: &Vec<u8>| match random.bool() {
                true => TxnOp::put(key.clone(), value(random), lease.clone()),
                false => TxnOp::delete(key.clone(), None),
            };
            let (then, otherwise): (Vec<_>, Vec<_>) = keys.iter().map(|key| (write(key), write(key))).unzip();
            let is_new = Compare::version(keys[0].clone(), CompareOp::Equal, 0);
            client.txn(Txn::new().when([is_new]).and_then(then).or_else(otherwise)).await?;
        }
        _ => drop(client.put(key(random), value(random), lease).await?),
    }
    Ok(())
}

/// One revision that no single message can hold, and that leaves no record behind.
async fn make_and_delete_many(client: &mut Client) -> Result<()> {
    for batch in 0..30 {
        let put = |number| TxnOp::put(format!("/many/{batch}/{number:01000}"), "", None);
        client.txn(Txn::new().and_then((0..100).map(put).collect::<Vec<_>>())).await?;
    }
    Ok(client.delete("/many/", Some(DeleteOptions::new().with_prefix())).await.map(drop)?)
}

pub(super) async fn save(client: &mut Client, path: &Path) -> Result<()> {
    let (mut messages, mut file) = (client.snapshot().await?, File::create(path)?);
    while let Some(message) = messages.message().await? {
        file.write_all(message.blob())?;
    }
    Ok(())
}

async fn compare(release: &Path, folder: &Path, mut random: Rng) -> Result<String> {
    let mut source = Servers::plan(release, folder, "source", 3)?;
    source.start()?;
    let (mut leases, mut stages, mut changes, mut split) = (Vec::new(), Vec::new(), Vec::<Change>::new(), 0);
    for number in 0..STAGES {
        let (mut writer, from) = (source.client(random.usize(..3)).await?, changes.last().map_or(1, Change::revision));
        // One follows as things happen, and the next catches up afterwards.
        let reader = source.client(random.usize(..3)).await?;
        let eager = if number % 2 == 0 { Some(Follower::after(&reader, from).await?) } else { None };
        for count in 0..STEPS {
            step(&mut writer, &mut random, &mut leases).await?;
            if count == STEPS / 2 {
                save(&mut writer, &folder.join(format!("{number}.db"))).await?;
            }
        }
        if number == 1 || number == 2 {
            make_and_delete_many(&mut writer).await?;
        } else if number == STAGES - 1 {
            let short = writer.lease_grant(SHORT_TTL, Some(LeaseGrantOptions::new().with_id(7))).await?.id();
            writer.put("short-lived", "", Some(PutOptions::new().with_lease(short))).await?;
        }
        let stage = look(&writer).await?;
        let mut follower = match eager {
            Some(follower) => follower,
            None => Follower::after(&reader, from).await?,
        };
        let (mut is_whole, mut ttls) = (false, BTreeMap::new());
        while !is_whole || changes.last().is_none_or(|last| last.revision() < stage.revision) {
            let batch = follower.next().await?;
            (is_whole, split) = (batch.is_whole, split + usize::from(!batch.is_whole));
            for mut change in batch.changes {
                follower.add_ttl(&mut change, &mut ttls).await?;
                changes.push(change);
            }
        }
        writer.compact(stage.revision, None).await?;
        let gap = Follower::after(&writer, from).await?.next().await.map(|batch| batch.changes.len());
        ensure!(matches!(gap, Err(Break::Gap(after)) if after == from), "behind a compaction, it got {gap:?}");
        stages.push(stage);
        source.restart(source.leader().await?).await?;
    }
    ensure!(split > 0, "no revision was split, so that was not tried");
    for (base, end) in [(0, 0), (0, 1), (1, 2), (0, 3), (3, 3)] {
        let (name, stage) = (format!("copy-{base}-{end}"), &stages[end]);
        let replay = Replay::of(File::open(folder.join(format!("{base}.db")))?)?;
        let wanted = replay.revision + 1..=stage.revision;
        let mut spool = replay.continued_in(tempfile::tempfile()?)?;
        changes
            .iter()
            .filter(|change| wanted.contains(&change.revision()))
            .try_for_each(|change| spool.push(change))?;
        let snapshot = folder.join(format!("{name}.db"));
        spool.finish()?.write(File::create(&snapshot)?, |_| Ok(()))?;
        let mut copy = Servers::plan(release, folder, &name, 1)?;
        copy.restore(&snapshot, &["--mark-compacted", "--bump-revision=1000"])?;
        copy.start()?;
        let log = || fs::read_to_string(folder.join(format!("{name}-0.log"))).unwrap_or_default();
        is_the_same(&copy, stage, base == end).await.with_context(|| format!("{name}: {}", log()))?;
    }
    mirror::follows(&source, folder, &mut random, &mut leases).await.context("a running copy")?;
    Ok(format!("5 copies and a mirror equal their source, after {} changes and {split} split messages", changes.len()))
}

async fn is_the_same(copy: &Servers, stage: &Stage, waits: bool) -> Result<()> {
    let mut client = copy.client(0).await?;
    let found = look(&client).await?;
    ensure!(found.revision == stage.revision + 1000, "revision {} became {}", stage.revision, found.revision);
    let differing = found.pairs.iter().zip(&stage.pairs).find(|(found, wanted)| found != wanted);
    ensure!(found.pairs == stage.pairs, "{} keys for {}; {differing:?}", found.pairs.len(), stage.pairs.len());
    ensure!(found.ttls == stage.ttls, "the leases are {:?}, and were {:?}", found.ttls, stage.ttls);
    ensure!(Digest::of(&client, 0).await?.keys == stage.pairs.len(), "a digest misses keys");
    if waits && stage.ttls.values().any(|ttl| *ttl == SHORT_TTL) {
        soon("the short lease ends", async || {
            ensure!(client.get("short-lived", None).await?.count() == 0, "its key is there");
            Ok(())
        })
        .await?;
    }
    // The file was not written by etcd, which must be able to take it apart and go on.
    client.delete("/", Some(DeleteOptions::new().with_prefix())).await?;
    let revision = client.put("last", "", None).await?.header().context("it has no header")?.revision();
    client.compact(revision, Some(etcd_client::CompactionOptions::new().with_physical())).await?;
    client.defragment().await?;
    ensure!(client.get("last", None).await?.count() == 1, "a write is lost");
    Ok(())
}
