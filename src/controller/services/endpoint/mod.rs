//! What stands between clients and the members: DNS names with or without a balancer, or a proxy
//! on each client's machine.

mod aws;
mod departures;
mod dns;
mod known_proxies;
mod proxies;
mod site;
mod worker;

pub use dns::remove;
pub use known_proxies::KnownProxies;
pub use proxies::installer as proxy_installer;
pub use site::needed_secrets;

use self::{dns::DnsEndpoint, proxies::Proxies};
use super::{certificates::authorities::Authorities, links::Agents};
use crate::{
    api::Obstacle,
    bootstrap::AgentSource,
    capi::Cluster,
    controller::{
        runtime::error::Error,
        scope::{Scope, secrets::Secrets, state_secret::Persisted, status::Summary},
    },
    link::Link,
    plan,
    protocol::{BridgeReport, Downloads},
    state::State,
};

/// What is kept in memory for the endpoints of all stores.
pub struct Endpoints {
    pub worker: worker::Worker,
    pub proxies: Agents,
    pub departures: departures::Departures,
}

impl Endpoints {
    pub async fn new(client: kube::Client) -> Self {
        Self { worker: worker::Worker::new(client).await, proxies: Agents::default(), departures: Default::default() }
    }
}

pub enum StoreEndpoint<'a> {
    /// With the bridges of a migration, which are proxies too.
    Dns(Box<DnsEndpoint<'a>>, Option<Proxies<'a>>),
    Proxies(Proxies<'a>),
}

impl<'a> StoreEndpoint<'a> {
    pub async fn locate(
        scope: &'a Scope<'a>,
        endpoints: &'a Endpoints,
        secrets: &mut Secrets<'_>,
        cluster: &Cluster,
        authorities: &Authorities,
        state: &State,
    ) -> Result<Self, Error> {
        Ok(match &scope.etcd.spec.endpoint.dns {
            Some(dns) => {
                let mut bridges = None;
                if state.migration.is_some() {
                    bridges = Some(Proxies::connect(scope, &endpoints.proxies, secrets, authorities, state).await?);
                } else {
                    endpoints.proxies.forget(&scope.key);
                }
                let by_dns = DnsEndpoint::locate(scope, &endpoints.worker, secrets, dns, cluster, state).await?;
                Self::Dns(Box::new(by_dns), bridges)
            }
            None => Self::Proxies(Proxies::connect(scope, &endpoints.proxies, secrets, authorities, state).await?),
        })
    }

    /// Records where the endpoint is and which Secrets it needs, before anything is made there.
    pub fn claim(&self, state: &mut State) {
        self.by_dns().into_iter().for_each(|by_dns| by_dns.claim(state));
    }

    pub fn observe(&self, state: &State) -> Result<plan::Endpoint, String> {
        match self {
            Self::Dns(by_dns, _) => by_dns.observe(state),
            Self::Proxies(proxies) => Ok(proxies.observe(state)),
        }
    }

    fn by_dns(&self) -> Option<&DnsEndpoint<'a>> {
        match self {
            Self::Dns(by_dns, _) => Some(by_dns),
            Self::Proxies(_) => None,
        }
    }

    pub fn cannot_bootstrap(&self, state: &State) -> Option<Obstacle> {
        self.by_dns()?.cannot_bootstrap(state)
    }

    pub fn cannot_provision(&self, state: &State) -> Option<Obstacle> {
        self.by_dns()?.cannot_provision(state)
    }

    /// Whether agents may try the endpoints. On their machines, the proxy's address is the member's.
    pub fn can_be_verified(&self, state: &State) -> bool {
        self.by_dns().map_or_else(|| state.membership.serving().next().is_some(), |by_dns| by_dns.resolves(state))
    }

    /// Decides, from a new membership, where clients are sent. The caller stores the state.
    pub fn aim(&self, state: &mut State, has_quorum: bool) {
        self.by_dns().into_iter().for_each(|by_dns| by_dns.aim(state));
        self.followers().into_iter().for_each(|proxies| proxies.aim(state, has_quorum));
    }

    /// Those that follow a roster.
    fn followers(&self) -> Option<&Proxies<'a>> {
        match self {
            Self::Dns(_, bridges) => bridges.as_ref(),
            Self::Proxies(proxies) => Some(proxies),
        }
    }

    /// Keeps new requests from the member that is about to stop, where the endpoint can do that.
    pub async fn spare_lingering(&self, state: &State) {
        let addresses = state.membership.lingering();
        if let (Self::Proxies(proxies), false) = (self, addresses.is_empty()) {
            proxies.hold(Some(addresses)).await;
        }
    }

    /// Does `work` while requests are held back, where the endpoint can do that.
    pub async fn holding<T>(&self, work: impl Future<Output = T>) -> T {
        match self {
            Self::Dns(..) => work.await,
            Self::Proxies(proxies) => proxies.holding(work).await,
        }
    }

    pub fn bridge_on(&self, machine: &str) -> Result<BridgeReport, String> {
        self.followers().ok_or("it has not been dialled")?.bridge_on(machine)
    }

    /// Carries out a state that has been stored.
    pub fn drive(&self, state: &Persisted, summary: &mut Summary) {
        self.followers().into_iter().for_each(|proxies| proxies.offer(state));
        match self {
            Self::Dns(by_dns, _) => by_dns.drive(state, summary),
            Self::Proxies(proxies) => proxies.describe(state, summary),
        }
    }

    /// Writes what new clients are made from.
    pub async fn publish(
        &self,
        secrets: &mut Secrets<'_>,
        state: &Persisted,
        agent: &AgentSource,
        downloads: &Downloads,
    ) -> Result<(), Error> {
        match self {
            Self::Proxies(proxies) if state.membership.published => {
                proxies.publish(secrets, state, agent, downloads).await
            }
            _ => Ok(()),
        }
    }

    pub fn lacks_installer(&self) -> bool {
        matches!(self, Self::Proxies(proxies) if proxies.installer.is_none())
    }

    /// Each proxy's machine and link, and whether it serves the control plane.
    pub fn proxies(&self) -> Vec<(&str, &Link, bool)> {
        match self {
            Self::Dns(..) => Vec::new(),
            Self::Proxies(proxies) => proxies.links(),
        }
    }

    /// A proxy, or the installer of new ones, that does not trust the control CAs of the stored state yet.
    pub fn laggard(&self, state: &State, agent: &AgentSource, downloads: Option<&Downloads>) -> Option<String> {
        match self {
            Self::Dns(..) => None,
            Self::Proxies(proxies) => proxies.laggard(state, agent, downloads),
        }
    }
}
