//! The results on disk, with what they were measured on.

use std::{fs, path::PathBuf, thread};

use jiff::Timestamp;

use super::{Figure, figure::Summary, run::Outcome, table};
use crate::harness::prelude::*;

/// The lab builds the manager and this program together. Its agent is always the released build.
const PROFILE: &str = if cfg!(debug_assertions) { "dev" } else { "release" };
const CORE_VERSION: &str = r#"jsonpath={.items[?(@.type=="CoreProvider")].version}"#;

pub struct Report {
    pub file: PathBuf,
    setting: Value,
}

impl Report {
    pub fn begin(runs: usize) -> Result<Self> {
        // Beside the lab's folder, which goes with the lab.
        let (folder, now) = (lab::folder()?.with_file_name("bench"), Timestamp::now());
        fs::create_dir_all(&folder)?;
        let printed = |words: &[&str]| lab::host(words).ok().and_then(|text| text.lines().next().map(str::to_owned));
        let setting = json!({
            "began": now,
            "runs": runs,
            "profile": PROFILE,
            "hardware": {
                "processor": field("/proc/cpuinfo", "model name"),
                "architecture": std::env::consts::ARCH,
                "cores": thread::available_parallelism()?.get(),
                "memory": field("/proc/meminfo", "MemTotal"),
                "loadAtStart": printed(&["cut", "-d", " ", "-f1-3", "/proc/loadavg"]),
            },
            "versions": {
                "commit": printed(&["git", "describe", "--always", "--dirty"]),
                "manager": printed(&["capi-etcd-manager", "--version"]),
                "etcd": printed(&["etcdctl", "version"]),
                "kubernetes": lab::setting("LAB_KUBERNETES_VERSION")?,
                "clusterAPI": printed(&["kubectl", "get", "providers", "-A", "-o", CORE_VERSION]),
                "kernel": printed(&["uname", "-sr"]),
            },
        });
        Ok(Self { file: folder.join(format!("{}.json", now.strftime("%Y%m%d-%H%M%S"))), setting })
    }

    pub fn markdown(&self, outcomes: &[Outcome]) -> String {
        let (runs, hardware) = (&self.setting["runs"], &self.setting["hardware"]);
        let processor = hardware["processor"].as_str().unwrap_or(std::env::consts::ARCH);
        format!(
            "Runs: {runs}. Build: {PROFILE}. Host: {} cores of {processor}. Figures are medians (least to greatest).\n\n{}",
            hardware["cores"],
            table::markdown(outcomes)
        )
    }

    pub fn save(&self, outcomes: &[Outcome]) -> Result<()> {
        let mut whole = self.setting.clone();
        whole["rows"] = outcomes.iter().map(row).collect();
        fs::write(&self.file, serde_json::to_vec_pretty(&whole)?)?;
        Ok(fs::write(self.file.with_extension("md"), self.markdown(outcomes) + "\n")?)
    }
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}

fn row(Outcome { row, sheet, seconds, failure }: &Outcome) -> Value {
    let figures: Vec<_> = sheet.figures.iter().map(figure).collect();
    json!({"name": row, "seconds": seconds, "failure": failure, "notes": sheet.notes, "figures": figures})
}

fn figure(figure: &Figure) -> Value {
    let side = |name: &str, samples: &[f64]| json!({"name": name, "summary": Summary::of(samples), "samples": samples});
    json!({
        "name": figure.name,
        "unit": figure.unit,
        "ours": side("ours", &figure.ours),
        "baseline": figure.baseline.as_ref().map(|baseline| side(&baseline.name, &baseline.samples)),
        "ratio": figure.ratio(),
        "target": figure.target,
        "met": figure.met(),
    })
}
