//! Writing the objects that a class gives one Cluster, and telling them from other people's.

use std::collections::BTreeMap;

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    api::{Reason, names::annotation::STAMP},
    capi::{self, CLUSTER_LABEL, Cluster, PAUSED, WATCH_LABEL, core_resource},
    controller::runtime::error::{Error, halted, unless_gone},
    domain::sha256_hex,
};

const FIELD_MANAGER: &str = "capi-etcd-topology";

pub struct Objects<'a> {
    pub client: &'a Client,
    pub cluster: &'a Cluster,
}

/// The place of an object that we stamp, and what is there now.
pub struct Slot {
    pub resource: ApiResource,
    pub name: String,
    pub found: Option<DynamicObject>,
}

impl Objects<'_> {
    pub fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        capi::api(self.client, &self.cluster.0.namespace().unwrap_or_default(), resource)
    }

    pub async fn slot<K: Resource<DynamicType = ()>>(&self, name: String) -> Result<Slot, Error> {
        let resource = ApiResource::erase::<K>(&());
        let found = self.api(&resource).get_opt(&name).await?;
        Ok(Slot { resource, name, found })
    }

    /// By name, since a move or a restore changes UIDs.
    pub fn is_ours(&self, object: &DynamicObject) -> bool {
        object.annotations().contains_key(STAMP) && object.data["spec"]["clusterName"] == self.cluster.0.name_any()
    }

    pub fn check_ours(&self, kind: &str, object: &DynamicObject) -> Result<(), Error> {
        if self.is_ours(object) { Ok(()) } else { Err(not_ours(kind, &object.name_any())) }
    }

    fn metadata(&self, name: &str) -> ObjectMeta {
        let cluster = &self.cluster.0;
        let mut labels = BTreeMap::from([(CLUSTER_LABEL.to_owned(), cluster.name_any())]);
        labels.extend(cluster.labels().get_key_value(WATCH_LABEL).map(|(k, v)| (k.clone(), v.clone())));
        ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels),
            owner_references: cluster.owner_ref(&core_resource("Cluster")).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        }
    }

    pub async fn create(&self, resource: &ApiResource, name: &str, spec: Value) -> Result<(), Error> {
        let mut object = DynamicObject::new(name, resource).data(json!({"spec": spec}));
        object.metadata = self.metadata(name);
        let created = self.api(resource).create(&PostParams::default(), &object).await;
        created.map(drop).map_err(|error| refusal(&resource.kind, name, error))
    }

    /// Leaves what is not ours.
    pub async fn delete(&self, slot: &Slot) -> Result<(), Error> {
        let is_due = |found: &&DynamicObject| {
            self.is_ours(found) && !is_paused(found) && found.metadata.deletion_timestamp.is_none()
        };
        let Some(found) = slot.found.as_ref().filter(is_due) else { return Ok(()) };
        let preconditions = Some(Preconditions { uid: found.uid(), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        unless_gone(self.api(&slot.resource).delete(&slot.name, &params).await)
    }

    /// The caller has checked that what is in the slot is ours.
    pub async fn apply(&self, slot: &Slot, spec: Value) -> Result<(), Error> {
        let (kind, name) = (&slot.resource.kind, &slot.name);
        let mut object = DynamicObject::new(name, &slot.resource).data(json!({"spec": spec}));
        object.metadata = self.metadata(name);
        // The digest shows when a field has been taken out of the template.
        let digest = sha256_hex(json!([object.labels(), spec]).to_string())[..16].to_owned();
        object.annotations_mut().insert(STAMP.into(), digest);
        let mut params = PatchParams::apply(FIELD_MANAGER);
        // Only what was seen to be ours is forced, and only that very object.
        if let Some(found) = &slot.found {
            if found.metadata.deletion_timestamp.is_some() {
                let message = format!(
                    "{kind} {name} is being deleted, and is made again once it is gone; if etcdEvents was turned off, leave it off until then"
                );
                return Err(halted(Reason::StillDeleting, message));
            }
            let parts = |object: &DynamicObject| json!([object.labels(), object.annotations(), object.data["spec"]]);
            if contains(&parts(found), &parts(&object)) {
                return Ok(());
            }
            if is_paused(found) {
                return Err(halted(Reason::Paused, format!("{kind} {name} is paused, so its changes wait")));
            }
            (object.metadata.uid, params.force) = (found.uid(), true);
        }
        let applied = self.api(&slot.resource).patch(name, &params, &Patch::Apply(&object)).await;
        applied.map_err(|error| refusal(kind, name, error))?;
        tracing::info!(kind, name, "stamped");
        Ok(())
    }
}

pub fn not_ours(kind: &str, name: &str) -> Error {
    halted(
        Reason::NotStamped,
        format!("{kind} {name} was not made from this Cluster's class, so nothing is stamped while it exists"),
    )
}

fn is_paused(object: &DynamicObject) -> bool {
    object.annotations().contains_key(PAUSED)
}

fn refusal(kind: &str, name: &str, error: kube::Error) -> Error {
    match error {
        kube::Error::Api(status) if [400, 403, 422].contains(&status.code) => halted(
            Reason::Refused,
            format!("{kind} {name} was refused; change its template or the Cluster's variables: {}", status.message),
        ),
        other => other.into(),
    }
}

/// Whether `actual` has all that `wanted` says. It may have more fields, such as defaults.
fn contains(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| contains(&actual[key], value)),
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len() && have.iter().zip(want).all(|(have, want)| contains(have, want))
        }
        _ => actual == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_no_drift_but_changed_and_missing_values_are() {
        let wanted = json!({"replicas": 3, "aws": {}, "files": [{"path": "/a"}]});
        let stored = json!({"replicas": 3, "role": "Shard", "aws": {"ipFamily": "IPv4"}, "files": [{"path": "/a"}]});
        assert!(contains(&stored, &wanted));
        for (field, value) in [("replicas", json!(5)), ("aws", Value::Null), ("files", json!([]))] {
            let mut drifted = stored.clone();
            drifted[field] = value;
            assert!(!contains(&drifted, &wanted), "{field}");
        }
    }
}
