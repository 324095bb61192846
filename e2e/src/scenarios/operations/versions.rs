//! Changing etcd's release and settings in place.

use std::path::Path;

use super::{bad_data_dir, grace, restarted_last};
use crate::harness::prelude::*;

const V3_5: &str = "v3.5.36";
const V3_6: &str = "v3.6.17";
const V3_7: &str = "v3.7.4";

pub fn upgrade_downgrade() -> Result<()> {
    let store = Manifest::control_plane("versions")?.etcd(json!({"version": V3_5})).create()?;
    store.control_plane_comes_up()?;
    let (load, ids) = (Load::planned(store)?, store.member_ids()?);
    refused(store.change(json!({"version": V3_7})), &["one minor at a time", "3.6"])?;
    for version in [V3_6, V3_7, V3_6, V3_5, V3_6] {
        let leader = store.leader()?;
        store.change(json!({"version": version}))?;
        store.converges()?;
        all_run(store, version)?;
        restarted_last(store, &leader)?;
    }
    store.keeps_members(&ids)?;
    load.finish()
}

fn running(machine: &str) -> Result<String> {
    Ok(format!("v{}", Store::etcd_status(machine)?["version"].text()))
}

fn all_run(store: Store, version: &str) -> Result<()> {
    ensure!(store.status()?["version"] == version, "the status is {}", store.status()?);
    for machine in store.machines()? {
        let running = running(&machine)?;
        ensure!(running == version, "{machine} runs {running}, not {version}");
    }
    Ok(())
}

pub fn rollback() -> Result<()> {
    let store = Manifest::standalone("rollback")?.etcd(json!({"version": V3_6})).create()?;
    let (load, ids) = (Load::planned(store)?, store.member_ids()?);

    let (source, url) = lab::mirror_folder()?;
    publish_broken_release(source.path(), V3_7)?;
    store.change(json!({"version": V3_7, "etcd": {"binaries": {"url": url}}}))?;
    store.comes_to_say(condition::PROGRESSING, &["=False RolledBack", V3_7])?;
    until("every member is back on the old release", || all_run(store, V3_6))?;
    store.change(json!({"etcd": {"binaries": null}}))?;
    store.converges()?;
    all_run(store, V3_7)?;

    let flag = |name: &str| json!([{"name": name, "value": "9999"}]);
    store.change(json!({"etcd": {"extraArgs": flag("no-such-flag")}}))?;
    store.comes_to_say(condition::PROGRESSING, &["=False RolledBack"])?;
    let leader = store.leader()?;
    store.change(json!({"etcd": {"quota": "1Gi", "extraArgs": flag("max-txn-ops")}}))?;
    store.converges()?;
    restarted_last(store, &leader)?;
    for machine in store.machines()? {
        let flags = lab::on(&machine, "pgrep -ax etcd")?;
        let wanted = ["--max-txn-ops=9999", "--quota-backend-bytes=1073741824"];
        ensure!(wanted.iter().all(|flag| flags.contains(flag)), "{machine} runs {flags}");
    }
    store.keeps_members(&ids)?;
    load.finish()?;

    say("once the store's version has risen, a member is repaired on the new release");
    let load = Load::tolerant(store)?;
    bad_data_dir::unreadable(store)?;
    all_run(store, V3_7)?;
    load.finish()
}

/// A release whose etcd tells its version, so that it is accepted, and then never starts.
fn publish_broken_release(source: &Path, version: &str) -> Result<()> {
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let number = version.trim_start_matches('v');
    let etcd = format!("#!/bin/sh\n[ \"$1\" = --version ] || exit 1\necho 'etcd Version: {number}'\n");
    let pack = format!(
        r#"mkdir "$0/{version}"; cd "$0/{version}"
        tee etcd etcdctl etcdutl
        tar -czf etcd-{version}-linux-{arch}.tar.gz etcd etcdctl etcdutl
        sha256sum *.tar.gz >SHA256SUMS"#
    );
    lab::host_with_input(&["sh", "-ec", &pack, &source.display().to_string()], &etcd).map(drop)
}

pub fn member_lost() -> Result<()> {
    let store = Manifest::standalone("midway")?.etcd(json!({"version": V3_6})).create()?;
    let load = Load::tolerant(store)?;
    lose_a_machine_on_the_way(store, V3_7)?;
    lose_a_machine_on_the_way(store, V3_6)?;
    load.finish()
}

fn lose_a_machine_on_the_way(store: Store, version: &str) -> Result<()> {
    store.change(json!({"version": version}))?;
    until("one member has moved", || {
        let members = store.members()?;
        ensure!(members.iter().any(|member| member.version == version), "{members:?}");
        Ok(())
    })?;
    // Holds the change still, so that the loss is sure to fall in the middle of it.
    lab::fault("manager stop")?;
    let lost = until("another has not", || {
        store.every_member_serves()?;
        let is_behind = |machine: &String| running(machine).is_ok_and(|running| running != version);
        store.machines()?.into_iter().find(is_behind).context("all have moved")
    })?;
    lab::fault(format!("power off {lost}"))?;
    store.change(grace("10s"))?;
    lab::fault("manager start")?;
    store.replaces(&[lost])?;
    all_run(store, version)
}
