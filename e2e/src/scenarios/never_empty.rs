//! The ways to lose everything. No empty store ever serves, and nothing is deleted.

use std::fs;

use crate::harness::{objects::LostSecret, prelude::*};

const KEY: &str = "precious";

pub fn run() -> Result<()> {
    let store = Manifest::standalone("never-empty")?.create()?;
    Etcd::of(store)?.put(KEY, "data")?;
    let (site, machines) = (aws::Site::of(store)?, store.machines()?);
    let resources = site.resources()?;
    let untouched = || {
        store.keeps(&machines)?;
        ensure!(site.resources()? == resources, "AWS now has {:?}", site.resources()?);
        Ok(())
    };
    let serving = || {
        untouched()?;
        site.leads_to(&machines)?;
        ensure!(Etcd::of(store)?.get(KEY)?.is_some(), "an empty store serves");
        Ok(())
    };

    let prune = ["kubectl", "delete", "etcdcluster", store.name, "--cascade=foreground", "--wait=false"];
    refused(lab::host(&prune), &["in use", annotation::FORCE_DELETE])?;
    ensure!(!store.object()?.is_deleting(), "the EtcdCluster is being deleted");

    // The manager is stopped so that it remembers nothing, as after a move.
    lab::fault("manager stop")?;
    let state = LostSecret::lose(&secret::state(store.name))?;
    lab::fault("manager start")?;
    store.comes_to_say(condition::PROGRESSING, &["=False StateLost"])?;
    stays(3, "the store serves on without its state", serving)?;
    state.restore()?;
    store.converges()?;

    second_instance_halts(&site, serving)?;
    two_wiped_members_stay_down(store, untouched)
}

/// A second EtcdCluster with the same endpoint is what a rebuilt management cluster looks like to AWS.
fn second_instance_halts(site: &aws::Site, serving: impl Fn() -> Result<()>) -> Result<()> {
    let twin = Manifest::standalone("never-empty-twin")?
        .etcd(json!({"replicas": 1, "endpoint": {"dns": {"name": site.dns_name}}}))
        .apply()?;
    twin.comes_to_say(condition::ENDPOINT_READY, &["=False EndpointOwnedByAnother"])?;
    stays(3, "the second instance makes no machine", || {
        twin.keeps(&[])?;
        serving()
    })?;
    Kind::CLUSTER.delete(twin.name)?;
    until("the second instance is gone", || Kind::ETCD_CLUSTER.absent(twin.name))?;
    serving().context("deleting the second instance harmed the first")
}

fn two_wiped_members_stay_down(store: Store, untouched: impl Fn() -> Result<()>) -> Result<()> {
    let machines = store.machines()?;
    let [survivor, wiped @ ..] = &machines[..] else { anyhow::bail!("there are no Machines") };
    for machine in &machines {
        lab::fault(format!("power off {machine}"))?;
    }
    for machine in wiped {
        fs::remove_dir_all(lab::on_disk(machine, "/var/lib/etcd/member")?)?;
    }
    for machine in &machines {
        lab::fault(format!("power on {machine}"))?;
    }
    store.change(json!({"remediation": {"gracePeriod": "5s"}}))?;
    until("all agents report, and there is no quorum", || {
        let message = store.says(condition::PROGRESSING, &["=False NoQuorum"])?;
        ensure!(!message.contains("unreachable"), "{message}");
        Ok(())
    })?;
    for machine in wiped {
        // The unit must hold by itself, whoever starts it.
        lab::on(machine, "systemctl start --no-block etcd.service")?;
    }
    stays(8, "past the grace period, nothing starts empty or is deleted", || {
        for machine in wiped {
            lab::on(machine, "test ! -e /var/lib/etcd/member/wal")?;
        }
        lab::on(survivor, &format!("grep -rq {KEY} /var/lib/etcd/member"))?;
        store.says(condition::AVAILABLE, &["NoQuorum"])?;
        untouched()
    })
}
