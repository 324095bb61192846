//! A Service of type LoadBalancer with no selector, and the EndpointSlice that gives it its targets.

use std::{collections::BTreeSet, net::IpAddr};

use async_trait::async_trait;
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::{Balancer, Destination, Error, Names, Observed, object::Object};
use crate::domain::{IpFamily, canonical_name, ports};

/// What joins the Service's port to the slice's.
const PORT_NAME: &str = "etcd-client";
/// Any value but their own keeps Kubernetes' controllers away from the slice.
const SLICE_MANAGER: &str = "etcd.cluster.x-k8s.io";

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    /// For both the Service and its slice.
    pub metadata: ObjectMeta,
    pub source_ranges: Vec<String>,
    pub class: Option<String>,
    pub ip_family: IpFamily,
}

pub(super) struct ServiceBalancer<'a> {
    site: &'a Site,
    service: Object<'a>,
    slice: Object<'a>,
}

impl<'a> ServiceBalancer<'a> {
    pub(super) fn new(kube: &kube::Client, names: &'a Names, site: &'a Site) -> Self {
        let object = |resource| Object::new(kube, resource, &site.metadata, &names.owner);
        let (service, slice) = (ApiResource::erase::<Service>(&()), ApiResource::erase::<EndpointSlice>(&()));
        Self { site, service: object(service), slice: object(slice) }
    }

    async fn ensure_service(&self, mut held: Option<DynamicObject>) -> Result<DynamicObject, Error> {
        if let Some(service) = &held
            && let Some(ports) = mended_ports(&service.data)
        {
            held = Some(self.service.overwrite(service, json!({"spec": {"ports": ports}})).await?);
        }
        self.service.apply(held.as_ref(), service_fields(self.site)).await
    }
}

#[async_trait]
impl Balancer for ServiceBalancer<'_> {
    async fn find(&self) -> Result<Option<Destination>, Error> {
        let (service, _) = futures::try_join!(self.service.get(), self.slice.get())?;
        Ok(service.and_then(|service| destination(&service.data)))
    }

    async fn ensure(&self, targets: &BTreeSet<IpAddr>) -> Result<(Observed, Option<Destination>), Error> {
        // Both are read first, because our slice would send a foreign Service's clients to etcd.
        let (service, slice) = futures::try_join!(self.service.get(), self.slice.get())?;
        self.slice.apply(slice.as_ref(), slice_fields(self.service.name(), self.site.ip_family, targets)).await?;

        // A Service neither checks nor drains its targets.
        let mut observed = Observed { registered: targets.clone(), healthy: targets.clone(), ..Observed::default() };
        let mut found = None;
        match self.ensure_service(service).await {
            Ok(service) => match reachable_at(&service) {
                Ok(destination) => found = Some(destination),
                Err(why) => observed.pending = Some(format!("{} {why}", self.service)),
            },
            Err(error) => observed.trouble = Some(error),
        }
        Ok((observed, found))
    }

    async fn remove(&self) -> Result<bool, Error> {
        let (service, slice) = futures::try_join!(self.service.remove(), self.slice.remove())?;
        Ok(service && slice)
    }
}

fn service_port() -> Value {
    json!({"name": PORT_NAME, "protocol": "TCP", "port": ports::CLIENT, "targetPort": ports::CLIENT})
}

fn service_fields(site: &Site) -> Value {
    let mut spec = json!({
        "type": "LoadBalancer",
        "ports": [service_port()],
        "ipFamilyPolicy": "SingleStack",
        "ipFamilies": [site.ip_family],
        // With Local, a node serves only targets on itself, and ours are on none.
        "externalTrafficPolicy": "Cluster",
    });
    if let Some(class) = &site.class {
        spec["loadBalancerClass"] = json!(class);
    }
    if !site.source_ranges.is_empty() {
        spec["loadBalancerSourceRanges"] = json!(site.source_ranges);
    }
    json!({"spec": spec})
}

fn slice_fields(service: &str, family: IpFamily, targets: &BTreeSet<IpAddr>) -> Value {
    // Only the first address of an endpoint is used, so each target is one.
    let endpoint =
        |target| json!({"addresses": [target], "conditions": {"ready": true, "serving": true, "terminating": false}});
    json!({
        "metadata": {"labels": {
            "kubernetes.io/service-name": service,
            "endpointslice.kubernetes.io/managed-by": SLICE_MANAGER,
        }},
        "addressType": family,
        "ports": [{"name": PORT_NAME, "protocol": "TCP", "port": ports::CLIENT}],
        "endpoints": targets.iter().map(endpoint).collect::<Vec<_>>(),
    })
}

