//! The target group, with its health check and attributes.

use aws_sdk_elasticloadbalancingv2::types::{
    Matcher, ProtocolEnum, TargetGroup, TargetGroupAttribute, TargetGroupIpAddressTypeEnum, TargetTypeEnum,
};
use tracing::info;

use super::caller::{all_pages, elb};
use super::errors::required;
use super::{Network, Nlb};
use crate::domain::{IpFamily, ports};
use crate::endpoint::Error;
use crate::endpoint::ownership::Found;

// A TCP check would pass on a frozen etcd. Interval and threshold are the least that AWS allows.
const CHECK_PATH: &str = "/readyz";
const CHECK_STATUS: &str = "200";
const CHECK_INTERVAL_SECONDS: i32 = 5;
const CHECK_TIMEOUT_SECONDS: i32 = 4;
const CHECK_THRESHOLD: i32 = 2;

const ATTRIBUTES: [(&str, &str); 6] = [
    // gRPC connections never end by themselves, so they would stay on a leaving or sick member.
    ("deregistration_delay.timeout_seconds", "10"),
    ("deregistration_delay.connection_termination.enabled", "true"),
    ("target_health_state.unhealthy.connection_termination.enabled", "true"),
    // With it on, a member that calls its own balancer can time out.
    ("preserve_client_ip.enabled", "false"),
    ("proxy_protocol_v2.enabled", "false"),
    ("load_balancing.cross_zone.enabled", "use_load_balancer_configuration"),
];

pub(super) struct Group {
    pub arn: String,
    described: TargetGroup,
}

