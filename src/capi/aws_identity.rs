//! CAPA's identities, and the namespaces that may use them.

use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    core::{Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::Value;

use super::{items, text};
use crate::api::{AwsIdentityKind, AwsIdentityRef};

/// CAPA accepts no other AWSClusterControllerIdentity.
const CONTROLLER_NAME: &str = "default";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsRole {
    pub arn: String,
    pub external_id: Option<String>,
    pub session_name: Option<String>,
    pub duration_seconds: Option<i32>,
    pub inline_policy: Option<String>,
    pub policy_arns: Vec<String>,
}

/// An identity with all its sources, each of which admits the namespace.
#[derive(Debug, Default, PartialEq)]
pub struct AwsChain {
    /// The Secret, in CAPA's namespace, with the first keys. `None` for the controller's own.
    pub secret: Option<String>,
    /// In the order in which they are assumed.
    pub roles: Vec<AwsRole>,
}

#[derive(Debug, thiserror::Error)]
pub enum AwsIdentityError {
    #[error("{0} does not exist; create it, or name another identity")]
    NotFound(String),
    #[error("{identity} may not be used from namespace {namespace}; add that to its allowedNamespaces")]
    NotAllowed { identity: String, namespace: String },
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Kube(#[from] kube::Error),
}

/// Reads the `identityRef` or `sourceIdentityRef` of `owner`.
pub fn aws_identity_ref(value: &Value, owner: &str) -> Result<Option<AwsIdentityRef>, AwsIdentityError> {
    Option::<AwsIdentityRef>::deserialize(value)
        .map_err(|error| AwsIdentityError::Invalid(format!("{owner} names an identity that cannot be used: {error}")))
}

impl AwsChain {
    pub async fn read(client: &Client, namespace: &str, identity: &AwsIdentityRef) -> Result<Self, AwsIdentityError> {
        let (mut chain, mut seen, mut next) = (Self::default(), Vec::new(), Some(identity.clone()));
        while let Some(link) = next.take() {
            let title = format!("{} {}", kind(&link), link.name);
            let invalid = |cause: &str| AwsIdentityError::Invalid(format!("{title} {cause}"));
            if seen.contains(&link) {
                return Err(invalid("is its own source; break the loop of sourceIdentityRef"));
            }
            if link.kind == AwsIdentityKind::Controller && link.name != CONTROLLER_NAME {
                return Err(invalid(&format!("cannot be used; the only one of its kind is named {CONTROLLER_NAME}")));
            }
            let spec = spec(client, &link).await?.ok_or_else(|| AwsIdentityError::NotFound(title.clone()))?;
            let allowed = match admission(&spec["allowedNamespaces"], namespace) {
                Admission::Decided(allowed) => allowed,
                Admission::ByLabels(selector) => {
                    selector.matches(Api::<Namespace>::all(client.clone()).get(namespace).await?.labels())
                }
                Admission::Malformed => return Err(invalid("has a malformed allowedNamespaces.selector; correct it")),
            };
            if !allowed {
                return Err(AwsIdentityError::NotAllowed { identity: title, namespace: namespace.to_owned() });
            }
            match link.kind {
                AwsIdentityKind::Controller => {}
                AwsIdentityKind::Static => {
                    chain.secret = Some(text(&spec["secretRef"]).ok_or_else(|| invalid("has no secretRef; set it"))?);
                }
                AwsIdentityKind::Role => {
                    chain.roles.insert(0, role(&spec).ok_or_else(|| invalid("has no roleARN; set it"))?);
                    next = aws_identity_ref(&spec["sourceIdentityRef"], &title)?;
                }
            }
            seen.push(link);
        }
        Ok(chain)
    }
}

fn kind(identity: &AwsIdentityRef) -> &'static str {
    match identity.kind {
        AwsIdentityKind::Controller => "AWSClusterControllerIdentity",
        AwsIdentityKind::Role => "AWSClusterRoleIdentity",
        AwsIdentityKind::Static => "AWSClusterStaticIdentity",
    }
}

async fn spec(client: &Client, identity: &AwsIdentityRef) -> kube::Result<Option<Value>> {
    let kind = GroupVersionKind::gvk("infrastructure.cluster.x-k8s.io", "v1beta2", kind(identity));
    match Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind)).get(&identity.name).await {
        // By the code, because the answer has no reason if CAPA is not installed at all.
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        object => Ok(Some(object?.data["spec"].clone())),
    }
}

fn role(spec: &Value) -> Option<AwsRole> {
    Some(AwsRole {
        arn: text(&spec["roleARN"])?,
        external_id: text(&spec["externalID"]),
        session_name: text(&spec["sessionName"]),
        duration_seconds: spec["durationSeconds"].as_i64().and_then(|seconds| seconds.try_into().ok()),
        inline_policy: text(&spec["inlinePolicy"]),
        policy_arns: items(&spec["policyARNs"]).filter_map(text).collect(),
    })
}

enum Admission {
    Decided(bool),
    ByLabels(Selector),
    Malformed,
}

/// CAPA admits everyone if the field equals Go's zero value. So `selector: {}` admits all, while
/// `list: []` and `matchLabels: {}`, which are empty but not nil, admit nobody.
fn admission(allowed: &Value, namespace: &str) -> Admission {
    if !allowed.is_object() {
        return Admission::Decided(false);
    }
    let (list, selector) = (&allowed["list"], &allowed["selector"]);
    let (labels, expressions) = (&selector["matchLabels"], &selector["matchExpressions"]);
    if [list, labels, expressions].iter().all(|part| part.is_null()) || items(list).any(|listed| listed == namespace) {
        return Admission::Decided(true);
    }
    // Go refuses these, and kube would let `NotIn` with no values match everything.
    let well_formed = items(expressions).all(|expression| {
        let takes_values = expression["operator"] == "In" || expression["operator"] == "NotIn";
        takes_values == items(&expression["values"]).next().is_some()
    });
    let parsed = Option::<LabelSelector>::deserialize(selector).ok().filter(|_| well_formed);
    match parsed.and_then(|selector| Selector::try_from(selector.unwrap_or_default()).ok()) {
        None => Admission::Malformed,
        Some(selector) if selector.selects_all() => Admission::Decided(false),
        Some(selector) => Admission::ByLabels(selector),
    }
}

#[cfg(test)]
mod tests;
