//! Built-in resources that move by a flag of the API servers.

use kube::{ResourceExt, api::ListParams};
use serde_json::Value;

use super::{shard::Shard, store::Store};
use crate::{
    api::{EtcdCluster, Reason, Role, Wiring},
    capi::{self, ApiServer, CLUSTER_LABEL, CONTROL_PLANE_LABEL, Cluster, ControlPlane, core_resource},
    controller::{
        runtime::error::{Error, halted},
        services::control_plane::patch,
    },
    plan::shards::{Override, may_override},
    state::shards::Placement,
};

const FLAG: &str = "etcd-servers-overrides";
const MAX_VALUE: usize = 1024;

pub fn entries<'a>(server: &ApiServer<'a>) -> Vec<&'a str> {
    server.get(FLAG).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect()
}

/// Whether two entries say the same, however their servers are ordered or spelled.
fn is_same(one: &str, other: &str) -> bool {
    let parts = |entry: &str| {
        entry.split(['#', ';']).map(ControlPlane::canonical_url).collect::<std::collections::BTreeSet<_>>()
    };
    parts(one) == parts(other)
}

/// One shard's entries in the flag.
pub struct Overrides<'a> {
    shard: &'a Shard<'a>,
    wanted: Vec<String>,
    wiring: Wiring,
    /// Each control-plane machine, and how many of the entries it has. `None` if that is not known.
    machines: Vec<(String, Option<usize>)>,
}

impl<'a> Overrides<'a> {
    pub fn value(shard: &Shard<'_>, store: &EtcdCluster) -> Vec<String> {
        let servers = shard.urls(store).join(";");
        shard.resources.iter().map(|resource| format!("{}#{servers}", resource.selector())).collect()
    }

    pub async fn observe(shard: &'a Shard<'a>, store: &EtcdCluster, main: Option<&Store<'_>>) -> Result<Self, Error> {
        let own_stores =
            main.map(|main| &main.etcd).into_iter().chain((store.spec.role == Role::Shard).then_some(store));
        let inherited = own_stores.map(|etcd| etcd.spec.control_plane_wiring).find(|wiring| *wiring == Wiring::Apply);
        let wiring = shard.object.spec.control_plane_wiring.or(inherited).unwrap_or_default();
        let mut overrides = Self { shard, wanted: Self::value(shard, store), wiring, machines: Vec::new() };
        if shard.control_plane.is_none() {
            return Ok(overrides);
        }

        let selector = format!("{CLUSTER_LABEL}={},{CONTROL_PLANE_LABEL}", shard.object.spec.cluster_name);
        let selection = ListParams::default().labels(&selector);
        let api = |resource| capi::api(&shard.context.client, &shard.id.namespace, &resource);
        let machines = api(core_resource("Machine")).list(&selection).await?;
        let configs = api(ControlPlane::config_resource()).list(&selection).await?;
        for machine in machines {
            let name = machine.data["spec"]["bootstrap"]["configRef"]["name"].as_str();
            let config = configs.iter().find(|config| config.metadata.name.as_deref() == name);
            let count = config.map(|config| overrides.count(&ApiServer::of(&config.data["spec"])));
            overrides.machines.push((machine.name_any(), count));
        }
        Ok(overrides)
    }

    fn is_ours(&self, entry: &str) -> bool {
        self.wanted.iter().any(|wanted| is_same(wanted, entry))
    }

    fn count(&self, server: &ApiServer<'_>) -> usize {
        let present = entries(server);
        self.wanted.iter().filter(|wanted| present.iter().any(|entry| is_same(wanted, entry))).count()
    }

    fn lacking(&self) -> Option<&String> {
        self.machines.iter().find(|(_, count)| *count != Some(self.wanted.len())).map(|(name, _)| name)
    }

    pub fn is_in_use(&self) -> bool {
        !self.machines.is_empty() && self.lacking().is_none()
    }

