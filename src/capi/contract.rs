//! Working with any infrastructure provider's kinds.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GetParams, GroupVersionKind},
    core::Version,
};

/// The API version of a kind that its CRD names for a contract. `None` if there is no such CRD.
pub async fn contract_resource(client: &Client, group: &str, kind: &str) -> kube::Result<Option<ApiResource>> {
    let resource = |version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let name = format!("{}.{group}", resource("").plural);
    // From the API server's cache, which spares it decoding a large object several times in each reconcile.
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let crd = crds.get_metadata_opt_with(&name, &GetParams::any()).await?;
    Ok(crd.as_ref().and_then(|crd| contract_version(crd.labels())).map(resource))
}

fn contract_version(labels: &BTreeMap<String, String>) -> Option<&str> {
    let contracts = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
    let versions = contracts.iter().find_map(|contract| labels.get(*contract).filter(|v| !v.is_empty()))?;
    versions.split('_').max_by_key(|version| Version::parse(version).priority())
}

/// An InfraMachine made from its template, as Cluster API's own controllers make them.
pub fn clone_template(template: &DynamicObject, resource: &ApiResource, name: &str) -> DynamicObject {
    let content = &template.data["spec"]["template"];
    let strings = |field| serde_json::from_value(content["metadata"][field].clone()).unwrap_or_default();
    let spec = content.get("spec").cloned().unwrap_or(serde_json::json!({}));
    let mut clone = DynamicObject::new(name, resource).data(serde_json::json!({"spec": spec}));
    clone.metadata.labels = strings("labels");
    clone.metadata.annotations = strings("annotations");
    clone.annotations_mut().extend([
        ("cluster.x-k8s.io/cloned-from-name".into(), template.name_any()),
        ("cluster.x-k8s.io/cloned-from-groupkind".into(), format!("{}Template.{}", resource.kind, resource.group)),
    ]);
    clone
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_of_the_newest_contract_is_used() {
        let mut labels = BTreeMap::new();
        assert_eq!(contract_version(&labels), None);
        labels.insert("cluster.x-k8s.io/v1beta1".into(), "v1beta10_v1alpha4_v1beta2".into());
        assert_eq!(contract_version(&labels), Some("v1beta10"));
        labels.insert("cluster.x-k8s.io/v1beta2".into(), "v1alpha1".into());
        assert_eq!(contract_version(&labels), Some("v1alpha1"));
    }
}
