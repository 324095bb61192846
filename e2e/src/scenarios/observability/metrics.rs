//! A real Prometheus shows what the store itself says, and nothing that is logged is secret.

use std::net::SocketAddr;

use capi_etcd::domain::ports;

use super::{
    logs::{self, Log},
    page,
    prometheus::{self, is, lacks, value},
    sample,
};
use crate::harness::{Backups, Shard, prelude::*, x509};

const NAME: &str = "metrics";
const MIB: i64 = 1 << 20;
const WRITTEN_MIB: i64 = 8;
const PASSWORD: &str = "a-password-that-nobody-may-log";
const STRAY_SHARD: Shard = Shard::new("nowhere", &["events"], "stray");

pub fn run() -> Result<()> {
    lab::fault("manager start --log-level=debug")?;
    let log = Log::follow()?;
    prometheus::start()?;
    let store = Manifest::standalone(NAME)?.etcd(json!({"etcd": {"quota": "64Mi"}})).apply()?;
    let history = store.history()?;
    STRAY_SHARD.apply()?;
    store.converges()?;
    Etcd::of(store)?.fill("big", WRITTEN_MIB as usize)?;
    let machines = store.machines()?;
    let fsyncs = machines.iter().map(|machine| own_fsyncs(machine)).collect::<Result<Vec<_>>>()?;
    let backups = Backups::restorable(store)?;
    Kind::SECRET.patch(&backups.credentials_secret(), json!({"stringData": {"AWS_SECRET_ACCESS_KEY": PASSWORD}}))?;

    until("the fsyncs of those writes are exported", || {
        for (machine, least) in machines.iter().zip(&fsyncs) {
            let exported = value(&of_member("wal_fsync_duration_seconds_count", machine))?;
            ensure!((*least..=own_fsyncs(machine)?).contains(&exported), "{machine} has {exported}, after {least}");
        }
        Ok(())
    })?;
    until("metrics and status agree with each member", || machines.iter().try_for_each(|m| member_agrees(store, m)))?;
    until("metrics agree with the store", || store_agrees(&backups))?;
    until("every alert evaluates", prometheus::every_alert_evaluates)?;
    until("every panel has data", || prometheus::every_panel_has_data(store))?;
    until("only the stray shard is heading for an alert", || {
        is(r#"ALERTS{alertname="CapiEtcdShardNotReady", namespace="default", name="stray"}"#, 1.0)?;
        // The host's disk may really be slow.
        lacks(r#"ALERTS{alertname!~"CapiEtcdShardNotReady|CapiEtcdSlowFsync"}"#)
    })?;

    let off = store.follower()?;
    lab::fault(format!("power off {off}"))?;
    until("the member shows as down, and its size as unknown", || {
        is(&of_member("healthy", &off), 0.0)?;
        lacks(&of_member("db_size_bytes", &off))?;
        lacks(&of_member("lag_entries", &off))?;
        is(&of_store("has_quorum"), 1.0)?;
        is(&format!(r#"ALERTS{{alertname="CapiEtcdMemberDown", member="{off}"}}"#), 1.0)?;
        is(r#"capi_etcd_cluster_state{reason="MemberUnhealthy"}"#, 1.0)?;
        value(&format!("{} > 0", of_store("operation_seconds"))).map(drop)
    })?;
    until("the log is JSON, and names cluster and member", || log.names_cluster_and_member(store, &off))?;

    let mut secrets = logs::secrets_of(store)?;
    secrets.push(("the object store's password".into(), PASSWORD.into()));
    store.change(json!({"backup": null}))?;
    Kind::ETCD_SHARD.delete(STRAY_SHARD.name)?;
    Kind::CLUSTER.delete(NAME)?;
    store.vanishes()?;
    until("their series are gone, while the manager's stay", || {
        is("capi_etcd_manager_leader", 1.0)?;
        lacks(r#"{__name__=~"capi_etcd_.*", name=~"metrics|stray"}"#)
    })?;
    logs::holds_none("the log", &log.text()?, &secrets)?;
    logs::holds_none("an Event", &json!(Kind::EVENT.list("")?).to_string(), &secrets)?;
    logs::holds_none("any status", &json!(history.versions()?).to_string(), &secrets)
}

fn of_store(metric: &str) -> String {
    format!(r#"capi_etcd_cluster_{metric}{{namespace="default", name="{NAME}"}}"#)
}

fn of_member(metric: &str, machine: &str) -> String {
    format!(r#"capi_etcd_member_{metric}{{namespace="default", name="{NAME}", member="{machine}"}}"#)
}

fn own_fsyncs(machine: &str) -> Result<f64> {
    let address = SocketAddr::new(Store::address(machine)?, ports::HEALTH);
    sample(&page(&address.to_string())?, "etcd_disk_wal_fsync_duration_seconds_count")
}

fn member_agrees(store: Store, machine: &str) -> Result<()> {
    let own = Store::etcd_status(machine)?;
    let size = own["dbSize"].as_i64().context("etcdctl printed no size")?;
    let used = own["dbSizeInUse"].as_i64().context("etcdctl printed no size in use")?;
    ensure!(used >= WRITTEN_MIB * MIB, "{machine} holds {used} bytes");
    let leads = own["leader"] == own["header"]["member_id"];
    for (metric, wanted) in [
        ("healthy", 1),
        ("learner", 0),
        ("leader", leads.into()),
        ("db_size_bytes", size),
        ("db_used_bytes", used),
        ("quota_bytes", 64 * MIB),
        ("lag_entries", 0),
    ] {
        is(&of_member(metric, machine), wanted as f64)?;
    }

    let status = store.members()?.into_iter().find(|member| member.machine == machine).context("it is not listed")?;
    let is_near = |shown: Option<i64>, real: i64, margin| shown.is_some_and(|shown| (shown - real).abs() < margin);
    let sizes_agree = is_near(status.db_size_bytes, size, MIB) && is_near(status.db_used_bytes, used, size / 4);
    ensure!(sizes_agree && status.lag == Some(0), "{status:?}, for {used} of {size} bytes");

    // The server's certificate may have been signed again, a moment after the others.
    let server = x509::expiry(&lab::on(machine, "cat /etc/capi-etcd/pki/server.crt")?)?.as_second();
    let first = status.certificate_expiry.context("status has no expiry")?.0.as_second();
    ensure!((server - 300..=server).contains(&first), "status has {first}, the machine {server}");
    is(&of_member("certificate_expiry_timestamp_seconds", machine), first as f64)
}

fn store_agrees(backups: &Backups) -> Result<()> {
    for (metric, wanted) in [("seen", 1.0), ("has_quorum", 1.0), ("operation_seconds", 0.0), ("needs_operator", 0.0)] {
        is(&of_store(metric), wanted)?;
    }
    let ca = x509::expiry(&objects::read_secret(&secret::connection(NAME), "ca.crt")?)?;
    is(r#"capi_etcd_cluster_certificate_expiry_timestamp_seconds{certificate="main-ca"}"#, ca.as_second() as f64)?;
    let taken = backups.folder.backups()?.iter().map(|backup| backup.time).max().context("the bucket is empty")?;
    is(&of_store("last_backup_timestamp_seconds"), taken.as_second() as f64)
}
