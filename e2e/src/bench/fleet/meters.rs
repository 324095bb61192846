//! What the manager uses: read from /proc, the API server's audit log and metrics, and AWS's log.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::harness::{Json, Tail, lab};

/// /proc counts in these on every architecture that the lab runs on.
const TICKS_PER_SECOND: f64 = 100.0;
const MANAGER_METRICS: &str = "http://10.77.0.2:9440/metrics";

/// The number at `index` among the words that follow `label`.
fn number_after(text: &str, label: &str, index: usize) -> Result<f64> {
    let word = text.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().nth(index));
    word.and_then(|word| word.parse().ok()).with_context(|| format!("there is no number after {label:?}"))
}

fn of_manager(file: &str) -> Result<String> {
    let pid = fs::read_to_string(lab::folder()?.join("run/capi-etcd-manager.pid"))?;
    let read = |file: &str| fs::read_to_string(format!("/proc/{}/{file}", pid.trim())).context("the manager has ended");
    let program = read("comm")?;
    ensure!(program.starts_with("capi-etcd"), "the lab's manager is process {pid}, which runs {program}");
    read(file)
}

pub fn resident_mib() -> Result<f64> {
    lab::resident_mib(&of_manager("status")?)
}

/// Since the manager started.
pub fn peak_mib() -> Result<f64> {
    Ok(number_after(&of_manager("status")?, "VmHWM:", 0)? / 1024.0)
}

pub fn cpu_seconds() -> Result<f64> {
    let stat = of_manager("stat")?;
    Ok((number_after(&stat, ")", 11)? + number_after(&stat, ")", 12)?) / TICKS_PER_SECOND)
}

pub fn reconciles_waiting() -> Result<f64> {
    let page = lab::host(&["curl", "--fail", "--silent", "--show-error", MANAGER_METRICS])?;
    number_after(&page, "\ncapi_etcd_manager_reconciles_waiting", 0)
}

/// This process and a manager that it starts each need a descriptor for every member and proxy.
pub fn allow_open_files(needed: usize) -> Result<()> {
    let hard = number_after(&fs::read_to_string("/proc/self/limits")?, "Max open files", 1)?;
    ensure!(hard >= needed as f64, "the fleet needs {needed} open files, and `ulimit -Hn` allows {hard}");
    lab::host(&["prlimit", "--pid", &std::process::id().to_string(), &format!("--nofile={hard}:")]).map(drop)
}

/// All requests so far by ServiceAccounts, of which only the manager's is in use.
pub fn api_requests() -> Result<f64> {
    let series = r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="service-accounts""#;
    number_after(&lab::host(&["kubectl", "get", "--raw", "/metrics"])?, series, 1)
}

/// The manager's writes from one moment on.
pub struct Audit(Tail);

pub struct Writes {
    pub to_lease: usize,
    pub others: Vec<String>,
}

impl Audit {
    pub fn from_now() -> Result<Self> {
        Tail::from_now("audit.log").map(Self)
    }

    pub fn writes(mut self) -> Result<Writes> {
        let entries = self.0.read()?.into_iter();
        let (to_lease, others): (Vec<_>, Vec<_>) =
            entries.partition(|entry| entry["objectRef"]["resource"] == "leases");
        let others = others.iter().map(|entry| format!("{} {}", entry["verb"].text(), entry["requestURI"].text()));
        Ok(Writes { to_lease: to_lease.len(), others: others.collect() })
    }
}

/// The highest rate, a second, in any span of that many seconds.
pub fn busiest(mut times: Vec<f64>, seconds: f64) -> f64 {
    times.sort_by(f64::total_cmp);
    let counts = times.iter().enumerate().map(|(first, from)| times[first..].partition_point(|at| at - from < seconds));
    counts.max().unwrap_or_default() as f64 / seconds
}
