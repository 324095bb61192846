//! Growing and shrinking.

use std::time::Instant;

use super::rollout::replace_all_now;
use crate::harness::prelude::*;

pub fn scale() -> Result<()> {
    lab::fault("manager start --endpoint-resync=2s")?;
    let store = Manifest::standalone("scale")?.etcd(json!({"replicas": 1})).create()?;
    let (founder, _) = store.first_machine()?;
    let throughout = Load::tolerant(store)?;
    store.change(json!({"replicas": 3}))?;
    settles(store, [1, 1, 1])?;

    let planned = Load::planned(store)?;
    let three = store.machines()?;
    refused(kubectl_scale(store, 4), &["replicas"])?;
    kubectl_scale(store, 5)?;
    settles(store, [1, 2, 2])?;
    let promotions = lab::on(&founder, r#"journalctl -u etcd | grep -c '"msg":"promote member"'"#)?;
    ensure!(promotions == "4", "etcd has promoted {promotions} learners, not all 4 that joined");

    // A newcomer shares its zone, so the spread stays even without it.
    let chosen = store.machines()?.into_iter().find(|machine| !three.contains(machine));
    shrink_without_the_leader(store, &chosen.context("no Machine is new")?)?;
    planned.finish()?;

    kubectl_scale(store, 1)?;
    settles(store, [0, 0, 1])?;
    throughout.finish()
}

fn kubectl_scale(store: Store, replicas: u8) -> Result<String> {
    lab::host(&["kubectl", "scale", "etcdcluster", store.name, &format!("--replicas={replicas}")])
}

fn settles(store: Store, spread: [usize; 3]) -> Result<()> {
    store.converges()?;
    store.members_match_machines()?;
    ensure!(store.spread()? == spread, "the spread is {:?}, not {spread:?}", store.spread()?);
    until("the balancer leads to them", || aws::Site::of(store)?.leads_to(&store.machines()?))
}

fn shrink_without_the_leader(store: Store, chosen: &str) -> Result<()> {
    let id = store.member_ids()?.remove(chosen).context("it is no member")?;
    lab::on(&store.leader()?, &format!("etcdctl move-leader {id}"))?;
    until("the chosen member leads", || {
        ensure!(store.leader()? == chosen, "{} does", store.leader()?);
        Ok(())
    })?;
    Kind::MACHINE.annotate(chosen, "cluster.x-k8s.io/delete-machine", Some(""))?;

    let five = store.machines()?;
    lab::fault("service stop aws")?;
    store.change(json!({"replicas": 3}))?;
    stays(4, "a member that cannot leave the endpoint is not stopped", || {
        ensure!(store.has_member(chosen)?, "it has been removed");
        store.keeps(&five)
    })?;
    lab::fault("service start aws")?;
    settles(store, [1, 1, 1])?;
    Kind::MACHINE.absent(chosen)?;

    // Raft's words for a leadership that is handed over, not won in an election.
    let handover = format!("received MsgTimeoutNow from {id}");
    let mut journals = String::new();
    for machine in store.machines()? {
        journals += &lab::on(&machine, "journalctl -u etcd -o cat")?;
    }
    ensure!(journals.contains(&handover), "the leader was removed without handing over");
    Ok(())
}

pub fn big_join() -> Result<()> {
    const MIB: usize = 1024;
    // With a short log, the joiner is sent a snapshot, as in a store that has run for a while.
    let flags = ["snapshot-count", "snapshot-catchup-entries"];
    let flags = flags.map(|name| json!({"name": name, "value": "50"}));
    let store =
        Manifest::standalone("big-join")?.etcd(json!({"replicas": 1, "etcd": {"extraArgs": flags}})).create()?;
    Etcd::of(store)?.fill("big/", MIB)?;
    say("the store holds 1 GiB");

    let (load, old, began) = (Load::tolerant(store)?, store.machines()?, Instant::now());
    replace_all_now(store)?;
    store.replaces(&old)?;
    say(format!("figure: {:.1?} to replace the member", began.elapsed()));
    let keys = Etcd::of(store)?.keys("big/")?.len();
    ensure!(keys == MIB, "the new member holds {keys} of {MIB} keys");
    load.finish()
}
