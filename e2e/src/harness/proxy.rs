//! The proxy on one machine, as its operator sees it.

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::{Context, Result, ensure};
use capi_etcd::api::names::{PROXY_LABEL, secret};

use super::{Kind, Store, lab, objects::read_secret};

const AGENT: &str = "/opt/capi-etcd/bin/capi-etcd-agent";

pub struct Proxy<'a> {
    pub machine: &'a str,
}

impl Proxy<'_> {
    pub const URL: &'static str = "https://127.0.0.1:2379";
    pub const UNIT: &'static str = "capi-etcd-proxy.service";

    pub fn command(&self, words: &[&str]) -> Result<String> {
        lab::command(&[&["exec", self.machine, AGENT, "proxy"], words].concat())
    }

    /// Checks that it lists exactly the addresses of these machines.
    pub fn leads_to(&self, machines: &[String]) -> Result<()> {
        let mut wanted = BTreeSet::new();
        for machine in machines {
            wanted.extend(Store::addresses(machine)?);
        }
        let printed = self.command(&["members"])?;
        let words = printed.split([' ', '\t', '\n', ',']);
        let listed: BTreeSet<IpAddr> = words.filter_map(|word| word.parse().ok()).collect();
        ensure!(listed == wanted, "the proxy on {} does not list just {wanted:?}: {printed}", self.machine);
        Ok(())
    }

    /// Writes through it as an application on its machine would, with the connection Secret.
    pub fn writes(&self, store: Store) -> Result<()> {
        let connection = secret::connection(store.name);
        let mut flags = format!("--endpoints={}", read_secret(&connection, "endpoints")?);
        for (flag, key) in [("cacert", "ca.crt"), ("cert", "tls.crt"), ("key", "tls.key")] {
            let (path, pem) = (format!("/root/{key}"), read_secret(&connection, key)?);
            lab::host_with_input(&["e2e/lab", "exec", self.machine, "dd", "status=none", &format!("of={path}")], &pem)?;
            flags += &format!(" --{flag}={path}");
        }
        lab::on(self.machine, &format!("/opt/lab/etcd/etcdctl {flags} put through {}", self.machine)).map(drop)
    }

    /// How many connections its machine has open to a member's client port.
    pub fn connections_to(&self, member: &str) -> Result<usize> {
        lab::connections(self.machine, &format!("dst {} and dport = :2379", Store::address(member)?))
    }

    /// The member that it has the most connections to.
    pub fn busiest_of(&self, members: &[String]) -> Result<String> {
        let counted = members.iter().map(|member| Ok((self.connections_to(member)?, member)));
        let busiest = counted.collect::<Result<Vec<_>>>()?.into_iter().max().filter(|(count, _)| *count > 0);
        Ok(busiest.context("it has no connection to a member")?.1.clone())
    }
}

impl Store {
    /// The workers that are labelled as running the proxy.
    pub fn proxied_workers(self) -> Result<Vec<String>> {
        Kind::MACHINE.names(&format!("cluster.x-k8s.io/cluster-name={},{PROXY_LABEL}", self.name))
    }

    pub fn proxies_lead_to(self, members: &[String]) -> Result<()> {
        let machines = [self.control_plane_machines()?, self.proxied_workers()?].concat();
        ensure!(!machines.is_empty(), "no machine runs the proxy");
        machines.iter().try_for_each(|machine| Proxy { machine }.leads_to(members))
    }
}
