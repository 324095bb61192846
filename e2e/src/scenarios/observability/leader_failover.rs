//! One of two replicas acts, and the other finishes its work. Flags narrow what a manager acts on.

use std::{collections::BTreeSet, fs};

use super::{page, sample};
use crate::harness::{namespace, prelude::*};

const FIRST: &str = "10.77.0.2:9440";
const SECOND: &str = "10.77.0.2:9441";
const OWN_PORT: &str = "10.77.0.2:9442";
const ELSEWHERE: &str = "failover-elsewhere";
const WATCH_LABEL: &str = "cluster.x-k8s.io/watch-filter";

pub fn run() -> Result<()> {
    until("the first replica leads", || leads(FIRST, "capi-etcd-manager-0"))?;
    at_exit(|| lab::fault("standby stop"));
    lab::fault("standby start")?;
    let store = Manifest::standalone("failover")?.apply()?;
    let machine_history = store.machine_history()?;
    store.first_machine()?;
    ensure!(page(FIRST)?.contains(r#"name="failover""#), "the leader does not export the store");
    stands_by(SECOND)?;

    lab::fault("manager stop")?;
    ensure!(store.is_converged().is_err(), "the second replica was left nothing to do");
    until("the second replica leads", || leads(SECOND, "capi-etcd-manager-1"))?;
    lab::fault("manager start")?;
    store.converges_with("it has finished the store, and exports it", || {
        let quorum = sample(&page(SECOND)?, r#"capi_etcd_cluster_has_quorum{namespace="default",name="failover"}"#)?;
        ensure!(quorum == 1.0, "it exports no quorum");
        Ok(())
    })?;
    store.members_match_machines()?;
    let versions = machine_history.versions()?;
    let ever: BTreeSet<_> = versions.iter().map(Json::name).collect();
    ensure!(ever.len() == 3, "these Machines were made: {ever:?}");
    stays(3, "the replica that came back stands by", || stands_by(FIRST))?;

    // With nobody to take it, a Lease that is given up is told from one that runs out.
    lab::fault("manager stop")?;
    lab::host(&["kill", "-TERM", fs::read_to_string(lab::folder()?.join("run/standby.pid"))?.trim()])?;
    until("a leader that is told to stop gives the Lease up", || is_held_by(""))?;

    flags_narrow_the_watch()
}

/// None of these EtcdClusters has a Cluster, so all that a manager does for one is to say that.
fn flags_narrow_the_watch() -> Result<()> {
    namespace::create(ELSEWHERE)?;
    let cases = [
        (namespace::DEFAULT, "chosen", Some("blue")),
        (namespace::DEFAULT, "other-colour", Some("green")),
        (namespace::DEFAULT, "unlabelled", None),
        (ELSEWHERE, "other-namespace", Some("blue")),
    ];
    for (place, name, colour) in cases {
        Manifest::standalone(name)?.only(&["EtcdCluster"]).apply_in(place)?;
        let labels = json!({"metadata": {"labels": {WATCH_LABEL: colour}}});
        namespace::enter(place, || Kind::ETCD_CLUSTER.patch(name, labels))?;
    }
    let is_reconciled = |name| Store { name }.comes_to_say(condition::PROGRESSING, &["ClusterNotFound"]).map(drop);

    lab::fault(format!("manager start --namespace=default --watch-filter=blue --metrics-addr={OWN_PORT}"))?;
    is_reconciled("chosen")?;
    stays(3, "the others are left alone", || {
        let exported = page(OWN_PORT)?;
        ensure!(exported.contains(r#"name="chosen""#), "chosen is not exported");
        for &(place, name, _) in &cases[1..] {
            let status = namespace::enter(place, || Store { name }.status())?;
            ensure!(status["conditions"].is_null(), "{name} has the status {status}");
            ensure!(!exported.contains(&format!(r#"name="{name}""#)), "{name} is exported");
        }
        Ok(())
    })?;
    refused(page(FIRST), &["404"])?;

    lab::fault("manager start")?;
    cases.into_iter().try_for_each(|(place, name, _)| namespace::enter(place, || is_reconciled(name)))
}

fn is_held_by(replica: &str) -> Result<()> {
    let lease = ["kubectl", "--namespace=capi-etcd-system", "get", "lease", "capi-etcd-manager"];
    let holder = lab::host(&[&lease[..], &["--output=jsonpath={.spec.holderIdentity}"]].concat())?;
    ensure!(holder == replica, "the Lease is held by {holder:?}");
    Ok(())
}

fn leads(address: &str, replica: &str) -> Result<()> {
    ensure!(sample(&page(address)?, "capi_etcd_manager_leader")? == 1.0, "{replica} does not say that it leads");
    is_held_by(replica)
}

fn stands_by(address: &str) -> Result<()> {
    let page = page(address)?;
    let reconciles = sample(&page, "capi_etcd_manager_reconcile_duration_seconds_count")?;
    let is_idle = sample(&page, "capi_etcd_manager_leader")? == 0.0 && reconciles == 0.0;
    ensure!(is_idle && !page.contains("namespace="), "the replica at {address} is at work:\n{page}");
    Ok(())
}
