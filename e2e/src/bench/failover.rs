//! For how long an API server's requests fail when a member freezes.

use std::time::{Duration, Instant};

use anyhow::bail;
use capi_etcd::domain::ports;

use super::{Sheet, Side, Target, sides};
use crate::{
    harness::{Prober, namespace, prelude::*},
    scenarios::endpoints::{keyed_domain, service_balancer},
};

const MODES: [&str; 4] = ["list", "nlb", "service", "proxy"];
/// This long without a failure, in which each kind is read at least twice, ends a measurement.
const CALM: Duration = Duration::from_secs(10);
/// With the member still frozen, so it must stay below the grace period.
const LONGEST: Duration = Duration::from_secs(100);
const LIST: &str = "a plain list";

/// The proxy against a plain list. The leader freezes, which adds an election.
pub fn run(sheet: &mut Sheet) -> Result<()> {
    let (proxy, list) = (manifest("proxy")?.apply()?, manifest("list")?.apply()?);
    [proxy, list].into_iter().try_for_each(comes_up)?;
    for run in 0..sheet.runs {
        for side in sides(run) {
            let store = if matches!(side, Side::Ours) { proxy } else { list };
            if run > 0 {
                spread_connections(store)?;
            }
            freeze_one(store, true)?.record(sheet, "Proxy, frozen leader", side, Some(Target::AtMost(3.0)));
        }
    }
    Ok(())
}

/// Each kind of endpoint in turn, or the one of [`MODES`] in `FAILOVER_MODE`, with a follower and with the leader.
pub fn all(sheet: &mut Sheet) -> Result<()> {
    let chosen = std::env::var("FAILOVER_MODE");
    for mode in chosen.as_deref().map_or(MODES.to_vec(), |mode| vec![mode]) {
        let store = manifest(mode)?.apply()?;
        comes_up(store)?;
        for turn in 0..2 * sheet.runs {
            if turn > 0 {
                spread_connections(store)?;
            }
            let leads = turn % 2 == 1;
            let case = format!("`{mode}`, frozen {}", if leads { "leader" } else { "follower" });
            let target = Target::AtMost(if mode == "proxy" { 3.0 } else { 8.0 });
            freeze_one(store, leads)?.record(sheet, &case, Side::Ours, Some(target));
        }
        namespace::delete_cluster(store.name)?;
        store.vanishes()?;
    }
    Ok(())
}

fn manifest(mode: &str) -> Result<Manifest> {
    match mode {
        "list" => Manifest::flavor("failover-list", "dns"),
        "nlb" => Manifest::control_plane("failover-nlb"),
        "proxy" => Manifest::flavor("failover-proxy", "proxy"),
        "service" => Ok(Manifest::control_plane("failover-service")?
            .etcd(keyed_domain("failover-service")?.rfc2136()?)
            .etcd(service_balancer(json!({})))),
        _ => bail!("FAILOVER_MODE is {mode}, and must be one of {MODES:?}"),
    }
}

fn comes_up(store: Store) -> Result<()> {
    store.converges()?;
    store.control_plane_comes_up()
}

/// The connections that left a frozen member do not come back, so the next one would hold more.
fn spread_connections(store: Store) -> Result<()> {
    let machine = store.control_plane_machines()?.pop().context("there is no control-plane Machine")?;
    lab::fault(format!("power off {machine}"))?;
    lab::fault(format!("power on {machine}"))?;
    until("the API server is back", || store.api_server_writes(&machine))
}

