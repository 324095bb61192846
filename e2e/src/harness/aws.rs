//! The lab's AWS account, as its owner sees it and meddles with it.

use std::{collections::BTreeSet, net::IpAddr, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use aws_config::BehaviorVersion;
use aws_sdk_elasticloadbalancingv2::{self as elb, types::TargetDescription};
use aws_sdk_route53::{
    self as route53,
    types::{Change, ChangeAction, ChangeBatch, ResourceRecord, ResourceRecordSet, RrType},
};
use capi_etcd::{api::names::NAME_LABEL, domain::ports};

use super::{
    Store,
    blocking::{RUNTIME, call},
    lab,
};

struct Clients {
    elb: elb::Client,
    route53: route53::Client,
}

static AWS: LazyLock<Clients> = LazyLock::new(|| {
    let config = RUNTIME.block_on(aws_config::defaults(BehaviorVersion::latest()).load());
    Clients { elb: elb::Client::new(&config), route53: route53::Client::new(&config) }
});

/// Without the lab's endpoint, the SDK would turn to the real AWS.
fn aws() -> Result<&'static Clients> {
    lab::setting("LAB_DIR").and(lab::setting("AWS_ENDPOINT_URL"))?;
    Ok(&*AWS)
}

fn balancers() -> Result<Vec<String>> {
    let found = call(aws()?.elb.describe_load_balancers().send())?.load_balancers;
    Ok(found.into_iter().flatten().filter_map(|balancer| balancer.load_balancer_arn).collect())
}

fn target_groups() -> Result<Vec<String>> {
    let found = call(aws()?.elb.describe_target_groups().send())?.target_groups;
    Ok(found.into_iter().flatten().filter_map(|group| group.target_group_arn).collect())
}

fn records() -> Result<Vec<ResourceRecordSet>> {
    let zone = lab::setting("LAB_HOSTED_ZONE_ID")?;
    let request = aws()?.route53.list_resource_record_sets().hosted_zone_id(zone);
    Ok(call(request.send())?.resource_record_sets)
}

fn describe(record: &ResourceRecordSet) -> String {
    format!("{} {}", record.r#type.as_str(), record.name)
}

/// Every balancer, target group and record, whoever made it.
pub fn inventory() -> Result<BTreeSet<String>> {
    let records = records()?;
    Ok(balancers()?.into_iter().chain(target_groups()?).chain(records.iter().map(describe)).collect())
}

/// What is in front of one store.
pub struct Site {
    owner: &'static str,
    pub dns_name: String,
}

impl Site {
    pub fn of(store: Store) -> Result<Self> {
        let dns_name = format!("etcd.{}.{}", store.name, lab::setting("LAB_DNS_ZONE")?);
        Ok(Self { owner: store.name, dns_name })
    }

    pub fn url(&self) -> String {
        format!("https://{}:{}", self.dns_name, ports::CLIENT)
    }

    fn owned(&self, arns: Vec<String>) -> Result<Vec<String>> {
        let mut owned = Vec::new();
        for arn in arns {
            let answer = call(aws()?.elb.describe_tags().resource_arns(&arn).send())?;
            let mut tags = answer.tag_descriptions().iter().flat_map(|entry| entry.tags());
            if tags.any(|tag| (tag.key(), tag.value()) == (Some(NAME_LABEL), Some(self.owner))) {
                owned.push(arn);
            }
        }
        Ok(owned)
    }

    fn the_one(&self, what: &str, arns: Vec<String>) -> Result<String> {
        let mut owned = self.owned(arns)?;
        ensure!(owned.len() == 1, "{} has these {what}: {owned:?}", self.owner);
        Ok(owned.remove(0))
    }

    /// Fails unless there is exactly one.
    pub fn balancer(&self) -> Result<String> {
        self.the_one("balancers", balancers()?)
    }

    /// Fails unless there is exactly one.
    pub fn target_group(&self) -> Result<String> {
        self.the_one("target groups", target_groups()?)
    }

    pub fn resources(&self) -> Result<Vec<String>> {
        let mut resources = self.owned([balancers()?, target_groups()?].concat())?;
        let records = records()?;
        resources.extend(records.iter().map(describe).filter(|line| line.contains(&self.dns_name)));
        Ok(resources)
    }

    pub fn delete_balancer(&self) -> Result<()> {
        call(aws()?.elb.delete_load_balancer().load_balancer_arn(self.balancer()?).send()).map(drop)
    }

    pub fn listener(&self) -> Result<String> {
        let request = aws()?.elb.describe_listeners().load_balancer_arn(self.balancer()?);
        let listeners = call(request.send())?.listeners.unwrap_or_default();
        listeners.into_iter().find_map(|found| found.listener_arn).context("there is no listener")
    }

    pub fn delete_listener(&self) -> Result<()> {
        call(aws()?.elb.delete_listener().listener_arn(self.listener()?).send()).map(drop)
    }

    pub fn targets(&self) -> Result<BTreeSet<IpAddr>> {
        let request = aws()?.elb.describe_target_health().target_group_arn(self.target_group()?);
        let answer = call(request.send())?;
        let targets = answer.target_health_descriptions().iter().filter_map(|e| e.target()?.id());
        Ok(targets.map(str::parse).collect::<Result<_, _>>()?)
    }

    /// Checks that the balancer leads to exactly these machines.
    pub fn leads_to(&self, machines: &[String]) -> Result<()> {
        let wanted = machines.iter().map(|name| Store::address(name));
        let (wanted, targets) = (wanted.collect::<Result<BTreeSet<_>>>()?, self.targets()?);
        ensure!(targets == wanted, "the targets are {targets:?}, not {wanted:?}");
        Ok(())
    }

    pub fn deregister(&self, address: IpAddr) -> Result<()> {
        let target = TargetDescription::builder().id(address.to_string()).port(ports::CLIENT.into());
        let request = aws()?.elb.deregister_targets().target_group_arn(self.target_group()?);
        call(request.targets(target.build()).send()).map(drop)
    }

    /// The A record, if it is an alias.
    pub fn alias(&self) -> Result<ResourceRecordSet> {
        let is_ours = |record: &ResourceRecordSet| {
            record.r#type == RrType::A && record.name.trim_end_matches('.') == self.dns_name
        };
        let record = records()?.into_iter().find(is_ours).context("there is no A record")?;
        ensure!(record.alias_target.is_some(), "the A record is no alias: {record:?}");
        Ok(record)
    }

    pub fn delete_alias(&self) -> Result<()> {
        change(ChangeAction::Delete, self.alias()?)
    }

    /// Replaces the alias with a plain address.
    pub fn point_at(&self, address: IpAddr) -> Result<()> {
        let value = ResourceRecord::builder().value(address.to_string()).build()?;
        let record = ResourceRecordSet::builder().name(self.alias()?.name).r#type(RrType::A).ttl(1);
        change(ChangeAction::Upsert, record.resource_records(value).build()?)
    }
}

fn change(action: ChangeAction, record: ResourceRecordSet) -> Result<()> {
    let change = Change::builder().action(action).resource_record_set(record).build()?;
    let batch = ChangeBatch::builder().changes(change).build()?;
    let request = aws()?.route53.change_resource_record_sets().change_batch(batch);
    call(request.hosted_zone_id(lab::setting("LAB_HOSTED_ZONE_ID")?).send()).map(drop)
}
