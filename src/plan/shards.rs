//! When a resource may move to a shard, and how its route changes.
//!
//! Gateways cannot all change at one instant. So before a route changes, every gateway first refuses
//! requests for its keys, which is a hold. Only then is the main store searched for objects that the
//! change would hide. Two stores therefore never take writes for one key.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    protocol::{Route, Shards, ShardsReport},
    state::{State, shards::Placement},
};

/// What one member's agent holds and reports.
#[derive(Clone, Copy)]
pub struct Gateway<'a> {
    pub orders: Option<&'a Shards>,
    pub report: &'a ShardsReport,
    pub problem: Option<&'a str>,
}

/// By machine, or why its agent is not heard.
pub type Gateways<'a> = BTreeMap<&'a str, Result<Gateway<'a>, &'a str>>;

/// A wait that ends by itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Pending {
    /// With the member that is behind, and why.
    Gateway(String),
    Census,
}

/// Passes once every member serves under orders for which `wanted` holds.
pub fn check_gateways(state: &State, gateways: &Gateways<'_>, wanted: impl Fn(&Shards) -> bool) -> Result<(), Pending> {
    let needed = !state.shards.routes.is_empty() || state.shards.tenants().next().is_some();
    let members =
        state.membership.machines.iter().filter(|(_, record)| record.role.is_live() && !record.role.is_spare());
    for (name, record) in members {
        let has_gateway = record.order.process.gateway;
        let cause = match gateways.get(name.as_str()) {
            None => "it has no address",
            Some(Err(cause)) => cause,
            Some(Ok(Gateway { orders, report, problem })) => match orders.filter(|orders| wanted(orders)) {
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

/// The route of one shard of custom resources, in its Cluster's main store.
#[derive(Clone, Debug)]
pub struct Routing {
    pub shard: String,
    pub route: Route,
    /// Keys that show objects, or watchers, which a change of route would strand.
    pub signs: BTreeSet<String>,
}

/// Each method returns the sign that forbids the change, or `None` once the change is made.
impl Routing {
    pub fn admit(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<Option<String>, Pending> {
        if self.urls(state).is_some() { Ok(None) } else { census(state, gateways, &self.shard, &self.signs) }
    }

    pub fn add(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<Option<String>, Pending> {
        self.switch(state, gateways, Some(self.route.urls.clone()))
    }

    pub fn remove(
        &self,
        state: &mut State,
        gateways: &Gateways<'_>,
        is_forced: bool,
    ) -> Result<Option<String>, Pending> {
        if is_forced || !(self.is_routed(state) || state.shards.releasing.contains(&self.shard)) {
            self.set(state, None);
            return Ok(None);
        }
        self.switch(state, gateways, None)
    }

    /// A hold has none.
    fn urls(&self, state: &State) -> Option<Vec<String>> {
        state.shards.routes.get(&self.shard).map(|route| route.urls.clone())
    }

    fn is_routed(&self, state: &State) -> bool {
        self.urls(state).is_some_and(|urls| !urls.is_empty())
    }

    /// The census ends too, so that the next is a new one.
    fn set(&self, state: &mut State, urls: Option<Vec<String>>) {
        let is_releasing = self.is_routed(state) && urls.as_ref().is_some_and(Vec::is_empty);
        let (records, shard) = (&mut state.shards, &self.shard);
        records.census.remove(shard);
        records.releasing.remove(shard);
        records.releasing.extend(is_releasing.then(|| shard.clone()));
        let keys = records.routes.remove(shard).map_or_else(|| self.route.keys.clone(), |route| route.keys);
        records.routes.extend(urls.map(|urls| (shard.clone(), Route { keys, urls })));
    }

    fn check_gateways(&self, state: &State, gateways: &Gateways<'_>) -> Result<(), Pending> {
        check_gateways(state, gateways, |orders| orders.routes.get(&self.shard) == state.shards.routes.get(&self.shard))
    }

    fn switch(
        &self,
        state: &mut State,
        gateways: &Gateways<'_>,
        goal: Option<Vec<String>>,
    ) -> Result<Option<String>, Pending> {
        let present = self.urls(state);
        let is_held = present.as_ref().is_some_and(Vec::is_empty);
        if present != goal {
            if is_held {
                self.check_gateways(state, gateways)?;
            }
            if let Some(sign) = census(state, gateways, &self.shard, &self.signs)? {
                if is_held {
                    self.set(state, goal.is_none().then(|| self.route.urls.clone()));
                }
                return Ok(Some(sign));
            }
        }
        self.set(state, if is_held || present == goal { goal } else { Some(Vec::new()) });
        self.check_gateways(state, gateways).map(|()| None)
    }
}

/// What is known of a shard of built-in resources other than events, which move by a flag of the API servers.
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
