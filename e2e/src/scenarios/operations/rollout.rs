//! Replacing healthy machines.

use jiff::{SignedDuration, Timestamp};

use crate::harness::prelude::*;

const TEMPLATE: &str = "LabMachineTemplate";

pub fn run() -> Result<()> {
    let store = Manifest::standalone("rollout")?.create()?;
    let load = Load::planned(store)?;
    a_template_that_never_boots(store)?;
    new_before_old(store)?;
    with_no_spare_machine(store)?;
    load.finish()
}

pub fn replace_all_now(store: Store) -> Result<()> {
    // The field holds whole seconds, and must be later than the newest machine.
    let after = Timestamp::now() + SignedDuration::from_secs(1);
    store.change(json!({"rollout": {"after": after.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()}}))
}

fn up_to_date(machines: &[String], status: &str) -> Result<()> {
    until(&format!("the Machines have UpToDate={status}"), || {
        machines.iter().try_for_each(|name| {
            let machine = Kind::MACHINE.get(name)?;
            let found = machine.condition("UpToDate");
            ensure!(found["status"] == status, "{name} has {found}");
            Ok(())
        })
    })
}

fn a_template_that_never_boots(store: Store) -> Result<()> {
    let (machines, ids) = (store.machines()?, store.member_ids()?);
    store.change(json!({"remediation": {"joinTimeout": "10s", "maxAttempts": 1}}))?;
    store.change(Manifest::template(TEMPLATE, "rollout-broken", json!({"neverBoots": true}))?)?;
    store.comes_to_say(condition::PROGRESSING, &["=False ReplacementStopped", "unreachable"])?;
    store.says(condition::MACHINES_UP_TO_DATE, &["=False"])?;
    up_to_date(&machines, "False")?;
    store.keeps_members(&ids)?;

    let original = json!({"infrastructureRef": {"name": "rollout-etcd"}});
    store.change(json!({"machineTemplate": original, "remediation": null}))?;
    store.converges()?;
    store.keeps(&machines)?;
    store.members_match_machines()?;
    up_to_date(&machines, "True")
}

fn new_before_old(store: Store) -> Result<()> {
    let (old, history) = (store.machines()?, store.machine_history()?);
    store.change(Manifest::template(TEMPLATE, "rollout-new", json!({}))?)?;
    store.replaces(&old)?;
    for count in history.counts()? {
        ensure!((3..=4).contains(&count.not_deleting), "not one at a time, new before old: {count:?}");
    }
    ensure!(store.spread()? == [1, 1, 1], "the spread over zones is {:?}", store.spread()?);
    up_to_date(&store.machines()?, "True")
}

fn with_no_spare_machine(store: Store) -> Result<()> {
    let (old, history) = (store.machines()?, store.machine_history()?);
    store.change(json!({"rollout": {"maxSurge": 0, "after": "2999-01-01T00:00:00Z"}}))?;
    store.converges()?;
    store.keeps(&old).context("rollout.after has not come yet")?;
    replace_all_now(store)?;
    store.replaces(&old)?;
    for count in history.counts()? {
        ensure!(count.existing <= 3 && count.not_deleting >= 2, "not one host at a time: {count:?}");
    }
    Ok(())
}
