//! The gateway's cost, beside etcd itself and `etcd grpc-proxy`. Use release builds.

use std::{
    convert::Infallible,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use capi_etcd::protocol::Route;
use etcd_client::{Client, Compare, CompareOp, GetOptions, KvClient, Txn, TxnOp, WatchOptions, WatchStream};
use fastrand::Rng;
use futures::future::try_join_all;

use super::{
    authority::Authority,
    rig::{Gateway, Rig, with_rig},
};
use crate::harness::say;

const TIME_LIMIT: Duration = Duration::from_secs(600);
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(1500);
/// An API server has a connection and a watch for each resource.
const RESOURCES: usize = 8;
const WORKERS_EACH: usize = 4;
const OBJECTS_EACH: usize = 10;
const OBJECT_BYTES: usize = 1024;
const PAGE: i64 = 20;
const UNREAD_EVENTS: usize = 4096;
const UNREAD_EVENT_BYTES: usize = 64 << 10;
const TENANT: &str = "tenant.test";

#[derive(Clone, Copy, PartialEq)]
enum Load {
    /// 50% reads of an object, 40% updates and 10% pages of a list, under watches.
    Mix,
    Writes,
}

struct Way<'a> {
    name: &'static str,
    ca: &'a Authority,
    address: SocketAddr,
    server_name: &'static str,
}

pub fn run() -> Result<()> {
    with_rig(TIME_LIMIT, steps)
}

async fn steps(rig: &Rig) -> Result<()> {
    let etcd = rig.etcd("main").await?;
    let (proxy, _process) = rig.grpc_proxy(&etcd).await?;
    let mut gateway = rig.gateway(&etcd).await?;
    let tenant_ca = rig.add_tenant(&mut gateway, TENANT, 100_000)?;
    // With any route, the gateway looks into every request.
    let route = Route { keys: ["/registry/example.com/reports".into()].into(), urls: Vec::new() };
    gateway.orders.routes.insert("reports".into(), route);
    gateway.order().await?;
    let own = |name, address| Way { name, ca: &rig.ca, address, server_name: "localhost" };
    let ways = [
        own("direct", etcd.address),
        Way { name: "gateway, tenant", ca: &tenant_ca, address: gateway.settings.listen, server_name: TENANT },
        own("gateway, routing", gateway.settings.listen),
        own("etcd grpc-proxy", proxy),
    ];
    compare(&ways, Load::Mix, "an API server's mix").await?;
    compare(&ways, Load::Writes, "writes only").await?;
    for way in &ways[1..3] {
        slow_watcher(&gateway, way).await?;
    }
    Ok(())
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied().unwrap_or(f64::NAN)
}

/// The first way is the one that the others are held against.
async fn compare(ways: &[Way<'_>], load: Load, title: &str) -> Result<()> {
    let (mut rates, mut tails) = (vec![Vec::new(); ways.len()], vec![Vec::new(); ways.len()]);
    for round in 0..ROUNDS {
        // Each goes first in turn, since the store grows as they go.
        for index in (0..ways.len()).map(|index| (index + round) % ways.len()) {
            let (rate, tail) = round_of(&ways[index], load).await.context(ways[index].name)?;
            rates[index].push(rate);
            tails[index].push(tail);
        }
    }
    say(format!("{title}, {} clients, medians of {ROUNDS} rounds:", RESOURCES * WORKERS_EACH));
    let direct = percentile(rates[0].clone(), 50);
    for ((way, rates), tails) in ways.iter().zip(rates).zip(tails) {
        let (name, rate, tail) = (way.name, percentile(rates, 50), percentile(tails, 50));
        say(format!("  {name:16} {rate:6.0} requests/s, {:3.0}% of direct, p99 {tail:5.1} ms", 100.0 * rate / direct));
    }
    Ok(())
}

/// Returns requests a second, and the 99th percentile in milliseconds.
async fn round_of(way: &Way<'_>, load: Load) -> Result<(f64, f64)> {
    let (mut workers, mut watches) = (Vec::new(), Vec::new());
    for resource in 0..RESOURCES {
        let (mut client, folder) = (way.connect().await?, format!("/registry/resource-{resource}/"));
        let new = |number| Worker::new(client.kv_client(), &folder, number);
        workers.extend(try_join_all((0..WORKERS_EACH).map(new)).await?);
        if load == Load::Mix {
            watches.push(read_all(client.watch(folder, Some(watching())).await?));
        }
    }
    let started = Instant::now();
    let latencies = tokio::select! {
        latencies = try_join_all(workers.into_iter().map(|worker| worker.work(load, started))) => latencies?.concat(),
        Err(error) = try_join_all(watches) => return Err(error),
    };
    Ok((latencies.len() as f64 / started.elapsed().as_secs_f64(), percentile(latencies, 99)))
}

impl Way<'_> {
    async fn connect(&self) -> Result<Client> {
        self.ca.connect(self.address, self.server_name).await
    }
}

