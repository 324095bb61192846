//! Holding up Cluster API. Each hold ends with the scenario at the latest.

use anyhow::Result;
use serde_json::json;

use super::{Kind, Store, at_exit};

const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/scenario";

/// Keeps the Machine and its instance once they are deleted.
pub fn hold_machine(name: &str) -> Result<()> {
    let held = name.to_owned();
    at_exit(move || match Kind::MACHINE.find(&held)? {
        // One that is not held could go between the two requests.
        Some(machine) if machine["metadata"]["annotations"][HOOK].is_string() => release_machine(&held),
        _ => Ok(()),
    });
    Kind::MACHINE.annotate(name, HOOK, Some(""))
}

pub fn release_machine(name: &str) -> Result<()> {
    Kind::MACHINE.annotate(name, HOOK, None)
}

impl Store {
    /// Pauses its Cluster.
    pub fn pause(self) -> Result<()> {
        at_exit(move || match Kind::CLUSTER.find(self.name)? {
            Some(cluster) if cluster["spec"]["paused"] == true => self.unpause(),
            _ => Ok(()),
        });
        Kind::CLUSTER.patch(self.name, json!({"spec": {"paused": true}}))
    }

    pub fn unpause(self) -> Result<()> {
        Kind::CLUSTER.patch(self.name, json!({"spec": {"paused": null}}))
    }
}
