//! `clusterctl move` refuses Machines without `status.nodeRef`, so this gives ours one.
//!
//! When such a Machine is deleted, Cluster API drains and deletes the Node of that name. So the name
//! is one that no Node has, and annotations skip the drain, which would wait for a workload cluster
//! that may be down for want of this very repair.

mod belongings;

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Map, Value, json};

use super::{Error, screen, session::Session, store::Store};
use crate::{
    api::names::{NAME_LABEL, condition},
    capi::{self, core_resource},
    domain::peer_name,
    state::Membership,
};

/// Cluster API ignores the annotations' values, so this one tells ours from a user's.
const MARK: &str = "prepare-move";

#[derive(clap::Args)]
pub struct Flags {
    /// The EtcdCluster [default: all in the namespace, as a move needs]
    name: Option<String>,

    /// Take back what was written, here or on the other side of the move
    #[arg(long)]
    undo: bool,
}

pub async fn run(session: &Session, flags: Flags) -> Result<(), Error> {
    let stores = match &flags.name {
        Some(name) => vec![session.store(name).await?],
        None => session.stores(false).await?,
    };
    if stores.is_empty() {
        return Err(Error::NotFound(format!("there is no EtcdCluster in namespace {}", session.namespace)));
    }
    let api = capi::api(&session.client, &session.namespace, &core_resource("Machine"));
    let mut machines = Vec::new();
    for store in &stores {
        let selection = ListParams::default().labels(&format!("{NAME_LABEL}={}", store.name));
        let mut own = session.call(api.list(&selection)).await?.items;
        own.retain(|machine| {
            machine.owner_references().iter().any(|o| o.kind == "EtcdCluster" && o.name == store.name)
        });
        if !flags.undo
            && let Some(change) = change(store, &store.state(session).await?.membership, &own)
        {
            let name = &store.name;
            return Err(Error::Refused(format!(
                "EtcdCluster {name} is changing its members: {change}; try again later"
            )));
        }
        machines.append(&mut own);
    }
    belongings::label_secrets(session, &stores, flags.undo).await?;
    for machine in &machines {
        let done =
            if flags.undo { undo(session, &api, machine).await? } else { prepare(session, &api, machine).await? };
        screen::print(&format!("machine/{} {done}", machine.name_any()))?;
    }
    if flags.undo {
        return Ok(());
    }
    belongings::warn_of_other_namespaces(session, &stores).await?;
    name_other_obstacles(session).await
}

/// Why the store's Machines may be others in a moment.
fn change(store: &Store, membership: &Membership, machines: &[DynamicObject]) -> Option<String> {
    if let Some(machine) = machines.iter().find(|machine| machine.metadata.deletion_timestamp.is_some()) {
        return Some(format!("Machine {} is being deleted", machine.name_any()));
    }
    let settled = membership.cluster.is_some()
        && !membership.is_changing_members()
        && membership.work.is_none()
        && membership.machines.keys().all(|name| machines.iter().any(|machine| machine.name_any() == *name))
        && i32::try_from(membership.machines.values().filter(|record| record.role.is_live()).count())
            == Ok(store.spec.replicas);
    let is_due =
        [condition::ROLLING_OUT, condition::REMEDIATING, condition::DELETING].iter().any(|kind| store.is(kind));
    (!settled || is_due || !store.is_observed || store.is_deleting)
        .then(|| store.waiting_for().unwrap_or("the change has just begun".into()))
}

fn node(machine: &DynamicObject) -> Option<&str> {
    machine.data["status"]["nodeRef"]["name"].as_str()
}

async fn prepare(session: &Session, api: &Api<DynamicObject>, machine: &DynamicObject) -> Result<&'static str, Error> {
    let name = machine.name_any();
    if node(machine).is_some_and(|node| node != peer_name(&name)) {
        return Ok("has a Node");
    }
    let missing = capi::NODE_EXCLUSIONS.into_iter().filter(|key| !machine.annotations().contains_key(*key));
    annotate(session, api, &name, missing, Some(MARK)).await?;
    set_node(session, api, &name, json!({"name": peer_name(&name)})).await?;
    Ok("prepared")
}

async fn undo(session: &Session, api: &Api<DynamicObject>, machine: &DynamicObject) -> Result<&'static str, Error> {
    let name = machine.name_any();
    if node(machine) == Some(peer_name(&name).as_str()) {
        set_node(session, api, &name, Value::Null).await?;
    }
    let ours = capi::NODE_EXCLUSIONS
        .into_iter()
        .filter(|key| machine.annotations().get(*key).is_some_and(|value| value == MARK));
    annotate(session, api, &name, ours, None).await?;
    Ok("is no longer prepared")
}

async fn annotate(
    session: &Session,
    api: &Api<DynamicObject>,
    name: &str,
    keys: impl Iterator<Item = &'static str>,
    value: Option<&str>,
) -> Result<(), Error> {
    let annotations: Map<_, _> = keys.map(|key| (key.to_owned(), json!(value))).collect();
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    session.call(api.patch(name, &PatchParams::default(), &patch)).await.map(drop)
}

async fn set_node(session: &Session, api: &Api<DynamicObject>, name: &str, reference: Value) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"status": {"nodeRef": reference}}));
    session.call(api.patch_status(name, &PatchParams::default(), &patch)).await.map(drop)
}

/// What else clusterctl demands of the namespace.
async fn name_other_obstacles(session: &Session) -> Result<(), Error> {
    let list = async |kind: &str| {
        let api = capi::api(&session.client, &session.namespace, &core_resource(kind));
        session.call(api.list(&ListParams::default())).await
    };
    for cluster in list("Cluster").await? {
        let mut conditions = cluster.data["status"]["conditions"].as_array().into_iter().flatten();
        if !conditions.any(|found| found["type"] == "ControlPlaneInitialized" && found["status"] == "True") {
            let name = cluster.name_any();
            screen::tell(&format!(
                "warning: clusterctl still refuses Cluster {name}, which has no initialised control plane"
            ));
        }
    }
    for machine in list("Machine").await?.iter().filter(|machine| node(machine).is_none()) {
        screen::tell(&format!("warning: clusterctl still refuses Machine {}, which has no Node", machine.name_any()));
    }
    Ok(())
}
