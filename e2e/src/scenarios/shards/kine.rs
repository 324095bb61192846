//! A custom resource lives in PostgreSQL, behind the endpoint that the API servers already have.

use std::fs;

use capi_etcd::domain::ports;

use super::{GATEWAY, holds_none, only_machine, own_keys, runs_gateway, wired_cluster};
use crate::harness::{Collection, Shard, Workload, prelude::*};

const MAIN: Store = Store { name: "routed" };
const REPORTS: Shard = Shard::new(MAIN.name, &["reports.example.com"], "routed-kine");
const PREFIX: &str = "/registry/example.com/reports/";
const DATABASE_SECRET: &str = "routed-database";

pub fn run() -> Result<()> {
    wired_cluster(MAIN.name)?.apply()?;
    at_exit(|| lab::command(&["addon", "remove", "kine"]).map(drop));
    lab::command(&["addon", "install", "kine"])?;
    let url = fs::read_to_string(lab::folder()?.join("postgres/url"))?;
    objects::write_secret(DATABASE_SECRET, json!({"url": url.trim()}))?;
    let kine = json!({"version": null, "kine": {"databaseSecretName": DATABASE_SECRET}});
    REPORTS.store_manifest()?.etcd(kine).create()?;
    let (control_plane, workload) = (MAIN.first_control_plane_machine()?, Workload::of(MAIN)?);
    ensure!(!runs_gateway(MAIN)?, "a store that routes nothing runs a gateway");

    REPORTS.apply()?;
    REPORTS.becomes_ready()?;
    ensure!(runs_gateway(MAIN)?, "the shard is ready without a gateway");
    until("the API server has its store back", || MAIN.workload_kubectl(&["get", "--raw", "/readyz"]))?;
    let reports = workload.install("example.com", "Report")?;
    behaves_like_any_resource(&reports)?;
    a_watch_outlives_the_gateway(&reports)?;
    only_reports_need_the_database(&workload, &reports)?;
    rows_are_in_the_database_only()?;
    another_database_is_never_served(url.trim(), &reports)?;
    reboots_on_request(&reports)?;
    MAIN.has_overrides(&[])?;
    MAIN.control_plane_stays(&control_plane)?;

    moves_home_and_back(&reports)?;
    Kind::ETCD_SHARD.annotate(REPORTS.name, annotation::FORCE_DELETE, Some("true"))?;
    REPORTS.delete()?;
    REPORTS.vanishes()?;
    until("a forced deletion gives the objects up", || refused(reports.get("report-1"), &["not found"]))
}

fn reboots_on_request(reports: &Collection) -> Result<()> {
    let machine = only_machine(REPORTS.store)?;
    let boot = || lab::boot_id(&machine);
    let before = boot()?;
    REPORTS.store.annotate(annotation::REBOOT, "kernel-patch")?;
    until("kine's machine has rebooted", || {
        ensure!(boot()? != before, "it has the same boot ID");
        Ok(())
    })?;
    REPORTS.store.converges()?;
    until("the reports are served", || reports.get("report-1")).map(drop)
}

fn moves_home_and_back(reports: &Collection) -> Result<()> {
    let (names, uid) = (reports.pages(100)?, || anyhow::Ok(reports.get("report-1")?["metadata"]["uid"].clone()));
    let (first_uid, key) = (uid()?, format!("{PREFIX}default/report-1"));
    let is_whole = || {
        ensure!(reports.pages(100)? == names && uid()? == first_uid, "the reports are {:?}", reports.pages(100));
        Ok(())
    };
    REPORTS.delete()?;
    REPORTS.vanishes()?;
    until("the reports are served from etcd", is_whole)?;
    ensure!(own_keys(MAIN, PREFIX)?.contains(&key), "etcd lacks the reports");
    holds_none(REPORTS.store, PREFIX)?;
    REPORTS.apply()?;
    REPORTS.becomes_ready()?;
    until("the reports are served from kine again", is_whole)?;
    rows_are_in_the_database_only()
}

fn behaves_like_any_resource(reports: &Collection) -> Result<()> {
    let mut watch = reports.watch()?;
    let names: Vec<_> = (0..5).map(|number| format!("report-{number}")).collect();
    for name in &names {
        reports.create(name, json!({"verdict": "pass"}))?;
        watch.sees(&[&format!("Added {name}")])?;
    }
    let pages = reports.pages(2)?;
    ensure!(pages.iter().eq(names.chunks(2)), "the pages are {pages:?}");

    let mut report = reports.get("report-0")?;
    ensure!(report["verdict"] == "pass", "{report}");
    report["verdict"] = "fail".into();
    reports.replace(&report)?;
    report["verdict"] = "stale".into();
    refused(reports.replace(&report), &["the object has been modified"])?;
    ensure!(reports.get("report-0")?["verdict"] == "fail", "the update is lost");

    reports.delete("report-0")?;
    refused(reports.get("report-0"), &["not found"])?;
    watch.sees(&["Modified report-0", "Deleted report-0"])?;
    say("create, get, paged list, watch, update, conflict and delete work");
    Ok(())
}

