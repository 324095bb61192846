//! However a store is deleted, it gets its last backup first, and can be made again at once.

use capi_etcd::protocol::BackupReason;

use crate::harness::{Backups, namespace, prelude::*};

pub fn run() -> Result<()> {
    in_the_foreground()?;
    with_its_namespace()?;
    for kind in ["etcdclusters", "etcdshards"] {
        let crd = format!("{kind}.etcd.cluster.x-k8s.io");
        refused(kubectl(&["delete", "crd", &crd, "--dry-run=server"]), &[annotation::FORCE_DELETE])?;
    }
    Ok(())
}

fn kubectl(words: &[&str]) -> Result<String> {
    lab::host(&[&["kubectl"], words].concat())
}

fn in_the_foreground() -> Result<()> {
    let manifest = Manifest::standalone("pruned")?.etcd(json!({"replicas": 1}));
    let store = manifest.create()?;
    let backups = Backups::restorable(store)?;
    Etcd::of(store)?.put("witness", "the very last write")?;
    let machine = store.machines()?.remove(0);

    lab::fault("manager cut")?;
    kubectl(&["delete", "cluster", store.name, "--cascade=foreground", "--wait=false"])?;
    store.comes_to_say(condition::DELETING, &["=True", "out of reach"])?;
    stays(10, "the garbage collector does not get the machine", || {
        ensure!(!Kind::LAB_MACHINE.get(&machine)?.is_deleting(), "it is being deleted");
        lab::on(&machine, "etcdctl endpoint health").map(drop)
    })?;
    lab::fault("manager mend")?;
    kubectl(&["wait", "cluster", store.name, "--for=delete", "--timeout=120s"])?;
    let last = backups.folder.backups()?.into_iter().find(|backup| backup.reason == BackupReason::BeforeDeletion);
    backups.opens_and_holds(&last.context("there is no last backup")?, "the very last write")?;

    say("it is applied, deleted and applied again, with no pause");
    manifest.create()?;
    Etcd::of(store)?.put("witness", "of the second")?;
    kubectl(&["delete", "cluster", store.name])?;
    manifest.create()?;
    store.holds("witness", None)
}

fn with_its_namespace() -> Result<()> {
    namespace::create("doomed")?;
    let store = Manifest::standalone("lodger")?.etcd(json!({"replicas": 1})).apply_in("doomed")?;
    namespace::enter("doomed", || store.converges())?;
    refused(kubectl(&["delete", "namespace", "doomed"]), &["Delete Cluster lodger first"])?;
    kubectl(&["delete", "cluster", store.name, "--namespace=doomed"])?;
    kubectl(&["delete", "namespace", "doomed"]).map(drop)
}
