//! The control plane that runs on a store.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::json;

use super::{
    Json, Kind, Store,
    blocking::call,
    lab,
    objects::read_secret,
    store::{LONG_SECONDS, describe},
    within,
};

const API_SERVER_PORT: u16 = 6443;

fn selector(cluster: &str) -> String {
    format!("cluster.x-k8s.io/cluster-name={cluster},cluster.x-k8s.io/control-plane")
}

/// Begins to delete the Cluster, if it is there.
pub fn start_deleting_cluster(name: &str) -> Result<()> {
    match Kind::CLUSTER.find(name)? {
        Some(cluster) if !cluster.is_deleting() => Kind::CLUSTER.delete(name),
        _ => Ok(()),
    }
}

impl Store {
    pub fn control_plane(self) -> String {
        format!("{}-control-plane", self.name)
    }

    pub fn control_plane_selector(self) -> String {
        selector(self.name)
    }

    pub fn control_plane_machines(self) -> Result<Vec<String>> {
        Kind::MACHINE.names(&self.control_plane_selector())
    }

    pub fn control_plane_comes_up(self) -> Result<()> {
        within(LONG_SECONDS, "kubeadm has initialised the control plane", || {
            let cluster = Kind::CLUSTER.get(self.name)?;
            let initialised = cluster.condition("ControlPlaneInitialized");
            ensure!(initialised["status"] == "True", "{}", describe(initialised));
            self.workload_kubectl(&["get", "namespace", "default"]).map(drop)
        })
    }

    /// Adds one machine to the control plane, and returns it once its own API server takes a write.
    pub fn control_plane_grows(self) -> Result<String> {
        let old = self.control_plane_machines()?;
        Kind::CONTROL_PLANE.patch(&self.control_plane(), json!({"spec": {"replicas": old.len() + 1}}))?;
        within(LONG_SECONDS, "a new control-plane machine has joined", || {
            let new = self.control_plane_machines()?.into_iter().find(|machine| !old.contains(machine));
            let new = new.context("there is no new Machine")?;
            ensure!(Kind::MACHINE.get(&new)?["status"]["nodeRef"].is_object(), "{new} has no Node");
            self.api_server_writes(&new)?;
            Ok(new)
        })
    }

    /// Writes through the API server of that one machine.
    pub fn api_server_writes(self, machine: &str) -> Result<()> {
        let server = format!("--server=https://{}", SocketAddr::new(Self::address(machine)?, API_SERVER_PORT));
        let name = format!("written-{:08x}", fastrand::u32(..));
        self.workload_kubectl(&[&server, "create", "configmap", &name]).map(drop)
    }

    /// It makes each request once, since retries of its own would hide errors.
    pub(super) fn workload_client(self) -> Result<Client> {
        let kubeconfig = Kubeconfig::from_yaml(&self.kubeconfig()?)?;
        call(async {
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.default_retry = false;
            anyhow::Ok(Client::try_from(config)?)
        })
    }

    pub fn kubeconfig(self) -> Result<String> {
        read_secret(&format!("{}-kubeconfig", self.name), "value")
    }

    pub fn workload_kubectl(self, words: &[&str]) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, self.kubeconfig()?)?;
        let config = format!("--kubeconfig={}", file.path().display());
        lab::host(&[&["kubectl", config.as_str(), "--request-timeout=20s"], words].concat())
    }
}
