//! What the fleet's owner applies, with the status that Cluster API would give it.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result};
use capi_etcd::api::names::secret;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::harness::{Json, account::Account, lab};

/// What the names of stores start with whose machines never answer.
pub const SILENT: &str = "silent";
pub const ANSWERING: &str = "store";

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const WRITERS: usize = 16;
const ETCD_VERSION: &str = "v3.6.17";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";

fn resource(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub fn machine() -> ApiResource {
    resource("cluster.x-k8s.io", "v1beta2", "Machine")
}

pub fn etcd_cluster() -> ApiResource {
    resource("etcd.cluster.x-k8s.io", "v1alpha1", "EtcdCluster")
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(CALL_TIMEOUT, request).await.context("the API server does not answer")??)
}

async fn set_status(client: &Client, kind: &ApiResource, namespace: &str, name: &str, status: Value) -> Result<()> {
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, kind);
    let set = call(api.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": status})))).await;
    set.map(drop).with_context(|| format!("writing the status of {} {name}", kind.kind))
}

pub async fn set_address(client: &Client, namespace: &str, name: &str, address: IpAddr) -> Result<()> {
    let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
    set_status(client, &machine(), namespace, name, status).await
}

/// An EtcdCluster, and the Cluster of the same name. No two have the same name.
#[derive(Clone)]
pub struct Store {
    pub name: String,
    namespace: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    /// The main store of a KubeadmControlPlane.
    Proxy,
    /// A standalone store with three names.
    Route53,
}

pub struct Objects {
    client: Client,
    per_namespace: usize,
    stores: usize,
    namespaces: Vec<String>,
    zone_id: String,
    zone_name: String,
}

impl Objects {
    /// The fleet has a hosted zone of its own, since its records are never removed.
    pub fn new(client: Client, per_namespace: usize) -> Result<Self> {
        let zone_name = format!("fleet.{}", lab::setting("LAB_DNS_ZONE")?);
        let request = json!({"Name": zone_name, "CallerReference": "fleet"});
        let made = Account::of_the_lab()?.call("route53", "CreateHostedZone", request)?;
        let zone_id = made["HostedZone"]["Id"].text().to_owned();
        Ok(Self { client, per_namespace, stores: 0, namespaces: Vec::new(), zone_id, zone_name })
    }

    /// Names more stores, and makes their namespaces.
    pub async fn reserve(&mut self, prefix: &str, count: usize) -> Result<Vec<Store>> {
        let mut stores = Vec::new();
        for number in self.stores..self.stores + count {
            let namespace = format!("fleet-{}", number / self.per_namespace);
            if self.namespaces.last() != Some(&namespace) {
                self.create(&resource("", "v1", "Namespace"), json!({"metadata": {"name": namespace}})).await?;
                self.namespaces.push(namespace.clone());
            }
            stores.push(Store { name: format!("{prefix}-{number}"), namespace });
        }
        self.stores += count;
        Ok(stores)
    }

    pub async fn apply(&self, Store { name, namespace }: &Store, endpoint: Endpoint) -> Result<()> {
        let object = |spec: Value| json!({"metadata": {"name": name, "namespace": namespace}, "spec": spec});
        let reference = |group: &str, kind: &str| json!({"apiGroup": group, "kind": kind, "name": name});
        let machine_template = json!({"infrastructureRef": reference(INFRASTRUCTURE, "LabMachineTemplate")});
        let mut cluster = json!({"infrastructureRef": reference(INFRASTRUCTURE, "LabCluster")});
        let mut store =
            json!({"clusterName": name, "replicas": 3, "version": ETCD_VERSION, "machineTemplate": machine_template});
        match endpoint {
            Endpoint::Proxy => {
                cluster["controlPlaneRef"] = reference(CONTROL_PLANE, "KubeadmControlPlane");
                let spec = json!({
                    "version": lab::setting("LAB_KUBERNETES_VERSION")?,
                    "machineTemplate": {"spec": machine_template},
                    "kubeadmConfigSpec": wired_to_proxy(name),
                });
                self.create(&resource(CONTROL_PLANE, "v1beta2", "KubeadmControlPlane"), object(spec)).await?;
            }
            Endpoint::Route53 => {
                let dns =
                    json!({"name": format!("{name}.{}", self.zone_name), "route53": {"hostedZoneID": self.zone_id}});
                (store["role"], store["endpoint"]) = ("Standalone".into(), json!({"dns": dns}));
            }
        }
        let template = object(json!({"template": {"spec": {}}}));
        self.create(&resource(INFRASTRUCTURE, "v1alpha1", "LabMachineTemplate"), template).await?;
        let clusters = resource("cluster.x-k8s.io", "v1beta2", "Cluster");
        self.create(&clusters, object(cluster)).await?;
        let provisioned = json!({"initialization": {"infrastructureProvisioned": true}});
        set_status(&self.client, &clusters, namespace, name, provisioned).await?;
        self.create(&etcd_cluster(), object(store)).await
    }

