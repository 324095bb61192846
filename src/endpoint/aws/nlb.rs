//! The order in which the balancer's parts are made and removed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use async_trait::async_trait;

use super::caller::Caller;
use super::{Aws, Identity, names};
use crate::domain::IpFamily;
use crate::endpoint::ownership::Found;
use crate::endpoint::{Balancer, Destination, Error, Names, Observed, Owner};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BalancerSite {
    pub region: String,
    /// Only a part of the balancer's name. It is empty unless the records are in Route 53.
    pub hosted_zone_id: String,
    pub identity: Identity,
    pub network: Network,
    /// Given at creation only, which is when an organisation may demand them.
    pub tags: BTreeMap<String, String>,
}

/// Where the balancer runs. Removal needs none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    pub vpc_id: String,
    pub subnet_ids: Vec<String>,
    pub security_group_ids: Vec<String>,
    pub ip_family: IpFamily,
}

pub struct Nlb<'a> {
    pub(super) caller: Caller<'a>,
    pub(super) owner: &'a Owner,
    /// Of the balancer and of the target group.
    pub(super) name: String,
    network: &'a Network,
    pub(super) users_tags: &'a BTreeMap<String, String>,
}

impl<'a> Nlb<'a> {
    pub fn new(aws: &'a Aws, names: &'a Names, site: &'a BalancerSite) -> Self {
        let name = names::resource(&site.hosted_zone_id, &names.base);
        let caller = Caller::new(aws, &site.identity, Some(&site.region), format!("{name} in {}", site.region));
        Self { caller, owner: &names.owner, name, network: &site.network, users_tags: &site.tags }
    }
}

#[async_trait]
impl Balancer for Nlb<'_> {
    async fn find(&self) -> Result<Option<Destination>, Error> {
        let balancer = self.find_balancer().await?.free_or_ours()?;
        self.find_group().await?.free_or_ours()?;
        Ok(balancer.map(|balancer| balancer.destination(self.network.ip_family)))
    }

    async fn ensure(&self, targets: &BTreeSet<IpAddr>) -> Result<(Observed, Option<Destination>), Error> {
        let network = self.network;
        self.check_network(network)?;
        let balancer = self.find_balancer().await?.free_or_ours()?;
        let group = self.find_group().await?.free_or_ours()?;

        // Targets come first, so that trouble with the rest never holds up a membership change.
        let group = self.ensure_group(group, network).await?;
        let observed = self.ensure_targets(&group, network, targets).await?;

        let balancer = match balancer {
            Some(balancer) => Ok(balancer),
            None => self.create_balancer(network).await,
        };
        let (pending, balancer) = match balancer.and_then(|balancer| Ok((self.provisioning(&balancer)?, balancer))) {
            Ok(usable) => usable,
            Err(foreign @ Error::Foreign(_)) => return Err(foreign),
            Err(error) => {
                return Ok((Observed { pending: Some(error.to_string()), trouble: Some(error), ..observed }, None));
            }
        };

        // Neither of these two needs the other, so a failure of one must not starve the other.
        let listening = self.ensure_listener(&balancer, &group).await;
        let configured = self.configure_balancer(&balancer, network).await;
        let trouble = listening.and(configured).err();
        Ok((Observed { pending, trouble, ..observed }, Some(balancer.destination(network.ip_family))))
    }

    async fn remove(&self) -> Result<bool, Error> {
        if let Some(balancer) = self.find_balancer().await?.ours() {
            self.delete_balancer(&balancer).await?;
            if let Found::Ours(_) = self.find_balancer().await? {
                return Ok(false);
            }
        }
        match self.find_group().await?.ours() {
            Some(group) => self.delete_group(&group).await,
            None => Ok(true),
        }
    }
}
