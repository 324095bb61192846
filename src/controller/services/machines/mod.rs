//! Our Machines: finding them, keeping their metadata and conditions current, and deleting them.

pub mod factory;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    api::{Reason, names::PRE_TERMINATE_HOOK},
    capi::{
        self, CONTROL_PLANE_LABEL, Cluster, MACHINE_FINALIZER, Machine, Reference, SKIP_REMEDIATION, contract_resource,
        core_resource,
    },
    controller::{
        runtime::{
            MANAGER,
            conditions::Verdict,
            error::{Error, unless_gone},
            patch::merge,
            watches::Link,
        },
        scope::{Scope, secrets::Secrets, status},
    },
    domain::sha256_hex,
    plan::{self, Intent, Plan},
    state::{Membership, Template},
};

/// Shows when a label or annotation has been taken out of the template.
const METADATA_DIGEST: &str = "etcd.cluster.x-k8s.io/metadata-digest";
/// Written only to make Cluster API look at the Machine.
const RESUMED: &str = "etcd.cluster.x-k8s.io/resumed";

pub type Machines = BTreeMap<String, Machine>;

fn api(scope: &Scope<'_>) -> Api<DynamicObject> {
    scope.api(&core_resource("Machine"))
}

pub async fn list(scope: &Scope<'_>, membership: Option<&Membership>) -> Result<Machines, Error> {
    let known = |name: &String| membership.is_some_and(|membership| membership.machines.contains_key(name));
    let labelled = api(scope).list(&ListParams::default().labels(&scope.selector())).await?;
    let ours = labelled.into_iter().filter(|machine| {
        known(&machine.name_any()) || machine.owner_references().iter().any(|owner| scope.is_owner(owner))
    });
    let mut machines: Machines = ours.map(|machine| (machine.name_any(), Machine(machine))).collect();
    // One whose label was removed is still there.
    for name in membership.iter().flat_map(|membership| membership.machines.keys()) {
        if !machines.contains_key(name)
            && let Some(machine) = api(scope).get_opt(name).await?
        {
            machines.insert(name.clone(), Machine(machine));
        }
    }
    Ok(machines)
}

/// `None` if the kind's provider is not installed.
async fn infra_api(scope: &Scope<'_>, group: &str, kind: &str) -> Result<Option<Api<DynamicObject>>, Error> {
    let resource = contract_resource(&scope.context.client, group, kind).await?;
    Ok(resource.inspect(|resource| scope.context.watches.watch(resource, Link::Ours)).map(|found| scope.api(&found)))
}

async fn infra_machine(
    scope: &Scope<'_>,
    name: &str,
    group: &str,
    kind: &str,
) -> Result<Option<(Api<DynamicObject>, DynamicObject)>, Error> {
    let Some(api) = infra_api(scope, group, kind).await? else { return Ok(None) };
    Ok(api.get_opt(name).await?.map(|object| (api, object)))
}

/// Whether the infrastructure provider says that the machine will never run again.
pub async fn is_terminated(scope: &Scope<'_>, name: &str, made_from: &Template) -> Result<bool, Error> {
    // With its provider uninstalled, nothing is known of the machine.
    let Some(api) = infra_api(scope, &made_from.group, &made_from.kind).await? else { return Ok(false) };
    let infra = api.get_opt(name).await?;
    Ok(infra.is_none_or(|infra| capi::is_terminated(&infra.data)))
}

/// A machine's addresses, and what its provider says is wrong. Cluster API copies neither before the
/// machine is provisioned, which some providers say only once it has a Node.
pub async fn on_host(scope: &Scope<'_>, machine: &Machine) -> Result<(Vec<IpAddr>, Option<String>), Error> {
    let mut addresses = capi::addresses(&machine.0.data);
    let Some(Reference { name, group, kind, .. }) = machine.infrastructure() else { return Ok((addresses, None)) };
    let mut complaint = machine.infrastructure_complaint();
    if addresses.is_empty()
        && let Some((_, infra)) = infra_machine(scope, &name, &group, &kind).await?
    {
        (addresses, complaint) = (capi::addresses(&infra.data), capi::complaint(&infra.data));
    }
    Ok((addresses, complaint.map(|complaint| format!("its {kind} says: {complaint}"))))
}

/// The Kubernetes version for a Machine, without which several providers find no image.
pub async fn version(scope: &Scope<'_>, cluster: &Cluster) -> Result<Option<String>, Error> {
    let mut version = scope.etcd.spec.machine_template.version.clone();
    if version.is_none()
        && let Some(Reference { name, group, kind, .. }) = cluster.control_plane()
        && let Some(resource) = contract_resource(&scope.context.client, &group, &kind).await?
    {
        version = match scope.api(&resource).get_opt(&name).await {
            Err(kube::Error::Api(status)) if status.is_forbidden() => None,
            found => found?.and_then(|found| found.data["spec"]["version"].as_str().map(str::to_owned)),
        };
    }
    Ok(version.or_else(|| cluster.topology_version()).map(|version| format!("v{}", version.trim_start_matches('v'))))
}

