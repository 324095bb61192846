//! Which stores may update now. It is only in memory: each store says again where it stands.

use std::collections::HashMap;

use crate::{controller::runtime::Key, state::agent_update::Build};

const MAX_STORES_AT_ONCE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub phase: Phase,
    /// The checksum of a build that has failed there, or its start.
    pub failed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Idle,
    Queued,
    Updating,
    /// With the checksum, or its start, of a build that the store runs.
    Runs(String),
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// With the store on which the build has failed.
    Halted(String),
    Queued,
    /// A manager that has just started is still reading how far other stores have come.
    Undecided,
}

#[derive(Default)]
pub struct Fleet {
    stores: HashMap<Key, Standing>,
    /// Whether it knows of the stores that this manager has not reconciled, such as paused ones.
    pub is_complete: bool,
}

impl Fleet {
    /// A store's own word stands.
    pub fn recall(&mut self, key: Key, standing: Standing) {
        self.stores.entry(key).or_insert(standing);
    }

    pub fn forget(&mut self, key: &Key) {
        self.stores.remove(key);
    }

    pub fn queued(&self) -> impl Iterator<Item = &Key> {
        self.stores.iter().filter(|(_, standing)| standing.phase == Phase::Queued).map(|(key, _)| key)
    }

    /// Returns stores for which there may be room now.
    pub fn note(&mut self, key: &Key, standing: Standing) -> Vec<Key> {
        let is_updating = standing.phase == Phase::Updating;
        let before = self.stores.insert(key.clone(), standing);
        if is_updating || before.is_none_or(|before| before.phase != Phase::Updating) {
            return Vec::new();
        }
        self.queued().take(MAX_STORES_AT_ONCE).cloned().collect()
    }

    /// The store on which `build` has failed.
    pub fn casualty(&self, build: &Build) -> Option<String> {
        let failed = self.stores.iter().filter(|(_, other)| other.failed.as_ref().is_some_and(|f| build.includes(f)));
        failed.map(|(key, _)| format!("{}/{}", key.namespace.as_deref().unwrap_or_default(), key.name)).min()
    }

    /// Until one store runs the build, only one tries it. A store that asks holds nothing against it.
    pub fn admit(&mut self, key: &Key, build: &Build) -> Result<(), Refusal> {
        self.stores.entry(key.clone()).or_default().failed.take_if(|failed| build.includes(failed));
        if let Some(store) = self.casualty(build) {
            return Err(Refusal::Halted(store));
        }
        let phases = || self.stores.values().map(|standing| &standing.phase);
        let is_proven = phases().any(|phase| matches!(phase, Phase::Runs(sum) if build.includes(sum)));
        let places = if is_proven { MAX_STORES_AT_ONCE } else { 1 };
        let has_room = phases().filter(|phase| **phase == Phase::Updating).count() < places;
        let standing = self.stores.entry(key.clone()).or_default();
        if !has_room && standing.phase != Phase::Updating {
            return Err(Refusal::Queued);
        }
        standing.phase = Phase::Updating;
        Ok(())
    }
}