impl Nlb<'_> {
    pub(super) async fn find_group(&self) -> Result<Found<Group>, Error> {
        let listing = all_pages(|marker| async move {
            let request = self.caller.aws.elb.describe_target_groups().names(&self.name);
            elb!(self, "DescribeTargetGroups", request.set_marker(marker))
                .map(|page| (page.target_groups, page.next_marker))
        });
        match listing.await {
            Err(failure) if failure.is("TargetGroupNotFound") => Ok(Found::Nothing),
            listed => self.identify_group(listed?).await,
        }
    }

    async fn identify_group(&self, mut listed: Vec<TargetGroup>) -> Result<Found<Group>, Error> {
        let Some(described) = listed.pop() else {
            return Ok(Found::Nothing);
        };
        let arn = required(described.target_group_arn.clone(), "the target group's ARN")?;
        let group = Group { arn: arn.clone(), described };
        self.identify("target group", &arn, group).await
    }

    pub(super) async fn ensure_group(&self, found: Option<Group>, network: &Network) -> Result<Group, Error> {
        let group = match found {
            Some(group) => group,
            None => self.create_group(network).await?,
        };
        let family = address_type(network.ip_family);
        if group.described.vpc_id() != Some(network.vpc_id.as_str())
            || group.described.ip_address_type().is_some_and(|current| *current != family)
        {
            return Err(Error::Invalid(format!(
                "target group {} was not made for {} addresses in {}, and AWS cannot change that; \
                 undo the change, or delete the load balancer and the group to have them made again",
                self.caller.object,
                family.as_str(),
                network.vpc_id
            )));
        }
        self.ensure_health_check(&group).await?;
        self.ensure_group_attributes(&group).await?;
        Ok(group)
    }

    async fn create_group(&self, network: &Network) -> Result<Group, Error> {
        let request = self
            .caller
            .aws
            .elb
            .create_target_group()
            .name(&self.name)
            .vpc_id(&network.vpc_id)
            .target_type(TargetTypeEnum::Ip)
            .ip_address_type(address_type(network.ip_family))
            .protocol(ProtocolEnum::Tcp)
            .port(ports::CLIENT.into())
            .health_check_protocol(ProtocolEnum::Http)
            .health_check_port(ports::HEALTH.to_string())
            .health_check_path(CHECK_PATH)
            .health_check_interval_seconds(CHECK_INTERVAL_SECONDS)
            .health_check_timeout_seconds(CHECK_TIMEOUT_SECONDS)
            .healthy_threshold_count(CHECK_THRESHOLD)
            .unhealthy_threshold_count(CHECK_THRESHOLD)
            .matcher(Matcher::builder().http_code(CHECK_STATUS).build())
            .set_tags(Some(self.tags()));
        let created = elb!(self, "CreateTargetGroup", request)?.target_groups;
        let found = self.identify_group(created.unwrap_or_default()).await?;
        let group = required(found.free_or_ours()?, "the new target group")?;
        info!(group = %self.name, "created the target group");
        Ok(group)
    }

    async fn ensure_health_check(&self, group: &Group) -> Result<(), Error> {
        if checks_readiness(&group.described) {
            return Ok(());
        }
        let request = self
            .caller
            .aws
            .elb
            .modify_target_group()
            .target_group_arn(&group.arn)
            .health_check_protocol(ProtocolEnum::Http)
            .health_check_port(ports::HEALTH.to_string())
            .health_check_path(CHECK_PATH)
            .health_check_interval_seconds(CHECK_INTERVAL_SECONDS)
            .health_check_timeout_seconds(CHECK_TIMEOUT_SECONDS)
            .healthy_threshold_count(CHECK_THRESHOLD)
            .unhealthy_threshold_count(CHECK_THRESHOLD)
            .matcher(Matcher::builder().http_code(CHECK_STATUS).build());
        elb!(self, "ModifyTargetGroup", request)?;
        info!(group = %self.name, "restored the health check");
        Ok(())
    }

    async fn ensure_group_attributes(&self, group: &Group) -> Result<(), Error> {
        let client = &self.caller.aws.elb;
        let request = client.describe_target_group_attributes().target_group_arn(&group.arn);
        let current = elb!(self, "DescribeTargetGroupAttributes", request)?;
        let wanted = ATTRIBUTES.map(|(key, value)| TargetGroupAttribute::builder().key(key).value(value).build());
        if !wanted.iter().all(|one| current.attributes().contains(one)) {
            let request = client
                .modify_target_group_attributes()
                .target_group_arn(&group.arn)
                .set_attributes(Some(wanted.into()));
            elb!(self, "ModifyTargetGroupAttributes", request)?;
            info!(group = %self.name, "set the target group's attributes");
        }
        Ok(())
    }

    /// False while AWS still counts the group as used by our deleted balancer.
    pub(super) async fn delete_group(&self, group: &Group) -> Result<bool, Error> {
        let own_balancer = format!("/{}/", self.name);
        let users = group.described.load_balancer_arns();
        let stranger = users.iter().find(|arn| !arn.contains(&own_balancer));
        let request = self.caller.aws.elb.delete_target_group().target_group_arn(&group.arn);
        match (elb!(self, "DeleteTargetGroup", request), stranger) {
            (Ok(_), _) => {
                info!(group = %self.name, "deleted the target group");
                Ok(true)
            }
            (Err(failure), _) if !failure.is("ResourceInUse") => Err(failure.into()),
            (Err(_), None) => Ok(false),
            (Err(_), Some(stranger)) => Err(Error::Unavailable(format!(
                "target group {} cannot be deleted while {stranger} uses it; remove that listener",
                self.caller.object
            ))),
        }
    }
}

fn address_type(family: IpFamily) -> TargetGroupIpAddressTypeEnum {
    match family {
        IpFamily::IPv4 => TargetGroupIpAddressTypeEnum::Ipv4,
        IpFamily::IPv6 => TargetGroupIpAddressTypeEnum::Ipv6,
    }
}

fn checks_readiness(group: &TargetGroup) -> bool {
    group.health_check_protocol == Some(ProtocolEnum::Http)
        && group.health_check_port == Some(ports::HEALTH.to_string())
        && group.health_check_path() == Some(CHECK_PATH)
        && group.health_check_interval_seconds == Some(CHECK_INTERVAL_SECONDS)
        && group.health_check_timeout_seconds == Some(CHECK_TIMEOUT_SECONDS)
        && group.healthy_threshold_count == Some(CHECK_THRESHOLD)
        && group.unhealthy_threshold_count == Some(CHECK_THRESHOLD)
        && group.matcher().and_then(Matcher::http_code) == Some(CHECK_STATUS)
}
