//! A store's members, as the provider reports them and as etcd itself does.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use capi_etcd::{api::MemberStatus, domain::peer_url};
use serde_json::Value;

use super::{Etcd, Json, Kind, Store, lab};

impl Store {
    pub fn members(self) -> Result<Vec<MemberStatus>> {
        Ok(serde_json::from_value(self.status()?["members"].items().into())?)
    }

    /// Member IDs by machine.
    pub fn member_ids(self) -> Result<BTreeMap<String, String>> {
        Ok(self.members()?.into_iter().map(|member| (member.machine, member.id)).collect())
    }

    pub fn keeps_members(self, ids: &BTreeMap<String, String>) -> Result<()> {
        let now = self.member_ids()?;
        ensure!(now == *ids, "the members are {now:?}, not {ids:?}");
        Ok(())
    }

    pub fn leader(self) -> Result<String> {
        let leader = self.members()?.into_iter().find(|member| member.leader);
        Ok(leader.context("no member leads")?.machine)
    }

    pub fn follower(self) -> Result<String> {
        let follower = self.members()?.into_iter().find(|member| !member.leader);
        Ok(follower.context("no member follows")?.machine)
    }

    /// What a machine's own etcd says of itself.
    pub fn etcd_status(machine: &str) -> Result<Value> {
        let printed = lab::on(machine, "etcdctl endpoint status -w json")?;
        Ok(serde_json::from_str::<Value>(&printed)?[0]["Status"].clone())
    }

    /// Checks that each machine's etcd serves a linearizable read. It takes no manager and no DNS.
    pub fn every_member_serves(self) -> Result<()> {
        let machines = self.machines()?;
        machines.iter().try_for_each(|machine| lab::on(machine, "etcdctl endpoint health").map(drop))
    }

    /// Asks etcd itself.
    pub fn has_member(self, machine: &str) -> Result<bool> {
        Ok(Etcd::of(self)?.members()?.iter().any(|(url, _)| *url == peer_url(machine)))
    }

    /// Waits until the store is as wanted, without any of these Machines.
    pub fn replaces(self, old: &[String]) -> Result<()> {
        self.converges_with(&format!("{old:?} are replaced"), || {
            old.iter().try_for_each(|machine| Kind::MACHINE.absent(machine))?;
            self.members_match_machines()
        })
    }

    /// After a restore, each of these is kept or gone. Deletes them, and waits as [`Self::replaces`] does.
    pub fn gives_up(self, old: &[String]) -> Result<()> {
        for machine in old {
            let is_kept = super::until(&format!("{machine} is kept or gone"), || {
                let is_kept = self.status()?["keptMachines"].items().iter().any(|kept| kept == machine);
                ensure!(
                    is_kept || Kind::MACHINE.find(machine)?.is_none_or(|found| found.is_deleting()),
                    "it is neither"
                );
                Ok(is_kept)
            })?;
            if is_kept {
                Kind::MACHINE.delete(machine)?;
            }
        }
        self.replaces(old)
    }

    /// Asks etcd itself: every member is a voter with a Machine, and the other way round, but for those that are kept.
    pub fn members_match_machines(self) -> Result<()> {
        let (all, status) = (self.machines()?, self.status()?);
        let machines: Vec<_> =
            all.iter().filter(|name| !status["keptMachines"].items().iter().any(|kept| kept == *name)).collect();
        let wanted: Vec<_> = machines.iter().map(|name| (peer_url(name), false)).collect();
        let members = Etcd::of(self)?.members()?;
        ensure!(members == wanted, "members and whether they learn: {members:?}, on {machines:?}");
        ensure!(self.object()?["spec"]["replicas"] == machines.len(), "Machines: {machines:?}");
        let mut infrastructure = Kind::LAB_MACHINE.names(&self.selector())?;
        infrastructure.extend(Kind::LEGACY_LAB_MACHINE.names(&self.selector())?);
        ensure!(infrastructure == all, "InfraMachines {infrastructure:?} for {all:?}");
        Ok(())
    }
}
