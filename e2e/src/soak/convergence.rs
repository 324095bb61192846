//! What must come true once the faults stop.

use super::operations::Operator;
use crate::harness::{blocking::call, prelude::*};

/// Asks etcd, since a restore reports its success before the store's status is written.
pub fn cluster_id(store: Store) -> Result<u64> {
    until("the store tells its ID", || {
        let answer = call(Etcd::of(store)?.client.get("any", None))?;
        Ok(answer.header().context("the answer has no header")?.cluster_id())
    })
}

pub fn converges(store: Store, operator: &mut Operator) -> Result<()> {
    store.converges_with("every operation has finished, and the store is as wanted", || {
        operator.tend()?;
        ensure!(operator.unfinished().is_empty(), "{:?} have not finished", operator.unfinished());
        store.is_converged()?;
        store.says(condition::MEMBERS_HEALTHY, &["=True"])?;
        store.members_match_machines()?;
        let machines = store.machines()?;
        ensure!(machines.len() == operator.replicas, "the Machines are {machines:?}");
        store.keeps(&machines)?;
        aws::Site::of(store)?.leads_to(&machines)?;
        for machine in &machines {
            let running = format!("v{}", Store::etcd_status(machine)?["version"].text());
            ensure!(running == operator.version(), "{machine} runs {running}");
        }
        store.every_member_serves()
    })
}

/// Asks each member itself. The clients must have stopped.
pub fn members_agree(store: Store, founded_as: u64) -> Result<()> {
    let reported =
        u64::from_str_radix(store.status()?["clusterID"].text(), 16).context("the status has no cluster ID")?;
    ensure!(reported == founded_as, "the cluster ID is {reported:x}, and was {founded_as:x}");
    within(30, "the members have the cluster ID of the last restore, and equal hashes", || {
        let mut hashes = Vec::new();
        for machine in store.machines()? {
            let printed: Value = serde_json::from_str(&lab::on(&machine, "etcdctl endpoint hashkv -w json")?)?;
            let answer = &printed[0]["HashKV"];
            ensure!(answer["header"]["cluster_id"] == founded_as, "{machine} is not of {founded_as}: {printed}");
            let hash = answer["hash"].as_u64().zip(answer["header"]["revision"].as_u64());
            hashes.push((hash.with_context(|| format!("no hash or revision in {printed}"))?, machine));
        }
        ensure!(hashes.iter().all(|(hash, _)| *hash == hashes[0].0), "hashes and revisions: {hashes:?}");
        Ok(())
    })
}
