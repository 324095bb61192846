//! Clusters in other namespaces of the management cluster than `default`.

use std::cell::Cell;

use anyhow::Result;
use serde_json::json;

use super::{Kind, Manifest, Store, at_exit, manifest, start_deleting_cluster, until};

pub const DEFAULT: &str = "default";

thread_local!(static CURRENT: Cell<&'static str> = const { Cell::new(DEFAULT) });

pub(super) fn current() -> &'static str {
    CURRENT.get()
}

/// Runs `steps` with every [`Kind`], and so every [`Store`], looked for in that namespace.
pub fn enter<T>(namespace: &'static str, steps: impl FnOnce() -> T) -> T {
    struct Leave(&'static str);
    impl Drop for Leave {
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }
    let _leave = Leave(CURRENT.replace(namespace));
    steps()
}

pub fn create(name: &str) -> Result<()> {
    manifest::apply(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})])
}

impl Manifest {
    pub fn apply_in(mut self, namespace: &'static str) -> Result<Store> {
        for object in &mut self.objects {
            object["metadata"]["namespace"] = namespace.into();
        }
        let store = self.apply()?;
        at_exit(move || enter(namespace, || delete_cluster(store.name)));
        Ok(store)
    }
}

pub fn delete_cluster(name: &str) -> Result<()> {
    let started = start_deleting_cluster(name);
    started.and(until(&format!("Cluster {name} is gone"), || Kind::CLUSTER.absent(name)))
}
