//! Keys that are read, written and swapped: in etcd, or as ConfigMaps.

use std::time::Duration;

use anyhow::Result;
use etcd_client::{Txn, TxnOp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::{Etcd, Store, blocking::call_within};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub trait Registers {
    fn get(&mut self, key: &str) -> Result<Option<String>>;
    fn put(&mut self, key: &str, value: &str) -> Result<()>;
    /// Writes only if the key holds `expected`, or for `None` is absent. Returns whether it did.
    fn swap(&mut self, key: &str, expected: Option<&str>, value: &str) -> Result<bool>;
}

impl Registers for Etcd {
    fn get(&mut self, key: &str) -> Result<Option<String>> {
        Etcd::get(self, key)
    }

    fn put(&mut self, key: &str, value: &str) -> Result<()> {
        Etcd::put(self, key, value)
    }

    fn swap(&mut self, key: &str, expected: Option<&str>, value: &str) -> Result<bool> {
        Etcd::swap(self, key, expected, value)
    }
}

pub struct ConfigMaps(Api<ConfigMap>);

fn name(key: &str) -> String {
    key.replace('/', ".")
}

fn object(key: &str, value: &str) -> Result<ConfigMap> {
    Ok(serde_json::from_value(json!({"metadata": {"name": name(key)}, "data": {"value": value}}))?)
}

impl ConfigMaps {
    pub fn of(store: Store) -> Result<Self> {
        Ok(Self(Api::namespaced(store.workload_client()?, "default")))
    }
}

impl Registers for ConfigMaps {
    fn get(&mut self, key: &str) -> Result<Option<String>> {
        Ok(call_within(REQUEST_TIMEOUT, self.0.get_opt(&name(key)))?.and_then(|found| found.data?.remove("value")))
    }

    fn put(&mut self, key: &str, value: &str) -> Result<()> {
        let (params, patch) = (PatchParams::apply("scenario").force(), Patch::Apply(object(key, value)?));
        call_within(REQUEST_TIMEOUT, self.0.patch(&name(key), &params, &patch)).map(drop)
    }

    fn swap(&mut self, key: &str, expected: Option<&str>, value: &str) -> Result<bool> {
        let test = json!({"op": "test", "path": "/data/value", "value": expected});
        let patch = serde_json::from_value(json!([test, {"op": "replace", "path": "/data/value", "value": value}]))?;
        let object = object(key, value)?;
        call_within(REQUEST_TIMEOUT, async {
            let (answer, refusals) = match expected {
                Some(_) => (
                    self.0.patch(&name(key), &PatchParams::default(), &Patch::<()>::Json(patch)).await,
                    &[404, 422][..],
                ),
                None => (self.0.create(&Default::default(), &object).await, &[409][..]),
            };
            match answer {
                Err(kube::Error::Api(status)) if refusals.contains(&status.code) => Ok(false),
                other => other.map(|_| true),
            }
        })
    }
}

/// In etcd, under the key of a custom resource that a shard can take.
pub struct Reports(Etcd);

impl Reports {
    pub const RESOURCE: &[&str] = &["reports.example.com"];
    pub const PREFIX: &str = "/registry/example.com/reports/";

    pub fn of(store: Store) -> Result<Self> {
        Etcd::of(store).map(Self)
    }

    /// Writes so many hundreds of objects of 2 KiB.
    pub fn fill(store: Store, count: usize) -> Result<()> {
        let mut etcd = Etcd::of(store)?;
        let key = |number| format!("{}team-{}/report-{number}", Self::PREFIX, number % 200);
        for first in (0..count).step_by(100) {
            let puts =
                (first..first + 100).map(|number| TxnOp::put(key(number), format!("{number:016}").repeat(128), None));
            call_within(REQUEST_TIMEOUT, etcd.client.txn(Txn::new().and_then(puts.collect::<Vec<_>>())))?;
        }
        Ok(())
    }
}

impl Registers for Reports {
    fn get(&mut self, key: &str) -> Result<Option<String>> {
        self.0.get(&[Self::PREFIX, key].concat())
    }

    fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.0.put(&[Self::PREFIX, key].concat(), value)
    }

    fn swap(&mut self, key: &str, expected: Option<&str>, value: &str) -> Result<bool> {
        self.0.swap(&[Self::PREFIX, key].concat(), expected, value)
    }
}
