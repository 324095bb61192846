//! Going back to a backup.

use std::fs;

use capi_etcd::protocol::BackupReason;

use super::{are_exactly, comes_to_list, create_config_map, each, has_set_aside};
use crate::harness::{Backups, Folder, Informer, Restore, prelude::*};

pub fn under_an_api_server() -> Result<()> {
    let store = Manifest::control_plane("restore")?.create()?;
    let backups = Backups::restorable(store)?;
    store.control_plane_comes_up()?;
    let (api_servers, machines) = (api_server_processes(store)?, store.machines()?);
    let informer = Informer::start(store)?;
    let shows = |wanted: &[&str]| {
        comes_to_list(store, wanted)?;
        until("the open watch agrees", || are_exactly(informer.names(), wanted))
    };

    create_config_map(store, "precious")?;
    let point = backups.snapshot("restore-point")?;
    store.workload_kubectl(&["delete", "configmap", "precious"])?;
    create_config_map(store, "first-mistake")?;
    shows(&["first-mistake"])?;

    let before = store.baseline()?;
    lab::fault("service stop aws")?;
    let restore = Restore::start(store, "first", "latest")?;
    until("the restore has begun", || restore.is_in(&["Resolving"]))?;
    stays(3, "it waits for the object store, and stops nothing", || {
        restore.is_in(&["Resolving"])?;
        before.is_undisturbed()
    })?;
    lab::fault("service start aws")?;
    succeeds_from(&restore, &backups.folder.url_of(&point.file))?;
    before.gives_way()?;
    shows(&["precious"])?;
    store.announces("Restored")?;
    let replaced = backups.folder.last(BackupReason::BeforeRestore)?;
    backups.opens_and_holds(&replaced, "first-mistake")?;
    for machine in &machines {
        has_set_aside(machine, "first-mistake")?;
        has_no_identity(machine)?;
    }

    create_config_map(store, "second-mistake")?;
    shows(&["precious", "second-mistake"])?;
    let before = store.baseline()?;
    // The restored store has taken a backup since. In this copy, the newest is the before-restore one.
    let copy = backups.folder.copy(&[&point, &replaced])?;
    let source = format!("{}/", copy.url);
    let restore = Restore::start(store, "second", &source)?;
    kill_the_manager_during(&restore)?;
    succeeds_from(&restore, &copy.url_of(&point.file))?;
    before.gives_way()?;
    shows(&["precious"])?;

    create_config_map(store, "afterwards")?;
    does_not_run_again(store, &restore, &source)?;
    shows(&["afterwards", "precious"])?;
    let now = api_server_processes(store)?;
    ensure!(now == api_servers, "the API servers were {api_servers:?}, and are {now:?}");
    store.keeps(&machines)
}

fn succeeds_from(restore: &Restore, url: &str) -> Result<()> {
    let status = restore.succeeds()?;
    ensure!(status["resolvedSource"] == url, "the source is not {url}: {status}");
    Ok(())
}

fn api_server_processes(store: Store) -> Result<Vec<String>> {
    let process = |machine: &String| lab::on(machine, "hostname; pgrep -x kube-apiserver");
    store.control_plane_machines()?.iter().map(process).collect()
}

fn has_no_identity(machine: &str) -> Result<()> {
    let search = "grep -rl AGE-SECRET-KEY-1 /var/lib/capi-etcd /etc/capi-etcd || test $? = 1";
    let files = lab::on(machine, search)?;
    ensure!(files.is_empty(), "{machine} keeps the age identity in {files}");
    Ok(())
}

fn kill_the_manager_during(restore: &Restore) -> Result<()> {
    const UNDER_WAY: &[&str] = &["Stopping", "Starting", "Finishing"];
    until("the old store is being stopped", || restore.is_in(UNDER_WAY))?;
    lab::fault("manager stop")?;
    restore.is_in(UNDER_WAY).context("the manager was killed too late to prove anything")?;
    lab::fault("manager start")
}

/// A GitOps tool makes the object again, with no status and no annotation.
fn does_not_run_again(store: Store, finished: &Restore, source: &str) -> Result<()> {
    let before = store.baseline()?;
    Kind::ETCD_RESTORE.delete(&finished.name)?;
    until("it is gone", || Kind::ETCD_RESTORE.absent(&finished.name))?;
    Restore::start(store, "second", source)?.fails(&["had this name"])?;
    stays(2, "a finished restore does not run again", || before.is_undisturbed())
}

