//! An EtcdRestore.

use anyhow::{Result, ensure};
use capi_etcd::api::names::condition;
use serde_json::{Value, json};

use super::{
    Json, Kind, Store, manifest, runbook, say,
    store::{LONG_SECONDS, describe},
    within,
};

pub struct Restore {
    pub name: String,
}

impl Restore {
    /// Makes it as the runbook says.
    pub fn start(store: Store, suffix: &str, source: &str) -> Result<Self> {
        let name = format!("{}-{suffix}", store.name);
        runbook::delete_at_exit("etcdrestore", &name);
        runbook::run(store, "restore", &[("NAME", &name), ("SOURCE", source)])?;
        Ok(Self { name })
    }

    /// To a point in the store's own backups, as the runbook says.
    pub fn until(store: Store, suffix: &str, until: &str) -> Result<Self> {
        let name = format!("{}-{suffix}", store.name);
        runbook::delete_at_exit("etcdrestore", &name);
        runbook::run(store, "restore-until", &[("NAME", &name), ("UNTIL", until)])?;
        Ok(Self { name })
    }

    /// For the fields that the runbook's command lacks.
    pub fn with(store: Store, suffix: &str, mut spec: Value) -> Result<Self> {
        let name = format!("{}-{suffix}", store.name);
        say(format!("restore {spec}"));
        spec["etcdClusterName"] = store.name.into();
        manifest::apply(&[json!({
            "apiVersion": "etcd.cluster.x-k8s.io/v1alpha1",
            "kind": "EtcdRestore",
            "metadata": {"name": name},
            "spec": spec,
        })])?;
        Ok(Self { name })
    }

    /// Checks that it is in one of these phases, and returns the object.
    pub fn is_in(&self, phases: &[&str]) -> Result<Value> {
        let object = Kind::ETCD_RESTORE.get(&self.name)?;
        let (phase, completed) = (object["status"]["phase"].text(), object.condition(condition::COMPLETED));
        ensure!(phases.contains(&phase), "{} is {phase}: {}", self.name, describe(completed));
        Ok(object)
    }

    /// Waits for its end, whichever it is, and returns its status and its condition in words.
    pub fn ends(&self) -> Result<(Value, String)> {
        let what = format!("EtcdRestore {} has ended", self.name);
        let object = within(LONG_SECONDS, &what, || self.is_in(&["Succeeded", "Failed"]))?;
        Ok((object["status"].clone(), describe(object.condition(condition::COMPLETED))))
    }

    /// Returns its status.
    pub fn succeeds(&self) -> Result<Value> {
        let (status, outcome) = self.ends()?;
        ensure!(outcome.starts_with("Completed=True Succeeded"), "{outcome}");
        Ok(status)
    }

    /// Demands a failure that names one of `causes`.
    pub fn fails(&self, causes: &[&str]) -> Result<()> {
        let (_, outcome) = self.ends()?;
        say(&outcome);
        ensure!(outcome.starts_with("Completed=False Failed"), "it has not failed: {outcome}");
        ensure!(causes.iter().any(|cause| outcome.contains(cause)), "not {causes:?}: {outcome}");
        Ok(())
    }
}