    fn control_plane(&self) -> Result<&'a ControlPlane, Error> {
        self.shard.control_plane.as_ref().ok_or_else(|| {
            let cluster = &self.shard.object.spec.cluster_name;
            halted(
                Reason::ControlPlaneNotFound,
                format!("Cluster {cluster} has no KubeadmControlPlane to take the override"),
            )
        })
    }

    /// Refuses a move that would hide objects, or undo an override of the user's.
    pub fn admit(&self, main: Option<&Store<'_>>, placement: Option<&Placement>) -> Result<(), Error> {
        let control_plane = self.control_plane()?;
        let (name, server) = (control_plane.0.name_any(), control_plane.api_server());
        for resource in &self.shard.resources {
            let is_for_it = |entry: &&str| entry.split('#').next() == Some(&resource.selector());
            if entries(&server).into_iter().filter(is_for_it).any(|entry| !self.is_ours(entry)) {
                let message =
                    format!("KubeadmControlPlane {name} overrides {resource} with other servers than this shard's");
                return Err(halted(Reason::Overlap, message));
            }
        }
        let Some(precious) = self.shard.precious() else { return Ok(()) };
        let is_wired = self.count(&server) == self.wanted.len();
        let is_held = main.is_some_and(|main| !main.may_have_served() && main.etcd.spec.restore_from.is_none())
            && !self.shard.cluster.as_ref().is_some_and(Cluster::is_initialized);
        let machines: Vec<_> = self.machines.iter().map(|(_, count)| *count == Some(self.wanted.len())).collect();
        if may_override(Override { is_wired, machines: &machines, is_held, placement }) {
            return Ok(());
        }
        Err(halted(
            Reason::ClusterIsLive,
            format!(
                "Cluster {} has been created already, and its {precious} would vanish; by an override, only events can move in a live cluster",
                self.shard.object.spec.cluster_name
            ),
        ))
    }

    /// Passes once every API server has the entries.
    pub async fn add(&self) -> Result<(), Error> {
        let control_plane = self.control_plane()?;
        let mut all = entries(&control_plane.api_server());
        let before = all.len();
        let missing = self.wanted.iter().filter(|wanted| !all.iter().any(|entry| is_same(wanted, entry)));
        all.extend(missing.map(String::as_str).collect::<Vec<_>>());
        // In one patch, so that the control plane rolls once.
        let probes = control_plane.probes_patch();
        if all.len() > before {
            if let Some(message) = self.write(control_plane, &all, probes, "lacks this shard's override").await? {
                return Err(halted(Reason::OverridesDiffer, message));
            }
        } else if !probes.is_empty() {
            // For this alone, only its owner may roll a control plane that runs.
            let wiring = if self.machines.is_empty() { self.wiring } else { Wiring::Verify };
            let complaint = "has probes that kill its API servers while this shard's store is down";
            let client = &self.shard.context.client;
            if let Some(message) = patch::wire(client, control_plane, wiring, complaint, probes.into()).await? {
                return Err(halted(Reason::ProbesNotPatched, message));
            }
        }
        self.lacking().map_or(Ok(()), |machine| {
            Err(halted(
                Reason::RollingControlPlane,
                format!("control-plane machine {machine} does not have the override yet"),
            ))
        })
    }

    /// Passes once no API server has any of the entries. Only events are ever taken out for the user.
    pub async fn remove(&self) -> Result<(), Error> {
        let Some(control_plane) = &self.shard.control_plane else { return Ok(()) };
        let (ours, others): (Vec<_>, Vec<_>) =
            entries(&control_plane.api_server()).into_iter().partition(|entry| self.is_ours(entry));
        let precious = self.shard.precious();
        if let Some(precious) = precious.filter(|_| !ours.is_empty() && !self.machines.is_empty()) {
            let message =
                format!("the API servers keep {precious} in this shard, so it stays until its Cluster is deleted");
            return Err(halted(Reason::StillInUse, message));
        }
        if !ours.is_empty()
            && let Some(message) = self.write(control_plane, &others, Vec::new(), "has this shard's override").await?
        {
            return Err(halted(Reason::StillInUse, message));
        }
        self.machines.iter().find(|(_, count)| *count != Some(0)).map_or(Ok(()), |(machine, _)| {
            Err(halted(Reason::StillInUse, format!("control-plane machine {machine} still has the override")))
        })
    }

    async fn write(
        &self,
        control_plane: &ControlPlane,
        entries: &[&str],
        more: Vec<Value>,
        complaint: &str,
    ) -> Result<Option<String>, Error> {
        let value = entries.join(",");
        if value.len() > MAX_VALUE {
            let message =
                format!("--{FLAG} would be over Cluster API's limit of {MAX_VALUE} characters; shard fewer resources");
            return Err(halted(Reason::OverridesTooLong, message));
        }
        let patch = [control_plane.argument_patch(FLAG, &value), more].concat();
        patch::wire(&self.shard.context.client, control_plane, self.wiring, complaint, patch.into()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_compared_by_meaning() {
        assert!(is_same("/events#https://a.x:2379;https://b.x:2379", "/events#https://B.x.:2379;https://a.x:2379"));
        assert!(!is_same("/events#https://a.x:2379;https://b.x:2379", "/events#https://a.x:2379"));
        assert!(!is_same("/events#https://a.x:2379", "/pods#https://a.x:2379"));
    }
}