pub async fn observe(
    scope: &Scope<'_>,
    machines: &Machines,
    membership: &Membership,
) -> Result<BTreeMap<String, plan::Machine>, Error> {
    let mut seen = BTreeMap::new();
    for (name, machine) in machines.iter().filter(|(name, _)| membership.machines.contains_key(*name)) {
        let (addresses, complaint) = on_host(scope, machine).await?;
        let facts = plan::Machine {
            addresses,
            seen_at: None,
            provisioned: machine.is_provisioned(),
            complaint,
            failure_domain: machine.failure_domain(),
            deleting: machine.is_deleting(),
            delete_first: machine.is_marked_for_deletion(),
            remediate: machine.is_marked_for_remediation(),
        };
        seen.insert(name.clone(), facts);
    }
    Ok(seen)
}

pub async fn remains(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    machines: &Machines,
    membership: &Membership,
) -> Result<BTreeSet<String>, Error> {
    let mut remains = BTreeSet::new();
    for (name, record) in membership.machines.iter().filter(|(name, _)| !machines.contains_key(*name)) {
        let Template { group, kind, .. } = &record.template;
        if secrets.get(name).await?.is_some_and(|secret| scope.is_ours(secret))
            || infra_machine(scope, name, group, kind).await?.is_some()
        {
            remains.insert(name.clone());
        }
    }
    Ok(remains)
}

pub fn metadata(scope: &Scope<'_>, name: &str) -> ObjectMeta {
    let wanted = scope.etcd.spec.machine_template.metadata.clone().unwrap_or_default();
    let digest = sha256_hex(json!(wanted).to_string())[..16].to_owned();
    let (mut labels, mut annotations) = (wanted.labels, wanted.annotations);
    let ours = scope.metadata(name);
    // With that label, KCP would adopt the Machine.
    labels.remove(CONTROL_PLANE_LABEL);
    labels.extend(ours.labels.clone().unwrap_or_default());
    // A MachineHealthCheck would fail a Machine that has no Node.
    annotations.extend([PRE_TERMINATE_HOOK, SKIP_REMEDIATION].map(|key| (key.to_owned(), String::new())));
    annotations.insert(METADATA_DIGEST.into(), digest);
    ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ours }
}

pub async fn apply(scope: &Scope<'_>, metadata: ObjectMeta, spec: Value) -> Result<DynamicObject, Error> {
    let resource = core_resource("Machine");
    let name = metadata.name.clone().unwrap_or_default();
    let machine =
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec});
    Ok(api(scope).patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(machine)).await?)
}

/// With its Machine as its only owner, deleting that in the foreground would take it past every hook.
async fn share_infra_machine(scope: &Scope<'_>, name: &str, made_from: &Template) -> Result<(), Error> {
    let Some((api, infra)) = infra_machine(scope, name, &made_from.group, &made_from.kind).await? else {
        return Ok(());
    };
    let others = infra.owner_references().iter().filter(|owner| !scope.is_owner(owner)).cloned();
    let owners: Vec<_> = others.chain(kube::Resource::owner_ref(&scope.etcd, &())).collect();
    let metadata = json!({"resourceVersion": infra.resource_version(), "ownerReferences": owners});
    unless_gone(merge(&api, name, json!({"metadata": metadata})).await)
}

