//! Resources that the main store's gateways route. `plan::shards` decides how they get to their store.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{shard::Shard, store::Store};
use crate::{
    api::Reason,
    controller::runtime::error::{Error, halted},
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

    fn is_lost(&self, Place { urls, .. }: &Place) -> bool {
        !urls.is_empty() && self.position(urls).is_none_or(|index| self.stores[index].is_lost())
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
        for (place, is_source) in [(&it.to, false), (&it.from, true)] {
            let store = match self.position(&place.urls) {
                _ if is_source && self.is_lost(place) => continue,
                Some(index) => &mut self.stores[index],
                None if place.urls.is_empty() => &mut *self.main,
                None => {
                    let message = format!("the old keys stay, since no EtcdCluster serves {}", place.urls.join(", "));
                    return Err(halted(Reason::StoreNotFound, message));
                }
            };
            outcome = outcome.and(store.back_up(&shard, &format!("{BACKUP_ID}{}", it.id)).await);
        }
        outcome.map(|()| Some(it.id))
    }

    async fn wish(&mut self, target: Option<usize>, is_forced: bool) -> Result<Wish, Error> {
        let (shard, root) = (self.shard.id.to_string(), self.shard.root());
        let records = &self.main.state.shards;
        let it = records.moves.get(&shard);
        let is_other_lost = it.is_some_and(|it| self.is_lost(if it.awaits_verdict() { &it.to } else { &it.from }));
        let is_moving = it.is_some();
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
        let [from, to] = [holder, target].map(|index| index.map_or(&*self.main, |index| &self.stores[index]));
        let spec = &to.etcd.spec;
        let is_bare = spec.backup.is_none() && !spec.without_backups && spec.kine.is_none();
        Ok(Wish {
            lacks_backups: (is_bare && from.etcd.spec.backup.is_some()).then(|| to.key.name.clone()),
            keys: self.shard.resources.iter().map(|resource| resource.key(&root)).collect(),
            from: holder.map(|holder| self.place(&self.stores[holder])),
            to: target.map(|target| self.place(&self.stores[target])).unwrap_or_default(),
            room: to.room(&self.shard.id),
            is_expendable: self.shard.precious().is_none(),
            backed_up: if is_forced { None } else { self.back_up().await? },
            shard,
            is_other_lost,
            signs: self.signs(),
            is_in_use,
            is_forced,
            now: Timestamp::now(),
        })
    }

    /// Passes once no move is under way.
    pub async fn call_off(&mut self) -> Result<(), Error> {
        let wish = self.wish(None, false).await?;
        self.main.decide(|state, gateways| wish.call_off(state, gateways)).await
    }

    /// Passes once the resources live in the store with that index, or for `None` in the main store, and in no other.
    pub async fn lead_to(&mut self, target: Option<usize>) -> Result<(), Error> {
        let wish = self.wish(target, target.is_none() && self.shard.is_forced()).await?;
        self.main.decide(|state, gateways| wish.pursue(state, gateways)).await?;
        let shard = wish.shard;
        for store in self.stores.iter_mut().chain([&mut *self.main]) {
            store.edit(|records| records.backups.retain(|of, id| *of != shard || !id.starts_with(BACKUP_ID))).await?;
        }
        Ok(())
    }
}
