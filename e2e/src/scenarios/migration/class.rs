//! A Cluster of a ClusterClass, whose controller keeps putting the old control plane back.

use super::{api_servers_use, control_plane, migrate, settles, witnesses::Witnesses};
use crate::harness::{Proxy, prelude::*};

const CLUSTER: Store = Store { name: "tailored" };

/// A class of that name with only a control plane, made from the stacked flavor's.
fn class(flavor: &Manifest, name: &str, config: Value) -> Vec<Value> {
    let mut spec = flavor.spec("KubeadmControlPlane")["kubeadmConfigSpec"].clone();
    json_patch::merge(&mut spec, &config);
    let object = |version: &str, kind: &str, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let (lab, kubeadm) = ("infrastructure.cluster.x-k8s.io/v1alpha1", "controlplane.cluster.x-k8s.io/v1beta2");
    let reference = |version: &str, kind: &str| json!({"apiVersion": version, "kind": kind, "name": name});
    let skipped = ["coredns", "kube-proxy"].map(|addon| (format!("controlplane.cluster.x-k8s.io/skip-{addon}"), ""));
    let class = json!({
        "infrastructure": {"templateRef": reference(lab, "LabClusterTemplate")},
        "controlPlane": {
            "metadata": {"annotations": Value::from_iter(skipped)},
            "templateRef": reference(kubeadm, "KubeadmControlPlaneTemplate"),
            "machineInfrastructure": {"templateRef": reference(lab, "LabMachineTemplate")},
            "naming": {"template": "{{ .cluster.name }}-control-plane"},
        },
    });
    vec![
        object(lab, "LabClusterTemplate", json!({"template": {"spec": {}}})),
        object(lab, "LabMachineTemplate", json!({"template": {"spec": {}}})),
        object(kubeadm, "KubeadmControlPlaneTemplate", json!({"template": {"spec": {"kubeadmConfigSpec": spec}}})),
        object("cluster.x-k8s.io/v1beta2", "ClusterClass", class),
    ]
}

fn topology_comes_to_say(words: &[&str]) -> Result<()> {
    until(&format!("TopologyReconciled says {words:?}"), || {
        let found = Kind::CLUSTER.get(CLUSTER.name)?.condition("TopologyReconciled").to_string();
        ensure!(words.iter().all(|word| found.contains(word)), "{found}");
        Ok(())
    })
}

pub fn run() -> Result<()> {
    let flavor = Manifest::flavor(CLUSTER.name, "stacked")?;
    let own = json!({"preKubeadmCommands": ["true"], "postKubeadmCommands": ["true"], "clusterConfiguration": null});
    let topology = json!({"classRef": {"name": "plain"}, "version": flavor.spec("KubeadmControlPlane")["version"], "controlPlane": {"replicas": 1}});
    let cluster = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": CLUSTER.name}, "spec": {"topology": topology}});
    flavor.only(&[]).and(class(&flavor, "plain", own)).and([cluster]).apply()?;
    CLUSTER.control_plane_comes_up()?;
    settles(CLUSTER)?;

    let witnesses = Witnesses::start(CLUSTER)?;
    let printed = migrate(CLUSTER, &["--without-backups", "--replicas=1"])?;
    witnesses.finish_unnoticed()?;
    api_servers_use(CLUSTER, Proxy::URL, false)?;
    topology_comes_to_say(&["False"])?;

    say(format!("the class gets what was printed: {printed}"));
    let advised = |start: &str| -> Result<Value> {
        let line = printed.lines().find_map(|line| line.trim().strip_prefix(start));
        Ok(serde_json::from_str(line.with_context(|| format!("it does not say {start}"))?)?)
    };
    let config = json!({
        "clusterConfiguration": {"etcd": advised("set clusterConfiguration.etcd to ")?},
        "files": [advised("add to files ")?],
        "preKubeadmCommands": ["true", advised("add to preKubeadmCommands ")?],
    });
    let mut classes = class(&flavor, "dedicated", config);
    classes[2]["spec"]["template"]["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"]
        .as_object_mut()
        .map(|etcd| etcd.remove("local"));
    flavor.only(&[]).and(classes).apply()?;
    until("the Cluster is of the new class", || {
        Kind::CLUSTER.patch(CLUSTER.name, json!({"spec": {"topology": {"classRef": {"name": "dedicated"}}}}))
    })?;
    topology_comes_to_say(&["True"])?;
    let config = control_plane(CLUSTER)?["spec"]["kubeadmConfigSpec"].clone();
    ensure!(config["postKubeadmCommands"].is_null(), "the class can no longer remove a field: {config}");
    settles(CLUSTER)?;
    api_servers_use(CLUSTER, Proxy::URL, false)
}