fn freeze_one(store: Store, leads: bool) -> Result<Outage> {
    let prober = Prober::start(store)?;
    // A member that no client uses would flatter the figure.
    let (victim, share) = busiest(store)?;
    make_it_lead(store, &victim, leads)?;
    let began = Instant::now();
    until("requests succeed", || {
        ensure!(prober.calm(began) >= CALM / 2, "not for long enough");
        Ok(())
    })?;
    ensure!((store.leader()? == victim) == leads, "the leader has changed by itself");

    let frozen = Instant::now();
    lab::fault(format!("freeze {victim}"))?;
    while prober.calm(frozen) < CALM && frozen.elapsed() < LONGEST {
        std::thread::sleep(Prober::INTERVAL);
    }
    let outage = Outage::seen_by(&prober, frozen, share);
    drop(prober);

    lab::fault(format!("thaw {victim}"))?;
    store.converges_with("every member serves again", || {
        store.says(condition::ENDPOINT_READY, &["=True"])?;
        store.every_member_serves()
    })?;
    Ok(outage)
}

/// The member with the most clients, and its percentage of them all.
fn busiest(store: Store) -> Result<(String, f64)> {
    let clients = format!("sport = :{} and not dst 127.0.0.1", ports::CLIENT);
    let counted = store.machines()?.into_iter().map(|machine| Ok((lab::connections(&machine, &clients)?, machine)));
    let counted = counted.collect::<Result<Vec<_>>>()?;
    let total: usize = counted.iter().map(|(count, _)| count).sum();
    let (count, machine) = counted.into_iter().max().context("there are no Machines")?;
    Ok((machine, 100.0 * count as f64 / total as f64))
}

fn make_it_lead(store: Store, machine: &str, leads: bool) -> Result<()> {
    let leader = store.leader()?;
    if (leader == machine) == leads {
        return Ok(());
    }
    let heir = if leads { machine.to_owned() } else { store.follower()? };
    let id = store.member_ids()?.remove(&heir).context("it is no member")?;
    lab::on(&leader, &format!("etcdctl move-leader {id}"))?;
    until(&format!("{heir} leads"), || {
        ensure!(store.leader()? == heir, "{} does", store.leader()?);
        Ok(())
    })
}

struct Outage {
    /// From the first failed request to the last.
    lasted: Duration,
    /// Until the last failed request gave up, and at least as long as the slowest one took.
    held_up: Duration,
    failed: usize,
    slowest: Duration,
    is_over: bool,
    /// The frozen member's percentage of the connections.
    share: f64,
}

impl Outage {
    fn seen_by(prober: &Prober, frozen: Instant, share: f64) -> Self {
        let requests = prober.since(frozen);
        let failed: Vec<_> = requests.iter().filter(|request| request.failed).collect();
        let ends = failed.first().zip(failed.last());
        let slowest = requests.iter().map(|request| request.took).max().unwrap_or_default();
        Self {
            lasted: ends.map_or(Duration::ZERO, |(first, last)| last.sent - first.sent + Prober::INTERVAL),
            held_up: ends.map_or(slowest, |(first, last)| slowest.max(last.sent - first.sent + last.took)),
            failed: failed.len(),
            slowest,
            is_over: prober.calm(frozen) >= CALM,
            share,
        }
    }

    fn record(&self, sheet: &mut Sheet, case: &str, side: Side, target: Option<Target>) {
        let held_up = sheet.figure(&format!("{case}: requests are held up for"), "s");
        held_up.target = target;
        side.record(held_up, LIST, self.held_up.as_secs_f64());
        side.record(sheet.figure(&format!("{case}: requests fail for"), "s"), LIST, self.lasted.as_secs_f64());
        side.record(sheet.figure(&format!("{case}: failed"), "requests"), LIST, self.failed as f64);
        let slowest = format!("{case}: slowest request, cut off at {:?}", Prober::TIMEOUT);
        side.record(sheet.figure(&slowest, "s"), LIST, self.slowest.as_secs_f64());
        side.record(sheet.figure(&format!("{case}: its share of the connections"), "%"), LIST, self.share);
        if !self.is_over {
            let whose = if matches!(side, Side::Ours) { "ours" } else { LIST };
            sheet.note(format!(
                "{case}: a sample of {whose} is too low, since requests still failed after {LONGEST:?}."
            ));
        }
    }
}
