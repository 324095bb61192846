//! The gateway's cost, beside etcd itself and `etcd grpc-proxy`.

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
use tokio::process::Child;

use super::{Sheet, Target, in_turn, percentile};
use crate::scenarios::gateway::{
    authority::Authority,
    rig::{Etcd, Gateway, Rig, with_rig},
};

const TIME_LIMIT_EACH_RUN: Duration = Duration::from_secs(300);
const ROUND: Duration = Duration::from_secs(3);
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

pub fn run(sheet: &mut Sheet) -> Result<()> {
    with_rig(TIME_LIMIT_EACH_RUN * u32::try_from(sheet.runs)?, async |rig| steps(rig, sheet).await)
}

async fn steps(rig: &Rig, sheet: &mut Sheet) -> Result<()> {
    let etcd = rig.etcd("main").await?;
    let (proxy, _process) = rig.grpc_proxy(&etcd).await?;
    let (mut gateway, (relay, _relaying)) = (rig.gateway(&etcd).await?, rig.relay(&etcd).await?);
    let tenant_ca = rig.add_tenant(&mut gateway, TENANT, 100_000)?;
    // With any route, the gateway looks into every request.
    let route = Route { keys: ["/registry/example.com/reports".into()].into(), ..Route::default() };
    gateway.orders.routes.insert("reports".into(), route);
    gateway.order().await?;
    let own = |name, address| Way { name, ca: &rig.ca, address, server_name: "localhost" };
    let ways = [
        own("direct", etcd.address),
        Way { name: "Tenant", ca: &tenant_ca, address: gateway.settings.listen, server_name: TENANT },
        own("Routing", gateway.settings.listen),
        own("etcd grpc-proxy", proxy),
        own("A relay of bytes", relay),
    ];
    sheet.note(format!("{} callers, values of {OBJECT_BYTES} bytes, mutual TLS.", RESOURCES * WORKERS_EACH));
    for run in 0..sheet.runs {
        for load in [Load::Mix, Load::Writes] {
            compare(&ways, (&etcd, &gateway), load, run, sheet).await?;
        }
    }
    for way in &ways[1..3] {
        slow_watcher(&gateway, way, sheet).await?;
    }
    Ok(())
}

async fn compare(
    ways: &[Way<'_>; 5],
    (etcd, gateway): (&Etcd, &Gateway),
    load: Load,
    run: usize,
    sheet: &mut Sheet,
) -> Result<()> {
    let (mut rounds, mut costs) = ([(0.0, 0.0); 5], [[0.0; 2]; 5]);
    let used = || anyhow::Ok([processor_seconds(&etcd.process)?, processor_seconds(&gateway.process)?]);
    for index in in_turn(run, [0, 1, 2, 3, 4]) {
        let before = used()?;
        rounds[index] = round_of(&ways[index], load).await.context(ways[index].name)?;
        let (after, requests) = (used()?, rounds[index].0 * ROUND.as_secs_f64());
        costs[index] = [0, 1].map(|process| (after[process] - before[process]) * 1e6 / requests);
    }
    let [direct, tenant, routing, proxy, relay] = rounds;
    let case = |name| format!("{name}, {}", if load == Load::Mix { "an API server's mix" } else { "writes only" });
    sheet.figure(&case(ways[4].name), "requests/s").sample(relay.0).against(ways[0].name, direct.0);
    for (name, (rate, tail), [etcds, own]) in [(ways[1].name, tenant, costs[1]), (ways[2].name, routing, costs[2])] {
        let case = case(name);
        sheet.figure(&case, "requests/s").sample(rate).against(ways[0].name, direct.0).aim(Target::RatioAtLeast(0.9));
        sheet.figure(&format!("{case}, the gateway's processor time"), "µs/request").sample(own);
        let figure = sheet.figure(&format!("{case}, that of etcd and the gateway"), "µs/request");
        figure.sample(etcds + own).against(ways[0].name, costs[0][0]);
        let figure = sheet.figure(&format!("{case}, beside a proxy"), "requests/s");
        figure.sample(rate).against(ways[3].name, proxy.0).target =
            (load == Load::Mix).then_some(Target::RatioAtLeast(1.0));
        let figure = sheet.figure(&format!("{case}, p99"), "ms");
        figure.sample(tail).against(ways[3].name, proxy.1).target =
            (load == Load::Mix).then_some(Target::RatioAtMost(1.0));
    }
    Ok(())
}

/// In user and kernel mode, from ticks of 10 ms.
fn processor_seconds(process: &Child) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id().context("it has exited")?))?;
    let ticks = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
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
    Ok((latencies.len() as f64 / started.elapsed().as_secs_f64(), percentile(latencies, 99)?))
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
async fn slow_watcher(gateway: &Gateway, way: &Way<'_>, sheet: &mut Sheet) -> Result<()> {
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
    let figure = sheet.figure(&format!("{name}, peak resident as {unread} MiB of events go unread"), "MiB");
    figure.sample(peak).against("before", before);
    Ok(())
}
