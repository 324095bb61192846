//! The management cluster is what was lost.

use capi_etcd::api::names::NAME_LABEL;

use super::{comes_to_list, create_config_map, each, grace, others};
use crate::harness::{Backups, prelude::*, runbook};

pub fn break_glass() -> Result<()> {
    let store = Manifest::control_plane("break-glass")?.create()?;
    let backups = Backups::restorable(store)?;
    store.control_plane_comes_up()?;
    create_config_map(store, "backed-up")?;
    backups.has_logged(store.revision()?)?;
    store.change(json!({"backup": {"continuous": {"enabled": false}}}))?;
    store.converges()?;
    create_config_map(store, "local")?;
    let (before, first) = (store.baseline()?, store.leader()?);
    let lost = others(store, &first)?;

    lab::fault("manager stop")?;
    refused(runbook::on(&first, "recover-local"), &["still serves"])?;
    before.is_undisturbed()?;

    each(&lost, "power off")?;
    let copy = ["e2e/lab", "exec", &first, "sh", "-c", "cat >/run/identity.txt"];
    lab::host_with_input(&copy, &backups.identity()?)?;
    runbook::on(&first, "recover-backup")?;
    comes_to_list(store, &["backed-up"])?;
    create_config_map(store, "given-up")?;

    say("a machine with newer data turns up, and takes the place of the first");
    let second = &lost[0];
    runbook::on(&first, "stop-member")?;
    lab::fault(format!("power on {second}"))?;
    until("it has booted", || lab::on(second, "systemctl is-active capi-etcd-agent"))?;
    runbook::on(second, "recover-local")?;
    comes_to_list(store, &["backed-up", "local"])?;
    create_config_map(store, "unmanaged")?;

    store.change(grace("10s"))?;
    lab::fault("manager start")?;
    store.gives_up(&[first, lost[1].clone()])?;
    ensure!(store.has_member(second)?, "the recovered member is gone");
    ensure!(store.revision()? > before.revision, "the revision has gone back");
    create_config_map(store, "managed")?;
    comes_to_list(store, &["backed-up", "local", "managed", "unmanaged"])
}

pub fn stale() -> Result<()> {
    let store = Manifest::standalone("stale")?.create()?;
    let (load, state) = (Load::tolerant(store)?, secret::state(store.name));
    let copy = Kind::SECRET.get(&state)?["data"].clone();
    let old = store.machines()?;
    replace(store, store.follower()?)?;
    let (before, ids) = (store.baseline()?, store.member_ids()?);

    lab::fault("manager stop")?;
    Kind::SECRET.patch(&state, json!({"data": copy}))?;
    // A copy of the whole management cluster would lack the new Machine too.
    let new = before.machines.iter().find(|machine| !old.contains(machine)).context("no machine is new")?;
    Kind::MACHINE.patch(new, json!({"metadata": {"labels": {NAME_LABEL: null}}}))?;
    // A new generation tells the new manager's report from the one that the old one left.
    store.change(grace("6m"))?;
    lab::fault("manager cut")?;
    lab::fault("manager start")?;
    store.comes_to_say(condition::PROGRESSING, &["AgentsUnreachable"])?;
    stays(10, "a manager that hears no agent leaves the endpoint alone", || {
        aws::Site::of(store)?.leads_to(&before.machines)
    })?;
    lab::fault("manager mend")?;
    store.announces("TookOver")?;
    let events = runbook::run(store, "events", &[])?;
    ensure!(events.contains("TookOver"), "the runbook's command shows: {events}");
    store.converges()?;
    stays(3, "nothing is harmed", || before.is_undisturbed())?;
    store.keeps_members(&ids)?;

    say("the manager is in charge again");
    replace(store, store.follower()?)?;
    load.finish()
}

fn replace(store: Store, machine: String) -> Result<()> {
    Kind::MACHINE.delete(&machine)?;
    store.replaces(&[machine])
}
