//! Objects in the management cluster, as JSON. The namespace is `default`, but see `namespace::enter`.

use std::{collections::BTreeMap, sync::OnceLock};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{at_exit, blocking::call, manifest, say};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// Reading JSON in which a missing field is empty.
pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn name(&self) -> &str;
    fn is_deleting(&self) -> bool;
    fn condition(&self, kind: &str) -> &Value;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map(Vec::as_slice).unwrap_or_default()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn condition(&self, kind: &str) -> &Value {
        static NONE: Value = Value::Null;
        let conditions = self["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&NONE)
    }
}

/// Group, version and kind.
#[derive(Clone, Copy)]
pub struct Kind(&'static str, &'static str, &'static str);

impl Kind {
    pub const ETCD_CLUSTER: Self = Self("etcd.cluster.x-k8s.io", "v1alpha1", "EtcdCluster");
    pub const ETCD_CLUSTER_TEMPLATE: Self = Self("etcd.cluster.x-k8s.io", "v1alpha1", "EtcdClusterTemplate");
    pub const ETCD_SHARD: Self = Self("etcd.cluster.x-k8s.io", "v1alpha1", "EtcdShard");
    pub const ETCD_SNAPSHOT: Self = Self("etcd.cluster.x-k8s.io", "v1alpha1", "EtcdSnapshot");
    pub const ETCD_RESTORE: Self = Self("etcd.cluster.x-k8s.io", "v1alpha1", "EtcdRestore");
    pub const CLUSTER: Self = Self("cluster.x-k8s.io", "v1beta2", "Cluster");
    pub const MACHINE: Self = Self("cluster.x-k8s.io", "v1beta2", "Machine");
    pub const CONTROL_PLANE: Self = Self("controlplane.cluster.x-k8s.io", "v1beta2", "KubeadmControlPlane");
    pub const LAB_MACHINE: Self = Self(INFRASTRUCTURE, "v1alpha1", "LabMachine");
    pub const LEGACY_LAB_MACHINE: Self = Self(INFRASTRUCTURE, "v1alpha1", "LegacyLabMachine");
    pub const SECRET: Self = Self("", "v1", "Secret");
    pub const SERVICE: Self = Self("", "v1", "Service");
    pub const ENDPOINT_SLICE: Self = Self("discovery.k8s.io", "v1", "EndpointSlice");
    pub const DNS_ENDPOINT: Self = Self("externaldns.k8s.io", "v1alpha1", "DNSEndpoint");
    pub const EVENT: Self = Self("", "v1", "Event");

    pub(super) fn api(self) -> Result<Api<DynamicObject>> {
        static CLIENT: OnceLock<Client> = OnceLock::new();
        let client = match CLIENT.get() {
            Some(client) => client,
            None => {
                let client = call(Client::try_default())?;
                CLIENT.get_or_init(|| client)
            }
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(self.0, self.1, self.2));
        let client = super::pivot::client().unwrap_or_else(|| client.clone());
        Ok(Api::namespaced_with(client, super::namespace::current(), &resource))
    }

    pub fn find(self, name: &str) -> Result<Option<Value>> {
        Ok(call(self.api()?.get_opt(name))?.map(serde_json::to_value).transpose()?)
    }

    pub fn get(self, name: &str) -> Result<Value> {
        self.find(name)?.with_context(|| format!("there is no {} {name}", self.2))
    }

    pub fn absent(self, name: &str) -> Result<()> {
        ensure!(self.find(name)?.is_none(), "{} {name} exists", self.2);
        Ok(())
    }

    /// In order of name.
    pub fn list(self, selector: &str) -> Result<Vec<Value>> {
        self.select(&ListParams::default().labels(selector))
    }

    pub fn having(self, field: &str, value: &str) -> Result<Vec<Value>> {
        self.select(&ListParams::default().fields(&format!("{field}={value}")))
    }

    fn select(self, selection: &ListParams) -> Result<Vec<Value>> {
        let list = call(self.api()?.list(selection))?;
        Ok(list.items.into_iter().map(serde_json::to_value).collect::<Result<_, _>>()?)
    }

    pub fn names(self, selector: &str) -> Result<Vec<String>> {
        Ok(self.list(selector)?.iter().map(|object| object.name().to_owned()).collect())
    }

    pub fn patch(self, name: &str, patch: Value) -> Result<()> {
        call(self.api()?.patch(name, &PatchParams::default(), &Patch::Merge(patch))).map(drop)
    }

    /// `None` removes the annotation.
    pub fn annotate(self, name: &str, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(name, json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn delete(self, name: &str) -> Result<()> {
        call(self.api()?.delete(name, &DeleteParams::default()))?;
        say(format!("deleted {} {name}", self.2));
        Ok(())
    }
}

/// One key of a Secret.
pub fn read_secret(name: &str, key: &str) -> Result<String> {
    read_secret_data(name)?.remove(key).with_context(|| format!("Secret {name} has no {key}"))
}

pub(super) fn read_secret_data(name: &str) -> Result<BTreeMap<String, String>> {
    let secret: Secret = serde_json::from_value(Kind::SECRET.get(name)?)?;
    let data = secret.data.unwrap_or_default().into_iter();
    Ok(data.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned())).collect())
}

pub fn write_secret(name: &str, data: Value) -> Result<()> {
    manifest::apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})])
}

pub fn from_base64(encoded: &Value) -> Result<String> {
    Ok(String::from_utf8(serde_json::from_value::<ByteString>(encoded.clone())?.0)?)
}

/// A copy of a Secret that was destroyed in spite of its finalizer.
#[derive(Clone)]
pub struct LostSecret(Value);

impl LostSecret {
    pub fn lose(name: &str) -> Result<Self> {
        let mut copy = Kind::SECRET.get(name)?;
        let assigned = json!({"uid": null, "resourceVersion": null, "managedFields": null});
        json_patch::merge(&mut copy["metadata"], &assigned);
        Kind::SECRET.delete(name)?;
        ensure!(Kind::SECRET.find(name)?.is_some(), "no finalizer held Secret {name}");
        Kind::SECRET.patch(name, json!({"metadata": {"finalizers": null}}))?;

        let lost = Self(copy);
        let spare = lost.clone();
        at_exit(move || match Kind::SECRET.find(spare.0.name())? {
            Some(_) => Ok(()),
            None => spare.restore(),
        });
        Ok(lost)
    }

    pub fn restore(self) -> Result<()> {
        manifest::kubectl(&["create"], &[self.0]).map(drop)
    }
}
