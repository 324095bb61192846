//! The shipped AWS template, unchanged, makes the right instances and balancer, on which a store
//! forms, and can be deleted.

use std::collections::BTreeSet;

use capi_etcd::domain::ports;

use crate::harness::{
    account::{Account, Call, Calls},
    capa::{self, AwsCluster},
    prelude::*,
};

/// The lab boots the etcd instances in this range.
const BOOTING: &str = "AWS_VPC_CIDR=10.77.64.0/18";
const JINJA: &str = "${#x} {{ y }} {% z";

pub fn run() -> Result<()> {
    lab::install("capa")?;
    let account = Account::of_the_lab()?;
    let cluster =
        AwsCluster::generate_from("capa", &account.public_zone("public")?, &["cluster-template"], &[BOOTING])?;
    let file = json!({"path": "/srv/text", "content": JINJA});
    let cluster = cluster.merge("EtcdCluster", json!({"machineTemplate": {"files": [file]}}));
    cluster.apply()?;
    let infrastructure = cluster.infrastructure()?;
    let network = Network::of(&infrastructure)?;

    let machines = until("three Machines have instances", || {
        let machines = Kind::MACHINE.list(&cluster.store.selector())?;
        let running = machines.iter().filter(|machine| machine["spec"]["providerID"].is_string()).count();
        ensure!((machines.len(), running) == (3, 3), "{running} of {} have", machines.len());
        Ok(machines)
    })?;
    let mut zones = BTreeSet::new();
    for machine in &machines {
        let instance = instance_of(&account, machine)?;
        until(&format!("{} is in its groups", machine.name()), || network.holds(&instance_of(&account, machine)?))?;
        zones.insert(instance["Placement"]["AvailabilityZone"].text().to_owned());
    }
    ensure!(zones.len() == 3, "the instances are in {zones:?}");
    network.opens_our_ports(&account)?;
    network.carries(&cluster.endpoint_appears_in(&account)?)?;
    cluster.store.converges()?;
    Etcd::of(cluster.store)?.put("through", "the balancer")?;
    machines.iter().try_for_each(|machine| booted_from_its_secret(&account, machine))?;

    let calls = Calls::from_now()?;
    cluster.delete_from(&account)?;
    for machine in &machines {
        let state = &instance_of(&account, machine)?["State"]["Name"];
        ensure!(state == "terminated", "the instance of {} is {state}", machine.name());
    }
    went_in_order(&calls.all()?)
}

/// What the AWSCluster reports.
struct Network<'a> {
    vpc: &'a str,
    private_subnets: BTreeSet<&'a str>,
    groups: &'a Value,
}

impl<'a> Network<'a> {
    fn of(infrastructure: &'a Value) -> Result<Self> {
        let network = &infrastructure["spec"]["network"];
        let private = network["subnets"].items().iter().filter(|subnet| subnet["isPublic"] == false);
        let private_subnets = texts(private, "resourceID");
        ensure!(private_subnets.len() == 3, "the AWSCluster has the subnets {}", network["subnets"]);
        let groups = &infrastructure["status"]["networkStatus"]["securityGroups"];
        Ok(Self { vpc: network["vpc"]["id"].text(), private_subnets, groups })
    }

    fn group(&self, role: &str) -> &str {
        self.groups[role]["id"].text()
    }

    fn holds(&self, instance: &Value) -> Result<()> {
        ensure!(self.private_subnets.contains(instance["SubnetId"].text()), "not in a private subnet: {instance}");
        // moto lists the groups only here.
        let groups = texts(instance["NetworkInterfaces"][0]["Groups"].items(), "GroupId");
        let wanted = BTreeSet::from(["controlplane", "node", "lb"].map(|role| self.group(role)));
        ensure!(groups == wanted, "its groups are {groups:?}, not {wanted:?}");
        Ok(())
    }

