//! A DNSEndpoint, which external-dns turns into records.
//!
//! Who owns a name is external-dns's business, and it reports nothing of what it did. So the only
//! proof that a record is there is that it resolves.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use serde_json::{Value, json};

use super::{Destination, Dns, Error, Names, Records, name_server::host_and_port, object::Object, resolver};
use crate::domain::IpFamily;

/// external-dns marks an object as seen before it acts on it, by default within a minute, and the
/// provider's servers may take another.
const FIRST_LOOK: SignedDuration = SignedDuration::from_mins(2);
const LEAST_COMMON_TTL: u32 = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub metadata: ObjectMeta,
    /// The server to confirm records at, in place of the system's resolver.
    pub resolver: Option<String>,
}

pub(super) struct ExternalDns<'a> {
    names: &'a Names,
    resolver: Option<&'a str>,
    object: Object<'a>,
}

impl<'a> ExternalDns<'a> {
    pub(super) fn new(kube: &kube::Client, names: &'a Names, site: &'a Site) -> Self {
        let kind = GroupVersionKind::gvk("externaldns.k8s.io", "v1alpha1", "DNSEndpoint");
        let resource = ApiResource::from_gvk_with_plural(&kind, "dnsendpoints");
        let object = Object::new(kube, resource, &site.metadata, &names.owner);
        Self { names, resolver: site.resolver.as_deref(), object }
    }
}

#[async_trait]
impl Dns for ExternalDns<'_> {
    async fn inspect(&self, _balancer: Option<&Destination>) -> Result<(), Error> {
        self.resolver.map(host_and_port).transpose()?;
        self.object.get().await.map(drop)
    }

    async fn ensure(&self, records: &Records) -> Result<Option<String>, Error> {
        let held = self.object.get().await?;
        let endpoints = endpoints(self.names, records, held.as_ref().map_or(&Value::Null, |held| &held.data));
        let object = self.object.apply(held.as_ref(), json!({"spec": {"endpoints": endpoints}})).await?;

        // Resolvers remember that a name did not exist, so none is asked too early.
        if !is_observed(&object) {
            return Ok(Some(format!(
                "external-dns has not yet seen the latest {}; it looks once per --interval, and must run with \
                 --source=crd, filters that admit the object, and the right to update its status",
                self.object
            )));
        }
        if self.resolver.is_none() && is_young(&object, Timestamp::now()) {
            return Ok(Some(format!(
                "external-dns is making the records of {}; they are looked up two minutes after it was made, \
                 or at once if externalDNS.resolver names one of the zone's own servers",
                self.object
            )));
        }
        let ttl = match self.names.ttl {
            ttl @ ..LEAST_COMMON_TTL => {
                format!(". Some providers, such as Cloudflare, refuse a dns.ttl of {ttl}; try 60")
            }
            _ => String::new(),
        };
        for (name, destination) in records {
            match resolver::mismatch(self.resolver, name, destination).await {
                Ok(None) => {}
                Ok(Some(mismatch)) => {
                    return Ok(Some(format!(
                        "{mismatch}; check that external-dns still runs with --source=crd and has had its --interval \
                         to act on {}, and that nobody else holds the name, which it skips silently{ttl}",
                        self.object
                    )));
                }
                Err(error) => return Ok(Some(format!("cannot confirm that {name} resolves: {error}"))),
            }
        }
        Ok(None)
    }

    /// Whether the records follow is up to external-dns's `--policy`, so they are not waited for.
    async fn remove(&self, _balancer: Option<&Destination>) -> Result<bool, Error> {
        self.object.remove().await
    }
}

