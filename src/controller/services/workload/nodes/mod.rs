//! Placeholder Nodes, which make Cluster API take our Machines for running.
//!
//! The reconcile only marks Machines and says which Nodes are wanted. A task of its own speaks to
//! the workload cluster, which may be down for want of the very repair that the reconcile is making.

mod keeper;
mod placeholder;

use std::{collections::BTreeMap, iter::once};

use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Map, json};

pub use self::keeper::Keepers;
use self::keeper::{Pass, Wanted};
use super::client::{Login, kubeconfig_secret};
use crate::{
    api::{
        NodeRegistration, Obstacle, Reason,
        names::{PLACEHOLDER, condition::NODES_REGISTERED},
    },
    capi::{Machine, NODE_EXCLUSIONS, core_resource},
    controller::{
        runtime::{
            error::{Error, unless_gone},
            patch::merge,
        },
        scope::{
            Scope,
            secrets::{self, Secrets},
            status::Summary,
        },
        services::machines::Machines,
    },
    domain::peer_name,
};

/// Cluster API ignores the annotations' values, so this one tells ours from anyone else's.
const MARK: &str = "placeholder";

pub async fn register(
    scope: &Scope<'_>,
    keepers: &Keepers,
    secrets: &mut Secrets<'_>,
    machines: &Machines,
    has_enrolled: impl Fn(&str) -> bool,
    summary: &mut Summary,
) -> Result<(), Error> {
    let is_on = scope.etcd.spec.node_registration == NodeRegistration::Placeholder
        && scope.etcd.metadata.deletion_timestamp.is_none();
    let staying = || machines.iter().filter(|(_, machine)| !machine.is_deleting());
    let any_marked = staying().any(|(_, machine)| is_marked(machine));
    if !is_on && !any_marked && !keepers.is_at_work(&scope.key) {
        summary.unset(NODES_REGISTERED);
        return Ok(());
    }
    let login = match login(scope, secrets).await? {
        Ok(login) => login,
        Err((reason, message)) => {
            keepers.forget(&scope.key);
            if is_on || any_marked {
                summary.set(NODES_REGISTERED, false, reason, message);
            } else {
                summary.unset(NODES_REGISTERED);
            }
            return Ok(());
        }
    };

    let (mut nodes, mut unprovisioned) = (BTreeMap::new(), None);
    for (name, machine) in staying().filter(|_| is_on) {
        // `prepare-move` uses the same name, and Cluster API never changes a Machine's nodeRef.
        let node = peer_name(name);
        if machine.node().is_some_and(|real| real != node) {
            unmark(scope, name, machine).await?;
        } else if !has_enrolled(name) && machine.node().is_none() {
            // At the sight of a Node, the AWS provider deletes the bootstrap data.
            unprovisioned = Some(format!("the agent of Machine {name} has not enrolled yet"));
        } else if let Some(provider_id) = machine.provider_id() {
            mark(scope, name, machine).await?;
            nodes.insert(node, provider_id);
        } else {
            unprovisioned = Some(format!("Machine {name} has no providerID yet"));
        }
    }
    match (keepers.drive(scope, Wanted { login, store: scope.name.clone(), nodes }), unprovisioned) {
        // The task triggers a reconcile once it has something to tell.
        (None, _) => {}
        (Some(Err((reason, message))), _) => summary.set(NODES_REGISTERED, false, reason, message),
        (Some(Ok(_)), Some(message)) => summary.set(NODES_REGISTERED, false, Reason::WaitingForMachine, message),
        (Some(Ok(_)), None) if is_on => summary.set(NODES_REGISTERED, true, Reason::Registered, ""),
        (Some(Ok(Pass::Changed)), None) => summary.set(NODES_REGISTERED, false, Reason::RemovingNodes, ""),
        // A pass later, Cluster API has seen the Nodes go too, and will not set nodeRef again.
        (Some(Ok(Pass::Settled)), None) => {
            for (name, machine) in staying() {
                unmark(scope, name, machine).await?;
            }
            summary.unset(NODES_REGISTERED);
            keepers.forget(&scope.key);
        }
    }
    Ok(())
}

async fn login(scope: &Scope<'_>, secrets: &mut Secrets<'_>) -> Result<Result<Login, Obstacle>, Error> {
    let name = kubeconfig_secret(&scope.etcd.spec.cluster_name);
    let Some(secret) = secrets.get(&name).await? else {
        return Ok(Err((Reason::WaitingForControlPlane, format!("Secret {name} does not exist"))));
    };
    Ok(secrets::text(secret, "value").and_then(Login::from_kubeconfig).ok_or_else(|| {
        let message = format!(
            "Secret {name} needs an https server, and inline CA, client certificate and key; no command, file or token is used"
        );
        (Reason::InvalidKubeconfig, message)
    }))
}

fn is_marked(machine: &Machine) -> bool {
    machine.0.annotations().contains_key(PLACEHOLDER)
}

/// Comes before the Node, so that Cluster API never waits to drain it.
async fn mark(scope: &Scope<'_>, name: &str, machine: &Machine) -> Result<(), Error> {
    let missing = once(PLACEHOLDER).chain(NODE_EXCLUSIONS).filter(|key| !machine.0.annotations().contains_key(*key));
    annotate(scope, name, missing.collect(), Some(MARK)).await
}

async fn unmark(scope: &Scope<'_>, name: &str, machine: &Machine) -> Result<(), Error> {
    if !is_marked(machine) {
        return Ok(());
    }
    // Cluster API would go on looking for the Node, and report it deleted.
    if machine.node() == Some(peer_name(name)) {
        let patch = Patch::Merge(json!({"status": {"nodeRef": null, "nodeInfo": null}}));
        unless_gone(scope.api(&core_resource("Machine")).patch_status(name, &PatchParams::default(), &patch).await)?;
    }
    let is_ours = |key: &&str| machine.0.annotations().get(*key).is_some_and(|value| value == MARK);
    annotate(scope, name, NODE_EXCLUSIONS.into_iter().filter(is_ours).chain([PLACEHOLDER]).collect(), None).await
}

async fn annotate(scope: &Scope<'_>, name: &str, keys: Vec<&'static str>, value: Option<&str>) -> Result<(), Error> {
    if keys.is_empty() {
        return Ok(());
    }
    let annotations: Map<_, _> = keys.into_iter().map(|key| (key.to_owned(), json!(value))).collect();
    let patch = json!({"metadata": {"annotations": annotations}});
    unless_gone(merge(&scope.api(&core_resource("Machine")), name, patch).await)
}