/// The ports as they should be, if someone has renumbered ours. Apply would add ours beside that
/// one, and the API server refuses two ports unless they have different names.
fn mended_ports(service: &Value) -> Option<Vec<Value>> {
    let held = service["spec"]["ports"].as_array()?;
    let is_ours = |port: &Value| port["port"] == ports::CLIENT && port["protocol"] == "TCP";
    let clashes = |port: &Value| !is_ours(port) && port["name"].as_str().is_none_or(|name| name == PORT_NAME);
    let others = held.iter().filter(|port| !is_ours(port) && !clashes(port)).cloned();
    held.iter().any(clashes).then(|| others.chain([service_port()]).collect())
}

fn reachable_at(service: &DynamicObject) -> Result<Destination, &'static str> {
    if service.metadata.deletion_timestamp.is_some() {
        return Err("is being deleted, and will be made again once its finalizers let it go");
    }
    destination(&service.data).ok_or("has no address yet; a load balancer controller such as MetalLB must give it one")
}

fn destination(service: &Value) -> Option<Destination> {
    let ingress = service["status"]["loadBalancer"]["ingress"].as_array()?;
    let all = |field: &'static str| ingress.iter().filter_map(move |entry| entry[field].as_str());
    let addresses: BTreeSet<_> =
        all("ip").filter_map(|ip| ip.parse::<IpAddr>().ok()).filter(|ip| !ip.is_unspecified()).collect();
    if !addresses.is_empty() {
        return Some(Destination::Addresses(addresses));
    }
    // A CNAME has one target, which must not depend on the order of the list.
    let name = all("hostname").map(canonical_name).filter(|name| !name.is_empty()).min()?;
    Some(Destination::Host { name, alias: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_ingress(ingress: Value) -> DynamicObject {
        serde_json::from_value(json!({"metadata": {}, "status": {"loadBalancer": {"ingress": ingress}}})).unwrap()
    }

    #[test]
    fn addresses_are_preferred_to_a_host_name() {
        let both = with_ingress(json!([{"hostname": "lb.example"}, {"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}]));
        let addresses = ["192.0.2.1", "2001:db8::1"].map(|ip| ip.parse().unwrap());
        assert_eq!(reachable_at(&both), Ok(Destination::Addresses(addresses.into())));
        let hosts = with_ingress(json!([{"hostname": "z.example"}, {"hostname": "LB.example."}]));
        assert_eq!(reachable_at(&hosts), Ok(Destination::Host { name: "lb.example".into(), alias: None }));
    }

    #[test]
    fn a_service_with_no_usable_address_says_what_it_waits_for() {
        for ingress in [Value::Null, json!([{}]), json!([{"ip": "0.0.0.0"}])] {
            assert!(reachable_at(&with_ingress(ingress)).unwrap_err().contains("MetalLB"));
        }
        let mut leaving = with_ingress(json!([{"ip": "192.0.2.1"}]));
        leaving.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
        assert!(reachable_at(&leaving).unwrap_err().contains("being deleted"));
    }

    #[test]
    fn the_slice_gives_the_services_port_one_ready_endpoint_for_each_target() {
        let site = Site {
            metadata: ObjectMeta::default(),
            source_ranges: vec!["fd00::/8".into()],
            class: Some("x/y".into()),
            ip_family: IpFamily::IPv6,
        };
        let targets = ["2001:db8::1", "2001:db8::2"].map(|ip| ip.parse().unwrap()).into();
        let spec = serde_json::from_value::<Service>(service_fields(&site)).unwrap().spec.unwrap();
        let slice: EndpointSlice = serde_json::from_value(slice_fields("prod", site.ip_family, &targets)).unwrap();

        assert_eq!(spec.load_balancer_source_ranges, Some(site.source_ranges));
        assert_eq!((spec.selector, spec.load_balancer_class), (None, site.class));
        assert_eq!(spec.ip_families.unwrap(), [slice.address_type]);
        assert_eq!(spec.ports.unwrap()[0].name, slice.ports.unwrap()[0].name);
        assert_eq!(slice.metadata.labels.unwrap()["kubernetes.io/service-name"], "prod");
        let ready = slice.endpoints.iter().filter(|endpoint| endpoint.conditions.as_ref().unwrap().ready == Some(true));
        let addresses: Vec<_> = ready.map(|endpoint| endpoint.addresses.join(" ")).collect();
        assert_eq!(addresses, ["2001:db8::1", "2001:db8::2"]);
    }

    #[test]
    fn a_renumbered_port_is_replaced_and_other_ports_stay() {
        let mended = |ports| mended_ports(&json!({"spec": {"ports": ports}}));
        let theirs = json!({"name": "metrics", "protocol": "TCP", "port": 2381});
        assert_eq!(mended(json!([service_port(), theirs])), None);
        let renumbered = json!({"name": PORT_NAME, "protocol": "TCP", "port": 80});
        assert_eq!(mended(json!([renumbered, theirs])), Some(vec![theirs, service_port()]));
        assert_eq!(mended(json!([{"protocol": "TCP", "port": 80}])), Some(vec![service_port()]));
    }
}
