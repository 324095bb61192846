//! The API servers' arguments, and the rollouts that change them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Json, Kind, Manifest, Store, stays, store::LONG_SECONDS, until, within};

const OVERRIDES: &str = "etcd-servers-overrides";

const ENCRYPTION_FILE: &str = "/etc/kubernetes/pki/encryption.yaml";

impl Manifest {
    pub fn encrypting_secrets(self) -> Self {
        let provider = json!({"secretbox": {"keys": [{"name": "one", "secret": "A".repeat(43) + "="}]}});
        let resources = json!([{"resources": ["secrets"], "providers": [provider]}]);
        let config = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
        let files = json!({"kubeadmConfigSpec": {"files": [{"path": ENCRYPTION_FILE, "content": config.to_string()}]}});
        self.merge("KubeadmControlPlane", "-control-plane", files)
            .api_server_argument("encryption-provider-config", ENCRYPTION_FILE)
    }

    /// Adds an argument for the API servers, or one more item to an argument that is there.
    pub fn api_server_argument(mut self, name: &str, value: &str) -> Self {
        let control_plane = self.objects.iter_mut().find(|object| object["kind"] == "KubeadmControlPlane");
        let spec = &mut control_plane.expect("the flavor has a control plane")["spec"];
        let list = &mut spec["kubeadmConfigSpec"]["clusterConfiguration"]["apiServer"]["extraArgs"];
        let mut arguments = list.items().to_vec();
        match arguments.iter_mut().find(|argument| argument["name"] == name) {
            Some(argument) => argument["value"] = format!("{},{value}", argument["value"].text()).into(),
            None => arguments.push(json!({"name": name, "value": value})),
        }
        *list = arguments.into();
        self
    }
}

impl Store {
    /// As the KubeadmControlPlane has them.
    pub fn api_server_arguments(self) -> Result<Vec<Value>> {
        let spec = &Kind::CONTROL_PLANE.get(&self.control_plane())?["spec"]["kubeadmConfigSpec"];
        Ok(spec["clusterConfiguration"]["apiServer"]["extraArgs"].items().to_vec())
    }

    /// Checks that the KubeadmControlPlane has exactly these overrides, in any order.
    pub fn has_overrides(self, wanted: &[&str]) -> Result<()> {
        let arguments = self.api_server_arguments()?;
        let values = arguments.iter().filter(|argument| argument["name"] == OVERRIDES);
        let found: Vec<_> = values.flat_map(|argument| argument["value"].text().split(',')).collect();
        let is_same = BTreeSet::from_iter(&found) == BTreeSet::from_iter(wanted) && found.len() == wanted.len();
        ensure!(is_same, "the overrides are {found:?}, not {wanted:?}");
        Ok(())
    }

    pub fn first_control_plane_machine(self) -> Result<String> {
        within(LONG_SECONDS, "there is a control-plane Machine", || {
            self.control_plane_machines()?.pop().context("there is none")
        })
    }

    /// Checks that this Machine is the whole control plane, and is not due to be replaced.
    pub fn control_plane_stays(self, machine: &str) -> Result<()> {
        let is_current = || {
            let machines = self.control_plane_machines()?;
            ensure!(machines == [machine], "the control plane is {machines:?}, not {machine}");
            let object = Kind::MACHINE.get(machine)?;
            ensure!(object.condition("UpToDate")["status"] == "True", "{}", object.condition("UpToDate"));
            Ok(())
        };
        until("the control plane is up to date", is_current)?;
        stays(2, "it does not roll", is_current)
    }

    /// Waits until a control plane of one has replaced that Machine, and returns the new one.
    pub fn control_plane_replaces(self, old: &str) -> Result<String> {
        within(LONG_SECONDS, &format!("the control plane has replaced {old}"), || {
            let mut machines = self.control_plane_machines()?;
            ensure!(machines.len() == 1 && machines[0] != old, "it is {machines:?}");
            Ok(machines.remove(0))
        })
    }
}