fn a_watch_outlives_the_gateway(reports: &Collection) -> Result<()> {
    let mut watch = reports.watch()?;
    reports.create("before-restart", json!({}))?;
    lab::on(&only_machine(MAIN)?, &format!("systemctl restart {GATEWAY}"))?;
    until("reports are written after a restart of the gateway", || reports.ensure("after-restart", json!({})))?;
    reports.delete("before-restart")?;
    watch.sees(&["Added before-restart", "Added after-restart", "Deleted before-restart"])
}

fn only_reports_need_the_database(workload: &Workload, reports: &Collection) -> Result<()> {
    let readyz = format!("http://{}:{}/readyz", Store::address(&only_machine(REPORTS.store)?)?, ports::HEALTH);
    let answers = |wanted: &str| {
        let words = ["curl", "--silent", "--max-time", "10", "--output", "/dev/null", "-w", "%{http_code}", &readyz];
        let code = lab::host(&words)?;
        ensure!(code.starts_with(wanted), "it answers {code}");
        Ok(())
    };
    let config_maps = workload.all("", "ConfigMap");
    until("other resources are back too", || config_maps.ensure("database-up", json!({})))?;
    answers("200")?;

    lab::command(&["service", "stop", "postgres"])?;
    until("without its database, kine is not ready", || answers("5"))?;
    // kine passes on the words of its PostgreSQL driver, which depend on whether it still has a connection.
    let refusal = reports.create("database-down", json!({})).err().context("a report was accepted with no database")?;
    let refusal = format!("{refusal:#}");
    let of_driver = ["failed to connect to", "conn closed", "SQLSTATE 57P01"];
    ensure!(of_driver.iter().any(|words| refusal.contains(words)), "the refusal is not the database's: {refusal}");
    let mut watch = config_maps.watch()?;
    config_maps.create("database-down", json!({}))?;
    watch.sees(&["Added database-down"])?;
    MAIN.workload_kubectl(&["get", "--raw", "/readyz"])?;
    MAIN.says(condition::AVAILABLE, &["=True"])?;
    say("other resources work, and the API server is ready");

    lab::command(&["service", "start", "postgres"])?;
    until("kine is ready again", || answers("200"))?;
    until("reports are written again", || reports.ensure("database-back", json!({})))?;
    reports.get("report-1").map(drop)
}

fn another_database_is_never_served(url: &str, reports: &Collection) -> Result<()> {
    lab::host(&["psql", "--command", "create database other"])?;
    let (server, rest) = url.rsplit_once('/').context("the URL names no database")?;
    let options = rest.find('?').map_or("", |at| &rest[at..]);
    objects::write_secret(DATABASE_SECRET, json!({"url": format!("{server}/other{options}")}))?;
    until("the Secret is rolled back, and no client has seen the empty database", || {
        let answer = reports.get("report-1").map_err(|error| format!("{error:#}"));
        if answer.is_err_and(|error| error.contains("not found")) {
            return Ok(Err(anyhow::anyhow!("a report has vanished")));
        }
        REPORTS.store.says(condition::PROGRESSING, &["RolledBack", annotation::ACCEPT_DATABASE]).map(Ok)
    })??;
    objects::write_secret(DATABASE_SECRET, json!({"url": url}))?;
    REPORTS.store.converges()?;
    until("the reports are served", || reports.get("report-1"))?;

    lab::fault("manager stop")?;
    let set_id = |value: &str| {
        lab::host(&[
            "psql",
            "--command",
            &format!("update kine set value = {value} where name = '/capi-etcd/database'"),
        ])
    };
    let machine = only_machine(REPORTS.store)?;
    set_id("value || 'x'::bytea")?;
    until("with no manager, an instance that finds another ID closes", || {
        lab::on(&machine, "ss -Hltn | grep 127.0.0.1:2379")
    })?;
    lab::fault("manager start")?;
    REPORTS.store.comes_to_say(condition::PROGRESSING, &["OtherDatabase"])?;
    set_id("substring(value for 16)")?;
    REPORTS.store.converges()?;
    until("the reports are served", || reports.get("report-1")).map(drop)
}

fn rows_are_in_the_database_only() -> Result<()> {
    let query = "select distinct name from kine where name like '/registry/%' and name <> '/registry/health'";
    let rows = lab::host(&["psql", "--tuples-only", "--no-align", "--command", query])?;
    for name in ["report-1", "after-restart", "database-back"] {
        ensure!(rows.lines().any(|row| row == format!("{PREFIX}default/{name}")), "{name} is not in: {rows}");
    }
    ensure!(rows.lines().all(|row| row.starts_with(PREFIX)), "the database holds more than reports: {rows}");

    let keys = own_keys(MAIN, "/registry/")?;
    ensure!(keys.contains("/registry/configmaps/default/database-down"), "etcd lacks its own keys");
    ensure!(!keys.contains(PREFIX), "etcd holds reports");
    say("reports are in PostgreSQL and not in etcd");
    Ok(())
}
