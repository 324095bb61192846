//! ConfigMaps that are in use go to a dedicated store, on to a shared one and home again, with no rollout.

use capi_etcd::protocol::BackupReason;
use jiff::Timestamp;

use super::{GATEWAY, holds_none, lives_in, own_keys, shared_store};
use crate::harness::{
    Backups, ConfigMaps, Informer, Reports, Shard, Watcher, Workload, checker, clients::Clients, namespace, prelude::*,
};

const MAIN: Store = Store { name: "restless" };
const DEDICATED: Shard = Shard::new(MAIN.name, &["configmaps"], "restless-maps");
const SHARED: Shard = Shard { store: Store { name: "restless-shared" }, ..DEDICATED };
const PREFIX: &str = "/registry/configmaps/";
const BALLAST: usize = 20;

pub fn run() -> Result<()> {
    Manifest::control_plane(MAIN.name)?.apply()?;
    DEDICATED.store_manifest()?.apply()?;
    shared_store(SHARED.store.name, &[namespace::DEFAULT])?.etcd(json!({"sharing": {"tenantQuota": "1Mi"}})).apply()?;
    let (machine, workload) = (MAIN.first_control_plane_machine()?, Workload::of(MAIN)?);
    let maps = workload.all("", "ConfigMap");
    for number in 0..BALLAST {
        maps.create(&format!("ballast-{number}"), json!({"data": {"value": "x".repeat(500_000)}}))?;
    }
    let uid = || anyhow::Ok(maps.get("ballast-0")?["metadata"]["uid"].clone());
    let (first_uid, backups) = (uid()?, Backups::set_up(DEDICATED.store, Backups::RARELY)?);
    MAIN.converges()?;
    let (informer, watcher) = (Informer::start(MAIN)?, Watcher::start(MAIN)?);
    let mut clients = Clients::start(MAIN, ConfigMaps::of, 1, false);
    let is_whole = |place: &str| {
        clients.get_through()?;
        maps.create(place, json!({}))?;
        until("the informer has all that there is", || {
            let listed = maps.pages(500)?.concat();
            ensure!(listed.iter().all(|name| informer.names().contains(name)), "it has {:?}", informer.names());
            Ok(())
        })?;
        ensure!(uid()? == first_uid, "an object has another UID");
        Ok(format!("{PREFIX}default/{place}"))
    };

    DEDICATED.apply()?;
    DEDICATED.becomes_ready()?;
    let key = is_whole("dedicated")?;
    ensure!(Etcd::of(DEDICATED.store)?.get(&key)?.is_some(), "{key} is not in the shard");
    ensure!(own_keys(MAIN, PREFIX)?.is_empty(), "the main store has kept the old keys");
    ensure!(backups.folder.last(BackupReason::Requested)?.revision > 1, "the copy was not backed up");

    let began = Timestamp::now();
    SHARED.apply()?;
    SHARED.comes_to_say("DoesNotFit", &["tenantQuota", SHARED.store.name])?;
    holds_none(SHARED.store, "/tenants/")?;
    SHARED.store.change(json!({"sharing": {"tenantQuota": "64Mi"}}))?;
    SHARED.comes_to_say("StoreNotAllowed", &["withoutBackups", SHARED.store.name])?;
    holds_none(SHARED.store, "/tenants/")?;
    SHARED.store.change(json!({"withoutBackups": true}))?;
    SHARED.becomes_ready()?;
    let key = is_whole("shared")?;
    lives_in(&format!("{}{key}", SHARED.tenant_prefix()), SHARED.store, DEDICATED.store)?;
    holds_none(DEDICATED.store, PREFIX)?;
    let errors = clients.errors_between(began, Timestamp::now());
    ensure!(errors.is_empty(), "a move with no restart has failed requests: {errors:#?}");

    goes_home_through_faults()?;
    let key = is_whole("home")?;
    ensure!(own_keys(MAIN, PREFIX)?.contains(&key), "the main store lacks {key}");
    holds_none(SHARED.store, "/tenants/")?;
    ensure!(own_keys(MAIN, "/capi-etcd/moves/")?.is_empty(), "a verdict is left");

    clients.stop()?;
    clients.read_every_key()?;
    say(format!("figure: {} requests; raw errors: {:#?}", clients.history().len(), clients.errors()));
    checker::is_linearizable(&clients.history(), 1)?;
    let revisions = watcher.sightings().revisions;
    let back = revisions.windows(2).find(|pair| pair[1] < pair[0]);
    ensure!(back.is_none() && revisions.len() > 100, "of {} revisions, these ran backwards: {back:?}", revisions.len());
    MAIN.has_overrides(&[])?;
    MAIN.control_plane_stays(&machine)
}