fn watching() -> WatchOptions {
    WatchOptions::new().with_prefix().with_prev_key()
}

async fn read_all(mut watch: WatchStream) -> Result<Infallible> {
    loop {
        watch.message().await?.context("a watch ended")?;
    }
}

struct Worker {
    client: KvClient,
    folder: String,
    /// Each key, which no other worker writes, and its revision.
    objects: Vec<(String, i64)>,
    random: Rng,
}

impl Worker {
    async fn new(mut client: KvClient, folder: &str, number: usize) -> Result<Self> {
        let keys: Vec<_> = (0..OBJECTS_EACH).map(|object| format!("{folder}default/{number}-{object}")).collect();
        let puts: Vec<_> = keys.iter().map(|key| TxnOp::put(key.as_str(), [0; OBJECT_BYTES], None)).collect();
        let revision = client.txn(Txn::new().and_then(puts)).await?.header().context("no header")?.revision();
        let objects = keys.into_iter().map(|key| (key, revision)).collect();
        Ok(Self { client, folder: folder.into(), objects, random: Rng::with_seed(number as u64) })
    }

    async fn work(mut self, load: Load, started: Instant) -> Result<Vec<f64>> {
        let mut latencies = Vec::new();
        while started.elapsed() < ROUND {
            let asked = Instant::now();
            self.request(load).await?;
            latencies.push(asked.elapsed().as_secs_f64() * 1000.0);
        }
        Ok(latencies)
    }

    async fn request(&mut self, load: Load) -> Result<()> {
        let (key, revision) = &mut self.objects[self.random.usize(..OBJECTS_EACH)];
        let key = key.as_str();
        match (load, self.random.u8(..10)) {
            (Load::Mix, 0..5) => drop(self.client.get(key, None).await?),
            (Load::Mix, 5) => {
                self.client.get(self.folder.as_str(), Some(GetOptions::new().with_prefix().with_limit(PAGE))).await?;
            }
            _ => {
                let update = Txn::new()
                    .when([Compare::mod_revision(key, CompareOp::Equal, *revision)])
                    .and_then([TxnOp::put(key, [1; OBJECT_BYTES], None)])
                    .or_else([TxnOp::get(key, None)]);
                let answer = self.client.txn(update).await?;
                ensure!(answer.succeeded(), "an update of {key} met a conflict");
                *revision = answer.header().context("no header")?.revision();
            }
        }
        Ok(())
    }
}

/// Writes go on over the same connection to etcd as the watch that has stalled.
async fn slow_watcher(gateway: &Gateway, way: &Way<'_>) -> Result<()> {
    let (mut watcher, mut writer) = (way.connect().await?, way.connect().await?);
    let mut watch = watcher.watch("/unread/", Some(WatchOptions::new().with_prefix())).await?;
    watch.message().await?;
    let before = gateway.resident_mib()?;
    let mut peak = before;
    for _ in 0..UNREAD_EVENTS {
        writer.put("/unread/key", vec![0; UNREAD_EVENT_BYTES], None).await?;
        peak = peak.max(gateway.resident_mib()?);
    }
    let (name, unread) = (way.name, (UNREAD_EVENTS * UNREAD_EVENT_BYTES) >> 20);
    say(format!("{name}: {before:.0} MiB resident, and at most {peak:.0} MiB as {unread} MiB of events went unread"));
    Ok(())
}
