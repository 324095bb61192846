//! What the proxy costs in throughput and in memory.

use crate::harness::{Proxy, Traffic, prelude::*};

/// Odd, so that the median is one of them.
const ROUNDS: usize = 7;

pub fn run() -> Result<()> {
    let store = Manifest::flavor("measure-proxy", "proxy")?.create()?;
    store.control_plane_comes_up()?;
    let machine = store.control_plane_machines()?.pop().context("there is no control-plane Machine")?;
    let (proxy, members) = (Proxy { machine: &machine }, store.machines()?);
    let connections: usize = members.iter().map(|member| proxy.connections_to(member)).sum::<Result<_>>()?;
    let resident = || lab::unit_resident_mib(&machine, Proxy::UNIT);
    say(format!("figure: the proxy has {:.1} MiB resident, with {connections} connections", resident()?));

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

    say(Traffic::describe());
    let ways = [Traffic::to(store, &Etcd::url(address))?, Traffic::to(store, Proxy::URL)?];
    let mut rates = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        // Each goes first in turn, so that a drift of the host favours neither.
        for way in [round % 2, 1 - round % 2] {
            rates[way].push(ways[way].round_from(&machine)?);
        }
        say(format!("requests a second: {:.0} direct, {:.0} through the proxy", rates[0][round], rates[1][round]));
    }
    let [direct, proxied] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    let percent = 100.0 * proxied / direct;
    say(format!("figure: median {direct:.0} a second direct, {proxied:.0} through the proxy: {percent:.0}%"));
    say(format!("figure: the proxy has {:.1} MiB resident after the load", resident()?));
    Ok(())
}
