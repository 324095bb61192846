//! How an agent builds a seed, and starts a new store on it.

use super::{
    backups::{Content, url},
    etcd::Store,
    host::{Disk, Host},
    world::World,
};
use crate::{
    domain::ClusterId,
    protocol::{Origin, Permit, Seed, Seeded},
};

/// An object store that never answers.
pub const UNREACHABLE: &str = "unreachable";
const BLIND_BUMP: i64 = 1_000_000_000;

#[derive(Clone, Debug)]
pub struct Built {
    pub seed: Seed,
    pub outcome: Seeded,
    /// `None` for an empty store.
    pub content: Option<Content>,
}

impl World {
    pub fn build_seeds(&mut self) {
        let latest = self.latest();
        for host in self.hosts.values_mut() {
            let Some(order) = host.agent.done.as_ref().filter(|_| host.is_up(self.clock.now)) else { continue };
            let seed = order.seed.as_ref().filter(|seed| seed.origin != Origin::Survivor || order.stopped);
            host.agent.built.take_if(|built| Some(&built.seed) != seed);
            let Some(seed) = seed.filter(|_| host.agent.built.is_none() && self.clock.soon()) else { continue };
            let failed = |permanent| (Seeded::Failed { cause: "it cannot be read".into(), permanent }, None);
            let found = |index, revision| (Seeded::Found { url: url(index), revision }, None);
            let ready = |content: Content| {
                let revision = self.stores[content.store].revision + content.writes.cast_signed();
                (Seeded::Ready { revision }, Some(content))
            };
            let (outcome, content) = match &seed.origin {
                Origin::Latest { .. } => latest.map_or(failed(true), |index| found(index, None)),
                // The log trails the store by a write, and goes on growing, so no two looks need agree.
                Origin::Point { .. } => latest.map_or(failed(true), |index| {
                    let Content { store, writes } = self.backups[index].content;
                    found(index, Some(self.stores[store].writes.saturating_sub(1).max(writes).cast_signed()))
                }),
                Origin::Replay { url: wanted, revision } => {
                    let base = self.backups.iter().enumerate().find(|(index, _)| url(*index) == *wanted);
                    base.map_or(failed(true), |(_, base)| {
                        ready(Content { writes: revision.unsigned_abs(), ..base.content })
                    })
                }
                Origin::Part { .. } => {
                    let serves = host.disk.is_some_and(|disk| self.stores[disk.store].leader.is_some());
                    if serves {
                        (Seeded::BroughtBack { revision: 1, summary: String::new() }, None)
                    } else {
                        failed(false)
                    }
                }
                Origin::Backup { url: wanted } => match (0..self.backups.len()).find(|index| url(*index) == *wanted) {
                    Some(index) => ready(self.backups[index].content),
                    None => failed(wanted != UNREACHABLE),
                },
                Origin::Survivor => host.disk.map_or(failed(true), |disk| ready(disk.content())),
                // A migration has a world of its own.
                Origin::Live { .. } => failed(true),
                Origin::Empty => (Seeded::Ready { revision: 1 }, None),
            };
            self.has_brought_back |= matches!(outcome, Seeded::BroughtBack { .. });
            host.agent.built = Some(Built { seed: seed.clone(), outcome, content });
        }
    }
}

impl Host {
    /// Without the permit's seed, the machine is left with no data.
    pub fn plant(&mut self, permit: &Permit, stores: &mut Vec<Store>, now: u32) {
        let Some(built) = self.agent.built.take().filter(|built| built.seed.id == permit.id) else { return };
        let (Seeded::Ready { revision }, seed) = (&built.outcome, &built.seed) else { return };
        let index = stores.iter().position(|store| store.token == seed.token).unwrap_or_else(|| {
            let mut store = Store::bootstrap(ClusterId(stores.len() as u64 + 1), &seed.token, &seed.members);
            store.revision = if seed.revision > *revision { seed.revision } else { revision + BLIND_BUMP };
            store.restored = Some((built.clone(), now));
            stores.push(store);
            stores.len() - 1
        });
        let store = &stores[index];
        let member = store.members.iter().find(|member| member.peer_url == self.peer_url);
        self.disk = member.map(|member| Disk::new(index, store, member.id));
        self.agent.permit_spent = true;
    }
}
