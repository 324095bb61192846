//! What a store needs on the other side, and clusterctl would leave behind.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::MARK;
use crate::{
    api::EtcdShard,
    cli::{Error, screen, session::Session, store::Store},
};

const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";

/// Labels the user's Secrets that the stores name, or with `undo` takes our label off again.
pub async fn label_secrets(session: &Session, stores: &[Store], undo: bool) -> Result<(), Error> {
    let api = session.api::<Secret>();
    for name in stores.iter().flat_map(|store| secret_names(&json!(store.spec))).collect::<BTreeSet<_>>() {
        // An age identity need not exist until a restore.
        let Some(secret) = session.call(api.get_metadata_opt(&name)).await? else { continue };
        let label = secret.labels().get(MOVE_LABEL);
        let is_due = if undo { label.is_some_and(|value| value == MARK) } else { label.is_none() };
        if is_due {
            let patch = Patch::Merge(json!({"metadata": {"labels": {MOVE_LABEL: (!undo).then_some(MARK)}}}));
            session.call(api.patch_metadata(&name, &PatchParams::default(), &patch)).await?;
            screen::print(&format!("secret/{name} {}", if undo { "is no longer prepared" } else { "prepared" }))?;
        }
        // clusterctl moves nothing before its owners, and knows only Cluster API's kinds.
        let foreign = secret.owner_references().iter().find(|owner| !owner.api_version.contains("cluster.x-k8s.io/"));
        if let Some(owner) = foreign.filter(|_| !undo) {
            let (kind, owner) = (&owner.kind, &owner.name);
            screen::tell(&format!(
                "warning: Secret {name} stays behind with its owner, {kind} {owner}; make it on the target before the move"
            ));
        }
    }
    Ok(())
}

/// A move takes one namespace, and a shard finds its store only in its own management cluster.
pub async fn warn_of_other_namespaces(session: &Session, stores: &[Store]) -> Result<(), Error> {
    for shard in session.list::<EtcdShard>(false).await? {
        if let Some(other) = shard.spec.store_ref.namespace.as_ref().filter(|other| **other != session.namespace) {
            let name = shard.name_any();
            screen::tell(&format!("warning: EtcdShard {name} has its store in namespace {other}; move that too"));
        }
    }
    for store in stores {
        let allowed = store.spec.sharing.iter().flat_map(|sharing| &sharing.allowed_namespaces);
        for other in allowed.filter(|other| **other != session.namespace) {
            let name = &store.name;
            screen::tell(&format!("warning: EtcdCluster {name} may serve shards in namespace {other}; move that too"));
        }
    }
    Ok(())
}

/// A spec names a Secret as `…SecretName`, or as the `name` of a `secret`.
fn secret_names(spec: &Value) -> Vec<String> {
    let in_field = |(key, value): (&String, &Value)| match (key.as_str(), value.as_str()) {
        // The user chooses the keys of these.
        ("labels" | "annotations" | "extraArgs", _) => Vec::new(),
        ("secret", _) => value["name"].as_str().map(str::to_owned).into_iter().collect(),
        (key, Some(name)) if key.ends_with("SecretName") => vec![name.to_owned()],
        _ => secret_names(value),
    };
    match spec {
        Value::Object(fields) => fields.iter().flat_map(in_field).collect(),
        Value::Array(items) => items.iter().flat_map(secret_names).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::EtcdClusterSpec;

    #[test]
    fn every_secret_that_a_spec_names_is_found_and_no_other() {
        let spec: EtcdClusterSpec = serde_json::from_value(json!({
            "clusterName": "prod",
            "machineTemplate": {
                "infrastructureRef": {"apiGroup": "example.com", "kind": "AnyMachineTemplate", "name": "prod"},
                "metadata": {"annotations": {"example.com/tlsSecretName": "foreign"}},
                "files": [{"path": "/etc/motd", "contentFrom": {"secret": {"name": "file", "key": "motd"}}}],
            },
            "kine": {"databaseSecretName": "database"},
            "certificates": {"caSecretName": "ca"},
            "backup": {
                "url": "s3://backups/prod",
                "credentialsSecretName": "bucket",
                "encryption": {"recipients": [], "identitySecretName": "identity"},
            },
        }))
        .unwrap();
        let mut names = secret_names(&json!(spec));
        names.sort();
        assert_eq!(names, ["bucket", "ca", "database", "file", "identity"]);
    }
}
