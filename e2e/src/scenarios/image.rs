//! What `make image` builds runs as a Pod of the shipped Deployment, and manages a store.
//!
//! The lab forces these changes, and no other is made:
//! - `nodeName`, since it has no scheduler;
//! - `hostNetwork`, since it has no pod network, and for that a namespace that is not `restricted`;
//! - in the Deployment's optional Secret: the API server's address, since it has no kube-proxy, its
//!   mirror, and its AWS.

use std::{os::unix::fs::symlink, path::Path};

use crate::harness::prelude::*;

const MANAGER: &str = "capi-etcd-manager";
const NAMESPACE: &str = "capi-etcd-system";
const SETTINGS: &str = "capi-etcd-manager-env";
const NODE: &str = "management-node";
const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let archive = make_image(folder.path())?;

    lab::fault("manager stop")?;
    // The Pod must be gone before the lab's own manager is back.
    at_exit(|| lab::fault("node stop"));
    lab::command(&["node", "start", &archive])?;
    until("the restricted namespace admits the Pod as it is shipped", only_pod)?;

    fit_to_the_lab()?;
    let pod = until("the Pod passes its probes", ready_pod)?;
    until("the Pod holds the Lease", || {
        let holder = lease_holder()?;
        ensure!(holder == pod, "{holder:?} does; {}", pod_log());
        Ok(())
    })?;
    is_confined()?;

    let manifest = Manifest::standalone("image")?.etcd(json!({"replicas": 1}));
    let store = manifest.create().with_context(pod_log)?;
    Kind::CLUSTER.delete(store.name)?;
    store.vanishes().with_context(pod_log)?;
    let status = &only_pod()?["status"]["containerStatuses"][0];
    ensure!(status["restartCount"] == 0, "the manager has restarted: {status}");

    // A process 1 that does not handle SIGTERM is killed later, and leaves the Lease held.
    kubectl(&["scale", "deployment", MANAGER, "--replicas=0"])?;
    until("the Pod gives the Lease up as it ends", || {
        let holder = lease_holder()?;
        ensure!(holder.is_empty(), "{holder} holds it");
        Ok(())
    })
}

/// With the lab's agent, which the mirror does not have, and the static manager of e2e/lib/shipped.sh.
fn make_image(folder: &Path) -> Result<String> {
    let lab = lab::folder()?;
    symlink(lab.with_file_name("tools").join("static").join(MANAGER), folder.join(MANAGER))?;
    for program in ["capi-etcd-agent", "clusterctl-etcd"] {
        symlink(lab.join("bin").join(program), folder.join(program))?;
    }
    let folder = folder.display();
    lab::host(&["make", "image", "IMAGE=", &format!("DIST={folder}/dist"), &format!("BINARIES={folder}")])?;
    say("made the image");
    Ok(format!("{folder}/dist/{MANAGER}.tar"))
}

fn fit_to_the_lab() -> Result<()> {
    let label = |level| kubectl(&["label", "--overwrite", "namespace", NAMESPACE, &format!("{POD_SECURITY}={level}")]);
    let level = get(&["namespace", NAMESPACE])?["metadata"]["labels"][POD_SECURITY].clone();
    ensure!(level == "restricted", "the namespace enforces {level}");
    at_exit(move || label("restricted").map(drop));
    label("privileged")?;

    let mut settings = vec![
        format!("--from-literal=KUBERNETES_SERVICE_HOST={}", lab::setting("LAB_IPV4")?),
        "--from-literal=KUBERNETES_SERVICE_PORT=6443".to_owned(),
        "--from-literal=CAPI_ETCD_AWS_NAMESPACES=default".to_owned(),
        format!("--from-literal=CAPI_ETCD_MIRROR={}", lab::setting("LAB_MIRROR_URL")?),
    ];
    for name in ["ENDPOINT_URL", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "EC2_METADATA_DISABLED"] {
        settings.push(format!("--from-literal=AWS_{name}={}", lab::setting(&format!("AWS_{name}"))?));
    }
    let create = ["create", "secret", "generic", SETTINGS].into_iter();
    kubectl(&create.chain(settings.iter().map(String::as_str)).collect::<Vec<_>>())?;
    at_exit(|| kubectl(&["delete", "secret", SETTINGS]).map(drop));

    let shipped = get(&["deployment", MANAGER])?["spec"].clone();
    at_exit(move || patch_deployment("json", json!([{"op": "replace", "path": "/spec", "value": shipped}])));
    patch_deployment("merge", json!({"spec": {"template": {"spec": {"nodeName": NODE, "hostNetwork": true}}}}))
}

fn is_confined() -> Result<()> {
    let script = format!("cd /proc/$(pgrep --full '^/{MANAGER}'); cat status; grep '^[^ ]* / ' mounts");
    let process = lab::on(NODE, &script)?;
    for wanted in ["Uid:\t65532", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", " ro,"] {
        ensure!(process.contains(wanted), "{wanted:?} is not in: {process}");
    }
    say("it runs as user 65532, with no capability, on a read-only root");
    Ok(())
}

fn only_pod() -> Result<Value> {
    let pods = get(&["pods"])?;
    match pods["items"].items() {
        [pod] => Ok(pod.clone()),
        all => {
            let states: Vec<_> = all.iter().map(|pod| pod["status"]["containerStatuses"].to_string()).collect();
            anyhow::bail!("{} Pods, with {states:?}; {}", all.len(), kubectl(&["get", "events"])?)
        }
    }
}

fn ready_pod() -> Result<String> {
    let pod = only_pod().with_context(pod_log)?;
    ensure!(pod.condition("Ready")["status"] == "True", "{}; {}", pod["status"], pod_log());
    Ok(pod.name().to_owned())
}

fn lease_holder() -> Result<String> {
    Ok(get(&["lease", MANAGER])?["spec"]["holderIdentity"].text().to_owned())
}

fn pod_log() -> String {
    let log = lab::on(NODE, "tail -n 20 /var/log/pods/*/manager/*.log");
    format!("the Pod's log: {}", log.unwrap_or_else(|error| format!("{error:#}")))
}

fn patch_deployment(kind: &str, patch: Value) -> Result<()> {
    kubectl(&["patch", "deployment", MANAGER, "--type", kind, "--patch", &patch.to_string()]).map(drop)
}

fn get(what: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&kubectl(&[&["get", "--output=json"], what].concat())?)?)
}

fn kubectl(words: &[&str]) -> Result<String> {
    lab::host(&[&["kubectl", "--namespace", NAMESPACE], words].concat())
}
