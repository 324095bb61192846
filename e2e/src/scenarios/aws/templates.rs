//! The real AWS provider accepts every shipped AWS template and the class, and makes their etcd
//! instances in their own cluster's controlplane group.

use super::capa::instance_of;
use crate::harness::{account::Account, capa::AwsCluster, prelude::*};

/// Each Cluster's name, its files, and its events store.
const CLUSTERS: [(&str, &[&str], Option<&str>); 4] = [
    ("plain", &["cluster-template"], None),
    ("proxied", &["cluster-template-proxy"], None),
    ("eventful", &["cluster-template-events"], Some("eventful-events")),
    ("classed", &["clusterclass-aws-etcd", "cluster-template-topology"], Some("classed-events")),
];

pub fn run() -> Result<()> {
    lab::install("capa")?;
    let account = Account::of_the_lab()?;
    let zone = account.public_zone("templates")?;
    let mut clusters = Vec::new();
    for (name, files, events) in CLUSTERS {
        let cluster = AwsCluster::generate_from(name, &zone, files, &["ETCD_MACHINE_COUNT=1", "ETCD_EVENTS=true"])?;
        cluster.apply()?;
        clusters.push((cluster, events));
    }

    for (cluster, events) in &clusters {
        let infrastructure = cluster.infrastructure()?;
        let group = &infrastructure["status"]["networkStatus"]["securityGroups"]["controlplane"]["id"];
        for store in events.map(|name| Store { name }).into_iter().chain([cluster.store]) {
            until(&format!("{} has its instance, in {group}", store.name), || has_instance_in(&account, store, group))?;
        }
        // It gets as far as that wait only if the control plane has the store's endpoints.
        cluster.store.comes_to_say(condition::CONTROL_PLANE_WIRED, &["WaitingForStore"])?;
    }

    for (name, ..) in CLUSTERS {
        Kind::CLUSTER.delete(name)?;
    }
    within(300, "the Clusters are gone, with the copies of the class's templates", || {
        CLUSTERS.iter().try_for_each(|(name, ..)| Kind::CLUSTER.absent(name))?;
        let selector = "--selector=cluster.x-k8s.io/cluster-name=classed";
        let left = lab::host(&["kubectl", "get", "awsmachinetemplates", selector, "--output=name"])?;
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })
}

fn has_instance_in(account: &Account, store: Store, group: &Value) -> Result<()> {
    let machines = Kind::MACHINE.list(&store.selector())?;
    ensure!(machines.len() == 1 && machines[0]["spec"]["providerID"].is_string(), "{}", store.status()?);
    // moto lists the groups only here.
    let groups = &instance_of(account, &machines[0])?["NetworkInterfaces"][0]["Groups"];
    ensure!(groups.items().iter().any(|entry| entry["GroupId"] == *group), "its groups are {groups}");
    Ok(())
}
