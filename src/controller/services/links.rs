//! The links of every EtcdCluster, to its agents or to its proxies.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;

use crate::{
    controller::{
        runtime::{Key, limiter},
        scope::{Scope, state_secret::Persisted},
    },
    link::{Expect, Link, Sessions, Target},
    pki::Authority,
    plan,
    protocol::{Caller, Report},
    sync::lock,
};

/// Lets a manager that has just started hear its agents before it judges them.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(4);

pub type Links = BTreeMap<String, Link>;

pub fn sessions(links: &Links) -> Sessions {
    links.iter().map(|(name, link)| (name.clone(), link.session())).collect()
}

#[derive(Default)]
pub struct Agents(Mutex<HashMap<Key, Links>>);

impl Agents {
    pub fn forget(&self, key: &Key) {
        lock(&self.0).remove(key);
    }

    pub fn stores(&self) -> Vec<Key> {
        lock(&self.0).keys().cloned().collect()
    }

    /// `None` for an EtcdCluster that is not being kept.
    pub fn sessions(&self, key: &Key) -> Option<Sessions> {
        lock(&self.0).get(key).map(sessions)
    }

    /// Keeps one link for each machine that has an address or can call, and may still matter.
    pub async fn connect(
        &self,
        scope: &Scope<'_>,
        state: &Persisted,
        machines: &BTreeMap<String, plan::Machine>,
        control_ca: &Arc<Authority>,
    ) -> Links {
        let live = state.membership.machines.iter().filter(|(_, record)| record.role.takes_orders());
        let targets =
            live.filter(|(name, record)| record.created || machines.contains_key(*name)).map(|(name, record)| {
                let mut addresses = machines.get(name).map(|machine| machine.addresses.clone()).unwrap_or_default();
                // What the provider no longer reports may be another machine's by now.
                let known = if addresses.is_empty() { usize::MAX } else { usize::from(record.unreported) };
                let more: Vec<_> = record.addresses.iter().take(known).filter(|at| !addresses.contains(at)).collect();
                addresses.extend(more);
                let target = Target {
                    program: "agent",
                    addresses,
                    calls: scope.calls(state, [Caller::Agent(name.clone())]),
                    expect: state.pins.get(name).cloned().map_or_else(|| Expect::Token(state.token(name)), Expect::Key),
                    control_ca: control_ca.clone(),
                    builds: scope.context.settings.builds.clone(),
                };
                (name.clone(), target)
            });
        self.keep(scope, targets.collect()).await
    }

    /// Closes every other link of this EtcdCluster.
    pub async fn keep(&self, scope: &Scope<'_>, targets: BTreeMap<String, Target>) -> Links {
        let before = lock(&self.0).get(&scope.key).cloned();
        let (mut links, news) = (Links::new(), scope.context.limiter.news(&scope.key));
        for (name, target) in
            targets.into_iter().filter(|(_, target)| !target.addresses.is_empty() || target.calls.is_some())
        {
            let link = match before.as_ref().and_then(|links| links.get(&name)) {
                Some(link) => {
                    link.retarget(target);
                    link.clone()
                }
                None => {
                    let (news, trigger) = (news.clone(), scope.context.watches.trigger(&scope.key));
                    Link::open(target, move || {
                        news.announce();
                        trigger();
                    })
                }
            };
            links.insert(name, link);
        }
        lock(&self.0).insert(scope.key.clone(), links.clone());
        if before.is_none() {
            let attempts = join_all(links.values().map(Link::first_attempt));
            let _ = limiter::aside(tokio::time::timeout(FIRST_CONTACT_TIMEOUT, attempts)).await;
            // After a restart every store would be urgent, and so none.
            news.clear();
        }
        links
    }
}

pub fn reports(sessions: &Sessions) -> BTreeMap<String, Result<Report, String>> {
    sessions.iter().map(|(name, session)| (name.clone(), session.clone().map(|session| session.report))).collect()
}
