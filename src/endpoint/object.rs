//! An object in the management cluster that a back end keeps by server-side apply.

use std::{fmt, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, Preconditions},
    core::Status,
};
use serde_json::{Value, json};
use tracing::info;

use super::{
    Error, Owner,
    ownership::{Found, INSTANCE_KEY},
};
use crate::domain::{sha256_hex, with_causes};

const API_TIMEOUT: Duration = Duration::from_secs(10);
const FIELD_MANAGER: &str = "capi-etcd-manager";
/// A digest of what was applied. It shows that a field has been dropped since, which the object
/// cannot, because it also has other writers' fields.
const APPLIED: &str = "etcd.cluster.x-k8s.io/applied";
/// The lists in which the API server and other writers may add entries and fields.
const SHARED_LISTS: [&str; 2] = ["/metadata/ownerReferences", "/spec/ports"];

pub(super) struct Object<'a> {
    api: Api<DynamicObject>,
    resource: ApiResource,
    metadata: &'a ObjectMeta,
    owner: &'a Owner,
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.resource.kind, self.metadata.namespace.as_deref().unwrap_or_default(), self.name())
    }
}

impl<'a> Object<'a> {
    pub(super) fn new(kube: &kube::Client, resource: ApiResource, metadata: &'a ObjectMeta, owner: &'a Owner) -> Self {
        let api = Api::namespaced_with(kube.clone(), metadata.namespace.as_deref().unwrap_or_default(), &resource);
        Self { api, resource, metadata, owner }
    }

    pub(super) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The object, if it is ours. It is an error if it is foreign, or if its CRD is missing.
    pub(super) async fn get(&self) -> Result<Option<DynamicObject>, Error> {
        let found = self.find().await?.ok_or_else(|| {
            let ApiResource { plural, group, version, .. } = &self.resource;
            Error::Invalid(format!(
                "cannot keep {self}, because the CRD {plural}.{group} ({version}) is missing from the management \
                 cluster; install it"
            ))
        })?;
        found.free_or_ours()
    }

    /// `None` if the API server has no such kind.
    async fn find(&self) -> Result<Option<Found<DynamicObject>>, Error> {
        let object = match self.in_time(self.api.get(self.name())).await? {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                return Ok(knows_the_kind(&status).then_some(Found::Nothing));
            }
            other => other.map_err(|error| self.failure("read", &error))?,
        };
        Ok(Some(match object.labels().get(INSTANCE_KEY) {
            Some(instance) if *instance == self.owner.instance => Found::Ours(object),
            Some(instance) => Found::Foreign(format!(
                "{self} belongs to another EtcdCluster (instance {instance}); restore that one's state Secret, or \
                 delete the object if its etcd is gone for good"
            )),
            None => Found::Foreign(format!(
                "{self} exists and is not marked as this provider's; delete it or give the EtcdCluster another name"
            )),
        }))
    }

    /// Gives the object our metadata and `fields`, unless `held`, from [`Self::get`], has them.
    pub(super) async fn apply(&self, held: Option<&DynamicObject>, fields: Value) -> Result<DynamicObject, Error> {
        let mut wanted = manifest(&self.resource, self.metadata, &self.owner.instance, fields);
        let mut params = PatchParams::apply(FIELD_MANAGER);
        if let Some(held) = held {
            if covers(&json!(held), &wanted, "") {
                return Ok(held.clone());
            }
            // Force is for the object that was seen to be ours, and no other of its name.
            wanted["metadata"]["uid"] = json!(held.uid());
            params = params.force();
        }
        self.write(&params, Patch::Apply(wanted)).await
    }

    /// For what apply cannot do, which is to take away other writers' fields.
    pub(super) async fn overwrite(&self, held: &DynamicObject, mut fields: Value) -> Result<DynamicObject, Error> {
        fields["metadata"]["resourceVersion"] = json!(held.resource_version());
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.write(&params, Patch::Merge(fields)).await
    }

    async fn write(&self, params: &PatchParams, patch: Patch<Value>) -> Result<DynamicObject, Error> {
        let written = self.in_time(self.api.patch(self.name(), params, &patch)).await?;
        let written = written.map_err(|error| self.failure("write", &error))?;
        info!("wrote {self}");
        Ok(written)
    }

    /// True once no such object of ours is left.
    pub(super) async fn remove(&self) -> Result<bool, Error> {
        let Some(held) = self.find().await?.and_then(Found::ours) else { return Ok(true) };
        if held.metadata.deletion_timestamp.is_some() {
            return Ok(false);
        }
        let params = DeleteParams::default().preconditions(Preconditions { uid: held.uid(), resource_version: None });
        match self.in_time(self.api.delete(self.name(), &params)).await? {
            Ok(_) => info!("deleted {self}"),
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(error) => return Err(self.failure("delete", &error)),
        }
        // A finalizer may hold it.
        Ok(self.find().await?.and_then(Found::ours).is_none())
    }

    async fn in_time<T>(&self, call: impl Future<Output = T>) -> Result<T, Error> {
        tokio::time::timeout(API_TIMEOUT, call).await.map_err(|_| {
            let seconds = API_TIMEOUT.as_secs();
            Error::Unavailable(format!("the management cluster did not answer about {self} within {seconds} s"))
        })
    }

    fn failure(&self, verb: &str, error: &kube::Error) -> Error {
        explain(&format!("cannot {verb} {self}"), &self.resource.plural, error)
    }
}

