//! What stands between clients and the members: DNS names with or without a balancer, or a proxy
//! on each client's machine.

mod aws;
mod departures;
mod dns;
mod proxies;
mod site;
mod worker;

pub use dns::remove;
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
    protocol::Downloads,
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
    Dns(Box<DnsEndpoint<'a>>),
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
                Self::Dns(Box::new(DnsEndpoint::locate(scope, &endpoints.worker, secrets, dns, cluster, state).await?))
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
            Self::Dns(by_dns) => by_dns.observe(state),
            Self::Proxies(proxies) => Ok(proxies.observe(state)),
        }
    }

    fn by_dns(&self) -> Option<&DnsEndpoint<'a>> {
        match self {
            Self::Dns(by_dns) => Some(by_dns),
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
        match self {
            Self::Dns(by_dns) => by_dns.aim(state),
            Self::Proxies(proxies) => proxies.aim(state, has_quorum),
        }
    }

    /// Carries out a state that has been stored.
    pub fn drive(&self, state: &Persisted, summary: &mut Summary) {
        match self {
            Self::Dns(by_dns) => by_dns.drive(state, summary),
            Self::Proxies(proxies) => proxies.drive(state, summary),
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
            Self::Dns(_) => Vec::new(),
            Self::Proxies(proxies) => proxies.links(),
        }
    }

    /// A proxy, or the installer of new ones, that does not trust the control CAs of the stored state yet.
    pub fn laggard(&self, state: &State, agent: &AgentSource, downloads: Option<&Downloads>) -> Option<String> {
        match self {
            Self::Dns(_) => None,
            Self::Proxies(proxies) => proxies.laggard(state, agent, downloads),
        }
    }
}
