//! Where a Cluster's resources live, and how that changes.
//!
//! A resource that nobody uses yet only needs its `route` changed. Any other `moves`, with its objects.

mod moves;
mod route;

pub use moves::{Room, Wish, after_restore};
pub use route::Routing;

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::Obstacle,
    protocol::{Shards, ShardsReport},
    state::{MachineState, State, shards::Placement},
};

/// What one member's agent holds and reports.
#[derive(Clone, Copy)]
pub struct Gateway<'a> {
    pub orders: Option<&'a Shards>,
    pub report: &'a ShardsReport,
    pub problem: Option<&'a str>,
    pub protocol: u32,
}

/// By machine, or why its agent is not heard.
pub type Gateways<'a> = BTreeMap<&'a str, Result<Gateway<'a>, &'a str>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Pending {
    /// With the member that is behind, and why.
    Gateway(String),
    Census,
    /// With how far it has come.
    Move(String),
    /// Only this one needs the user.
    Refused(Obstacle),
}

fn members(state: &State) -> impl Iterator<Item = (&String, &MachineState)> {
    state.membership.machines.iter().filter(|(_, record)| record.role.is_live() && !record.role.is_spare())
}

/// Passes once every member serves under orders for which `wanted` holds.
pub fn check_gateways(state: &State, gateways: &Gateways<'_>, wanted: impl Fn(&Shards) -> bool) -> Result<(), Pending> {
    let needed = state.shards.orders().is_routing() || state.shards.tenants().next().is_some();
    for (name, record) in members(state) {
        let has_gateway = record.order.process.gateway;
        let cause = match gateways.get(name.as_str()) {
            None => "it has no address",
            Some(Err(cause)) => cause,
            Some(Ok(Gateway { orders, report, problem, .. })) => match orders.filter(|orders| wanted(orders)) {
                None => "it has not been told yet",
                _ if !has_gateway && needed => "it has yet to be restarted behind a gateway",
                _ if needed && record.fallback.as_ref().is_some_and(|old| !old.gateway) => {
                    "it has yet to serve behind its gateway"
                }
                Some(orders) if has_gateway && report.gateway != Some(orders.digest()) => {
                    problem.unwrap_or("its gateway does not follow its orders yet")
                }
                _ => continue,
            },
        };
        return Err(Pending::Gateway(format!("machine {name}: {cause}")));
    }
    Ok(())
}

/// The first of `keys` that exists, once an agent has looked under the present routes.
pub fn census(
    state: &mut State,
    gateways: &Gateways<'_>,
    shard: &str,
    keys: &BTreeSet<String>,
) -> Result<Option<String>, Pending> {
    state.shards.census.insert(shard.into(), keys.clone());
    let answer = gateways.values().flatten().find(|Gateway { orders, report, .. }| {
        orders.is_some_and(|orders| orders.routes == state.shards.routes && report.counted == orders.digest())
            && keys.iter().all(|key| report.census.contains_key(key))
    });
    let census = &answer.ok_or(Pending::Census)?.report.census;
    Ok(keys.iter().find(|key| census[*key]).cloned())
}

/// What is known of a shard of built-in resources other than events, when they move by a flag of the API servers.
#[derive(Clone, Copy, Debug)]
pub struct Override<'a> {
    /// Whether the control plane's spec has the flag.
    pub is_wired: bool,
    /// Whether each control-plane machine has it.
    pub machines: &'a [bool],
    /// Whether the main store is new, and its gate is shut.
    pub is_held: bool,
    pub placement: Option<&'a Placement>,
}

/// Whether the flag would hide no objects.
pub fn may_override(seen: Override<'_>) -> bool {
    let is_safe = match seen.machines {
        [] => seen.is_wired || seen.is_held,
        all if all.iter().all(|has| *has) => seen.is_wired || seen.placement.is_some(),
        _ => seen.is_wired && seen.placement.is_some(),
    };
    // An override that was taken away hides the shard's objects until it is back.
    is_safe || seen.placement.is_some_and(|placement| placement.used)
}
