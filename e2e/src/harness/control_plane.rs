//! The control plane that runs on a store.

use anyhow::{Result, ensure};

use super::{
    Json, Kind, Store, lab,
    objects::read_secret,
    store::{LONG_SECONDS, describe},
    within,
};

impl Store {
    pub fn control_plane(self) -> String {
        format!("{}-control-plane", self.name)
    }

    pub fn control_plane_machines(self) -> Result<Vec<String>> {
        let cluster = format!("cluster.x-k8s.io/cluster-name={}", self.name);
        Kind::MACHINE.names(&format!("{cluster},cluster.x-k8s.io/control-plane"))
    }

    pub fn control_plane_comes_up(self) -> Result<()> {
        within(LONG_SECONDS, "kubeadm has initialised the control plane", || {
            let cluster = Kind::CLUSTER.get(self.name)?;
            let initialised = cluster.condition("ControlPlaneInitialized");
            ensure!(initialised["status"] == "True", "{}", describe(initialised));
            self.workload_kubectl(&["get", "namespace", "default"]).map(drop)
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
