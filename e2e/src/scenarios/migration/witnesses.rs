//! The writers and the watcher under which a cluster is migrated, and what they must find.

use std::collections::BTreeSet;

use capi_etcd::api::names::condition::MIGRATED;
use jiff::SignedDuration;

use crate::harness::{
    ConfigMaps, Watcher, checker,
    clients::{Clients, Request},
    prelude::*,
};

/// After the switch, since a bridge that is idle looks only twice a second.
const MARGIN: SignedDuration = SignedDuration::from_secs(2);

#[must_use = "nothing is checked until `finish`"]
pub struct Witnesses {
    cluster: Store,
    clients: Clients,
    watcher: Watcher,
    statuses: History,
    uids: BTreeSet<String>,
    cas: Vec<String>,
}

/// What clients saw around the switch.
pub struct Switch {
    pub errors: Vec<String>,
    pub longest_seconds: f64,
}

fn uids(cluster: Store) -> Result<BTreeSet<String>> {
    let kinds = "namespaces,serviceaccounts,services,configmaps,clusterroles";
    let columns = "-o=custom-columns=:.metadata.name,:.metadata.uid,:.metadata.creationTimestamp";
    let listed =
        until("the objects are listed", || cluster.workload_kubectl(&["get", kinds, "-A", "--no-headers", columns]))?;
    Ok(listed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
}

fn cas(cluster: Store) -> Result<Vec<String>> {
    ["ca", "sa", "proxy"]
        .iter()
        .map(|kind| objects::read_secret(&format!("{}-{kind}", cluster.name), "tls.key"))
        .collect()
}

impl Witnesses {
    pub fn start(cluster: Store) -> Result<Self> {
        // Those of earlier witnesses would be a history that nobody has recorded.
        cluster.workload_kubectl(&[
            "delete",
            "--raw",
            "/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name!%3Dkube-root-ca.crt",
        ])?;
        let (uids, watcher, statuses) = (uids(cluster)?, Watcher::start(cluster)?, cluster.history()?);
        let clients = Clients::start(cluster, ConfigMaps::of, 1, false);
        clients.get_through()?;
        Ok(Self { cluster, clients, watcher, statuses, uids, cas: cas(cluster)? })
    }

    /// Also checks that the watch went through it unbroken, and missed nothing.
    pub fn switch(&self) -> Result<Switch> {
        let first = |reason: &str| self.statuses.first(|version| version.condition(MIGRATED)["reason"] == reason);
        // The first rollout has ended by then, whose last machine takes its clients' connections with it.
        let from = self.statuses.first(|version| version.condition(MIGRATED)["message"].text().contains("pausing"))?;
        let to = first("ReplacingControlPlane")? + MARGIN;
        ensure!(from < first("Switching")?, "the switch was not watched from its start");
        let (requests, seen) = (self.clients.history_between(from, to), self.watcher.sightings());
        let broken: Vec<_> = seen.breaks.iter().filter(|(time, _)| (from..to).contains(time)).collect();
        ensure!(broken.is_empty(), "the switch has broken the watch: {broken:?}");
        let writes: Vec<_> =
            requests.iter().filter(|r| r.answered.is_some() && (r.kind == Request::Write || r.swapped)).collect();
        ensure!(writes.len() > 10, "only {} writes were made around the switch", writes.len());
        let missed: Vec<_> =
            writes.iter().map(|write| &write.value).filter(|value| !seen.values.contains(*value)).collect();
        ensure!(missed.is_empty(), "the watch has missed {missed:?}");
        let longest = requests.iter().filter_map(|request| Some(request.answered? - request.called)).max();
        let switch = Switch {
            errors: self.clients.errors_between(from, to),
            longest_seconds: longest.unwrap_or_default() as f64 / 1e9,
        };
        say(format!(
            "figure: {} requests around the switch, the longest {:.2} s",
            requests.len(),
            switch.longest_seconds
        ));
        Ok(switch)
    }

    /// For a migration with no faults.
    pub fn finish_unnoticed(self) -> Result<()> {
        let errors = self.switch()?.errors;
        ensure!(errors.is_empty(), "the switch has failed requests: {errors:#?}");
        self.finish()
    }

    pub fn finish(mut self) -> Result<()> {
        self.clients.get_through()?;
        self.clients.stop()?;
        self.clients.read_every_key()?;
        say(format!("figure: {} requests; raw errors: {:#?}", self.clients.history().len(), self.clients.errors()));
        checker::is_linearizable(&self.clients.history(), 1)?;
        let revisions = self.watcher.sightings().revisions;
        let back = revisions.windows(2).find(|pair| pair[1] < pair[0]);
        ensure!(
            back.is_none() && revisions.len() > 100,
            "of {} revisions, these ran backwards: {back:?}",
            revisions.len()
        );
        let now = uids(self.cluster)?;
        ensure!(self.uids.is_subset(&now), "these objects have changed: {:?}", self.uids.difference(&now));
        ensure!(cas(self.cluster)? == self.cas, "the Cluster's CAs were made anew");
        Ok(())
    }
}
