//! Writing how far each request has come.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Api, Client, Resource, ResourceExt, api::ApiResource};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Requests, request, taken};
use crate::{
    api::{
        EtcdCluster, Reason,
        names::{annotation, condition::COMPLETED},
    },
    capi,
    controller::{
        runtime::{
            conditions::Verdict,
            error::{Error, unless_gone},
            patch::{apply_status, merge},
        },
        scope::{Scope, secrets::Secrets},
        services::backups,
    },
    link::Sessions,
    plan::{Plan, recovery::Unusable},
    state::{
        State,
        recovery::{Cause, Outcome},
    },
};

const NOT_FOR_KINE: &str = "the EtcdCluster runs kine, whose data is in its database; back up and restore that instead";

impl Requests {
    /// Returns whether any request is still open.
    pub async fn report(
        &self,
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        state: &State,
        sessions: &Sessions,
        plan: &Plan,
    ) -> Result<bool, Error> {
        let (client, mut open) = (&scope.context.client, false);
        let waiting = |reason, message: &str| Verdict::new(COMPLETED, false, reason, message);
        let succeeded = || Verdict::new(COMPLETED, true, Reason::Succeeded, "");
        if scope.etcd.spec.kine.is_some() {
            for snapshot in &self.snapshots {
                adopt(scope, snapshot, taken(snapshot).map(|backup| json!(backup).to_string())).await?;
                write(client, snapshot, waiting(Reason::Failed, NOT_FOR_KINE), json!({})).await?;
            }
            for restore in &self.restores {
                adopt(scope, restore, None).await?;
                write(client, restore, waiting(Reason::Failed, NOT_FOR_KINE), json!({"phase": "Failed"})).await?;
            }
            return Ok(false);
        }
        for snapshot in &self.snapshots {
            let backup =
                match (taken(snapshot), &scope.etcd.spec.backup, backups::outcome(sessions, &request(snapshot).id)) {
                    (Some(backup), _, _) => Ok(backup),
                    (_, None, _) => Err(waiting(Reason::Pending, "the EtcdCluster has no spec.backup")),
                    (_, Some(settings), Some(Ok(manifest))) => Ok(backups::status(settings, manifest)),
                    (_, _, Some(Err(cause))) => Err(waiting(Reason::Failing, cause)),
                    _ => Err(waiting(Reason::Pending, "waiting for the member that leads to take it")),
                };
            adopt(scope, snapshot, backup.as_ref().ok().map(|backup| json!(backup).to_string())).await?;
            open |= backup.is_err();
            let fields = json!({"backup": backup.as_ref().ok()});
            write(client, snapshot, backup.map_or_else(|verdict| verdict, |_| succeeded()), fields).await?;
        }
        for restore in &self.restores {
            let name = restore.name_any();
            let running = state.membership.recovery.as_ref().filter(|r| r.cause == Cause::Restore(name.clone()));
            let (verdict, source, kept) = match (state.membership.restores.get(&name), running) {
                (Some(Outcome { source, kept_revision, failure, brought_back, .. }), _) => {
                    let done =
                        Verdict::new(COMPLETED, true, Reason::Succeeded, brought_back.clone().unwrap_or_default());
                    let verdict = failure.as_ref().map_or(done, |cause| waiting(Reason::Failed, cause));
                    (verdict, Some(source.clone()), *kept_revision)
                }
                (None, Some(recovery)) => {
                    let message = plan.wait.as_ref().map(ToString::to_string).unwrap_or_default();
                    (waiting(recovery.phase.reason(), &message), Some(recovery.source()), recovery.kept_revision)
                }
                (None, None) => {
                    let cause = self.resolve(scope, secrets, state, restore).await?.err();
                    let cause = cause.map(|(Unusable::Yet(cause) | Unusable::Ever(cause))| cause);
                    open = true;
                    (waiting(Reason::Pending, cause.as_deref().unwrap_or("waiting for its turn")), None, None)
                }
            };
            adopt(scope, restore, None).await?;
            let fields = json!({"phase": verdict.reason.as_str(), "resolvedSource": source, "keptRevision": kept});
            write(client, restore, verdict, fields).await?;
        }
        for restore in &self.namesakes {
            let cause = "an earlier EtcdRestore had this name, so this one has done nothing; use another name";
            write(client, restore, waiting(Reason::Failed, cause), json!({"phase": "Failed"})).await?;
        }
        Ok(open)
    }
}

/// For requests that name an EtcdCluster which does not exist.
pub async fn report_missing(client: Client, namespace: String, etcd_cluster: String) -> Result<(), Error> {
    // It may only be outside this manager's watch filter.
    if Api::<EtcdCluster>::namespaced(client.clone(), &namespace).get_metadata_opt(&etcd_cluster).await?.is_some() {
        return Ok(());
    }
    let requests = Requests::list(&client, &namespace, &etcd_cluster).await?;
    let message = format!("EtcdCluster {etcd_cluster} does not exist in namespace {namespace}");
    let verdict = Verdict::new(COMPLETED, false, Reason::EtcdClusterNotFound, message);
    for snapshot in requests.snapshots.iter().filter(|snapshot| snapshot.status.is_none()) {
        write(&client, snapshot, verdict.clone(), json!({})).await?;
    }
    for restore in requests.restores.iter().filter(|restore| restore.status.is_none()) {
        write(&client, restore, verdict.clone(), json!({"phase": "Pending"})).await?;
    }
    Ok(())
}

/// The owner makes a request move with its EtcdCluster, and the annotation keeps its outcome.
async fn adopt<K: Resource<DynamicType = ()>>(
    scope: &Scope<'_>,
    object: &K,
    outcome: Option<String>,
) -> Result<(), Error> {
    let mut owners = object.owner_references().to_vec();
    owners.retain(|owner| !scope.is_owner(owner));
    owners.extend(scope.etcd.owner_ref(&()));
    let owned = owners.iter().all(|owner| object.owner_references().contains(owner));
    if !owned || outcome.as_ref() != object.annotations().get(annotation::OUTCOME) {
        let metadata = json!({"ownerReferences": owners, "annotations": {annotation::OUTCOME: outcome}});
        let api = scope.api(&ApiResource::erase::<K>(&()));
        unless_gone(merge(&api, &object.name_any(), json!({"metadata": metadata})).await)?;
    }
    Ok(())
}

async fn write<K: Resource<DynamicType = ()> + Serialize>(
    client: &Client,
    object: &K,
    verdict: Verdict,
    mut status: Value,
) -> Result<(), Error> {
    let before = json!(object)["status"].take();
    let earlier: Vec<Condition> = serde_json::from_value(before["conditions"].clone()).unwrap_or_default();
    status["conditions"] = json!([verdict.after(&earlier, object.meta().generation, jiff::Timestamp::now())]);
    if let Some(fields) = status.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    if status == before {
        return Ok(());
    }
    let resource = ApiResource::erase::<K>(&());
    let api = capi::api(client, &object.namespace().unwrap_or_default(), &resource);
    apply_status(&api, &resource, &object.name_any(), status).await
}
