//! A namespace comes back under a real API server and its controllers, with Secrets that are encrypted at rest.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::logged;
use crate::harness::{Restore, Workload, prelude::*, runbook};

const KINDS: &str = "deployments,replicasets,pods,secrets,configmaps,services,widgets";

pub fn run() -> Result<()> {
    let manifest = Manifest::control_plane("shop")?.etcd(json!({"replicas": 1}));
    let store = manifest.encrypting_secrets().create()?;
    logged(store)?;
    Workload::of(store)?.install("example.com", "Widget")?;
    let uids = open_shop(store)?;
    let (before, open) = (store.baseline()?, Timestamp::now().to_string());
    let refuses = |name: &str, until: &str, cause: &str| {
        store.can_restore_now()?;
        let spec = json!({"source": "latest", "until": until, "only": {"namespaces": ["shop"]}});
        Restore::with(store, name, spec)?.fails(&[cause])
    };
    let address = kubectl(store, "get service web -n shop -o jsonpath={.spec.clusterIP}")?;

    // First by itself, so that the garbage collector remembers it as gone.
    kubectl(store, "delete deployment/web widget/owner -n shop")?;
    kubectl(store, r#"patch configmap held -n shop -p {"metadata":{"finalizers":["example.com/hold"]}}"#)?;
    kubectl(store, "delete namespace shop --wait=false")?;
    until("the dependents are collected", || refused(kubectl(store, "get secret owned -n shop"), &["not found"]))?;
    refuses("terminating", &open, "is still terminating")?;
    let closing = Timestamp::now().to_string();
    kubectl(store, r#"patch configmap held -n shop -p {"metadata":{"finalizers":null}}"#)?;
    until("the namespace is gone", || refused(kubectl(store, "get namespace shop"), &["not found"]))?;
    refuses("too-late", &closing, "was already being deleted")?;
    refuses("gone", "end", "had no lasting key of namespace shop")?;

    kubectl(store, &format!("create service clusterip usurper --tcp=80 --clusterip={address}"))?;
    refuses(
        "address",
        &open,
        &format!("the address {address} of Service shop/web has since been given to Service default/usurper"),
    )?;
    kubectl(store, "delete service usurper")?;
    kubectl(store, "delete crd widgets.example.com")?;
    refuses("crd", &open, "the CRD widgets.example.com is gone")?;
    Workload::of(store)?.install("example.com", "Widget")?;
    refuses_another_key(store, &open, refuses)?;
    kubectl(store, "create secret generic in-use")?;

    let history = runbook::run(store, "history", &[("NAMESPACE", "shop")])?;
    ensure!(["created", "changed", "deleted"].iter().all(|what| history.contains(what)), "{history}");
    let listed = lab::cli(&["restore", store.name, "--until", &open, "--only-namespace", "shop", "--dry-run"])?;
    ensure!(
        listed.contains("/registry/example.com/widgets/shop/owner\n") && listed.contains("would come back"),
        "{listed}"
    );
    refused(kubectl(store, "get namespace shop"), &["not found"])?;
    say(runbook::run(store, "bring-back", &[("NAMESPACE", "shop"), ("UNTIL", &open)])?);
    stays(10, "every object has its UID", || {
        let now = objects(store)?;
        ensure!(now == uids, "they differ in {:?}", now.symmetric_difference(&uids));
        Ok(())
    })?;
    ensure!(
        kubectl(store, "get secret password -n shop -o jsonpath={.data.word}")? == "aHVudGVyMg==",
        "it has changed"
    );

    say("nothing is overwritten");
    kubectl(store, "label configmap held -n shop newer=yes")?;
    kubectl(store, "delete secret password -n shop")?;
    let said = lab::cli(&["restore", store.name, "--until", &open, "--only-namespace", "shop", "--yes"])?;
    ensure!(said.contains("keys brought back: 1;"), "{said}");
    ensure!(
        kubectl(store, "get configmap held -n shop -o jsonpath={.metadata.labels.newer}")? == "yes",
        "it is the old one"
    );
    kubectl(store, "delete deployment web -n shop --cascade=foreground")?;
    let prefixes = ["--only-prefix=/registry/replicasets/shop/", "--only-prefix=/registry/pods/shop/"];
    let said = lab::cli(&[&["restore", store.name, "--until", &open, "--yes"], &prefixes[..]].concat())?;
    ensure!(said.contains("back: 0; left out since their owners are gone") && said.ends_with(": 3."), "{said}");
    ensure!(store.status()?["lastRecovery"].is_null(), "the store counts as made anew");
    before.is_undisturbed()
}

/// With no live Secret, nothing shows that the API server still has the key.
fn refuses_another_key(store: Store, open: &str, refuses: impl Fn(&str, &str, &str) -> Result<()>) -> Result<()> {
    kubectl(store, "delete secrets --all --all-namespaces")?;
    refuses("key", open, "were encrypted as k8s:enc:secretbox:v1:one, and no live one is")
}

fn kubectl(store: Store, line: &str) -> Result<String> {
    store.workload_kubectl(&line.split(' ').collect::<Vec<_>>())
}

fn objects(store: Store) -> Result<BTreeSet<String>> {
    let columns = "--no-headers -o custom-columns=:.metadata.name,:.metadata.uid";
    let listed = [format!("get {KINDS} -n shop {columns}"), format!("get namespace shop {columns}")]
        .map(|line| kubectl(store, &line));
    let lines = listed.into_iter().collect::<Result<Vec<_>>>()?.join("\n");
    Ok(lines.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
}

fn open_shop(store: Store) -> Result<BTreeSet<String>> {
    for line in [
        "create namespace shop",
        "create deployment web -n shop --image=example.invalid/web --replicas=2",
        "expose deployment web -n shop --port=80 --type=NodePort",
        "create secret generic password -n shop --from-literal=word=hunter2",
        "create configmap held -n shop",
    ] {
        kubectl(store, line)?;
    }
    let create = |version: &str, kind: &str, metadata: Value| {
        let file = tempfile::NamedTempFile::new()?;
        serde_json::to_writer(&file, &json!({"apiVersion": version, "kind": kind, "metadata": metadata}))?;
        kubectl(store, &format!("create -n shop -f {} -o jsonpath={{.metadata.uid}}", file.path().display()))
    };
    let uid = create("example.com/v1", "Widget", json!({"name": "owner"}))?;
    let owners = json!([{"apiVersion": "example.com/v1", "kind": "Widget", "name": "owner", "uid": uid}]);
    create("v1", "Secret", json!({"name": "owned", "ownerReferences": owners}))?;
    let uids = until("the Deployment has its Pods", || {
        ensure!(kubectl(store, "get pods -n shop -o name")?.lines().count() == 2);
        kubectl(store, "get configmap kube-root-ca.crt -n shop")?;
        objects(store)
    })?;
    stays(1, "the shop is open", || {
        ensure!(objects(store)? == uids, "its objects change");
        Ok(())
    })?;
    Ok(uids)
}