/// A 404 for an object names it. One for a whole kind does not.
fn knows_the_kind(not_found: &Status) -> bool {
    not_found.details.as_ref().is_some_and(|details| !details.name.is_empty())
}

fn explain(attempt: &str, plural: &str, error: &kube::Error) -> Error {
    let kube::Error::Api(status) = error else {
        return Error::Unavailable(format!("{attempt}: {}", with_causes(error)));
    };
    let message = format!("{attempt}: {}", status.message);
    match status.code {
        // Quotas and admission policies answer 403 too.
        403 if status.message.contains(" resource \"") => {
            Error::Denied(format!("{message}; the manager's RBAC role needs get, create, patch and delete on {plural}"))
        }
        401 | 403 => Error::Denied(message),
        400 | 422 => Error::Invalid(message),
        429 => Error::Throttled(message),
        _ => Error::Unavailable(message),
    }
}

/// `fields` may add to the metadata's labels.
fn manifest(resource: &ApiResource, metadata: &ObjectMeta, instance: &str, mut fields: Value) -> Value {
    let labels = fields["metadata"]["labels"].take();
    fields["apiVersion"] = json!(resource.api_version);
    fields["kind"] = json!(resource.kind);
    fields["metadata"] = json!(metadata);
    for (key, value) in labels.as_object().into_iter().flatten() {
        fields["metadata"]["labels"][key] = value.clone();
    }
    fields["metadata"]["labels"][INSTANCE_KEY] = json!(instance);
    fields["metadata"]["annotations"][APPLIED] = json!(sha256_hex(fields.to_string()));
    fields
}

/// Whether `held` has all that is `wanted`, at `path` in the object.
fn covers(held: &Value, wanted: &Value, path: &str) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, field)| covers(&held[key], field, &format!("{path}/{key}"))),
        Value::Array(wanted) => {
            // The API server returns an empty list as null.
            let held = held.as_array().map_or(&[][..], Vec::as_slice);
            if SHARED_LISTS.contains(&path) {
                wanted.iter().all(|wanted| held.iter().any(|held| covers(held, wanted, path)))
            } else {
                held == wanted.as_slice()
            }
        }
        _ => held == wanted,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;

    use super::*;

    fn wanted(labels: Value) -> Value {
        let metadata = serde_json::from_value(json!({"name": "prod", "labels": labels})).unwrap();
        let fields = json!({
            "metadata": {"labels": {"own": "yes"}},
            "spec": {"ports": [{"port": 2379}]},
            "endpoints": [],
        });
        manifest(&ApiResource::erase::<Service>(&()), &metadata, "1f", fields)
    }

    #[test]
    fn the_users_labels_cannot_replace_ours() {
        let object = wanted(json!({"pool": "a", "own": "no", INSTANCE_KEY: "2e"}));
        assert_eq!(object["metadata"]["labels"], json!({"pool": "a", "own": "yes", INSTANCE_KEY: "1f"}));
    }

    #[test]
    fn defaults_and_other_writers_fields_are_no_difference() {
        let mut held = wanted(json!({"pool": "a"}));
        held["metadata"]["labels"]["theirs"] = json!("x");
        held["spec"]["ports"] = json!([{"port": 80}, {"port": 2379, "nodePort": 30000}]);
        held["endpoints"] = Value::Null;
        assert!(covers(&held, &wanted(json!({"pool": "a"})), ""));
    }

    #[test]
    fn a_dropped_label_and_an_outside_edit_are_differences() {
        let applied = wanted(json!({"pool": "a"}));
        assert!(!covers(&applied, &wanted(json!({})), ""));
        for (path, edit) in
            [("/metadata/labels/pool", json!("b")), ("/spec/ports/0/port", json!(1)), ("/endpoints", json!([{}]))]
        {
            let mut held = applied.clone();
            *held.pointer_mut(path).unwrap() = edit;
            assert!(!covers(&held, &applied, ""), "{path}");
        }
    }

    #[test]
    fn a_missing_crd_is_told_from_a_missing_object() {
        let status = |details| serde_json::from_value(json!({"code": 404, "details": details})).unwrap();
        assert!(knows_the_kind(&status(json!({"name": "prod", "kind": "dnsendpoints"}))));
        assert!(!knows_the_kind(&status(json!({}))));
        assert!(!knows_the_kind(&status(Value::Null)));
    }

    #[test]
    fn only_a_refusal_by_rbac_is_blamed_on_it() {
        let said = |message| {
            let error = kube::Error::Api(Status::failure(message, "Forbidden").with_code(403).boxed());
            explain("cannot write it", "services", &error).to_string()
        };
        assert!(said(r#"User "m" cannot patch resource "services" in API group """#).contains("RBAC role needs"));
        assert_eq!(said("exceeded quota"), "cannot write it: exceeded quota");
    }
}
