//! The Network Load Balancer.

use std::collections::BTreeSet;

use aws_sdk_elasticloadbalancingv2::types::{
    IpAddressType, LoadBalancer, LoadBalancerAttribute, LoadBalancerSchemeEnum, LoadBalancerStateEnum,
    LoadBalancerTypeEnum,
};
use tracing::info;

use super::caller::{all_pages, elb};
use super::errors::required;
use super::{Network, Nlb};
use crate::domain::{IpFamily, canonical_name};
use crate::endpoint::ownership::Found;
use crate::endpoint::{Alias, Destination, Error};

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";

pub(super) struct Balancer {
    pub arn: String,
    dns_name: String,
    /// The hosted zone of `dns_name`, which an alias must give.
    zone_id: String,
    described: LoadBalancer,
}

impl Balancer {
    pub(super) fn destination(&self, family: IpFamily) -> Destination {
        let alias = Alias { zone_id: self.zone_id.clone(), dual_stack: family == IpFamily::IPv6 };
        Destination::Host { name: canonical_name(&self.dns_name), alias: Some(alias) }
    }

    fn state(&self) -> Option<&LoadBalancerStateEnum> {
        self.described.state()?.code()
    }
}

impl Nlb<'_> {
    pub(super) fn check_network(&self, network: &Network) -> Result<(), Error> {
        // A balancer made without a security group can never be given one.
        if network.subnet_ids.is_empty() || network.security_group_ids.is_empty() {
            return Err(Error::Invalid(format!(
                "load balancer {} needs a subnet and a security group; \
                 set them in spec.endpoint.loadBalancer.aws",
                self.caller.object
            )));
        }
        Ok(())
    }

    pub(super) async fn find_balancer(&self) -> Result<Found<Balancer>, Error> {
        let listing = all_pages(|marker| async move {
            let request = self.caller.aws.elb.describe_load_balancers().names(&self.name);
            elb!(self, "DescribeLoadBalancers", request.set_marker(marker))
                .map(|page| (page.load_balancers, page.next_marker))
        });
        match listing.await {
            Err(failure) if failure.is("LoadBalancerNotFound") => Ok(Found::Nothing),
            listed => self.identify_balancer(listed?).await,
        }
    }

    async fn identify_balancer(&self, mut listed: Vec<LoadBalancer>) -> Result<Found<Balancer>, Error> {
        let Some(described) = listed.pop() else {
            return Ok(Found::Nothing);
        };
        let arn = required(described.load_balancer_arn.clone(), "the balancer's ARN")?;
        let balancer = Balancer {
            arn: arn.clone(),
            dns_name: required(described.dns_name.clone(), "the balancer's DNS name")?,
            zone_id: required(described.canonical_hosted_zone_id.clone(), "the balancer's zone")?,
            described,
        };
        self.identify("load balancer", &arn, balancer).await
    }

    pub(super) async fn create_balancer(&self, network: &Network) -> Result<Balancer, Error> {
        let request = self
            .caller
            .aws
            .elb
            .create_load_balancer()
            .name(&self.name)
            .r#type(LoadBalancerTypeEnum::Network)
            .scheme(LoadBalancerSchemeEnum::Internal)
            .ip_address_type(match network.ip_family {
                IpFamily::IPv4 => IpAddressType::Ipv4,
                IpFamily::IPv6 => IpAddressType::Dualstack,
            })
            .set_subnets(Some(network.subnet_ids.clone()))
            .set_security_groups(Some(network.security_group_ids.clone()))
            .set_tags(Some(self.tags()));
        let created = elb!(self, "CreateLoadBalancer", request)?.load_balancers;
        let found = self.identify_balancer(created.unwrap_or_default()).await?;
        let balancer = required(found.free_or_ours()?, "the new load balancer")?;
        info!(balancer = %self.name, "created the load balancer");
        Ok(balancer)
    }

    /// Why the balancer carries no traffic yet, if it does not.
    pub(super) fn provisioning(&self, balancer: &Balancer) -> Result<Option<String>, Error> {
        let object = &self.caller.object;
        match balancer.state() {
            Some(LoadBalancerStateEnum::Active | LoadBalancerStateEnum::ActiveImpaired) => Ok(None),
            Some(LoadBalancerStateEnum::Failed) => {
                let reason = balancer.described.state().and_then(|state| state.reason());
                Err(Error::Unavailable(format!(
                    "AWS could not set up load balancer {object} ({}); \
                     delete it, and it is made again",
                    reason.unwrap_or("no reason given")
                )))
            }
            _ => Ok(Some(format!("load balancer {object} is provisioning, which takes a few minutes"))),
        }
    }

    pub(super) async fn configure_balancer(&self, balancer: &Balancer, network: &Network) -> Result<(), Error> {
        self.ensure_cross_zone(balancer).await?;
        if balancer.state() == Some(&LoadBalancerStateEnum::Provisioning) {
            return Ok(());
        }
        self.ensure_security_groups(balancer, network).await?;
        self.ensure_subnets(balancer, network).await
    }

    async fn ensure_cross_zone(&self, balancer: &Balancer) -> Result<(), Error> {
        let (client, arn) = (&self.caller.aws.elb, &balancer.arn);
        let wanted = LoadBalancerAttribute::builder().key(CROSS_ZONE).value("true").build();
        let request = client.describe_load_balancer_attributes().load_balancer_arn(arn);
        let current = elb!(self, "DescribeLoadBalancerAttributes", request)?;
        if !current.attributes().contains(&wanted) {
            let request = client.modify_load_balancer_attributes().load_balancer_arn(arn);
            elb!(self, "ModifyLoadBalancerAttributes", request.attributes(wanted))?;
            info!(balancer = %self.name, "enabled cross-zone balancing");
        }
        Ok(())
    }

    async fn ensure_security_groups(&self, balancer: &Balancer, network: &Network) -> Result<(), Error> {
        let current: BTreeSet<_> = balancer.described.security_groups().iter().collect();
        let wanted: BTreeSet<_> = network.security_group_ids.iter().collect();
        if current != wanted {
            let request = self
                .caller
                .aws
                .elb
                .set_security_groups()
                .load_balancer_arn(&balancer.arn)
                .set_security_groups(Some(network.security_group_ids.clone()));
            elb!(self, "SetSecurityGroups", request)?;
            info!(balancer = %self.name, groups = ?wanted, "set the security groups");
        }
        Ok(())
    }

    /// Only adds: taking a subnet away cuts the connections through its zone.
    async fn ensure_subnets(&self, balancer: &Balancer, network: &Network) -> Result<(), Error> {
        let zones = balancer.described.availability_zones();
        let mut subnets: BTreeSet<_> = zones.iter().filter_map(|zone| zone.subnet_id.clone()).collect();
        let before = subnets.len();
        subnets.extend(network.subnet_ids.iter().cloned());
        if subnets.len() > before {
            let request = self
                .caller
                .aws
                .elb
                .set_subnets()
                .load_balancer_arn(&balancer.arn)
                .set_subnets(Some(subnets.into_iter().collect()));
            elb!(self, "SetSubnets", request)?;
            info!(balancer = %self.name, "added subnets");
        }
        Ok(())
    }

    /// Its listeners go with it.
    pub(super) async fn delete_balancer(&self, balancer: &Balancer) -> Result<(), Error> {
        let request = self.caller.aws.elb.delete_load_balancer().load_balancer_arn(&balancer.arn);
        elb!(self, "DeleteLoadBalancer", request)?;
        info!(balancer = %self.name, "deleted the load balancer");
        Ok(())
    }
}
