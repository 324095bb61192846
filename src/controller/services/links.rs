//! The links of every EtcdCluster, to its agents or to its proxies.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};

use crate::{
    controller::runtime::{
        Context, Key,
        limiter::{self, News},
    },
    link::{Expect, Link, Pass, Sessions, Target},
    pki::Authority,
    plan,
    protocol::{Caller, Report},
    state::State,
    sync::lock,
};

/// Lets a manager that has just started hear its agents before it judges them.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(4);

pub type Links = BTreeMap<String, Link>;

pub fn sessions(links: &Links) -> Sessions {
    links.iter().map(|(name, link)| (name.clone(), link.session())).collect()
}

pub struct Targets {
    pub by_machine: BTreeMap<String, Target>,
    /// The voters that served when the state was stored. `None` for proxies, whose news is never urgent.
    pub healthy: Option<BTreeSet<String>>,
}

impl Targets {
    /// Each machine that may still matter.
    pub fn of_agents(
        context: &Context,
        state: &State,
        machines: &BTreeMap<String, plan::Machine>,
        control_ca: &Arc<Authority>,
    ) -> Self {
        let pass = Pass::new(control_ca);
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
                    calls: context.calls(state, [Caller::Agent(name.clone())]),
                    expect: state.pins.get(name).cloned().map_or_else(|| Expect::Token(state.token(name)), Expect::Key),
                    pass: pass.clone(),
                    builds: context.settings.builds.clone(),
                };
                (name.clone(), target)
            });
        let healthy = state.membership.machines.iter().filter(|(_, record)| record.is_healthy_voter());
        Self { by_machine: targets.collect(), healthy: Some(healthy.map(|(name, _)| name.clone()).collect()) }
    }
}

#[derive(Default)]
pub struct Agents {
    kept: Mutex<HashMap<Key, Links>>,
    /// Opened before a store's first reconcile, which may yet find it paused.
    early: Mutex<HashMap<Key, Links>>,
}

impl Agents {
    pub fn forget(&self, key: &Key) {
        lock(&self.kept).remove(key);
        lock(&self.early).remove(key);
    }

    pub fn stores(&self) -> Vec<Key> {
        lock(&self.kept).keys().cloned().collect()
    }

    /// `None` for an EtcdCluster that is not being kept.
    pub fn sessions(&self, key: &Key) -> Option<Sessions> {
        self.links(key).as_ref().map(sessions)
    }

    pub fn links(&self, key: &Key) -> Option<Links> {
        lock(&self.kept).get(key).cloned()
    }

    /// Makes the store's first reconcile urgent if a member has failed, or as soon as one does.
    pub async fn open_early(&self, context: &Context, key: &Key, Targets { by_machine, healthy }: Targets) {
        let news = if healthy.is_some() { context.limiter.news(key) } else { News::default() };
        let healthy = healthy.unwrap_or_default();
        let links = connect(context, key, by_machine, &news, Links::new());
        lock(&self.early).insert(key.clone(), links.clone());
        first_contact(&links, &healthy, &news).await;
        let serves = |link: &Link| link.report().is_ok_and(|report| report.view().is_some());
        if !healthy.iter().all(|name| links.get(name).is_some_and(serves)) {
            news.announce();
        }
    }

    /// Keeps one link for each machine that has an address or can call, and closes every other of this EtcdCluster.
    pub async fn keep(&self, context: &Context, key: &Key, Targets { by_machine, healthy }: Targets) -> Links {
        let kept = self.links(key);
        let is_first = kept.is_none();
        let before = kept.unwrap_or_else(|| {
            let mut early = lock(&self.early).remove(key).unwrap_or_default();
            // The others were dialled without their Machines' addresses, and get an attempt that is waited for.
            early.retain(|_, link| link.is_up());
            early
        });
        let news = if healthy.is_some() { context.limiter.news(key) } else { News::default() };
        let links = connect(context, key, by_machine, &news, before);
        lock(&self.kept).insert(key.clone(), links.clone());
        if is_first {
            first_contact(&links, &healthy.unwrap_or_default(), &news).await;
        }
        links
    }
}

fn connect(context: &Context, key: &Key, targets: BTreeMap<String, Target>, news: &News, mut before: Links) -> Links {
    let reachable = targets.into_iter().filter(|(_, target)| !target.addresses.is_empty() || target.calls.is_some());
    let (news, trigger) = (news.clone(), context.watches.trigger(key));
    let notify = Arc::new(move || {
        news.announce();
        trigger();
    });
    let link = |(name, target)| match before.remove(&name) {
        Some(link) => {
            link.retarget(target);
            (name, link)
        }
        None => (name, Link::open(target, notify.clone())),
    };
    reachable.map(link).collect()
}

async fn first_contact(links: &Links, healthy: &BTreeSet<String>, news: &News) {
    let heard = async {
        let mut attempts: FuturesUnordered<_> = links.values().map(Link::first_attempt).collect();
        while attempts.next().await.is_some() {
            let reports: Vec<_> = links.values().flat_map(Link::report).collect();
            if links.iter().all(|(name, link)| link.has_tried() || has_just_failed(name, healthy, &reports)) {
                return;
            }
        }
    };
    let _ = limiter::aside(tokio::time::timeout(FIRST_CONTACT_TIMEOUT, heard)).await;
    // After a restart every store would be urgent, and so none.
    news.clear();
}

/// A frozen machine takes seconds to fail an attempt, so it is not waited for once a peer has found it silent. That
/// only starts its grace period. For one whose grace may be over, it matters whether the agent answers.
fn has_just_failed(machine: &str, healthy: &BTreeSet<String>, reports: &[Report]) -> bool {
    healthy.contains(machine)
        && reports.iter().any(|report| report.view().is_some() && report.peers.get(machine) == Some(&false))
}

pub fn reports(sessions: &Sessions) -> BTreeMap<String, Result<Report, String>> {
    sessions.iter().map(|(name, session)| (name.clone(), session.clone().map(|session| session.report))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        domain::{ClusterId, MemberId},
        protocol::View,
    };

    #[test]
    fn a_machine_is_waited_for_unless_it_was_healthy_and_a_member_with_quorum_finds_it_silent() {
        let report = |view: Option<View>, serves: bool| {
            let etcd = json!({"cluster": ClusterId(1), "member": MemberId(1), "version": "v3.6.6", "dbBytes": 1, "dbUsedBytes": 1, "view": view});
            [serde_json::from_value(json!({"etcd": etcd, "peers": {"m": serves}})).unwrap()]
        };
        let (healthy, quorum) = (BTreeSet::from(["m".to_owned()]), || Some(View::of_kine(1)));
        assert!(has_just_failed("m", &healthy, &report(quorum(), false)));
        assert!(!has_just_failed("m", &BTreeSet::new(), &report(quorum(), false)));
        assert!(!has_just_failed("m", &healthy, &report(None, false)));
        assert!(!has_just_failed("m", &healthy, &report(quorum(), true)));
    }
}
