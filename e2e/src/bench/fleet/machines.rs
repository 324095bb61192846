//! The fleet's infrastructure: each Machine gets an address, and behind it an agent that is made
//! from its bootstrap Secret. One listener serves all addresses.

use std::{
    collections::{HashMap, HashSet},
    fs,
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering},
    },
};

use anyhow::{Context, Result};
use capi_etcd::{
    api::names::NAME_LABEL,
    domain::ports,
    protocol::{AgentConfig, BuildReport},
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::Value;
use tokio::{net::TcpSocket, sync::watch, task::JoinSet};

use super::{
    agent::{Agent, Streams},
    etcd::{Etcd, Fault},
    objects::{self, SILENT},
    proxy::Proxy,
};
use crate::harness::{Json, lab, locked, objects::from_base64, say};

/// e2e/lib/fleet.sh routes the first /16 to this process, and the second nowhere.
const ANSWERING: Ipv4Addr = Ipv4Addr::new(10, 78, 0, 0);
const DROPPED: Ipv4Addr = Ipv4Addr::new(10, 79, 0, 0);
/// A manager that starts dials the whole fleet at once.
const BACKLOG: u32 = 4096;

type Machine = PartialObjectMeta<DynamicObject>;

pub struct Machines {
    pub streams: watch::Sender<Streams>,
    build: BuildReport,
    agents: Mutex<HashMap<IpAddr, Arc<Agent>>>,
    proxies: Mutex<HashMap<IpAddr, Arc<Proxy>>>,
    addresses_given: AtomicU16,
    stores: Mutex<HashMap<String, watch::Sender<Etcd>>>,
}

impl Machines {
    /// Their agents say that they run the build that the manager wants, so none is updated.
    pub fn new() -> Result<Self> {
        let listed = fs::read_to_string(lab::folder()?.join("agent-checksums"))?;
        let (sha256, arch) = (listed.trim().split_once("  capi-etcd-agent-linux-"))
            .with_context(|| format!("the lab lists no agent's checksum in {listed:?}"))?;
        let build = BuildReport { sha256: sha256.into(), arch: arch.into(), ..BuildReport::default() };
        Ok(Self {
            streams: watch::Sender::default(),
            build,
            agents: Mutex::default(),
            proxies: Mutex::default(),
            addresses_given: AtomicU16::new(0),
            stores: Mutex::default(),
        })
    }

    /// With an agent or a proxy that answers.
    pub fn count(&self) -> usize {
        locked(&self.agents).len() + locked(&self.proxies).len()
    }

    fn new_address(&self, network: Ipv4Addr) -> IpAddr {
        let number = self.addresses_given.fetch_add(1, Ordering::Relaxed) + 1;
        Ipv4Addr::from_bits(network.to_bits() + u32::from(number)).into()
    }

    /// Starts a control-plane machine with a proxy, and returns its address.
    pub fn install_proxy(&self, installer: &str) -> Result<IpAddr> {
        let (address, proxy) = (self.new_address(ANSWERING), Proxy::install(installer, self.build.clone())?);
        locked(&self.proxies).insert(address, Arc::new(proxy));
        Ok(address)
    }

    /// Fails a follower, and returns the name of its machine.
    pub fn fail(&self, store: &str, fault: Fault) -> Result<String> {
        let etcd = self.etcd(store);
        let machine = etcd.borrow().documents.keys().next_back().cloned().context("the store has no member")?;
        etcd.send_modify(|etcd| etcd.faults = [(machine.clone(), fault)].into());
        Ok(machine)
    }

    pub fn mend(&self, store: &str) {
        self.etcd(store).send_modify(|etcd| etcd.faults.clear());
    }

    fn etcd(&self, store: &str) -> watch::Sender<Etcd> {
        let unborn = || watch::Sender::new(Etcd::new(self.build.clone()));
        locked(&self.stores).entry(store.to_owned()).or_insert_with(unborn).clone()
    }

    /// Returns only if it fails.
    pub async fn run(self: Arc<Self>, client: Client) -> Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::UNSPECIFIED, ports::AGENT).into()).context("taking the agents' port")?;
        let listener = socket.listen(BACKLOG)?;
        let api = Api::<Machine>::all_with(client.clone(), &objects::machine());
        let ours = watcher::Config::default().labels(NAME_LABEL);
        let mut machines = watcher(api, ours).default_backoff().applied_objects().boxed();
        let (mut known, mut boots) = (HashSet::new(), JoinSet::new());
        loop {
            tokio::select! {
                Some(machine) = machines.next() => match machine {
                    Ok(machine) if known.insert(machine.uid()) => {
                        boots.spawn(self.clone().boot(client.clone(), machine));
                    }
                    Ok(_) => {}
                    Err(error) => say(format!("the watch of Machines starts again: {error}")),
                },
                Some(booted) = boots.join_next() => booted??,
                accepted = listener.accept() => {
                    let (socket, _) = accepted?;
                    let address = socket.local_addr()?.ip();
                    if let Some(agent) = locked(&self.agents).get(&address) {
                        tokio::spawn(agent.clone().serve(socket, self.streams.clone()));
                    } else if let Some(proxy) = locked(&self.proxies).get(&address) {
                        tokio::spawn(proxy.clone().serve(socket, self.streams.clone()));
                    }
                }
            }
        }
    }

    async fn boot(self: Arc<Self>, client: Client, machine: Machine) -> Result<()> {
        let (name, namespace) = (machine.name_any(), machine.namespace().unwrap_or_default());
        let store = machine.labels().get(NAME_LABEL).context("a Machine has lost its label")?;
        let network = if store.starts_with(SILENT) { DROPPED } else { ANSWERING };
        let address = self.new_address(network);
        if network == ANSWERING {
            let secret = objects::call(Api::<Secret>::namespaced(client.clone(), &namespace).get(&name)).await?;
            let config = agent_config(&secret).with_context(|| format!("reading the bootstrap data of {name}"))?;
            let agent = Agent::new(config, self.etcd(store))?;
            locked(&self.agents).insert(address, Arc::new(agent));
        }
        objects::set_address(&client, &namespace, &name, address).await
    }
}

fn agent_config(bootstrap: &Secret) -> Result<AgentConfig> {
    let text = bootstrap.data.as_ref().and_then(|data| data.get("value")).context("it has no value")?;
    let cloud_config: Value = serde_saphyr::from_str(str::from_utf8(&text.0)?)?;
    let file = cloud_config["write_files"].items().iter().find(|file| file["path"] == AgentConfig::PATH);
    Ok(serde_json::from_str(&from_base64(&file.context("it has no settings for the agent")?["content"])?)?)
}
