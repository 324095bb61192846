//! What the last release has made runs on under this one: its own programs, CRDs and templates
//! make the stores, and the upgrade follows the changelog.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Release, Runner, UP_TO_DATE, all_run, clusterctl_upgrade, etcd_processes};
use crate::harness::{Backups, Proxy, Restore, Shard, Workload, prelude::*};

/// Both builds call themselves by the same version, which clusterctl would take for no change.
const RELEASED_VERSION: &str = "v0.1.0-released";
const MAIN: Store = Store { name: "veteran" };
const EVENTS: Shard = Shard::new(MAIN.name, &["events"], "veteran-events");
const REPORTS: Shard = Shard::new(MAIN.name, &["reports.example.com"], "veteran-reports");
const STORES: [Store; 3] = [MAIN, EVENTS.store, REPORTS.store];

pub fn run() -> Result<()> {
    let current = Release::installed()?;
    let manager = current.lab.join("bin/capi-etcd-manager");
    let released_agent = install_the_release(&current, &manager)?;

    let workload = make_the_stores()?;
    let (reports, config_maps) = (workload.install("example.com", "Report")?, workload.all("", "ConfigMap"));
    reports.create("old", json!({}))?;
    workload.comes_to_record("old")?;
    config_maps.create("backed-up", json!({}))?;
    let backups = Backups::restorable(MAIN)?;
    let backup = backups.snapshot("veteran-backup")?;
    config_maps.delete("backed-up")?;

    let (machines, control_plane) = (all_machines()?, MAIN.first_control_plane_machine()?);
    let mut runners: Vec<Runner> = machines.iter().map(|name| (name.clone(), lab::AGENT_UNIT)).collect();
    runners.push((control_plane.clone(), Proxy::UNIT));
    all_run(&runners, &released_agent)?;
    let (etcds, control_plane_spec) = (etcd_processes(&machines)?, spec_of_control_plane()?);
    let throughout = Load::tolerant(MAIN)?;

    current.put_on_mirror(&current.version, &current.agent)?;
    clusterctl_upgrade(&current.version)?;
    fs::copy(put_aside(&manager), &manager)?;
    // This one also watches the status, and new CRDs end every watch.
    let load = Load::planned(MAIN)?;
    lab::fault("manager start")?;
    within(300, "every agent and the proxy run the new build", || all_run(&runners, &current.agent))?;
    for store in STORES {
        store.comes_to_say(UP_TO_DATE, &["=True UpToDate"])?;
        store.converges()?;
    }
    REPORTS.becomes_ready()?;
    EVENTS.comes_to_say("ProbesNotPatched", &[])?;
    reports.get("old")?;
    reports.create("new", json!({}))?;
    workload.all("", "Event").get("old")?;
    workload.comes_to_record("new")?;
    let now = etcd_processes(&all_machines()?)?;
    ensure!(now == etcds, "the Machines and etcd's processes were {etcds:?}, and are {now:?}");
    let now = spec_of_control_plane()?;
    ensure!(now == control_plane_spec, "the control plane's spec was {control_plane_spec}, and is {now}");

    say("a machine of this release joins members of the last");
    let follower = MAIN.follower()?;
    Kind::MACHINE.delete(&follower)?;
    MAIN.replaces(&[follower])?;
    load.finish()?;
    throughout.loses_nothing()?;

    refused(config_maps.get("backed-up"), &["not found"])?;
    Restore::start(MAIN, "back", &backups.folder.url_of(&backup.file))?.succeeds()?;
    until("the old backup's ConfigMap is back", || config_maps.get("backed-up"))?;
    until("the shard still has both reports", || reports.get("old").and(reports.get("new")))?;
    MAIN.control_plane_stays(&control_plane)
}

/// Returns its agent.
fn install_the_release(current: &Release, manager: &Path) -> Result<Vec<u8>> {
    let released = PathBuf::from(lab::setting("LAB_RELEASED")?);
    let agent = fs::read(released.join("capi-etcd-agent"))?;
    current.put_on_mirror(&current.version, &agent)?;

    let (original, installed) = (put_aside(manager), manager.to_owned());
    fs::copy(manager, &original)?;
    at_exit(move || Ok(fs::rename(original, installed)?));
    current.switch_to(RELEASED_VERSION, &released.join("repository"))?;
    fs::copy(released.join("capi-etcd-manager"), manager)?;
    super::start_manager_with(&agent)?;
    Ok(agent)
}

fn put_aside(manager: &Path) -> PathBuf {
    manager.with_extension("current")
}

/// A store behind a proxy, with one shard that is an override and one that its gateway routes.
fn make_the_stores() -> Result<Workload> {
    for shard in [EVENTS, REPORTS] {
        shard.apply()?;
        shard.store_manifest_from("released/standalone")?.apply()?;
    }
    Manifest::flavor(MAIN.name, "released/proxy")?.etcd(json!({"controlPlaneWiring": "Apply"})).create()?;
    let workload = Workload::of(MAIN)?;
    EVENTS.becomes_ready()?;
    REPORTS.becomes_ready()?;
    Ok(workload)
}

fn all_machines() -> Result<Vec<String>> {
    Ok(STORES.into_iter().map(Store::machines).collect::<Result<Vec<_>>>()?.concat())
}

fn spec_of_control_plane() -> Result<Value> {
    Ok(Kind::CONTROL_PLANE.get(&MAIN.control_plane())?["spec"].clone())
}