    fn opens_our_ports(&self, account: &Account) -> Result<()> {
        let group = self.group("controlplane");
        let answer = account.call("ec2", "DescribeSecurityGroups", json!({"GroupIds": [group]}))?;
        let rules = answer["SecurityGroups"][0]["IpPermissions"].items();
        let expected = [(ports::CLIENT, group), (ports::PEER, group), (ports::HEALTH, group)];
        let expected = expected.map(|(port, source)| (port, BTreeSet::from([source])));
        for (port, wanted) in expected.into_iter().chain([(ports::AGENT, [group, capa::MANAGEMENT_CIDR].into())]) {
            let mut sources = BTreeSet::new();
            for rule in rules
                .iter()
                .filter(|rule| (rule["FromPort"].as_u64()..=rule["ToPort"].as_u64()).contains(&Some(port.into())))
            {
                sources.extend(texts(rule["UserIdGroupPairs"].items(), "GroupId"));
                sources.extend(texts(rule["IpRanges"].items(), "CidrIp"));
            }
            ensure!(sources == wanted, "port {port} is open to {sources:?}, not to {wanted:?}");
        }
        Ok(())
    }

    fn carries(&self, balancer: &Value) -> Result<()> {
        ensure!(balancer["Type"] == "network" && balancer["Scheme"] == "internal", "no internal NLB: {balancer}");
        ensure!(balancer["VpcId"] == self.vpc, "not in {}: {balancer}", self.vpc);
        let subnets = texts(balancer["AvailabilityZones"].items(), "SubnetId");
        ensure!(subnets == self.private_subnets, "its subnets are {subnets:?}, not {:?}", self.private_subnets);
        let group = self.group("controlplane");
        ensure!(balancer["SecurityGroups"] == json!([group]), "not in {group} alone: {balancer}");
        say("the balancer has the AWSCluster's VPC, private subnets and controlplane group");
        Ok(())
    }
}

fn texts<'a>(objects: impl IntoIterator<Item = &'a Value>, field: &str) -> BTreeSet<&'a str> {
    objects.into_iter().map(|object| object[field].text()).collect()
}

pub fn instance_of(account: &Account, machine: &Value) -> Result<Value> {
    let id = machine["spec"]["providerID"].text().rsplit('/').next();
    let answer = account.call("ec2", "DescribeInstances", json!({"InstanceIds": [id]}))?;
    Ok(answer["Reservations"][0]["Instances"][0].clone())
}

/// The AWS provider keeps the data in Secrets Manager, in pieces that the user data fetches and deletes.
fn booted_from_its_secret(account: &Account, machine: &Value) -> Result<()> {
    let name = machine.name();
    let ours = objects::read_secret(machine["spec"]["bootstrap"]["dataSecretName"].text(), "value")?;
    ensure!(lab::on(name, "cat /etc/secret-userdata.txt")? == ours.trim(), "{name} has fetched other data");
    let text = lab::on(name, "cat /srv/text")?;
    ensure!(text == JINJA, "the user's text came to {name} as {text:?}");
    let mode = lab::on(name, "stat -c %a /etc/cloud/cloud.cfg.d/99_kubeadm_bootstrap.cfg")?;
    ensure!(mode == "600", "the image's copy of the token has mode {mode}");

    let stored = &capa::get("awsmachine", name)?["spec"]["cloudInit"];
    let prefix = stored["secretPrefix"].as_str().context("the AWSMachine names no secret")?;
    refused(account.call("secretsmanager", "GetSecretValue", json!({"SecretId": format!("{prefix}-0")})), &["NotFound"])
}

/// AWS would refuse to delete a group or a VPC under a live balancer, and moto does not.
fn went_in_order(calls: &[Call]) -> Result<()> {
    let expected = [
        (true, "ChangeResourceRecordSets"),
        (true, "DeleteLoadBalancer"),
        (true, "DeleteTargetGroup"),
        (false, "TerminateInstances"),
        (false, "DeleteSecurityGroup"),
        (false, "DeleteVpc"),
    ];
    let done = calls.iter().filter(|call| call.status == 200).map(|call| (call.is_ours(), call.action.as_str()));
    let mut steps: Vec<_> = done.filter(|step| expected.contains(step)).collect();
    steps.dedup();
    ensure!(steps == expected, "the deletion went {steps:?}, where true marks this provider's calls");
    say("the record and the balancer went first, then the instances, then the network");
    Ok(())
}
