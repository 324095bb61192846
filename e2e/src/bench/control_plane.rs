//! A control plane of three machines, on our store and on stacked etcd.

use std::time::Duration;

use jiff::Timestamp;

use super::{Sheet, Side, Target, seconds, sides};
use crate::harness::{Writer, closely, namespace, prelude::*};

const STACKED: &str = "stacked etcd";
const NODES: usize = 3;
const LIMIT_SECONDS: u64 = 1200;
/// It is part of every stall, and hides any that is shorter.
const WRITERS_PAUSE: Duration = Duration::from_millis(10);
/// The lab's releases, oldest first.
const VERSIONS: [&str; 3] = ["v3.5.36", "v3.6.17", "v3.7.4"];

fn manifest(side: Side, row: &str, run: usize) -> Result<Manifest> {
    let manifest = match side {
        Side::Ours => Manifest::control_plane(format!("{row}-ours-{run}").leak())?,
        Side::Baseline => Manifest::flavor(format!("{row}-stacked-{run}").leak(), "stacked")?,
    };
    Ok(with_nodes(manifest))
}

fn with_nodes(manifest: Manifest) -> Manifest {
    manifest.merge("KubeadmControlPlane", "-control-plane", json!({"replicas": NODES}))
}

/// Waits until the control plane is whole without any of the `old` Machines, and each API server takes a write.
fn works(cluster: Store, old: &[String]) -> Result<()> {
    let selector = cluster.control_plane_selector();
    let mut working = Vec::new();
    within(LIMIT_SECONDS, &format!("the control plane of {} works", cluster.name), || {
        let machines = Kind::MACHINE.list(&selector)?;
        for machine in &machines {
            let name = machine.name().to_owned();
            // Once each, as they come, so that only the last one's check is on the clock.
            if !old.contains(&name) && !working.contains(&name) {
                ensure!(machine["status"]["nodeRef"].is_object(), "{name} has no Node");
                cluster.api_server_writes(&name)?;
                working.push(name);
            }
        }
        let names: Vec<_> = machines.iter().map(|machine| machine.name().to_owned()).collect();
        let is_whole = names.len() == NODES && names.iter().all(|name| working.contains(name));
        ensure!(is_whole, "of {names:?}, these are new and work: {working:?}");
        Ok(())
    })
}

pub fn create(sheet: &mut Sheet) -> Result<()> {
    for run in 0..sheet.runs {
        for side in sides(run) {
            let manifest = manifest(side, "ha", run)?;
            let began = Timestamp::now();
            let cluster = manifest.apply()?;
            works(cluster, &[])?;
            let figure = sheet.figure("Apply to three working API servers", "s").aim(Target::RatioAtMost(1.0));
            side.record(figure, STACKED, seconds(began, Timestamp::now()));
            namespace::delete_cluster(cluster.name)?;
        }
    }
    Ok(())
}

