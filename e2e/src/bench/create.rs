//! From applying a store to writing to it, and what the programs cost once it idles.

use std::{fs, thread::sleep, time::Duration};

use jiff::Timestamp;

use super::{
    Sheet, Side, Target,
    floor::{self, Start},
    seconds, sides,
};
use crate::harness::{closely, namespace, prelude::*};

const IDLE: Duration = Duration::from_secs(3);

pub fn run(sheet: &mut Sheet) -> Result<()> {
    sheet.note(
        "The static etcd has mutual TLS, downloads no program and has no endpoint. \
         Ours gets the agent from the manager and etcd from the lab's mirror, and is written to through its DNS names.",
    );
    for run in 0..sheet.runs {
        for count in [3, 5] {
            for side in sides(run) {
                let took = match side {
                    Side::Ours => ours(sheet, format!("create-{count}-{run}").leak(), count)?,
                    Side::Baseline => {
                        floor::static_etcd(format!("floor-{count}-{run}").leak(), count, Start::ReadyMade)?
                    }
                };
                let figure = sheet.figure(&format!("Apply to a writable store of {count}"), "s");
                figure.target = (count == 3).then_some(Target::RatioAtMost(1.25));
                side.record(figure, "static etcd", took);
                if (count, side) == (3, Side::Baseline) {
                    let least = floor::static_etcd(format!("least-{run}").leak(), count, Start::AsAProvider)?;
                    let figure = sheet.figure("Static etcd that waits for the failure domains and is downloaded", "s");
                    figure.sample(least).against("static etcd", took);
                    let preinstalled = from_the_image(format!("image-{run}").leak())?;
                    let figure = sheet.figure("Ours, with etcd and the agent in the image", "s");
                    figure.sample(preinstalled).against("static etcd", took);
                }
            }
        }
    }
    let bytes = fs::metadata(lab::folder()?.join("bin/capi-etcd-agent"))?.len();
    sheet.figure("Agent on disk", "MB").aim(Target::AtMost(20.0)).sample(bytes as f64 / 1e6);
    Ok(())
}

/// When a store was applied, when its endpoints were published, and the seconds until it was whole.
fn create(name: &'static str, count: usize, sources: Value) -> Result<(Timestamp, Timestamp, f64)> {
    // A balancer would add its own wait for new targets, which is minutes on AWS.
    let spec = json!({"replicas": count, "endpoint": {"loadBalancer": null}});
    let (store, manifest) = (Store { name }, Manifest::standalone(name)?.etcd(spec).etcd(sources));
    let (history, began) = (store.history()?, Timestamp::now());
    manifest.apply()?;
    // Asks only the watch, so that waiting costs the API server nothing.
    let is_published = || history.first(|version| version["status"]["endpoints"].is_array());
    let published = closely(floor::LIMIT_SECONDS, "the endpoints are published", is_published)?;
    closely(floor::LIMIT_SECONDS, "the store is whole", || floor::is_whole(Etcd::of(store)?.client, count))?;
    Ok((began, published, seconds(began, Timestamp::now())))
}

/// As the baseline has its program, which shows what the delivery and the download cost.
fn from_the_image(name: &'static str) -> Result<f64> {
    fs::copy(lab::folder()?.join("bin/capi-etcd-agent"), lab::folder()?.join("shared").join(name))?;
    let (binaries, agent) = (json!({"directory": "/opt/lab/etcd"}), format!("/mnt/shared/{name}"));
    let (.., took) = create(name, 3, json!({"etcd": {"binaries": binaries}, "machineTemplate": {"agentPath": agent}}))?;
    namespace::delete_cluster(name).map(|()| took)
}

fn ours(sheet: &mut Sheet, name: &'static str, count: usize) -> Result<f64> {
    let store = Store { name };
    let machines = store.machine_history()?;
    let (began, published, took) = create(name, count, json!({}))?;
    store.converges()?;
    let names = store.machines()?;
    let mut starts = names.iter().map(|machine| lab::started(machine, lab::AGENT_UNIT)).collect::<Result<Vec<_>>>()?;
    starts.sort_unstable();
    let (first, last) = starts.first().zip(starts.last()).context("there are no Machines")?;
    if count == 3 {
        let figure = sheet.figure("Last agent started, to endpoints published", "s");
        figure.aim(Target::AtMost(3.0)).sample(seconds(*last, published));
        phases(sheet, store, began, *last)?;
        idle_memory(sheet, &names)?;
    } else {
        let made = names.iter().map(|name| machines.first(|machine| machine.name() == name));
        let late = made.collect::<Result<Vec<_>>>()?.into_iter().filter(|made| made > first).count();
        let figure = sheet.figure(&format!("Of {count}, made after the first has booted"), "Machines");
        figure.aim(Target::AtMost(0.0)).sample(late as f64);
    }
    namespace::delete_cluster(name)?;
    Ok(took)
}

/// Where the time goes.
fn phases(sheet: &mut Sheet, store: Store, began: Timestamp, last_agent: Timestamp) -> Result<()> {
    let events = store.events()?;
    let at = |reason: &str| -> Result<Timestamp> {
        let times = events.iter().filter(|event| event["reason"] == reason).map(|event| event["eventTime"].text());
        Ok(times.min().with_context(|| format!("there is no Event {reason}"))?.parse()?)
    };
    let mut from = began;
    for (phase, to) in [
        ("Cluster API provisions the Cluster", at("CreatingMachine")?),
        ("the Machines boot and get the agent", last_agent),
        ("they enrol and fetch etcd", at("Founding")?),
        ("etcd starts and elects", at("Founded")?),
        ("the endpoint comes up", at("Published")?),
    ] {
        sheet.figure(&format!("Of that, {phase}"), "s").sample(seconds(from, to));
        from = to;
    }
    Ok(())
}

fn idle_memory(sheet: &mut Sheet, machines: &[String]) -> Result<()> {
    sleep(IDLE);
    let mut largest = 0.0_f64;
    for machine in machines {
        largest = largest.max(lab::unit_resident_mib(machine, lab::AGENT_UNIT)?);
    }
    sheet.figure("Largest idle agent, resident", "MiB").aim(Target::AtMost(15.0)).sample(largest);
    let manager = fs::read_to_string(lab::folder()?.join("run/capi-etcd-manager.pid"))?;
    let resident = lab::resident_mib(&fs::read_to_string(format!("/proc/{}/status", manager.trim()))?)?;
    sheet.figure("Idle manager with one store, resident", "MiB").aim(Target::AtMost(40.0)).sample(resident);
    Ok(())
}
