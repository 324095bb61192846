//! What a store must look like after a restore or a recovery, and when none was due.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use capi_etcd::api::names::secret;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Etcd, Json, Kind, Store,
    blocking::{call, call_within},
    lab,
    objects::read_secret_data,
    store::LONG_SECONDS,
    within,
};

/// Short, so that an attempt that went to a dead machine does not hide when writes work again.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// A store as it is at one moment, to compare with later.
pub struct Baseline {
    store: Store,
    pub machines: Vec<String>,
    /// The revision that a client has seen.
    pub revision: i64,
    cluster_id: Value,
    connection: BTreeMap<String, String>,
    starts: Vec<Timestamp>,
}

impl Store {
    /// For a store that has converged.
    pub fn baseline(self) -> Result<Baseline> {
        let machines = self.machines()?;
        Ok(Baseline {
            store: self,
            revision: self.revision()?,
            cluster_id: self.status()?["clusterID"].clone(),
            connection: read_secret_data(&secret::connection(self.name))?,
            starts: etcd_starts(&machines)?,
            machines,
        })
    }

    /// Asks through the published endpoint.
    pub fn revision(self) -> Result<i64> {
        let mut etcd = Etcd::of(self)?;
        let answer = call(etcd.client.get("any", None))?;
        Ok(answer.header().context("the answer has no header")?.revision())
    }

    /// Checks a key's value through the published endpoint.
    pub fn holds(self, key: &str, value: Option<&str>) -> Result<()> {
        let found = Etcd::of(self)?.get(key)?;
        ensure!(found.as_deref() == value, "{key} is {found:?}, not {value:?}");
        Ok(())
    }

    /// Waits until the recovery window reaches the present, and returns its ends.
    pub fn can_restore_now(self) -> Result<(Timestamp, Timestamp)> {
        let now = Timestamp::now();
        within(LONG_SECONDS, "the recovery window reaches the present", || {
            let window = &self.status()?["recoveryWindow"];
            let ends = (window["earliest"].text().parse()?, window["latest"].text().parse()?);
            ensure!(ends.1 >= now, "it is {window}");
            Ok(ends)
        })
    }

    pub fn comes_to_take_writes(self) -> Result<()> {
        within(LONG_SECONDS, "the endpoint takes writes", || self.takes_a_write())
    }

    pub fn takes_a_write(self) -> Result<()> {
        let mut etcd = Etcd::of(self)?;
        call_within(WRITE_TIMEOUT, etcd.client.put("probe", "written", None)).map(drop)
    }
}

fn etcd_starts(machines: &[String]) -> Result<Vec<Timestamp>> {
    machines.iter().map(|machine| lab::started(machine, "etcd.service")).collect()
}

impl Baseline {
    /// Checks that no Machine or InfraMachine is made or deleted, and that the store is the same.
    pub fn is_left_alone(&self) -> Result<()> {
        self.store.keeps(&self.machines)?;
        for machine in &self.machines {
            ensure!(!Kind::LAB_MACHINE.get(machine)?.is_deleting(), "{machine} is being deleted");
        }
        let now = &self.store.status()?["clusterID"];
        ensure!(*now == self.cluster_id, "the cluster ID was {}, and is {now}", self.cluster_id);
        Ok(())
    }

    /// Checks too that every member serves, and that none has restarted.
    pub fn is_undisturbed(&self) -> Result<()> {
        self.is_left_alone()?;
        let now = etcd_starts(&self.machines)?;
        ensure!(now == self.starts, "etcd has restarted: {now:?}, after {:?}", self.starts);
        self.store.every_member_serves()
    }

    /// Waits for a whole new store behind the same endpoint, and returns `status.lastRecovery`.
    pub fn gives_way(&self) -> Result<Value> {
        let store = self.store;
        store.converges_with("a store with a new cluster ID is at full strength", || {
            let now = &store.status()?["clusterID"];
            ensure!(now.is_string() && *now != self.cluster_id, "the cluster ID is {now}");
            store.members_match_machines()
        })?;
        let connection = read_secret_data(&secret::connection(store.name))?;
        ensure!(connection == self.connection, "the connection Secret has changed");
        let revision = store.revision()?;
        ensure!(revision > self.revision, "the revision went from {} to {revision}", self.revision);
        let recovery = store.status()?["lastRecovery"].clone();
        ensure!(recovery.is_object(), "the status tells of no recovery");
        Ok(recovery)
    }
}