fn stacked_image(version: &str) -> Value {
    let local = json!({"imageRepository": "lab.internal", "imageTag": version});
    json!({"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"local": local}}}})
}

/// Ours goes up the releases and down again. Stacked etcd cannot go down, so it is made anew each time.
pub fn upgrade(sheet: &mut Sheet) -> Result<()> {
    sheet.note("The runs alternate between 3.5 to 3.6 and 3.6 to 3.7. Each cluster idles while the other is measured.");
    sheet.figure("Upgrade of three members", "s").aim(Target::RatioAtMost(0.1));
    sheet.figure("Upgrade: longest stall", "s").aim(Target::AtMost(0.3));
    let ours = with_nodes(Manifest::flavor("up-ours", "proxy")?).etcd(json!({"version": VERSIONS[0]})).apply()?;
    let mut run = 0;
    while run < sheet.runs {
        let stacked = manifest(Side::Baseline, "up", run)?;
        let stacked = stacked.merge("KubeadmControlPlane", "-control-plane", stacked_image(VERSIONS[0])).apply()?;
        works(stacked, &[])?;
        works(ours, &[])?;
        let steps = (VERSIONS.len() - 1).min(sheet.runs - run);
        for version in &VERSIONS[1..=steps] {
            for side in sides(run) {
                [ours, stacked].into_iter().try_for_each(settles)?;
                match side {
                    Side::Ours => under_a_writer(sheet, "Upgrade", side, ours, || in_place(ours, version))?,
                    Side::Baseline => under_a_writer(sheet, "Upgrade", side, stacked, || roll(stacked, version))?,
                }
            }
            run += 1;
        }
        namespace::delete_cluster(stacked.name)?;
        for version in VERSIONS[..steps].iter().rev() {
            under_a_writer(sheet, "Downgrade", Side::Ours, ours, || in_place(ours, version))?;
        }
    }
    Ok(())
}

/// A control plane that is not yet seen as healthy would put off its rollout.
fn settles(cluster: Store) -> Result<()> {
    within(LIMIT_SECONDS, &format!("{} is healthy", cluster.name), || {
        let object = Kind::CONTROL_PLANE.get(&cluster.control_plane())?;
        for kind in ["EtcdClusterHealthy", "ControlPlaneComponentsHealthy"] {
            ensure!(object.condition(kind)["status"] == "True", "{kind}: {}", object.condition(kind));
        }
        Ok(())
    })
}

fn in_place(store: Store, version: &str) -> Result<f64> {
    store.converges()?;
    let (history, began) = (store.history()?, Timestamp::now());
    store.change(json!({"version": version}))?;
    // The host is to be idle, so the API server is asked only once the watch shows the version on every member.
    let has_changed = |object: &Value| object["status"]["members"].items().iter().all(|m| m["version"] == version);
    closely(LIMIT_SECONDS, "the store has converged", || {
        history.first(has_changed).and_then(|_| store.is_converged())
    })?;
    let took = seconds(began, Timestamp::now());
    for machine in store.machines()? {
        runs(&machine, &Store::etcd_status(&machine)?, version)?;
    }
    Ok(took)
}

fn roll(cluster: Store, version: &str) -> Result<f64> {
    let (old, began) = (cluster.control_plane_machines()?, Timestamp::now());
    Kind::CONTROL_PLANE.patch(&cluster.control_plane(), json!({"spec": stacked_image(version)}))?;
    works(cluster, &old)?;
    let took = seconds(began, Timestamp::now());
    let credentials = "--cacert etcd/ca.crt --cert apiserver-etcd-client.crt --key apiserver-etcd-client.key";
    let ask = format!("/opt/lab/etcd/etcdctl --endpoints https://127.0.0.1:2379 {credentials} endpoint status -w json");
    for machine in cluster.control_plane_machines()? {
        let printed: Value = serde_json::from_str(&lab::on(&machine, &format!("cd /etc/kubernetes/pki; {ask}"))?)?;
        runs(&machine, &printed[0]["Status"], version)?;
    }
    Ok(took)
}

fn runs(machine: &str, status: &Value, version: &str) -> Result<()> {
    ensure!(status["version"] == version.trim_start_matches('v'), "{machine} does not run {version}: {status}");
    Ok(())
}

fn under_a_writer(
    sheet: &mut Sheet,
    what: &str,
    side: Side,
    cluster: Store,
    change: impl FnOnce() -> Result<f64>,
) -> Result<()> {
    let writer = Writer::pausing(cluster, WRITERS_PAUSE)?;
    // A stall counts only once it has ended.
    let gets_through = || {
        let before = writer.tally().acknowledged.len();
        until("writes get through", || {
            let tally = writer.tally();
            ensure!(tally.acknowledged.len() > before, "errors: {:#?}", tally.errors);
            Ok(tally)
        })
    };
    gets_through()?;
    let took = change()?;
    let tally = gets_through()?;
    side.record(sheet.figure(&format!("{what} of three members"), "s"), STACKED, took);
    side.record(sheet.figure(&format!("{what}: longest stall"), "s"), STACKED, tally.longest_stall.as_secs_f64());
    say(format!("the longest stall, of {:?}, ended at {}", tally.longest_stall, tally.stalled_until));
    let errors: usize = tally.errors.values().sum();
    side.record(sheet.figure(&format!("{what}: raw errors"), "errors"), STACKED, errors as f64);
    for (error, count) in &tally.errors {
        sheet.note(format!("{what} of {}, {count} times: {}", cluster.name, error.replace('\n', " ")));
    }
    let stored = until("the writes are listed", || writer.stored())?;
    let lost: Vec<_> = tally.acknowledged.iter().filter(|key| !stored.contains(*key)).collect();
    ensure!(lost.is_empty(), "{} has lost acknowledged writes: {lost:?}", cluster.name);
    Ok(())
}
