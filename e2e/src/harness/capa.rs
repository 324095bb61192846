//! The real AWS provider, and clusters on it from the shipped template. Only a VPC on the lab's link boots any.
//!
//! A Cluster must go before the identity and the zone that it uses, so `at_exit` deletes all three.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Json, Kind, Store,
    account::{Account, Zone},
    at_exit, lab,
    manifest::kubectl,
    say,
    store::LONG_SECONDS,
    until, within,
};

pub const MANAGEMENT_CIDR: &str = "10.77.0.0/24";
const NAMESPACE: &str = "capa-system";

pub fn get(kind: &str, name: &str) -> Result<Value> {
    Ok(serde_json::from_str(&lab::host(&["kubectl", "get", kind, name, "--output=json"])?)?)
}

fn apply(objects: Vec<Value>) -> Result<()> {
    let spare = objects.clone();
    at_exit(move || kubectl(&["delete", "--ignore-not-found", "--timeout=60s"], &spare).map(drop));
    kubectl(&["apply"], &objects).map(drop)
}

/// Makes an `AWSCluster…Identity`, and returns a reference to it.
pub fn identity(kind: &str, name: &str, spec: Value) -> Result<Value> {
    let kind = format!("AWSCluster{kind}Identity");
    let version = "infrastructure.cluster.x-k8s.io/v1beta2";
    apply(vec![json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})])?;
    Ok(json!({"kind": kind, "name": name}))
}

pub fn static_identity(name: &str, keys: &Value, allowed_namespaces: Value) -> Result<Value> {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    apply(vec![json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys})])?;
    identity("Static", name, json!({"secretRef": name, "allowedNamespaces": allowed_namespaces}))
}

pub struct AwsCluster {
    pub store: Store,
    zone: Zone,
    objects: Vec<Value>,
}

impl AwsCluster {
    /// As the manual has a user make it.
    pub fn generate(name: &'static str, zone: &Zone) -> Result<Self> {
        Self::generate_from(name, zone, &["cluster-template"], &[])
    }

    /// From these files of config/templates, with more variables as `NAME=VALUE`.
    pub fn generate_from(name: &'static str, zone: &Zone, files: &[&str], more: &[&str]) -> Result<Self> {
        let variables = [
            format!("ETCD_DNS_DOMAIN={}", zone.name),
            format!("ETCD_EVENTS_DNS_NAME={name}-events.{}", zone.name),
            format!("ETCD_DNS_NAME={name}.{}", zone.name),
            format!("ETCD_HOSTED_ZONE_ID={}", zone.id),
            format!("MANAGEMENT_CIDR={MANAGEMENT_CIDR}"),
            format!("KUBERNETES_VERSION={}", lab::setting("LAB_KUBERNETES_VERSION")?),
        ];
        let mut words = vec!["env", "AWS_CONTROL_PLANE_MACHINE_TYPE=t3.large", "AWS_NODE_MACHINE_TYPE=t3.large"];
        words.extend(variables.iter().map(String::as_str));
        words.extend(more);
        let mut objects = Vec::new();
        for file in files {
            let source = format!("--from=config/templates/{file}.yaml");
            let yaml = lab::host(&[words.as_slice(), &["clusterctl", "generate", "cluster", name, &source]].concat())?;
            objects.extend(serde_saphyr::from_multiple::<Value>(&yaml)?);
        }
        Ok(Self { store: Store { name }, zone: zone.clone(), objects })
    }

    pub fn merge(mut self, kind: &str, spec: Value) -> Self {
        let object = self.objects.iter_mut().find(|object| object["kind"] == kind);
        json_patch::merge(&mut object.expect("the template has that kind")["spec"], &spec);
        self
    }

    pub fn apply(&self) -> Result<()> {
        self.apply_where(|_| true)
    }

    /// Leaves the EtcdCluster for [`Self::apply_store`].
    pub fn apply_infrastructure(&self) -> Result<()> {
        self.apply_where(|object| object["kind"] != "EtcdCluster")?;
        self.infrastructure().map(drop)
    }

    pub fn apply_store(&self) -> Result<()> {
        let store = self.objects.iter().filter(|object| object["kind"] == "EtcdCluster");
        kubectl(&["apply"], &store.cloned().collect::<Vec<_>>()).map(drop)
    }

    fn apply_where(&self, wanted: fn(&Value) -> bool) -> Result<()> {
        let (name, objects) = (self.store.name, self.objects.clone());
        at_exit(move || {
            if Kind::CLUSTER.find(name)?.is_some() {
                // The scenario may have failed while it had an identity that cannot delete anything.
                let infrastructure = objects.iter().filter(|object| object["kind"] == "AWSCluster");
                for identity in infrastructure.filter_map(|object| object["spec"].get("identityRef")) {
                    act_as(name, identity)?;
                }
                delete(name)?;
            }
            kubectl(&["delete", "--ignore-not-found", "--timeout=60s"], &objects).map(drop)
        });
        kubectl(&["apply"], &self.objects.iter().filter(|object| wanted(object)).cloned().collect::<Vec<_>>())?;
        say(format!("applied {name}"));
        Ok(())
    }

    /// Waits for the AWSCluster to be ready, and returns it.
    pub fn infrastructure(&self) -> Result<Value> {
        until(&format!("AWSCluster {} is ready", self.store.name), || {
            let object = get("awscluster", self.store.name)?;
            ensure!(object["status"]["ready"] == true, "{}", object["status"]["conditions"]);
            Ok(object)
        })
    }

    pub fn act_as(&self, identity: &Value) -> Result<()> {
        act_as(self.store.name, identity)
    }

    /// Waits for the store's balancer in that account and its alias in the zone, and returns the balancer.
    pub fn endpoint_appears_in(&self, account: &Account) -> Result<Value> {
        until(&format!("{} has a balancer in account {}, and an alias", self.store.name, account.id), || {
            let (records, name) = (self.zone.records()?, format!("{}.{}.", self.store.name, self.zone.name));
            let alias = records.iter().find(|record| record["Name"] == name && record["Type"] == "A");
            let target = alias.with_context(|| format!("the zone holds {records:?}"))?["AliasTarget"]["DNSName"].text();
            let balancer = account.balancer_of(self.store)?;
            ensure!(target.contains(balancer["DNSName"].text()), "the alias leads to {target:?}, not to {balancer}");
            Ok(balancer)
        })
    }

    /// Deletes the Cluster, and checks that it took its store, balancers and records with it.
    pub fn delete_from(&self, account: &Account) -> Result<()> {
        delete(self.store.name)?;
        self.store.vanishes()?;
        let (records, mut balancing) = (self.zone.records()?, account.load_balancing()?);
        balancing.retain(|name| name.contains(self.store.name));
        ensure!(records.is_empty() && balancing.is_empty(), "left in AWS: {records:?} {balancing:?}");
        Ok(())
    }
}

fn act_as(cluster: &str, identity: &Value) -> Result<()> {
    let patch = json!({"spec": {"identityRef": identity}}).to_string();
    lab::host(&["kubectl", "patch", "awscluster", cluster, "--type=merge", "--patch", &patch]).map(drop)
}

fn delete(cluster: &str) -> Result<()> {
    Kind::CLUSTER.delete(cluster)?;
    within(LONG_SECONDS, &format!("Cluster {cluster} is gone"), || Kind::CLUSTER.absent(cluster))
}
