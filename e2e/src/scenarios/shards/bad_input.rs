//! A shard that would hide data, or cannot work, is refused with its reason and changes nothing.

use super::{lives_in, only_machine, runs_gateway, wired_cluster};
use crate::harness::{Shard, Workload, prelude::*};

const MAIN: Store = Store { name: "picky" };
const EVENTS: Shard = Shard::new(MAIN.name, &["events"], "picky-events").overriding();
/// Of a Cluster that does not exist, so that its store gets no machines.
const ORPHAN: Shard = Shard::new("nobody", &["events"], "nobody-events");

fn shard(name: &'static str, resources: &'static [&'static str]) -> Shard {
    Shard { name, resources, ..EVENTS }
}

pub fn run() -> Result<()> {
    let homeless = Shard { store: Store { name: "missing" }, ..shard("homeless", &["podtemplates"]) };
    homeless.apply()?;
    EVENTS.apply()?;
    wired_cluster(MAIN.name)?.apply()?;
    let store = EVENTS.store_manifest()?;
    store.apply()?;
    refused_at_apply(&store.only(&["EtcdCluster"]))?;
    refused_before_the_cluster_starts()?;

    homeless.comes_to_say("StoreNotFound", &["missing"])?;
    EVENTS.store.converges()?;
    until("the main store serves", || Etcd::of(MAIN)?.get("any"))?;
    MAIN.comes_to_say(condition::CONTROL_PLANE_WIRED, &["=False WaitingForShard", homeless.name])?;
    stays(3, "a shard that is not in place holds the gate", || {
        Kind::SECRET.absent(&secret::control_plane_client(MAIN.name))
    })?;
    homeless.delete()?;
    let machine = MAIN.first_control_plane_machine()?;
    EVENTS.becomes_ready()?;
    refused(Shard { store: ORPHAN.store, ..EVENTS }.apply(), &["storeRef is immutable", "override"])?;
    // Its name sorts first, so only its age can make it the one that is refused.
    are_refused(&[(shard("again", &["events"]), "Overlap", EVENTS.name)])?;

    let workload = Workload::of(MAIN)?;
    refused_on_the_live_cluster(&workload)?;
    EVENTS.says("Ready", &[])?;
    MAIN.has_overrides(&[&EVENTS.overrides()?])?;
    MAIN.control_plane_stays(&machine)?;
    a_store_in_use_is_kept(&workload)
}

fn refused_at_apply(store: &Manifest) -> Result<()> {
    let apply = |name: &str, spec: &Value| {
        let mut object = json!({"apiVersion": "etcd.cluster.x-k8s.io/v1alpha1", "kind": "EtcdShard"});
        object["metadata"] = json!({"name": name});
        object["spec"] = EVENTS.object()?["spec"].clone();
        json_patch::merge(&mut object["spec"], spec);
        lab::host_with_input(&["kubectl", "apply", "--dry-run=server", "-f", "-"], &object.to_string())
    };
    apply("fine", &json!({}))?;
    let mistakes = [
        ("with.dot", json!({}), "metadata.name"),
        ("empty", json!({"resources": []}), "spec.resources"),
        ("smuggler", json!({"resources": ["events#https://elsewhere,/secrets"]}), "spec.resources"),
        (EVENTS.name, json!({"resources": ["events", "pods"]}), "immutable"),
        (EVENTS.name, json!({"clusterName": "another"}), "immutable"),
    ];
    for (name, spec, words) in mistakes {
        refused(apply(name, &spec), &[words]).context(spec)?;
    }
    refused(store.clone().etcd(json!({"sharing": {"allowedNamespaces": []}})).dry_run(), &["sharing", "Standalone"])?;

    let kine = json!({"role": "Shard", "version": null, "kine": {"databaseSecretName": "database"}});
    let kine = Manifest::standalone("picky-sql")?.only(&["EtcdCluster"]).etcd(kine);
    kine.dry_run()?;
    let folder = format!("s3://{}/picky", lab::setting("LAB_BUCKET")?);
    let mistakes = [
        ("version", json!({"version": "v3.6.17"})),
        ("backup", json!({"backup": {"url": folder}})),
        ("restoreFrom", json!({"restoreFrom": {"url": folder}})),
        ("sharing", json!({"role": "Standalone", "sharing": {"allowedNamespaces": []}})),
        ("role", json!({"role": "ControlPlane"})),
        ("onQuorumLoss", json!({"onQuorumLoss": "Rebuild"})),
        ("onQuorumLoss", json!({"onQuorumLoss": "Recover"})),
    ];
    for (field, spec) in mistakes {
        let attempt = kine.clone().etcd(spec.clone()).dry_run();
        refused(attempt, &[field, "kine"]).context(spec)?;
    }
    say("mistakes in a shard, and fields that make no sense for kine, are refused at apply");
    Ok(())
}

/// Each shard comes to give its reason, with that word in the message, and can then be deleted.
fn are_refused(shards: &[(Shard, &str, &str)]) -> Result<()> {
    shards.iter().try_for_each(|(shard, ..)| shard.apply())?;
    for (shard, reason, word) in shards {
        shard.comes_to_say(reason, &[word])?;
    }
    shards.iter().try_for_each(|(shard, ..)| shard.delete())?;
    shards.iter().try_for_each(|(shard, ..)| shard.vanishes())
}

fn refused_before_the_cluster_starts() -> Result<()> {
    ORPHAN.store_manifest()?.apply()?;
    are_refused(&[
        (ORPHAN, "ClusterNotFound", ORPHAN.cluster),
        (Shard { store: MAIN, ..shard("in-main", &["limitranges"]) }, "StoreNotAllowed", MAIN.name),
        (Shard { store: ORPHAN.store, ..shard("squatter", &["resourcequotas"]) }, "StoreNotAllowed", ORPHAN.name),
        (shard("typo", &["evnets"]), "UnknownResource", "evnets"),
        (shard("wrong-group", &["deployment.apps"]), "UnknownResource", "deployment.apps"),
        (shard("mixed", &["secrets", "notes.example.com"]), "MixedResources", ""),
    ])
}

fn refused_on_the_live_cluster(workload: &Workload) -> Result<()> {
    let config_maps = workload.all("", "ConfigMap");
    config_maps.create("precious", json!({}))?;
    are_refused(&[(shard("too-late", &["configmaps"]), "ClusterIsLive", "configmaps")])?;
    config_maps.get("precious")?;
    ensure!(!runs_gateway(MAIN)?, "a shard that was refused has left a gateway in the path");
    Ok(())
}

fn a_store_in_use_is_kept(workload: &Workload) -> Result<()> {
    let machines = [only_machine(EVENTS.store)?];
    refused(Kind::ETCD_CLUSTER.delete(EVENTS.store.name), &["in use"])?;
    EVENTS.store.annotate(annotation::FORCE_DELETE, "true")?;
    Kind::ETCD_CLUSTER.delete(EVENTS.store.name)?;
    EVENTS.store.comes_to_say(condition::PROGRESSING, &["DeletionRefused"])?;
    stays(3, "even force does not tear down a store that holds a shard", || EVENTS.store.keeps(&machines))?;
    lives_in(&workload.comes_to_record("still-served")?, EVENTS.store, MAIN)
}
