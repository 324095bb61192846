//! A workload cluster from the lab's templates, to be adjusted and applied.

use std::sync::Mutex;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Json, Store, lab, runner::locked, say};

static APPLIED: Mutex<Vec<Value>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Manifest {
    name: &'static str,
    pub(super) objects: Vec<Value>,
}

impl Manifest {
    /// A control plane of one machine on a store of three.
    pub fn control_plane(name: &'static str) -> Result<Self> {
        Self::flavor(name, "default")
    }

    /// A store of three, and no control plane.
    pub fn standalone(name: &'static str) -> Result<Self> {
        Self::flavor(name, "standalone")
    }

    pub fn flavor(name: &'static str, flavor: &str) -> Result<Self> {
        let yaml = lab::command(&["manifest", name, "--flavor", flavor])?;
        Ok(Self { name, objects: serde_saphyr::from_multiple(&yaml)? })
    }

    /// Merges `spec` into the object of that kind whose name ends in `suffix`.
    pub fn merge(mut self, kind: &str, suffix: &str, spec: Value) -> Self {
        let name = format!("{}{suffix}", self.name);
        let object = self.objects.iter_mut().find(|o| o["kind"] == kind && o.name() == name);
        json_patch::merge(&mut object.expect("the flavor has that object")["spec"], &spec);
        self
    }

    /// The spec of the first object of that kind.
    pub fn spec(&self, kind: &str) -> Value {
        let object = self.objects.iter().find(|object| object["kind"] == kind);
        object.expect("the flavor has that object")["spec"].clone()
    }

    pub fn etcd(self, spec: Value) -> Self {
        self.merge("EtcdCluster", "", spec)
    }

    /// Sets a variable of the Cluster's topology.
    pub fn variable(self, name: &str, value: Value) -> Self {
        let mut variables = self.spec("Cluster")["topology"]["variables"].items().to_vec();
        variables.retain(|variable| variable["name"] != name);
        variables.push(json!({"name": name, "value": value}));
        self.merge("Cluster", "", json!({"topology": {"variables": variables}}))
    }

    /// Sets fields of the etcd machines' LabMachines.
    pub fn machines(self, spec: Value) -> Self {
        self.merge("LabMachineTemplate", "-etcd", json!({"template": {"spec": spec}}))
    }

    /// For scenarios that need the control plane's objects, but no API server.
    pub fn without_booting_the_control_plane(self) -> Self {
        let spec = json!({"template": {"spec": {"neverBoots": true}}});
        self.merge("LabMachineTemplate", "-control-plane", spec)
    }

    pub fn only(&self, kinds: &[&str]) -> Self {
        let objects = self.objects.iter().filter(|object| kinds.contains(&object["kind"].text()));
        Self { name: self.name, objects: objects.cloned().collect() }
    }

    pub fn and(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    pub fn dry_run(&self) -> Result<String> {
        kubectl(&["apply", "--dry-run=server"], &self.objects)
    }

    pub fn apply(&self) -> Result<Store> {
        apply(&self.objects)?;
        say(format!("applied {}", self.name));
        Ok(Store { name: self.name })
    }

    /// For a manifest that something else applies: it is cleaned up like any other.
    pub fn expect(&self) -> Store {
        locked(&APPLIED).extend_from_slice(&self.objects);
        Store { name: self.name }
    }

    /// Applies it, and waits until the store is as wanted.
    pub fn create(&self) -> Result<Store> {
        let store = self.apply()?;
        store.converges()?;
        Ok(store)
    }

    /// Makes a machine template, and returns the part of an EtcdCluster's spec that uses it.
    pub fn template(kind: &str, name: &str, spec: Value) -> Result<Value> {
        apply(&[json!({
            "apiVersion": "infrastructure.cluster.x-k8s.io/v1alpha1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": {"template": {"spec": spec}},
        })])?;
        Ok(json!({"machineTemplate": {"infrastructureRef": {"kind": kind, "name": name}}}))
    }
}

/// What is applied is deleted when the scenario ends.
pub(super) fn apply(objects: &[Value]) -> Result<()> {
    locked(&APPLIED).extend_from_slice(objects);
    kubectl(&["apply"], objects).map(drop)
}

pub(super) fn take_applied() -> Vec<Value> {
    std::mem::take(&mut *locked(&APPLIED))
}

pub fn kubectl(words: &[&str], objects: &[Value]) -> Result<String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    lab::host_with_input(&[&["kubectl"], words, &["-f", "-"]].concat(), &list.to_string())
}
