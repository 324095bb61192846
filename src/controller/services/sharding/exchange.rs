//! What the EtcdCluster and EtcdShard controllers tell each other. It is only in memory, so neither
//! acts on what an earlier manager saw, and each says it again at every reconcile.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use kube::ResourceExt;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use crate::{api::EtcdShard, controller::runtime::Key, state::shards::Records, sync::lock};

/// For the store to take a request. Every other shard waits meanwhile.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// By then a manager that has started has reconciled every store of its own.
const FIRST_ROUND: Duration = Duration::from_secs(120);

/// A change to what a store's state holds about shards.
pub struct Request {
    before: Records,
    after: Records,
    done: oneshot::Sender<()>,
}

impl Request {
    /// `None` if the change was decided on other records than `stored`.
    pub fn change(&self, stored: &Records) -> Option<Records> {
        // That part is the store's own.
        let with_follows = |records: &Records| Records { follows: stored.follows.clone(), ..records.clone() };
        (with_follows(&self.before) == *stored).then(|| with_follows(&self.after))
    }

    pub fn confirm(self) {
        let _ = self.done.send(());
    }
}

/// How a shard's last reconcile ended.
struct Readiness {
    version: (Option<String>, Option<i64>),
    outcome: Result<(), String>,
}

pub struct Exchange {
    started: Instant,
    requests: Mutex<HashMap<Key, Request>>,
    available: Mutex<HashMap<Key, bool>>,
    /// By namespace and name.
    ready: Mutex<HashMap<(String, String), Readiness>>,
}

impl Exchange {
    pub fn start() -> Self {
        let started = Instant::now();
        Self { started, requests: Mutex::default(), available: Mutex::default(), ready: Mutex::default() }
    }

    /// Returns whether the store's reconcile, which `wake` starts, has stored the change.
    pub async fn request(&self, store: &Key, before: Records, after: Records, wake: impl Fn()) -> bool {
        let (done, mut confirmed) = oneshot::channel();
        lock(&self.requests).insert(store.clone(), Request { before, after, done });
        wake();
        if let Ok(answer) = timeout(REQUEST_TIMEOUT, &mut confirmed).await {
            return answer.is_ok();
        }
        // One that has been taken may yet be stored, and must not be after its shard has gone.
        self.take_request(store).is_none() && confirmed.await.is_ok()
    }

    pub fn take_request(&self, store: &Key) -> Option<Request> {
        lock(&self.requests).remove(store)
    }

    pub fn set_available(&self, store: &Key, is_available: bool) {
        lock(&self.available).insert(store.clone(), is_available);
    }

    /// `None` if this manager has not looked at its members.
    pub fn is_available(&self, store: &Key) -> Option<bool> {
        lock(&self.available).get(store).copied()
    }

    pub fn is_starting(&self) -> bool {
        self.started.elapsed() < FIRST_ROUND
    }

    pub fn forget_store(&self, store: &Key) {
        lock(&self.available).remove(store);
    }

    pub fn set_ready(&self, shard: &EtcdShard, outcome: Result<(), String>) {
        let readiness = Readiness { version: (shard.uid(), shard.metadata.generation), outcome };
        lock(&self.ready).insert((shard.namespace().unwrap_or_default(), shard.name_any()), readiness);
    }

    /// Says why not.
    pub fn check_ready(&self, shard: &EtcdShard) -> Result<(), String> {
        let all = lock(&self.ready);
        let known = all.get(&(shard.namespace().unwrap_or_default(), shard.name_any()));
        let current = known.filter(|known| known.version == (shard.uid(), shard.metadata.generation));
        current.map_or(Err("it is new".into()), |known| known.outcome.clone())
    }

    pub fn forget_shard(&self, namespace: &str, name: &str) {
        lock(&self.ready).remove(&(namespace.into(), name.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn releasing(shard: &str) -> Records {
        Records { releasing: [shard.into()].into(), ..Records::default() }
    }

    #[test]
    fn a_change_applies_only_to_the_records_that_it_was_decided_on_and_keeps_the_stores_own_part() {
        let request = Request { before: releasing("a"), after: releasing("b"), done: oneshot::channel().0 };
        let following = |records| Records { follows: [("ns/c".into(), Default::default())].into(), ..records };
        assert_eq!(request.change(&following(releasing("a"))), Some(following(releasing("b"))));
        assert_eq!(request.change(&releasing("c")), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_counts_once_it_is_confirmed_and_is_withdrawn_if_nobody_takes_it() {
        let (exchange, store) = (Exchange::start(), Key::new("store"));
        let ask = async |wake: &dyn Fn()| exchange.request(&store, releasing("a"), releasing("b"), wake).await;
        assert!(ask(&|| exchange.take_request(&store).unwrap().confirm()).await);
        assert!(!ask(&|| drop(exchange.take_request(&store))).await);
        assert!(!ask(&|| {}).await);
        assert!(exchange.take_request(&store).is_none());

        let slowly = || {
            let request = exchange.take_request(&store).unwrap();
            tokio::spawn(async {
                tokio::time::sleep(REQUEST_TIMEOUT * 2).await;
                request.confirm();
            });
        };
        assert!(ask(&slowly).await);
    }
}
