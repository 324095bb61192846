//! The members behind the balancer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use aws_sdk_elasticloadbalancingv2::types::{
    TargetDescription, TargetHealthDescription, TargetHealthStateEnum as State,
};
use tracing::info;

use super::caller::elb;
use super::errors::Failure;
use super::target_group::Group;
use super::{Network, Nlb};
use crate::domain::{IpFamily, ports};
use crate::endpoint::{Error, Observed};

struct Target {
    address: IpAddr,
    state: Option<State>,
    /// Deregistration must repeat the port and zone.
    described: TargetDescription,
}

impl Target {
    fn parse(entry: TargetHealthDescription) -> Option<Self> {
        let described = entry.target?;
        Some(Self {
            address: described.id()?.parse().ok()?,
            state: entry.target_health.and_then(|health| health.state),
            described,
        })
    }

    fn is_draining(&self) -> bool {
        self.state == Some(State::Draining)
    }

    fn on_client_port(&self) -> bool {
        self.described.port == Some(ports::CLIENT.into())
    }

    fn serves(&self, address: IpAddr) -> bool {
        self.address == address && self.on_client_port() && !self.is_draining()
    }
}

impl Nlb<'_> {
    /// Registers before it deregisters, so that a replacement never empties the group.
    pub(super) async fn ensure_targets(
        &self,
        group: &Group,
        network: &Network,
        wanted: &BTreeSet<IpAddr>,
    ) -> Result<Observed, Error> {
        let ipv6 = network.ip_family == IpFamily::IPv6;
        if let Some(address) = wanted.iter().find(|address| address.is_ipv6() != ipv6) {
            return Err(Error::Invalid(format!(
                "{address} is not of the IP family of target group {}; \
                 give the machines addresses of that family",
                self.caller.object
            )));
        }

        let mut current = self.list_targets(group).await?;
        let mut missing = wanted.clone();
        missing.retain(|&address| !current.iter().any(|target| target.serves(address)));
        for &address in &missing {
            self.register(group, address).await?;
        }
        if !missing.is_empty() {
            current = self.list_targets(group).await?;
        }

        let strays: Vec<_> = current
            .iter()
            .filter(|target| !target.is_draining())
            .filter(|target| !(target.on_client_port() && wanted.contains(&target.address)))
            .map(|target| target.described.clone())
            .collect();
        if !strays.is_empty() {
            let count = strays.len();
            let request = self.caller.aws.elb.deregister_targets().target_group_arn(&group.arn);
            elb!(self, "DeregisterTargets", request.set_targets(Some(strays)))?;
            info!(group = %self.name, count, "deregistered targets");
            current = self.list_targets(group).await?;
        }

        // AWS's listings lag behind its writes, so both sets err on the careful side.
        let listed = current.iter().map(|target| target.address);
        let healthy = current
            .iter()
            .filter(|target| target.state == Some(State::Healthy) && target.on_client_port())
            .map(|target| target.address);
        Ok(Observed {
            registered: listed.chain(missing).collect(),
            healthy: healthy.filter(|address| wanted.contains(address)).collect(),
            ..Observed::default()
        })
    }

    async fn list_targets(&self, group: &Group) -> Result<Vec<Target>, Failure> {
        let request = self.caller.aws.elb.describe_target_health().target_group_arn(&group.arn);
        let entries = elb!(self, "DescribeTargetHealth", request)?.target_health_descriptions;
        Ok(entries.into_iter().flatten().filter_map(Target::parse).collect())
    }

    /// An address outside the VPC needs the zone `all`, and one inside must not have it. Only AWS
    /// knows the VPC's ranges, so its refusal decides.
    async fn register(&self, group: &Group, address: IpAddr) -> Result<(), Failure> {
        match self.register_in(group, address, None).await {
            Err(outside) if outside.is("ValidationError") && outside.mentions("Availability Zone") => {
                self.register_in(group, address, Some("all")).await
            }
            result => result,
        }
    }

    async fn register_in(&self, group: &Group, address: IpAddr, zone: Option<&str>) -> Result<(), Failure> {
        let target = TargetDescription::builder()
            .id(address.to_string())
            .port(ports::CLIENT.into())
            .set_availability_zone(zone.map(str::to_owned))
            .build();
        let request = self.caller.aws.elb.register_targets().target_group_arn(&group.arn);
        elb!(self, "RegisterTargets", request.targets(target))?;
        info!(group = %self.name, %address, "registered a target");
        Ok(())
    }
}