/// The entries for `records`, and those that `held` has for our other names.
fn endpoints(names: &Names, records: &Records, held: &Value) -> Vec<Value> {
    let mut entries = Vec::new();
    for name in &names.all {
        let Some(destination) = records.get(name) else {
            let held = held["spec"]["endpoints"].as_array().into_iter().flatten();
            entries.extend(held.filter(|entry| entry["dnsName"] == *name).cloned());
            continue;
        };
        let sets = match destination {
            Destination::Host { name, .. } => vec![("CNAME", vec![name.clone()])],
            Destination::Addresses(addresses) => {
                let of = |family: IpFamily| {
                    addresses.iter().filter(|address| family.holds(**address)).map(ToString::to_string).collect()
                };
                vec![("A", of(IpFamily::IPv4)), ("AAAA", of(IpFamily::IPv6))]
            }
        };
        for (kind, targets) in sets.into_iter().filter(|(_, targets)| !targets.is_empty()) {
            entries.push(json!({"dnsName": name, "recordType": kind, "recordTTL": names.ttl, "targets": targets}));
        }
    }
    entries
}

fn is_young(object: &DynamicObject, now: Timestamp) -> bool {
    object.metadata.creation_timestamp.as_ref().is_some_and(|made| now.duration_since(made.0) < FIRST_LOOK)
}

fn is_observed(object: &DynamicObject) -> bool {
    let observed = object.data["status"]["observedGeneration"].as_i64();
    observed.is_some() && observed == object.metadata.generation
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Owner;

    fn names() -> Names {
        Names {
            owner: Owner { instance: "1f".into(), namespace: "ns".into(), name: "prod".into() },
            base: "e.test".into(),
            all: ["a.e.test", "b.e.test"].map(String::from).into(),
            ttl: 5,
        }
    }

    fn entry(name: &str, kind: &str, target: &str) -> Value {
        json!({"dnsName": name, "recordType": kind, "recordTTL": 5, "targets": [target]})
    }

    #[test]
    fn each_type_of_record_is_an_entry() {
        let addresses = ["192.0.2.1", "2001:db8::1"].map(|ip| ip.parse().unwrap());
        let records = Records::from([
            ("a.e.test".into(), Destination::Addresses(addresses.into())),
            ("b.e.test".into(), Destination::Host { name: "lb.test".into(), alias: None }),
        ]);
        let expected = [
            entry("a.e.test", "A", "192.0.2.1"),
            entry("a.e.test", "AAAA", "2001:db8::1"),
            entry("b.e.test", "CNAME", "lb.test"),
        ];
        assert_eq!(endpoints(&names(), &records, &Value::Null), expected);
    }

    #[test]
    fn our_names_that_are_left_out_keep_their_entries_and_strangers_do_not() {
        let held = json!({"spec": {"endpoints": [
            entry("stranger.test", "A", "192.0.2.9"),
            entry("b.e.test", "A", "192.0.2.2"),
            entry("a.e.test", "AAAA", "2001:db8::1"),
        ]}});
        let records = [("a.e.test".into(), Destination::Addresses(["192.0.2.3".parse().unwrap()].into()))].into();
        let expected = [entry("a.e.test", "A", "192.0.2.3"), entry("b.e.test", "A", "192.0.2.2")];
        assert_eq!(endpoints(&names(), &records, &held), expected);
    }

    #[test]
    fn a_new_name_is_left_alone_for_two_minutes() {
        let object =
            serde_json::from_value(json!({"metadata": {"creationTimestamp": "2027-01-01T00:00:00Z"}})).unwrap();
        assert!(is_young(&object, "2027-01-01T00:01:59Z".parse().unwrap()));
        assert!(!is_young(&object, "2027-01-01T00:02:00Z".parse().unwrap()));
    }

    #[test]
    fn only_the_latest_generation_counts_as_observed() {
        let object = |status| serde_json::from_value(json!({"metadata": {"generation": 2}, "status": status})).unwrap();
        assert!(is_observed(&object(json!({"observedGeneration": 2}))));
        assert!(!is_observed(&object(json!({"observedGeneration": 1}))));
        assert!(!is_observed(&object(Value::Null)));
    }
}
