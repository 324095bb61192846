//! The links of every EtcdCluster.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;

use super::{Key, lock, scope::Scope, state::State};
use crate::{
    link::{Expect, Link, Target},
    pki::Authority,
    plan,
};

/// Lets a manager that has just started hear its agents before it judges them.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(4);

pub type Links = BTreeMap<String, Link>;

#[derive(Default)]
pub struct Agents(Mutex<HashMap<Key, Links>>);

impl Agents {
    pub fn forget(&self, key: &Key) {
        lock(&self.0).remove(key);
    }

    /// Keeps one link for each machine that has an address and may still matter.
    pub async fn connect(
        &self,
        scope: &Scope<'_>,
        state: &State,
        machines: &BTreeMap<String, plan::Machine>,
        control_ca: &Arc<Authority>,
    ) -> Links {
        let before = lock(&self.0).get(&scope.key).cloned();
        let mut links = Links::new();
        for (name, record) in state.ledger.machines.iter().filter(|(_, record)| record.role.is_live()) {
            let current = machines.get(name).map(|machine| &machine.addresses).filter(|found| !found.is_empty());
            let addresses = current.unwrap_or(&record.addresses).clone();
            if addresses.is_empty() {
                continue;
            }
            let expect = state.pins.get(name).cloned().map_or_else(|| Expect::Token(state.token(name)), Expect::Key);
            let target = Target { addresses, expect, control_ca: control_ca.clone() };
            let link = match before.as_ref().and_then(|links| links.get(name)) {
                Some(link) => {
                    link.retarget(target);
                    link.clone()
                }
                None => Link::open(target, scope.context.watches.trigger(&scope.key)),
            };
            links.insert(name.clone(), link);
        }
        lock(&self.0).insert(scope.key.clone(), links.clone());
        if before.is_none() {
            let attempts = join_all(links.values().map(Link::first_attempt));
            let _ = tokio::time::timeout(FIRST_CONTACT_TIMEOUT, attempts).await;
        }
        links
    }
}