fn reaches_stage(main: Store, stage: &str) -> Result<()> {
    until(&format!("the move's stage is {stage}"), || {
        let state = objects::read_secret(&secret::state(main.name), "state.json")?;
        ensure!(
            state.contains(&format!(r#""stage":"{stage}""#)),
            "{}",
            serde_json::from_str::<Value>(&state)?["shards"]
        );
        Ok(())
    })
}

/// The target of a move from one shard store to another is lost for good, and the objects stay where they are.
pub fn to_a_lost_store() -> Result<()> {
    const OBJECTS: usize = 10_000;
    let first = Shard::new("stranded", Reports::RESOURCE, "stranded-first");
    let [lost, misspelt] = ["stranded-lost", "stranded-frist"].map(|name| Shard { store: Store { name }, ..first });
    let main = Manifest::control_plane(first.cluster)?.etcd(json!({"replicas": 1}));
    let main = main.without_booting_the_control_plane().apply()?;
    [first, lost].iter().try_for_each(|shard| shard.store_manifest()?.apply().map(drop))?;
    main.converges()?;
    first.apply()?;
    first.becomes_ready()?;
    Reports::fill(main, OBJECTS)?;
    lost.store.converges()?;
    let (machine, _) = lost.store.first_machine()?;

    lost.apply()?;
    reaches_stage(main, "switch")?;
    lab::fault(format!("power off {machine}"))?;
    misspelt.apply()?;
    reaches_stage(main, "abandon")?;
    first.apply()?;
    first.comes_to_say("Moving", &["calling off", "delete its EtcdCluster"])?;
    lost.store.annotate(annotation::FORCE_DELETE, "true")?;
    Kind::ETCD_CLUSTER.delete(lost.store.name)?;
    first.becomes_ready()?;
    let served = Etcd::of(main)?.keys(Reports::PREFIX)?.len();
    ensure!(served == OBJECTS, "{served} objects are left");
    lost.store.vanishes()
}

fn goes_home_through_faults() -> Result<()> {
    let frozen = MAIN.machines()?.pop().context("there is no Machine")?;
    let signal = |name: &str| lab::on(&frozen, &format!("systemctl kill --signal {name} {GATEWAY}"));
    SHARED.delete()?;
    reaches_stage(MAIN, "switch")?;
    signal("STOP")?;
    SHARED.comes_to_say("Moving", &["does not answer", &frozen])?;

    say("the switch needs no manager");
    lab::fault("manager stop")?;
    signal("CONT")?;
    until("the verdict is that the copy is open", || {
        let board = lab::on(&frozen, "etcdctl get --prefix --print-value-only /capi-etcd/moves/")?;
        ensure!(board.contains("open"), "{board}");
        Ok(())
    })?;
    lab::on(&frozen, &format!("systemctl restart {GATEWAY}"))?;
    stays(3, "the old keys wait for the manager", || {
        ensure!(Etcd::of(SHARED.store)?.keys(&SHARED.tenant_prefix())?.len() > BALLAST, "they have gone");
        Ok(())
    })?;
    lab::fault("manager start")?;
    SHARED.vanishes()
}
