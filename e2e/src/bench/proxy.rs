//! What the proxy costs in throughput and in memory.

use super::{Sheet, Side, Target, sides};
use crate::harness::{Proxy, Traffic, prelude::*};

pub fn run(sheet: &mut Sheet) -> Result<()> {
    let store = Manifest::flavor("measure-proxy", "proxy")?.create()?;
    store.control_plane_comes_up()?;
    let machine = store.control_plane_machines()?.pop().context("there is no control-plane Machine")?;
    let (proxy, members) = (Proxy { machine: &machine }, store.machines()?);
    let connections: usize = members.iter().map(|member| proxy.connections_to(member)).sum::<Result<_>>()?;
    let resident = || lab::unit_resident_mib(&machine, Proxy::UNIT);
    let limit = Target::AtMost(10.0);
    sheet.figure("Resident, under an API server", "MiB").aim(limit).sample(resident()?);
    sheet.note(format!("The API server has {connections} connections. The load is {}.", Traffic::describe()));

    // Both ways must end at one member, since a follower is slower than the leader.
    let leader = store.leader()?;
    let address = Store::address(&leader)?;
    lab::fault("manager stop")?;
    proxy.command(&["set-members", &address.to_string()])?;
    until("the proxy uses only the leader", || {
        for other in members.iter().filter(|member| **member != leader) {
            ensure!(proxy.connections_to(other)? == 0, "it has connections to {other}");
        }
        store.api_server_writes(&machine)
    })?;

    let (direct, proxied) = (Traffic::to(store, &Etcd::url(address))?, Traffic::to(store, Proxy::URL)?);
    for run in 0..sheet.runs {
        for side in sides(run) {
            let rate = if matches!(side, Side::Ours) { &proxied } else { &direct }.round_from(&machine)?;
            side.record(sheet.figure("Throughput", "requests/s").aim(Target::RatioAtLeast(0.9)), "direct", rate);
        }
        sheet.figure("Resident, after the load", "MiB").aim(limit).sample(resident()?);
    }
    Ok(())
}
