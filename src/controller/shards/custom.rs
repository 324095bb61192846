//! Custom resources, which the main store's gateways route.
//!
//! Gateways cannot all change at one instant. So a route comes and goes by way of a hold, under
//! which they all refuse the keys, and is decided on what the main store has once they all do.

use std::collections::BTreeSet;

use super::{resources::Resource, shard::Shard, store::Store};
use crate::{
    api::Reason,
    controller::error::{Error, halted},
    protocol::Route,
};

pub struct Routing<'a, 'b> {
    pub shard: &'a Shard<'a>,
    pub main: &'a mut Store<'b>,
    pub urls: Vec<String>,
}

impl Routing<'_, '_> {
    fn route(&self) -> Option<Route> {
        self.main.state.shards.routes.get(&self.shard.id.to_string()).cloned()
    }

    fn is_routed(&self) -> bool {
        self.route().is_some_and(|route| !route.urls.is_empty())
    }

    /// With no URL it is a hold. The census ends too, so that the next is a new one.
    async fn set(&mut self, urls: Option<Vec<String>>) -> Result<(), Error> {
        let (id, root) = (self.shard.id.to_string(), self.shard.root());
        let keys: BTreeSet<_> = self.shard.resources.iter().map(|resource| resource.key(&root)).collect();
        let keys = self.route().map_or(keys, |route| route.keys);
        let is_releasing = self.is_routed() && urls.as_ref().is_some_and(Vec::is_empty);
        let change = |records: &mut super::Records| {
            records.census.remove(&id);
            records.releasing.retain(|other| *other != id);
            records.releasing.extend(is_releasing.then(|| id.clone()));
            match urls.clone() {
                Some(urls) => records.routes.insert(id.clone(), Route { keys: keys.clone(), urls }),
                None => records.routes.remove(&id),
            };
        };
        self.main.edit(change).await
    }

    fn check_gateways(&self) -> Result<(), Error> {
        let (id, route) = (self.shard.id.to_string(), self.route());
        self.main.check_gateways(|orders| orders.routes.get(&id) == route.as_ref())
    }

    /// A resource whose objects, or whose watchers, a change of route would strand.
    async fn find_installed(&mut self) -> Result<Option<Resource>, Error> {
        let (root, is_live) = (self.shard.root(), self.main.gate_is_open());
        // A restored main store has the CRDs, and no API server yet.
        let keys = |resource: &Resource| {
            [format!("{}/", resource.key(&root))].into_iter().chain(is_live.then(|| resource.definition_key(&root)))
        };
        let all = self.shard.resources.iter().flat_map(keys).collect();
        let found = self.main.census(&self.shard.id.to_string(), all).await?;
        Ok(self.shard.resources.iter().find(|resource| keys(resource).any(|key| found.contains(&key))).cloned())
    }

    /// Passes once the gateways route to `goal`. Returns a resource that forbids that.
    async fn switch(&mut self, goal: Option<Vec<String>>) -> Result<Option<Resource>, Error> {
        let present = self.route().map(|route| route.urls);
        if present != goal {
            let is_held = present.as_ref().is_some_and(Vec::is_empty);
            if is_held {
                self.check_gateways()?;
            }
            if let Some(installed) = self.find_installed().await? {
                if is_held {
                    self.set(goal.is_none().then(|| self.urls.clone())).await?;
                }
                return Ok(Some(installed));
            }
            self.set(if is_held { goal } else { Some(Vec::new()) }).await?;
        } else {
            self.set(goal).await?;
        }
        self.check_gateways().map(|()| None)
    }

    fn too_late(installed: Option<Resource>) -> Result<(), Error> {
        installed.map_or(Ok(()), |resource| {
            let message = format!(
                "the CRD {resource} is installed already, and its objects would vanish; a shard has to be Ready before its CRDs are installed"
            );
            Err(halted(Reason::CRDInstalled, message))
        })
    }

    pub async fn admit(&mut self) -> Result<(), Error> {
        if self.route().is_some() {
            return Ok(());
        }
        Self::too_late(self.find_installed().await?)
    }

    pub async fn add(&mut self) -> Result<(), Error> {
        Self::too_late(self.switch(Some(self.urls.clone())).await?)
    }

    pub async fn remove(&mut self) -> Result<(), Error> {
        let was_routed = self.is_routed() || self.main.state.shards.releasing.contains(&self.shard.id.to_string());
        if !was_routed || self.shard.is_forced() {
            return self.set(None).await;
        }
        self.switch(None).await?.map_or(Ok(()), |resource| {
            let message =
                format!("the CRD {resource} is installed, and its objects are in this shard; delete the CRD first");
            Err(halted(Reason::HoldsData, message))
        })
    }
}
