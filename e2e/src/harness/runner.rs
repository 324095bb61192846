//! Around each scenario: progress lines, evidence of a failure, and leaving the lab as it was.

use std::{
    collections::BTreeSet,
    fmt::Display,
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use anyhow::{Result, anyhow, ensure};

use super::{Json, Kind, aws, lab, manifest, start_deleting_cluster, store, until, writes};

type Undo = Box<dyn FnOnce() -> Result<()> + Send>;

static STARTED: LazyLock<Mutex<Instant>> = LazyLock::new(|| Mutex::new(Instant::now()));
static UNDO: Mutex<Vec<Undo>> = Mutex::new(Vec::new());
static LATE_UNDO: Mutex<Vec<Undo>> = Mutex::new(Vec::new());

/// A scenario that has panicked must still be cleaned up after.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn say(line: impl Display) {
    println!("  {:6.1} s  {line}", locked(&STARTED).elapsed().as_secs_f64());
}

/// Runs `undo` however the scenario ends, before its Clusters are deleted.
pub fn at_exit(undo: impl FnOnce() -> Result<()> + Send + 'static) {
    locked(&UNDO).push(Box::new(undo));
}

/// Runs `undo` however the scenario ends, once its faults are over and its Clusters are deleted.
pub fn after_deletion(undo: impl FnOnce() -> Result<()> + Send + 'static) {
    locked(&LATE_UNDO).push(Box::new(undo));
}

pub fn run(name: &str, steps: impl FnOnce() -> Result<()>) -> Result<()> {
    println!();
    *locked(&STARTED) = Instant::now();
    lab::setting("LAB_DIR")?;
    writes::start_recording()?;
    let before = inventory()?;
    let outcome = catch_unwind(AssertUnwindSafe(steps)).unwrap_or_else(|_| Err(anyhow!("the scenario panicked")));
    let outcome = outcome.map_err(|error| with_evidence(name, &error));
    let cleaned = clean_up().and_then(|()| {
        let now = inventory()?;
        let changed: Vec<_> = now.symmetric_difference(&before).collect();
        ensure!(changed.is_empty(), "the lab is not as it was before the scenario: {changed:?}");
        Ok(())
    });
    match (outcome, cleaned) {
        (Ok(()), Err(error)) => Err(with_evidence(name, &error.context("cleaning up"))),
        (Err(first), Err(second)) => Err(anyhow!("{first:#}\nCleaning up failed too: {second:#}")),
        (outcome, Ok(())) => outcome,
    }
}

/// What would get in the way of a later scenario, so that the one that leaves it is the one that fails.
fn inventory() -> Result<BTreeSet<String>> {
    let kinds = "clusters.cluster.x-k8s.io,etcdclusters,etcdshards,machines.cluster.x-k8s.io";
    let objects = lab::host(&["kubectl", "get", kinds, "--namespace=default", "--output=name"])?;
    Ok(objects.lines().map(str::to_owned).chain(aws::inventory()?).collect())
}

fn with_evidence(scenario: &str, error: &anyhow::Error) -> anyhow::Error {
    say(format!("FAILED: {error:#}"));
    let conditions = conditions().unwrap_or_else(|error| format!("No conditions: {error:#}"));
    let logs = match save_logs(scenario) {
        Ok(folder) => format!("Logs and objects are in {folder}"),
        Err(error) => format!("No logs: {error:#}"),
    };
    anyhow!("{error:#}\n{conditions}\n{logs}")
}

fn conditions() -> Result<String> {
    let mut lines = Vec::new();
    for object in Kind::ETCD_CLUSTER.list("")? {
        lines.push(format!("EtcdCluster {}:", object.name()));
        let conditions = object["status"]["conditions"].items();
        lines.extend(conditions.iter().map(|entry| format!("  {}", store::describe(entry))));
    }
    Ok(lines.join("\n"))
}

fn save_logs(scenario: &str) -> Result<String> {
    let folder = lab::folder()?.with_file_name("failures").join(scenario);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let folder = folder.display().to_string();
    lab::command(&["logs", &folder])?;
    Ok(folder)
}

/// Takes every step even if one fails, and reports the first failure.
fn clean_up() -> Result<()> {
    let undo = std::mem::take(&mut *locked(&UNDO));
    let mut results: Vec<_> = undo.into_iter().rev().map(|undo| undo()).collect();
    results.push(lab::restore());
    results.push(delete_applied());
    let late = std::mem::take(&mut *locked(&LATE_UNDO));
    results.extend(late.into_iter().rev().map(|undo| undo()));
    results.into_iter().collect()
}

fn delete_applied() -> Result<()> {
    let applied = manifest::take_applied();
    let clusters = applied.iter().filter(|object| object["kind"] == "Cluster");
    let mut clusters: Vec<_> = clusters.map(Json::name).collect();
    clusters.sort_unstable();
    clusters.dedup();
    let started: Vec<_> = clusters.iter().map(|cluster| start_deleting_cluster(cluster)).collect();
    for cluster in clusters {
        until(&format!("Cluster {cluster} is gone"), || Kind::CLUSTER.absent(cluster))?;
    }
    if !applied.is_empty() {
        manifest::kubectl(&["delete", "--ignore-not-found", "--timeout=60s"], &applied)?;
    }
    started.into_iter().collect()
}
