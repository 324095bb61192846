//! Resources that the main store's gateways route. `plan::shards` decides how they get to their store.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{shard::Shard, store::Store};
use crate::{
    controller::runtime::error::Error,
    plan::shards::Wish,
    protocol::{Place, Stage},
};

const BACKUP_ID: &str = "move/";

pub struct Routing<'a, 'b> {
    pub shard: &'a Shard<'b>,
    pub main: &'a mut Store<'b>,
    /// All that may hold the shard's keys.
    pub stores: &'a mut [Store<'b>],
}

impl Routing<'_, '_> {
    fn place(&self, store: &Store<'_>) -> Place {
        Place { urls: self.shard.urls(&store.etcd), is_kine: store.etcd.spec.kine.is_some() }
    }

    fn position(&self, urls: &[String]) -> Option<usize> {
        self.stores.iter().position(|store| self.place(store).urls == urls)
    }

    /// The keys in the main store that show a resource to be in use.
    fn signs(&self) -> BTreeSet<String> {
        let (resources, root) = (&self.shard.resources, self.shard.root());
        // A restored main store has the CRDs, and no API server yet.
        let definitions = resources.iter().filter(|_| self.main.may_have_served()).map(|it| it.definition_key(&root));
        resources.iter().map(|resource| format!("{}/", resource.key(&root))).chain(definitions).collect()
    }

    /// Returns the move after whose switch both of its stores have been backed up.
    async fn back_up(&mut self) -> Result<Option<String>, Error> {
        let shard = self.shard.id.to_string();
        let Some(it) = self.main.state.shards.moves.get(&shard).cloned().filter(|it| it.stage == Stage::Settle) else {
            return Ok(None);
        };
        let mut outcome = Ok(());
        for place in [&it.to, &it.from] {
            let store = match self.position(&place.urls) {
                Some(index) => &mut self.stores[index],
                None => &mut *self.main,
            };
            outcome = outcome.and(store.back_up(&shard, &format!("{BACKUP_ID}{}", it.id)).await);
        }
        outcome.map(|()| Some(it.id))
    }

    /// Passes once the resources live in the store with that index, or for `None` in the main store, and in no other.
    pub async fn lead_to(&mut self, target: Option<usize>) -> Result<(), Error> {
        let (shard, root) = (self.shard.id.to_string(), self.shard.root());
        let is_forced = target.is_none() && self.shard.is_forced();
        let records = &self.main.state.shards;
        let is_moving = records.moves.contains_key(&shard);
        let holder = match records.routes.get(&shard) {
            // A hold does not say where it came from.
            Some(route) if route.urls.is_empty() => {
                self.stores.iter().position(|it| self.shard.placement(it).is_some())
            }
            Some(route) => self.position(&route.urls),
            None => None,
        };
        let mut is_in_use = !self.shard.is_custom() && self.main.may_have_served();
        // Objects can outlive their CRD, as in a store that was restored.
        if let Some(holder) = holder.filter(|_| target.is_none() && !is_in_use && !is_forced && !is_moving) {
            is_in_use = self.shard.find_data(&mut self.stores[holder]).await?.is_some();
        }
        let wish = Wish {
            keys: self.shard.resources.iter().map(|resource| resource.key(&root)).collect(),
            from: holder.map(|holder| self.place(&self.stores[holder])),
            to: target.map(|target| self.place(&self.stores[target])).unwrap_or_default(),
            room: target.map_or(&*self.main, |target| &self.stores[target]).room(),
            is_expendable: self.shard.precious().is_none(),
            backed_up: if is_forced { None } else { self.back_up().await? },
            shard: shard.clone(),
            signs: self.signs(),
            is_in_use,
            is_forced,
            now: Timestamp::now(),
        };
        self.main.decide(|state, gateways| wish.pursue(state, gateways)).await?;
        for store in self.stores.iter_mut().chain([&mut *self.main]) {
            store.edit(|records| records.backups.retain(|of, id| *of != shard || !id.starts_with(BACKUP_ID))).await?;
        }
        Ok(())
    }
}
