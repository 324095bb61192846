//! Changing the route of resources that nobody uses.
//!
//! Gateways cannot all change at one instant. So before a route changes, every gateway first refuses
//! requests for its keys, which is a hold. Only then is the main store searched for objects that the
//! change would hide. Two stores therefore never take writes for one key.

use std::collections::BTreeSet;

use super::{Gateways, Pending, census, check_gateways};
use crate::{protocol::Route, state::State};

/// The route of one shard, in its Cluster's main store.
#[derive(Clone, Debug)]
pub struct Routing {
    pub shard: String,
    pub route: Route,
    /// Keys that show objects, or watchers, which a change of route would strand.
    pub signs: BTreeSet<String>,
}

/// Each method returns the sign that forbids the change, or `None` once the change is made.
impl Routing {
    pub fn add(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<Option<String>, Pending> {
        self.switch(state, gateways, Some(self.route.urls.clone()))
    }

    pub fn remove(&self, state: &mut State, gateways: &Gateways<'_>) -> Result<Option<String>, Pending> {
        if !(self.is_routed(state) || state.shards.releasing.contains(&self.shard)) {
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
    pub(super) fn set(&self, state: &mut State, urls: Option<Vec<String>>) {
        let is_releasing = self.is_routed(state) && urls.as_ref().is_some_and(Vec::is_empty);
        let (records, shard) = (&mut state.shards, &self.shard);
        records.census.remove(shard);
        records.releasing.remove(shard);
        records.releasing.extend(is_releasing.then(|| shard.clone()));
        let route = records.routes.remove(shard).unwrap_or_else(|| self.route.clone());
        if urls.as_ref().is_some_and(|urls| !urls.is_empty()) {
            records.homes.retain(|key, _| !route.keys.contains(key));
        }
        records.routes.extend(urls.map(|urls| (shard.clone(), Route { urls, ..route })));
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
