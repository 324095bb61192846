//! For how long an API server's requests fail when a member freezes, with each kind of endpoint.
//!
//! `FAILOVER_MODE` chooses one of [`MODES`]. Without it, all are measured in turn.

use std::time::{Duration, Instant};

use anyhow::bail;
use capi_etcd::domain::ports;

use super::super::endpoints::{keyed_domain, service_balancer};
use crate::harness::{Prober, prelude::*};

const MODES: [&str; 4] = ["list", "nlb", "service", "proxy"];
/// This long without a failure, in which each kind is read at least twice, ends a measurement.
const CALM: Duration = Duration::from_secs(10);
/// With the member still frozen, so it must stay below the grace period.
const LONGEST: Duration = Duration::from_secs(100);

pub fn run() -> Result<()> {
    match std::env::var("FAILOVER_MODE") {
        Ok(mode) => measure(&mode),
        Err(_) => MODES.into_iter().try_for_each(measure),
    }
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

fn measure(mode: &str) -> Result<()> {
    let store = manifest(mode)?.create()?;
    store.control_plane_comes_up()?;
    freeze_one(store, mode, false)?;

    // The connections that left the frozen member do not come back, so the second would hold more.
    let machine = store.control_plane_machines()?.pop().context("there is no control-plane Machine")?;
    lab::fault(format!("power off {machine}"))?;
    lab::fault(format!("power on {machine}"))?;
    until("the API server is back", || store.api_server_writes(&machine))?;
    freeze_one(store, mode, true)?;

    Kind::CLUSTER.delete(store.name)?;
    store.vanishes()
}

fn freeze_one(store: Store, mode: &str, leads: bool) -> Result<()> {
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
    let role = if leads { "the leader" } else { "a follower" };
    say(format!("figure: {mode}, {role} with {share:.0}% of the connections: {}", summary(&prober, frozen)));
    drop(prober);

    lab::fault(format!("thaw {victim}"))?;
    store.converges_with("every member serves again", || {
        store.says(condition::ENDPOINT_READY, &["=True"])?;
        store.every_member_serves()
    })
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

fn summary(prober: &Prober, frozen: Instant) -> String {
    let requests = prober.since(frozen);
    let (Some(first), Some(last)) = (requests.iter().position(|r| r.failed), requests.iter().rposition(|r| r.failed))
    else {
        let slowest = requests.iter().map(|request| request.took).max().unwrap_or_default();
        return format!("none of {} requests failed, and the slowest took {slowest:.1?}", requests.len());
    };
    let window = &requests[first..=last];
    let failed = window.iter().filter(|request| request.failed).count();
    let lasted = requests[last].sent - requests[first].sent + Prober::INTERVAL;
    let at_least = if prober.calm(frozen) < CALM { "at least " } else { "" };
    format!(
        "{failed} of {} requests ({}%) failed for {at_least}{lasted:.1?}; the last was sent {:.1?} after the freeze",
        window.len(),
        100 * failed / window.len(),
        requests[last].sent - frozen,
    )
}