    pub async fn proxy_installer(&self, Store { name, namespace }: &Store) -> Result<String> {
        let found = call(Api::<Secret>::namespaced(self.client.clone(), namespace).get(&secret::proxy(name))).await?;
        let script = found.data.and_then(|mut data| data.remove(secret::PROXY_KEY)).context("it has no installer")?;
        Ok(String::from_utf8(script.0)?)
    }

    pub async fn add_control_plane_machine(&self, store: &Store, number: usize, address: IpAddr) -> Result<()> {
        let name = format!("{}-control-plane-{number}", store.name);
        let labels = json!({"cluster.x-k8s.io/cluster-name": store.name, "cluster.x-k8s.io/control-plane": ""});
        self.create_machine(&store.name, json!({"name": name, "namespace": store.namespace, "labels": labels})).await?;
        set_address(&self.client, &store.namespace, &name, address).await
    }

    async fn create_machine(&self, cluster: &str, metadata: Value) -> Result<()> {
        let spec = json!({
            "clusterName": cluster,
            "bootstrap": {"dataSecretName": metadata["name"]},
            "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "LabMachine", "name": metadata["name"]},
        });
        self.create(&machine(), json!({"metadata": metadata, "spec": spec})).await
    }

    /// That many Machines of other Clusters, each with its bootstrap Secret, spread over the fleet's
    /// namespaces. Half are of control planes and half are workers.
    pub async fn add_unrelated(&self, count: usize) -> Result<()> {
        let places = self.namespaces.iter().cycle().take(count).enumerate();
        let writes = stream::iter(places).map(async |(number, namespace)| {
            let (name, cluster) = (format!("unrelated-{number}"), format!("unrelated-{}", number % 997));
            let role = if number < count / 2 { "control-plane" } else { "deployment-name" };
            let labels = json!({"cluster.x-k8s.io/cluster-name": cluster, format!("cluster.x-k8s.io/{role}"): ""});
            let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
            let data = json!({"value": "#".repeat(2048), "format": "cloud-config"});
            let secret = json!({"metadata": metadata, "type": "cluster.x-k8s.io/secret", "stringData": data});
            self.create(&resource("", "v1", "Secret"), secret).await?;
            self.create_machine(&cluster, metadata).await
        });
        writes.buffer_unordered(WRITERS).try_collect().await
    }

    async fn create(&self, kind: &ApiResource, mut object: Value) -> Result<()> {
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.kind));
        let api: Api<DynamicObject> = match object["metadata"]["namespace"].as_str() {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        };
        let what = format!("creating {} {}", kind.kind, object.name());
        call(api.create(&PostParams::default(), &serde_json::from_value(object)?)).await.map(drop).context(what)
    }
}

fn wired_to_proxy(store: &str) -> Value {
    let (installer, pki) = ("/etc/capi-etcd/install-proxy.sh", "/etc/kubernetes/pki");
    let source = json!({"secret": {"name": secret::proxy(store), "key": secret::PROXY_KEY}});
    json!({
        "files": [{"path": installer, "permissions": "0600", "contentFrom": source}],
        "preKubeadmCommands": [format!("sh {installer}")],
        "clusterConfiguration": {"etcd": {"external": {
            "endpoints": ["https://127.0.0.1:2379"],
            "caFile": format!("{pki}/etcd/ca.crt"),
            "certFile": format!("{pki}/apiserver-etcd-client.crt"),
            "keyFile": format!("{pki}/apiserver-etcd-client.key"),
        }}},
    })
}
