//! The proxies on the Cluster's machines, and the roster that they follow.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
    time::Duration,
};

use futures::future::join_all;
use kube::ResourceExt;
use tokio::time::timeout;

use crate::{
    api::{
        Reason,
        names::{PROXY_LABEL, condition::ENDPOINT_READY, secret},
    },
    bootstrap::{self, AgentSource},
    capi::{CONTROL_PLANE_LABEL, Machine},
    controller::{
        runtime::error::{Error, halted},
        scope::{
            Scope,
            secrets::{self, Kind, Secrets},
            status::Summary,
        },
        services::{
            certificates::authorities::Authorities,
            links::{Agents, Links, Targets},
            machines::on_host,
        },
    },
    link::{Expect, Link, Pass, Target},
    plan,
    protocol::{BridgeConfig, BridgeReport, Caller, Downloads, ProxyConfig, ProxyReport, Roster},
    state::{State, trust::Ca},
};

/// No machine can have this name, so the token enrols no agent.
pub(super) const TOKEN_NAME: &str = "/proxy";
/// For proxies that are slow to say that they hold requests, while the others already do.
const HOLD_PATIENCE: Duration = Duration::from_millis(300);

struct Proxy {
    machine: String,
    /// Only these hold up planned work. A fleet of workers is never all there.
    on_control_plane: bool,
    report: Result<ProxyReport, String>,
}

pub struct Proxies<'a> {
    scope: &'a Scope<'a>,
    control_cas: String,
    links: Links,
    /// The script that new machines get.
    pub(super) installer: Option<String>,
    /// Those of the control plane first.
    all: Vec<Proxy>,
}

impl<'a> Proxies<'a> {
    pub async fn connect(
        scope: &'a Scope<'a>,
        links: &Agents,
        secrets: &mut Secrets<'_>,
        authorities: &Authorities,
        state: &State,
    ) -> Result<Self, Error> {
        let mut machines = BTreeMap::new();
        let labels: &[_] =
            if state.membership.published && !state.is_left() { &[CONTROL_PLANE_LABEL, PROXY_LABEL] } else { &[] };
        for label in labels {
            scope.context.watches.watch_cluster_machines(label);
            machines.extend(scope.cluster_machines(label).await?.into_iter().map(|found| (found.0.name_any(), found)));
        }
        let pass = Pass::new(authorities.signer(&state.trust, Ca::Control)?);
        let names_of =
            |machine: &Machine| machine.host_names().iter().map(|host| Caller::proxy_on(host)).collect::<HashSet<_>>();
        let mut bearers = HashMap::<_, usize>::new();
        machines.values().flat_map(names_of).for_each(|name| *bearers.entry(name).or_default() += 1);
        let mut targets = BTreeMap::new();
        for (name, machine) in &machines {
            let (addresses, _) = on_host(scope, machine).await?;
            let by_name = names_of(machine).into_iter().filter(|name| bearers.get(name) == Some(&1));
            let calls = scope.context.calls(state, addresses.iter().copied().map(Caller::Proxy).chain(by_name));
            let (expect, pass) = (Expect::Token(state.token(TOKEN_NAME)), pass.clone());
            let builds = scope.context.settings.builds.clone();
            targets.insert(name.clone(), Target { program: "proxy", addresses, calls, expect, pass, builds });
        }
        let links = links.keep(scope.context, &scope.key, Targets { by_machine: targets, healthy: None }).await;

        // A machine that is being deleted still gets rosters, but is not waited for.
        let staying = machines.iter().filter(|(_, machine)| !machine.is_deleting());
        let proxies = staying.map(|(name, machine)| {
            let report = links.get(name).map_or(Err("it has no address yet".into()), Link::report);
            Proxy {
                machine: name.clone(),
                on_control_plane: machine.0.labels().contains_key(CONTROL_PLANE_LABEL),
                report: report.and_then(|report| match report.problem {
                    Some(problem) => Err(problem),
                    None => report.proxy.ok_or("what answers is no proxy".into()),
                }),
            }
        });
        let mut all: Vec<_> = proxies.collect();
        // While a migration has the cluster's data elsewhere, a machine need not have a proxy.
        let is_unused = state.migration.as_ref().is_some_and(|m| m.way.is_leaving() == m.has_switched());
        all.retain(|proxy| !is_unused || proxy.report.is_ok());
        all.sort_by_key(|proxy| !proxy.on_control_plane);
        let held = if state.membership.published { secrets.get(&secret::proxy(&scope.name)).await? } else { None };
        let installer = held.and_then(|held| secrets::text(held, secret::PROXY_KEY)).map(str::to_owned);
        Ok(Self { scope, installer, control_cas: authorities.bundle(&state.trust, Ca::Control), links, all })
    }

    pub fn observe(&self, state: &State) -> plan::Endpoint {
        let essential = || self.all.iter().filter(|proxy| proxy.on_control_plane);
        let reports = || essential().flat_map(|proxy| &proxy.report);
        let listed = || state.roster.members.keys().cloned();
        let all_follow = reports().all(|report| report.roster == state.roster && !report.draining);
        plan::Endpoint {
            registered: if all_follow {
                listed().collect()
            } else {
                state.membership.machines.keys().cloned().collect()
            },
            healthy: listed().filter(|name| reports().all(|report| report.ready.contains(name))).collect(),
            uninformed: essential().find_map(Proxy::absence),
        }
    }