/// A manifest that is applied again long after must not take its Cluster back to where it began.
pub fn from_once() -> Result<()> {
    let ancestor = Manifest::standalone("ancestor")?.etcd(json!({"replicas": 1})).create()?;
    let backups = Backups::restorable(ancestor)?;
    let from = json!({
        "url": format!("{}/", backups.folder.url),
        "credentialsSecretName": backups.credentials_secret(),
        "identitySecretName": backups.identity_secret(),
    });
    let manifest = Manifest::control_plane("reborn")?.etcd(json!({"replicas": 1, "restoreFrom": from}));
    let store = manifest.apply()?;
    store.control_plane_comes_up()?;
    store.annotate(annotation::FORCE_DELETE, "true")?;
    Kind::ETCD_CLUSTER.delete(store.name)?;
    store.vanishes()?;

    manifest.only(&["EtcdCluster"]).apply()?;
    store.comes_to_say(condition::PROGRESSING, &["ControlPlaneInitialized", annotation::RESTORED_FROM])?;
    stays(3, "no machine is made", || store.keeps(&[]))?;
    Kind::CLUSTER.annotate(store.name, annotation::RESTORED_FROM, None)?;
    store.comes_to_take_writes()
}

pub fn new_cluster() -> Result<()> {
    let origin = Manifest::standalone("origin")?.etcd(json!({"replicas": 1, "etcd": {"quota": "16Mi"}})).create()?;
    let backups = Backups::restorable(origin)?;
    Etcd::of(origin)?.put("witness", "in the backup")?;
    backups.snapshot("origin-now")?;
    Etcd::of(origin)?.put("witness", "in the plain snapshot")?;
    let plain = plain_snapshot_with_an_alarm(origin)?;

    let from = json!({
        "url": format!("{}/", backups.folder.url),
        "credentialsSecretName": backups.credentials_secret(),
        "identitySecretName": backups.identity_secret(),
    });
    let heir = Manifest::standalone("heir")?.etcd(json!({"restoreFrom": from})).create()?;
    heir.holds("witness", Some("in the backup"))?;
    heir.members_match_machines()?;
    ensure!(heir.status()?["clusterID"] != origin.status()?["clusterID"], "they share an ID");

    let before = heir.baseline()?;
    Restore::start(heir, "foreign", "snapshot/origin-now")?.fails(&["is of EtcdCluster default/origin"])?;
    let spec = json!({"source": from["url"], "credentialsSecretName": backups.credentials_secret()});
    Restore::with(heir, "foreign-folder", spec)?.fails(&["is of EtcdCluster default/origin"])?;
    let spec = json!({"source": "s3://no-such-bucket/prod/", "credentialsSecretName": backups.credentials_secret()});
    Restore::with(heir, "mistyped", spec)?.fails(&["404"])?;
    before.is_undisturbed()?;
    let spec = json!({"source": plain, "credentialsSecretName": backups.credentials_secret()});
    Restore::with(heir, "plain", spec)?.succeeds()?;
    before.gives_way()?;
    heir.holds("witness", Some("in the plain snapshot"))?;
    Etcd::of(heir)?.put("witness", "no alarm is left")?;

    let (credentials, identity) = (backups.credentials_secret(), backups.identity_secret());
    let spec = json!({"source": "snapshot/origin-now", "fromEtcdCluster": "origin", "credentialsSecretName": credentials, "identitySecretName": identity});
    Restore::with(heir, "asked", spec)?.succeeds()?;
    until("the other store's data serves", || heir.holds("witness", Some("in the backup")))
}

/// Returns its URL. etcd keeps alarms in its snapshots.
fn plain_snapshot_with_an_alarm(store: Store) -> Result<String> {
    const FILE: &str = "/root/snapshot.db";
    let (machine, mut etcd) = (store.leader()?, Etcd::of(store)?);
    // The manager would clear the alarm.
    lab::fault("manager stop")?;
    refused((0..64).try_for_each(|_| etcd.fill("history/", 1)), &["database space exceeded"])?;
    lab::on(&machine, &format!("etcdctl snapshot save {FILE}"))?;
    lab::fault("manager start")?;
    let folder = Folder::new("plain")?;
    folder.write("snapshot.db", fs::read(lab::on_disk(&machine, FILE)?)?)?;
    Ok(folder.url_of("snapshot.db"))
}

pub fn no_member_starts() -> Result<()> {
    let store = Manifest::standalone("no-start")?.create()?;
    let backups = Backups::restorable(store)?;
    Etcd::of(store)?.put("witness", "in the backup")?;
    backups.snapshot("no-start-now")?;
    let before = store.baseline()?;

    each(&before.machines, "power off")?;
    for machine in &before.machines {
        let database = lab::on_disk(machine, "/var/lib/etcd/member/snap/db")?;
        fs::write(database, "no database ".repeat(10_000))?;
    }
    each(&before.machines, "power on")?;
    until("all agents report, and there is no quorum", || {
        let message = store.says(condition::PROGRESSING, &["=False NoQuorum"])?;
        ensure!(!message.contains("unreachable"), "{message}");
        Ok(())
    })?;

    Restore::start(store, "back", "snapshot/no-start-now")?.succeeds()?;
    before.gives_way()?;
    store.announces("BackupSkipped")?;
    store.holds("witness", Some("in the backup"))?;
    store.keeps(&before.machines)?;
    before.machines.iter().try_for_each(|machine| has_set_aside(machine, "no database"))
}
