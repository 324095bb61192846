//! One pass over an endpoint, whatever its back ends.

use std::{collections::BTreeSet, net::IpAddr};

use super::{Balancer, Destination, Dns, Error, Names, Observed, Records};

/// What an endpoint should lead to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Targets {
    /// The addresses of the members that serve.
    pub addresses: BTreeSet<IpAddr>,
    /// Without a balancer, the member that each name points at.
    pub records: Records,
}

pub struct Pass<'a> {
    pub(super) names: &'a Names,
    pub(super) dns: Box<dyn Dns + 'a>,
    pub(super) balancer: Option<Box<dyn Balancer + 'a>>,
}

impl Pass<'_> {
    async fn find_balancer(&self) -> Result<Option<Destination>, Error> {
        match &self.balancer {
            Some(balancer) => balancer.find().await,
            None => Ok(None),
        }
    }

    /// Checks, without writing, that nobody else holds the names or the balancer.
    pub async fn inspect(&self) -> Result<(), Error> {
        self.dns.inspect(self.find_balancer().await?.as_ref()).await
    }

    pub async fn ensure(&self, targets: &Targets) -> Result<Observed, Error> {
        let observed = match &self.balancer {
            Some(balancer) => self.ensure_balanced(balancer.as_ref(), &targets.addresses).await?,
            None => Observed {
                pending: if targets.records.is_empty() { None } else { self.dns.ensure(&targets.records).await? },
                registered: targets.addresses.clone(),
                healthy: targets.addresses.clone(),
                ..Observed::default()
            },
        };
        Ok(Observed { advice: self.dns.advice().await, ..observed })
    }

    /// Targets come first, so that trouble with DNS never holds up a membership change.
    async fn ensure_balanced(&self, balancer: &dyn Balancer, targets: &BTreeSet<IpAddr>) -> Result<Observed, Error> {
        let (mut observed, destination) = balancer.ensure(targets).await?;
        if let Some(destination) = destination {
            let records = self.names.all.iter().map(|name| (name.clone(), destination.clone())).collect();
            match self.dns.ensure(&records).await {
                Ok(propagating) => observed.pending = observed.pending.or(propagating),
                Err(error) => observed.trouble = Some(error),
            }
        }
        Ok(observed)
    }

    /// True once nothing of ours is left.
    pub async fn remove(&self) -> Result<bool, Error> {
        let ours = match self.find_balancer().await {
            Err(Error::Foreign(_)) => None,
            found => found?,
        };
        // Records go first: if the ownership record is lost, only the balancer shows whose they are.
        if !self.dns.remove(ours.as_ref()).await? {
            return Ok(false);
        }
        match &self.balancer {
            Some(balancer) => balancer.remove().await,
            None => Ok(true),
        }
    }
}
