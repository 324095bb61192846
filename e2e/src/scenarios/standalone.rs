//! One member for an application, made against the odds and used with only its connection Secret.

use std::{fs, os::unix::fs::symlink};

use crate::harness::prelude::*;

const VERSION: &str = "v3.6.17";

pub fn run() -> Result<()> {
    let (source, url) = lab::mirror_folder()?;
    let squat = "systemd-run --unit=squatter python3 -m http.server --directory /var/empty 2379";
    lab::fault("service stop mirror")?;
    let store = Manifest::standalone("standalone")?
        .etcd(json!({
            "replicas": 1,
            "version": VERSION,
            "etcd": {"binaries": {"url": url}},
            "machineTemplate": {"preEtcdCommands": [squat]},
        }))
        .apply()?;

    let (machine, _) = store.first_machine()?;
    until("cloud-init has finished, though the agent cannot be fetched", || {
        lab::on(&machine, "test -e /var/lib/cloud/instance/boot-finished")
    })?;
    store.comes_to_say(condition::PROGRESSING, &["unreachable"])?;
    lab::fault("service start mirror")?;
    store.comes_to_say(condition::PROGRESSING, &[&lab::setting("LAB_MIRROR_URL")?, "404"])?;
    symlink(format!("../etcd/{VERSION}"), source.path().join(VERSION))?;
    store.comes_to_say(condition::PROGRESSING, &["2379", "in use"])?;
    lab::on(&machine, "systemctl stop squatter")?;
    store.converges()?;
    store.keeps(&[machine])?;

    etcdctl(store, &["put", "greeting", "hello"])?;
    let read = etcdctl(store, &["get", "--print-value-only", "greeting"])?;
    ensure!(read == "hello", "etcdctl read {read:?}");
    Kind::SECRET.absent(&secret::control_plane_client(store.name))?;

    let delete = || lab::host(&["kubectl", "delete", "etcdcluster", store.name, "--wait=false"]);
    refused(delete(), &["in use", annotation::FORCE_DELETE])?;
    store.annotate(annotation::FORCE_DELETE, "true")?;
    delete()?;
    store.vanishes()
}

fn etcdctl(store: Store, words: &[&str]) -> Result<String> {
    let (connection, folder) = (secret::connection(store.name), tempfile::tempdir()?);
    let mut command = vec!["etcdctl".to_owned()];
    command.push(format!("--endpoints={}", objects::read_secret(&connection, "endpoints")?));
    for (flag, key) in [("cacert", "ca.crt"), ("cert", "tls.crt"), ("key", "tls.key")] {
        let path = folder.path().join(key);
        fs::write(&path, objects::read_secret(&connection, key)?)?;
        command.push(format!("--{flag}={}", path.display()));
    }
    lab::host(&command.iter().map(String::as_str).chain(words.iter().copied()).collect::<Vec<_>>())
}
