//! Upgrading the provider: what its scenarios share.

pub mod agents;
pub mod from_release;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use capi_etcd::domain::sha256_hex;

use crate::harness::{Proxy, prelude::*};

const UP_TO_DATE: &str = condition::AGENTS_UP_TO_DATE;
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// A machine, and the unit on it that runs the agent's program.
type Runner = (String, &'static str);

/// The provider as the lab has installed it, and as it is again afterwards.
struct Release {
    lab: PathBuf,
    version: String,
    agent: Vec<u8>,
}

impl Release {
    fn installed() -> Result<Self> {
        let lab = lab::folder()?;
        let release = Self { agent: fs::read(lab.join("bin/capi-etcd-agent"))?, version: installed_version()?, lab };
        let agents = release.lab.join("mirror/agent");
        at_exit(move || Ok(fs::remove_dir_all(agents)?));
        Ok(release)
    }

    fn put_on_mirror(&self, version: &str, agent: &[u8]) -> Result<()> {
        write_agent(&self.lab.join("mirror/agent").join(version), agent).map(drop)
    }

    fn repository(&self, version: &str) -> PathBuf {
        self.lab.join("repository/addon-etcd").join(version)
    }

    /// Has clusterctl install the release files in `folder`, and leaves the manager stopped.
    fn switch_to(&self, version: &str, folder: &Path) -> Result<()> {
        let (original, other) = (self.version.clone(), self.repository(version));
        copy_folder(folder, &other)?;
        at_exit(move || {
            clusterctl_upgrade(&original)?;
            Ok(fs::remove_dir_all(other)?)
        });
        clusterctl_upgrade(version)
    }
}

/// As a Pod of an image with this agent would start.
fn start_manager_with(agent: &[u8]) -> Result<()> {
    let checksums = write_agent(&lab::folder()?.join("run/next-image"), agent)?;
    lab::fault(format!("manager start --agent-checksums={}", checksums.display()))
}

/// Takes the store's agents and its proxy to another build.
pub fn update(store: Store) -> Result<()> {
    let build = [&fs::read(lab::folder()?.join("bin/capi-etcd-agent"))?[..], b"another build"].concat();
    start_manager_with(&build)?;
    store.comes_to_say(UP_TO_DATE, &["=False Updating"])?;
    within(240, "every agent and the proxy keep it", || store.says(UP_TO_DATE, &["=True UpToDate"]))?;
    let proxies = store.control_plane_machines()?.into_iter().map(|machine| (machine, Proxy::UNIT));
    all_run(&proxies.collect::<Vec<_>>(), &build)
}

/// Returns the path of its checksum.
fn write_agent(folder: &Path, agent: &[u8]) -> Result<PathBuf> {
    let (name, checksums) = (format!("capi-etcd-agent-linux-{ARCH}"), folder.join("SHA256SUMS"));
    fs::create_dir_all(folder)?;
    fs::write(folder.join(&name), agent)?;
    fs::write(&checksums, format!("{}  {name}\n", sha256_hex(agent)))?;
    Ok(checksums)
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    lab::host(&["cp", "-rT", &from.to_string_lossy(), &to.to_string_lossy()]).map(drop)
}

fn installed_version() -> Result<String> {
    let provider = ["kubectl", "--namespace=capi-etcd-system", "get", "providers.clusterctl.cluster.x-k8s.io"];
    lab::host(&[&provider[..], &["addon-etcd", "--output=jsonpath={.version}"]].concat())
}

/// clusterctl scales the Deployment to zero, and then makes it and its ServiceAccount anew.
fn clusterctl_upgrade(version: &str) -> Result<()> {
    lab::fault("manager stop")?;
    lab::host(&["clusterctl", "upgrade", "apply", "--addon", &format!("etcd:{version}")])?;
    let installed = installed_version()?;
    ensure!(installed == version, "clusterctl has left the provider at {installed}");
    say(format!("clusterctl has installed {version}"));
    lab::fault("manager adopt")
}

fn process(machine: &str, unit: &str) -> Result<String> {
    lab::on(machine, &format!("systemctl show -p MainPID -p ExecMainStartTimestampMonotonic {unit}"))
}

fn etcd_processes(machines: &[String]) -> Result<BTreeMap<String, String>> {
    machines.iter().map(|machine| Ok((machine.clone(), process(machine, "etcd")?))).collect()
}

fn all_run(runners: &[Runner], build: &[u8]) -> Result<()> {
    let wanted = sha256_hex(build);
    for (machine, unit) in runners {
        let found = lab::on(machine, &format!("sha256sum </proc/$(systemctl show -P MainPID {unit})/exe"))?;
        ensure!(found.starts_with(&wanted), "{unit} on {machine} runs {found}, not {wanted}");
    }
    say(format!("{} of them run {wanted:.12}", runners.len()));
    Ok(())
}
