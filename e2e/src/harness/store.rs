//! An EtcdCluster, and the Cluster of the same name.

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::{Context, Result, ensure};
use capi_etcd::api::names::{NAME_LABEL, condition};
use kube::runtime::watcher::Config;
use serde_json::{Value, json};

use super::{History, Json, Kind, aws, say, until, within};

/// Enough for several machines to be replaced in turn on a busy host.
pub(super) const LONG_SECONDS: u64 = 300;

#[derive(Clone, Copy)]
pub struct Store {
    pub name: &'static str,
}

impl Store {
    pub fn object(self) -> Result<Value> {
        Kind::ETCD_CLUSTER.get(self.name)
    }

    pub fn status(self) -> Result<Value> {
        Ok(self.object()?["status"].clone())
    }

    pub fn change(self, spec: Value) -> Result<()> {
        say(format!("set {spec}"));
        Kind::ETCD_CLUSTER.patch(self.name, json!({"spec": spec}))
    }

    pub fn annotate(self, key: &str, value: &str) -> Result<()> {
        say(format!("annotate {key}={value}"));
        Kind::ETCD_CLUSTER.annotate(self.name, key, Some(value))
    }

    pub fn history(self) -> Result<History> {
        let name = format!("metadata.name={}", self.name);
        History::record(Kind::ETCD_CLUSTER, Config::default().fields(&name))
    }

    pub fn machine_history(self) -> Result<History> {
        History::record(Kind::MACHINE, Config::default().labels(&self.selector()))
    }

    /// Checks that a condition about the current spec says all of `words`, and returns its message.
    /// They are looked for in `Type=Status Reason: message`.
    pub fn says(self, kind: &str, words: &[&str]) -> Result<String> {
        let object = self.object()?;
        let found = object.condition(kind);
        let line = describe(found);
        ensure!(found["observedGeneration"] == object["metadata"]["generation"], "stale: {line}");
        ensure!(words.iter().all(|word| line.contains(word)), "{line}");
        Ok(found["message"].text().to_owned())
    }

    pub fn comes_to_say(self, kind: &str, words: &[&str]) -> Result<String> {
        until(&format!("{kind} of {} says {words:?}", self.name), || self.says(kind, words))
    }

    pub fn is_converged(self) -> Result<()> {
        self.says(condition::PROGRESSING, &["=False Converged"])?;
        self.says(condition::AVAILABLE, &["=True"]).map(drop)
    }

    pub fn converges(self) -> Result<()> {
        within(LONG_SECONDS, &format!("{} has converged", self.name), || self.is_converged())
    }

    /// For changes outside the spec, after which the last report of convergence lingers a while.
    pub fn converges_with(self, what: &str, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        within(LONG_SECONDS, what, || check().and_then(|()| self.is_converged()))
    }

    pub fn selector(self) -> String {
        format!("{NAME_LABEL}={}", self.name)
    }

    pub fn machines(self) -> Result<Vec<String>> {
        Kind::MACHINE.names(&self.selector())
    }

    /// Checks that the Machines are exactly these, and that none is being deleted.
    pub fn keeps(self, machines: &[String]) -> Result<()> {
        let now = Kind::MACHINE.list(&self.selector())?;
        let now: Vec<_> = now.iter().map(|machine| (machine.name(), machine.is_deleting())).collect();
        let wanted: Vec<_> = machines.iter().map(|name| (name.as_str(), false)).collect();
        ensure!(now == wanted, "Machines and whether they are deleted: {now:?}, not {machines:?}");
        Ok(())
    }

    /// Waits for a Machine that has an address.
    pub fn first_machine(self) -> Result<(String, IpAddr)> {
        until("a Machine has an address", || {
            let name = self.machines()?.into_iter().next().context("there is no Machine")?;
            Ok((name.clone(), Self::address(&name)?))
        })
    }

    pub fn address(machine: &str) -> Result<IpAddr> {
        let status = &Kind::MACHINE.get(machine)?["status"];
        status["addresses"][0]["address"].text().parse().context("it has no address")
    }

    /// Of both families.
    pub fn addresses(machine: &str) -> Result<BTreeSet<IpAddr>> {
        let status = &Kind::MACHINE.get(machine)?["status"];
        status["addresses"].items().iter().map(|entry| Ok(entry["address"].text().parse()?)).collect()
    }

    /// How many Machines each failure domain holds, from few to many.
    pub fn spread(self) -> Result<[usize; 3]> {
        let machines = Kind::MACHINE.list(&self.selector())?;
        let count = |zone: &str| machines.iter().filter(|m| m["spec"]["failureDomain"] == zone).count();
        let mut counts = ["zone-a", "zone-b", "zone-c"].map(count);
        counts.sort_unstable();
        Ok(counts)
    }

    /// Waits for an Event with that reason.
    pub fn announces(self, reason: &str) -> Result<()> {
        until(&format!("there is an Event {reason}"), || {
            let reasons = self.event_reasons()?;
            ensure!(reasons.contains(reason), "{reasons:?}");
            Ok(())
        })
    }

    pub fn events(self) -> Result<Vec<Value>> {
        Kind::EVENT.having("involvedObject.uid", self.object()?["metadata"]["uid"].text())
    }

    pub fn event_reasons(self) -> Result<BTreeSet<String>> {
        Ok(self.events()?.iter().map(|event| event["reason"].text().to_owned()).collect())
    }

    /// Waits until nothing that was made for the store is left.
    pub fn vanishes(self) -> Result<()> {
        until(&format!("nothing of {} is left", self.name), || {
            Kind::ETCD_CLUSTER.absent(self.name)?;
            let mut left = aws::Site::of(self)?.resources()?;
            for kind in [Kind::MACHINE, Kind::LAB_MACHINE, Kind::LEGACY_LAB_MACHINE, Kind::SECRET] {
                left.extend(kind.names(&self.selector())?);
            }
            ensure!(left.is_empty(), "{left:?}");
            Ok(())
        })
    }
}

pub(super) fn describe(condition: &Value) -> String {
    let [kind, status, reason, message] = ["type", "status", "reason", "message"].map(|field| condition[field].text());
    format!("{kind}={status} {reason}: {message}")
}
