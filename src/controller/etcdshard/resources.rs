//! The resources that an EtcdShard names, and where an API server keeps them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use crate::api::{Obstacle, Reason};

/// What Kubernetes stores itself, up to 1.37, by API group.
const BUILT_IN: [(&str, &str); 19] = [
    (
        "",
        "configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods \
         podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services",
    ),
    (
        "admissionregistration.k8s.io",
        "mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations \
         validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations",
    ),
    ("apps", "controllerrevisions daemonsets deployments replicasets statefulsets"),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    ("certificates.k8s.io", "certificatesigningrequests clustertrustbundles podcertificaterequests"),
    ("coordination.k8s.io", "leasecandidates leases"),
    ("discovery.k8s.io", "endpointslices"),
    ("events.k8s.io", "events"),
    ("flowcontrol.apiserver.k8s.io", "flowschemas prioritylevelconfigurations"),
    ("internal.apiserver.k8s.io", "storageversions"),
    ("networking.k8s.io", "ingressclasses ingresses ipaddresses networkpolicies servicecidrs"),
    ("node.k8s.io", "runtimeclasses"),
    ("policy", "poddisruptionbudgets"),
    ("rbac.authorization.k8s.io", "clusterrolebindings clusterroles rolebindings roles"),
    ("resource.k8s.io", "deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices"),
    ("scheduling.k8s.io", "priorityclasses"),
    (
        "storage.k8s.io",
        "csidrivers csinodes csistoragecapacities storageclasses volumeattachments volumeattributesclasses",
    ),
    ("storagemigration.k8s.io", "storageversionmigrations"),
];

/// Built in, but stored nowhere, or by servers that ignore overrides.
const IMMOVABLE: [&str; 4] =
    ["apiextensions.k8s.io", "apiregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    group: String,
    plural: String,
    pub is_custom: bool,
}

impl Resource {
    pub fn parse(name: &str) -> Result<Self, String> {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        let mut homes = BUILT_IN.iter().filter(|(_, all)| all.split(' ').any(|known| known == plural));
        let is_ours = BUILT_IN.iter().any(|(known, _)| *known == group);
        if IMMOVABLE.contains(&group) {
            Err(format!("{name} cannot be kept outside the main store"))
        } else if homes.clone().any(|(home, _)| *home == group) {
            // Both groups of events are one resource.
            let group = if plural == "events" { "" } else { group };
            Ok(Self { group: group.into(), plural: plural.into(), is_custom: false })
        } else if !is_ours && group.contains('.') && !group.split('.').any(str::is_empty) {
            Ok(Self { group: group.into(), plural: plural.into(), is_custom: true })
        } else if let Some((home, _)) = homes.next() {
            Err(format!("{name} is not a resource; did you mean {}?", format!("{plural}.{home}").trim_end_matches('.')))
        } else {
            Err(format!(
                "{name} is not a resource; give the plural and the API group, as in leases.coordination.k8s.io"
            ))
        }
    }

    /// The one whose key, after the API server's --etcd-prefix and a slash, is `place`.
    pub fn stored_at(place: &str) -> Option<Self> {
        static BY_PLACE: LazyLock<BTreeMap<String, Resource>> = LazyLock::new(|| {
            let names =
                BUILT_IN.iter().flat_map(|(group, all)| all.split(' ').map(move |plural| format!("{plural}.{group}")));
            let all = names.filter_map(|name| Resource::parse(name.trim_end_matches('.')).ok());
            all.map(|resource| (resource.key("")[1..].to_owned(), resource)).collect()
        });
        let (first, rest) = place.split_once('/')?;
        let second = rest.split('/').next()?;
        let built_in = BY_PLACE.get(first).or_else(|| BY_PLACE.get(&format!("{first}/{second}"))).cloned();
        let is_name = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        built_in.or_else(|| {
            Self::parse(&format!("{second}.{first}"))
                .ok()
                .filter(|it| it.is_custom && it.group == first && is_name(first) && is_name(second))
        })
    }

    /// Whether a cluster goes on working while it is out of reach.
    pub fn may_be_down(&self) -> bool {
        self.is_custom || self.is_events()
    }

    /// Events may be lost, so they alone can get an override while a cluster lives.
    pub fn is_events(&self) -> bool {
        !self.is_custom && self.plural == "events"
    }

    /// As --etcd-servers-overrides spells it.
    pub fn selector(&self) -> String {
        format!("{}/{}", self.group, self.plural)
    }

    /// The key that its objects are under. `root` is the API server's --etcd-prefix.
    pub fn key(&self, root: &str) -> String {
        let place = match self.plural.as_str() {
            _ if self.is_custom => &self.selector(),
            "endpoints" => "services/endpoints",
            "ingresses" => "ingress",
            "nodes" => "minions",
            "replicationcontrollers" => "controllers",
            "services" => "services/specs",
            plural => plural,
        };
        format!("{root}/{place}")
    }

    /// The key of a custom resource's CRD.
    pub fn definition_key(&self, root: &str) -> String {
        format!("{root}/apiextensions.k8s.io/customresourcedefinitions/{self}")
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

pub fn parse(names: &[String]) -> Result<BTreeSet<Resource>, Obstacle> {
    let parsed = names.iter().map(|name| Resource::parse(name).map_err(|message| (Reason::UnknownResource, message)));
    let all: BTreeSet<_> = parsed.collect::<Result<_, _>>()?;
    match (all.iter().find(|one| one.is_custom), all.iter().find(|one| !one.is_custom)) {
        (Some(custom), Some(built_in)) => Err((
            Reason::MixedResources,
            format!(
                "{built_in} is built in and {custom} is custom, so they move in different ways; make an EtcdShard for each kind"
            ),
        )),
        _ => Ok(all),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str) -> String {
        Resource::parse(name).map_or_else(|why| why, |one| format!("{} {}", one.selector(), one.key("/registry")))
    }

    #[test]
    fn each_resource_has_its_override_and_its_key() {
        assert_eq!(read("events"), "/events /registry/events");
        assert_eq!(read("events.events.k8s.io"), "/events /registry/events");
        assert_eq!(read("nodes"), "/nodes /registry/minions");
        assert_eq!(read("leases.coordination.k8s.io"), "coordination.k8s.io/leases /registry/leases");
        assert_eq!(read("events.example.com"), "example.com/events /registry/example.com/events");
        let routes = "gateway.networking.k8s.io/httproutes";
        assert_eq!(read("httproutes.gateway.networking.k8s.io"), format!("{routes} /registry/{routes}"));
    }

    #[test]
    fn what_is_no_resource_is_refused_with_a_hint() {
        assert_eq!(read("deployments"), "deployments is not a resource; did you mean deployments.apps?");
        assert_eq!(read("pods.v1"), "pods.v1 is not a resource; did you mean pods?");
        for name in ["event", "widgets.apps", "widgets.storage.k8s.io", "widgets..com"] {
            assert!(read(name).contains("give the plural"), "{name}");
        }
        assert!(read("customresourcedefinitions.apiextensions.k8s.io").contains("cannot be kept outside"));
        assert_eq!(parse(&["events".into(), "widgets.example.com".into()]).unwrap_err().0, Reason::MixedResources);
    }
}
