//! A custom resource with many objects moves to a shard and home again, under clients of the main store.

use jiff::Timestamp;

use super::{Sheet, Target, memory, seconds};
use crate::harness::{Reports, Shard, checker, clients::Clients, prelude::*};

const OBJECTS: usize = 100_000;
const LIMIT_SECONDS: u64 = 1800;

pub fn run(sheet: &mut Sheet) -> Result<()> {
    (0..sheet.runs).try_for_each(|run| there_and_back(sheet, format!("laden-{run}").leak(), OBJECTS, 3))
}

/// With one member, to spare the lab's disk.
pub fn large(sheet: &mut Sheet) -> Result<()> {
    there_and_back(sheet, "overladen", 10 * OBJECTS, 1)
}

fn there_and_back(sheet: &mut Sheet, name: &'static str, count: usize, replicas: usize) -> Result<()> {
    let (shard, roomy) =
        (Shard::new(name, Reports::RESOURCE, format!("{name}-reports").leak()), json!({"etcd": {"quota": "8Gi"}}));
    let main = Manifest::control_plane(name)?.etcd(roomy.clone()).etcd(json!({"replicas": replicas}));
    // A lone member pauses while it is defragmented, which is not the move's doing.
    let main = main.etcd(json!({"defragmentation": {"wastePercent": 100}}));
    let main = main.without_booting_the_control_plane().apply()?;
    shard.store_manifest()?.etcd(roomy).create()?;
    main.converges()?;
    Reports::fill(main, count)?;
    // A shard of a resource that nobody uses gives the members their gateways, as a part of its own.
    let (first, began) = (Shard { name: "unused", resources: &["notes.example.com"], ..shard }, Timestamp::now());
    first.apply()?;
    first.becomes_ready()?;
    sheet
        .figure("Before a first shard: restarting the members behind gateways", "s")
        .sample(seconds(began, Timestamp::now()));
    main.converges()?;

    for (way, is_home) in [("To a shard", false), ("Home", true)] {
        let (mut clients, began) = (Clients::start(main, Reports::of, 1, false), Timestamp::now());
        memory::watching(main, sheet, "move", |_| {
            if is_home { shard.delete() } else { shard.apply() }?;
            within(LIMIT_SECONDS, "the move has ended", || match Kind::ETCD_SHARD.find(shard.name)? {
                None => Ok(()),
                Some(_) => shard.says("Ready", &[]).and_then(|_| (!is_home).then_some(()).context("it has not begun")),
            })
        })?;
        let figure = sheet.figure(&format!("{way}: {count} objects, until the old keys are gone"), "s");
        figure.sample(seconds(began, Timestamp::now())).target = (count == OBJECTS).then_some(Target::AtMost(60.0));
        clients.stop()?;
        clients.read_every_key()?;
        let longest = clients.history().iter().filter_map(|request| Some(request.answered? - request.called)).max();
        sheet
            .figure(&format!("{way}: longest request"), "s")
            .aim(Target::AtMost(2.0))
            .sample(longest.unwrap_or(0) as f64 / 1e9);
        sheet
            .figure(&format!("{way}: requests failed"), "errors")
            .aim(Target::AtMost(0.0))
            .sample(clients.errors().values().sum::<usize>() as f64);
        clients.errors().into_keys().for_each(|error| sheet.note(error));
        checker::is_linearizable(&clients.history(), 1)?;
        let mut etcd = Etcd::of(main)?;
        ["shared/", "once/"].iter().try_for_each(|keys| etcd.delete(&[Reports::PREFIX, keys].concat()))?;
        // As an API server would. Until then, the old keys take the room that the way home needs.
        etcd.compact()?;
    }
    crate::harness::namespace::delete_cluster(name)
}