/// Writes the template's metadata and our conditions to each Machine that is to stay.
pub async fn update(
    scope: &Scope<'_>,
    cluster: &Cluster,
    machines: &Machines,
    intent: &Intent,
    plan: &Plan,
) -> Result<(), Error> {
    for (name, record) in plan.membership.machines.iter().filter(|(_, record)| record.role.is_live()) {
        let Some(Machine(machine)) = machines.get(name) else { continue };
        let wanted = metadata(scope, name);
        let holds = |actual: &BTreeMap<_, _>, wanted: &Option<BTreeMap<String, String>>| {
            wanted.iter().flatten().all(|(key, value)| actual.get(key) == Some(value))
        };
        let owned = machine.owner_references().iter().any(|owner| Some(&owner.uid) == scope.etcd.metadata.uid.as_ref());
        if !owned {
            share_infra_machine(scope, name, &record.template).await?;
        }
        if !(owned && holds(machine.labels(), &wanted.labels) && holds(machine.annotations(), &wanted.annotations)) {
            let mut spec = machine.data["spec"].as_object().cloned().unwrap_or_default();
            spec.retain(|field, _| {
                ["clusterName", "bootstrap", "infrastructureRef", "version", "failureDomain"].contains(&field.as_str())
            });
            // It came with our first apply, so leaving it out would remove it.
            let finalizers =
                machine.finalizers().iter().find(|name| *name == MACHINE_FINALIZER).map(|f| vec![f.clone()]);
            // With the UID, this cannot make the Machine again if it has just gone.
            apply(scope, ObjectMeta { uid: machine.uid(), finalizers, ..wanted }, spec.into()).await?;
        } else if machine.owner_references().iter().any(|owner| owner.kind == "Cluster") {
            // Cluster API gave it to the Cluster while it had no owner, and would delete it with the workers.
            let owners: Vec<_> = machine.owner_references().iter().filter(|owner| owner.kind != "Cluster").collect();
            let metadata = json!({"resourceVersion": machine.resource_version(), "ownerReferences": owners});
            unless_gone(merge(&api(scope), name, json!({"metadata": metadata})).await)?;
        }

        // The control plane may have come later than this Machine, and the provider be waiting for a version.
        if record.lacks_host()
            && !machines[name].has_version()
            && let Some(version) = version(scope, cluster).await?
        {
            unless_gone(merge(&api(scope), name, json!({"spec": {"version": version}})).await)?;
        }

        let up_to_date = if intent.outdates(record, scope.now) {
            Verdict::new(
                "UpToDate",
                false,
                Reason::NotUpToDate,
                "the machine template has changed, or a rollout was asked for",
            )
        } else if !intent.is_met_by(&record.order.process) {
            Verdict::new(
                "UpToDate",
                false,
                Reason::NotUpToDate,
                "etcd's version, settings or CAs are yet to be changed in place",
            )
        } else {
            Verdict::new("UpToDate", true, Reason::UpToDate, "")
        };
        let healthy = match (plan.healthy.contains(name), &plan.view) {
            (true, _) => Verdict::new("EtcdMemberHealthy", true, Reason::Healthy, ""),
            (false, Some(_)) => {
                Verdict::new("EtcdMemberHealthy", false, Reason::NotHealthy, "it is not a voter that serves reads")
            }
            (false, None) => {
                Verdict::new("EtcdMemberHealthy", None, Reason::InspectionFailed, "no member with quorum can be seen")
            }
        };
        status::write_conditions(scope, &core_resource("Machine"), machine, &[up_to_date, healthy]).await?;
    }
    Ok(())
}

/// For a reconcile that has halted before it saw the members.
pub async fn doubt(scope: &Scope<'_>) -> Result<(), Error> {
    let unknown = |kind| Verdict::new(kind, None, Reason::InspectionFailed, "see Progressing on the EtcdCluster");
    for Machine(machine) in list(scope, None).await?.values() {
        let verdicts = ["UpToDate", "EtcdMemberHealthy"].map(unknown);
        status::write_conditions(scope, &core_resource("Machine"), machine, &verdicts).await?;
    }
    Ok(())
}

/// For a Cluster that is not paused. Cluster API's Machine controller (v1.14.2) is not woken by the end of a pause, so
/// a Machine that was being made or deleted would wait for its resync, of 10 min.
pub async fn resume(scope: &Scope<'_>, cluster: &Cluster, machines: &Machines) -> Result<(), Error> {
    // The first write may come before Cluster API has seen the end. Once it has, it writes the Cluster's status.
    let version = cluster.0.resource_version();
    for (name, machine) in machines {
        if machine.was_paused_with_cluster() && machine.0.annotations().get(RESUMED) != version.as_ref() {
            unless_gone(merge(&api(scope), name, json!({"metadata": {"annotations": {RESUMED: version}}})).await)?;
        }
    }
    Ok(())
}

/// One step of deleting a machine whose member has left. True once nothing is left of it.
pub async fn delete(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    machines: &Machines,
    name: &str,
    made_from: Option<&Template>,
) -> Result<bool, Error> {
    if let Some(machine) = machines.get(name) {
        if machine.0.annotations().contains_key(PRE_TERMINATE_HOOK) {
            unless_gone(
                merge(&api(scope), name, json!({"metadata": {"annotations": {PRE_TERMINATE_HOOK: null}}})).await,
            )?;
        }
        if !machine.is_deleting() {
            unless_gone(api(scope).delete(name, &Default::default()).await)?;
        }
        return Ok(false);
    }
    if let Some(Template { group, kind, .. }) = made_from
        && let Some((api, infra)) = infra_machine(scope, name, group, kind).await?
    {
        if infra.metadata.deletion_timestamp.is_none() {
            unless_gone(api.delete(name, &Default::default()).await)?;
        }
        return Ok(false);
    }
    secrets.delete(name).await?;
    Ok(true)
}
