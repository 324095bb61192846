//! The task that stands in for the kubelets of one store.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Node};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::placeholder;
use crate::{
    api::{Obstacle, Reason, names::PLACEHOLDER},
    controller::{
        runtime::{Key, MANAGER, error::Error, patch::merge},
        scope::Scope,
        services::workload::client::Login,
    },
    sync::lock,
};

/// As often as a kubelet renews its Lease.
const HEARTBEAT: Duration = Duration::from_secs(10);
const AFTER_CHANGE: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The workload cluster chooses the words of an error, and they end up in our status.
const MAX_CAUSE_BYTES: usize = 512;

#[derive(Clone, PartialEq)]
pub struct Wanted {
    pub login: Login,
    pub store: String,
    /// The providerID of each Node.
    pub nodes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// A Node was made or deleted.
    Changed,
    Settled,
}

type Outcome = Result<Pass, Obstacle>;

struct Keeper {
    wanted: Wanted,
    outcome: watch::Receiver<Option<Outcome>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Keepers(Mutex<HashMap<Key, Keeper>>);

impl Keepers {
    pub fn forget(&self, key: &Key) {
        lock(&self.0).remove(key);
    }

    /// Whether the store has Nodes, or has yet to see that they are gone.
    pub fn is_at_work(&self, key: &Key) -> bool {
        lock(&self.0).contains_key(key)
    }

    /// Returns how the last pass for exactly these Nodes went.
    pub(super) fn drive(&self, scope: &Scope<'_>, wanted: Wanted) -> Option<Outcome> {
        let mut keepers = lock(&self.0);
        if let Some(keeper) = keepers.get(&scope.key).filter(|keeper| keeper.wanted == wanted) {
            return keeper.outcome.borrow().clone();
        }
        let (sender, outcome) = watch::channel(None);
        let task = run(wanted.clone(), sender, scope.context.watches.trigger(&scope.key)).in_current_span();
        keepers
            .insert(scope.key.clone(), Keeper { wanted, outcome, _task: AbortOnDropHandle::new(tokio::spawn(task)) });
        None
    }
}

async fn run(wanted: Wanted, sender: watch::Sender<Option<Outcome>>, notify: impl Fn()) {
    let client = wanted.login.client();
    loop {
        let outcome = match &client {
            Some(client) => pass(client, &wanted).await,
            None => {
                Err((Reason::InvalidKubeconfig, "the kubeconfig's server, certificates or key cannot be read".into()))
            }
        };
        let pause = if outcome == Ok(Pass::Changed) { AFTER_CHANGE } else { HEARTBEAT };
        if sender.send_replace(Some(outcome.clone())) != Some(outcome) {
            notify();
        }
        tokio::time::sleep(pause).await;
    }
}

async fn pass(client: &Client, wanted: &Wanted) -> Outcome {
    let api = Api::<Node>::all(client.clone());
    // From the API server's cache, since a large cluster's Nodes are costly to read from etcd.
    let ours = ListParams::default().labels(&format!("{PLACEHOLDER}={}", wanted.store)).match_any();
    let found = call(api.list(&ours)).await?.items;
    let (mut outcomes, mut kept) = (Vec::new(), BTreeMap::new());
    for node in found {
        // A Node's providerID cannot be changed.
        let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref());
        if provider_id.is_some() && provider_id == wanted.nodes.get(&node.name_any()) {
            kept.insert(node.name_any(), node);
        } else {
            outcomes.push(remove(&api, &node).await);
        }
    }
    let mut upkeep = Vec::new();
    for (name, provider_id) in &wanted.nodes {
        match kept.get(name) {
            Some(node) => upkeep.push(sustain(client, node)),
            None => outcomes.push(register(&api, &wanted.store, name, provider_id).await),
        }
    }
    outcomes.extend(join_all(upkeep).await);
    let passes = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(if passes.contains(&Pass::Changed) { Pass::Changed } else { Pass::Settled })
}

async fn register(api: &Api<Node>, store: &str, name: &str, provider_id: &str) -> Outcome {
    match call(api.get_opt(name)).await? {
        None => {
            let node = placeholder::node(store, name, provider_id, Timestamp::now());
            call(api.create(&PostParams::default(), &node)).await?;
            tracing::info!(node = name, "registered a placeholder Node");
        }
        // The list was a moment old.
        Some(node) if node.labels().get(PLACEHOLDER).is_some_and(|owner| owner == store) => {}
        Some(_) => {
            let message = format!("Node {name} exists and is not a placeholder of this store, so it is left alone");
            return Err((Reason::NodeConflict, message));
        }
    }
    Ok(Pass::Changed)
}

async fn sustain(client: &Client, node: &Node) -> Outcome {
    let (api, name, now) = (Api::<Node>::all(client.clone()), node.name_any(), Timestamp::now());
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    let lease = Patch::Apply(placeholder::lease(node, now));
    call(leases.patch(&name, &PatchParams::apply(MANAGER).force(), &lease)).await?;
    if let Some(patch) = placeholder::mend_spec(node) {
        call(merge(&api, &name, patch)).await?;
    }
    if let Some(patch) = placeholder::mend_status(node, now) {
        call(api.patch_status(&name, &PatchParams::default(), &Patch::Strategic(patch))).await?;
    }
    Ok(Pass::Settled)
}

async fn remove(api: &Api<Node>, node: &Node) -> Outcome {
    let this_one = DeleteParams::default().preconditions(Preconditions { uid: node.uid(), resource_version: None });
    let name = node.name_any();
    // Cluster API deletes the Node of a deleted Machine too.
    match in_time(api.delete(&name, &this_one)).await? {
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        Err(error) => return Err(failure(error)),
        Ok(_) => tracing::info!(node = name, "deleted a placeholder Node"),
    }
    Ok(Pass::Changed)
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Obstacle> {
    in_time(request).await?.map_err(failure)
}

async fn in_time<T>(request: impl Future<Output = T>) -> Result<T, Obstacle> {
    let late =
        |_| (Reason::WorkloadUnavailable, format!("the workload cluster did not answer within {CALL_TIMEOUT:?}"));
    tokio::time::timeout(CALL_TIMEOUT, request).await.map_err(late)
}

fn failure(error: kube::Error) -> Obstacle {
    let mut cause = Error::from(error).to_string();
    cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
    (Reason::WorkloadUnavailable, format!("a call to the workload cluster failed: {cause}"))
}