    pub fn aim(&self, state: &mut State, has_quorum: bool) {
        let members = state.membership.serving().map(|(name, record)| (name.clone(), record.addresses.clone()));
        let wanted = Roster {
            number: 0,
            members: members.collect(),
            control_cas: self.control_cas.clone(),
            call_out: self.scope.call_out(state),
            switched: state.migration.as_ref().is_some_and(|migration| migration.has_switched()),
        };
        let held = self.all.iter().flat_map(|proxy| &proxy.report).map(|report| &report.roster);
        plan::endpoint::choose_roster(&mut state.roster, wanted, &held.collect::<Vec<_>>(), has_quorum, self.scope.now);
    }

    pub fn offer(&self, state: &State) {
        let lingering = state.membership.lingering();
        self.links.values().for_each(|link| link.offer(&state.roster, &lingering));
    }

    pub async fn hold(&self, only: Option<Vec<IpAddr>>) {
        let connected = self.links.values().filter(|link| link.is_up());
        let _ = timeout(HOLD_PATIENCE, join_all(connected.map(|link| link.hold(only.clone())))).await;
    }

    /// Does `work` while no new request passes a proxy.
    pub async fn holding<T>(&self, work: impl Future<Output = T>) -> T {
        self.hold(None).await;
        let outcome = work.await;
        self.links.values().for_each(Link::release);
        outcome
    }

    pub fn bridge_on(&self, machine: &str) -> Result<BridgeReport, String> {
        let report = self.links.get(machine).ok_or("it has no address yet")?.report()?;
        report.proxy.and_then(|proxy| proxy.bridge).ok_or("what answers is no bridge".into())
    }

    pub fn describe(&self, state: &State, summary: &mut Summary) {
        let blind = self.all.iter().find(|proxy| proxy.report.as_ref().is_ok_and(|report| report.ready.is_empty()));
        if state.roster.members.is_empty() {
            summary.set(ENDPOINT_READY, false, Reason::NoHealthyTarget, "no member serves");
        } else if let Some(message) = self.all.iter().find_map(Proxy::absence) {
            summary.set(ENDPOINT_READY, false, Reason::ProxyUnreachable, message);
        } else if let Some(Proxy { machine, .. }) = blind {
            let message =
                format!("the proxy on machine {machine} finds no ready member; it needs their ports 2379 and 2381");
            summary.set(ENDPOINT_READY, false, Reason::NoHealthyTarget, message);
        } else {
            summary.set(ENDPOINT_READY, true, Reason::Ready, "");
        }
    }

    pub async fn publish(
        &self,
        secrets: &mut Secrets<'_>,
        state: &State,
        agent: &AgentSource,
        downloads: &Downloads,
    ) -> Result<(), Error> {
        let script = installer(self.scope, state, agent, downloads, None)?;
        secrets.put(&secret::proxy(&self.scope.name), &[(secret::PROXY_KEY, &script)], Kind::Derived).await
    }

    pub fn links(&self) -> Vec<(&str, &Link, bool)> {
        let linked =
            self.all.iter().filter_map(|p| Some((p.machine.as_str(), self.links.get(&p.machine)?, p.on_control_plane)));
        linked.collect()
    }

    pub fn laggard(&self, state: &State, agent: &AgentSource, downloads: Option<&Downloads>) -> Option<String> {
        if !state.trust.is_rotating(Ca::Control) {
            return None;
        }
        let wanted = downloads.and_then(|downloads| installer(self.scope, state, agent, downloads, None).ok());
        if state.membership.published && (wanted.is_none() || wanted != self.installer) {
            return Some(format!("Secret {}", secret::proxy(&self.scope.name)));
        }
        let trusts = |proxy: &&Proxy| proxy.report.as_ref().is_ok_and(|r| r.roster.control_cas == self.control_cas);
        self.all.iter().find(|proxy| !trusts(proxy)).map(|proxy| format!("the proxy on machine {}", proxy.machine))
    }
}

pub fn installer(
    scope: &Scope<'_>,
    state: &State,
    agent: &AgentSource,
    downloads: &Downloads,
    bridge: Option<Box<BridgeConfig>>,
) -> Result<String, Error> {
    let cluster = format!("{}/{}", scope.namespace, scope.name);
    let config = ProxyConfig { token: state.token(TOKEN_NAME), roster: state.roster.clone(), cluster, bridge };
    bootstrap::proxy_installer(&config, scope.etcd.spec.machine_template.agent_path.as_deref(), agent, downloads)
        .map_err(|error| halted(Reason::BootstrapDataInvalid, error.to_string()))
}

impl Proxy {
    fn absence(&self) -> Option<String> {
        let cause = self.report.as_ref().err()?;
        Some(format!("machine {} cannot be told of changes to the members: {cause}", self.machine))
    }
}
