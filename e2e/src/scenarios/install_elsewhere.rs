//! The files of `make release`, and what `cargo install --git` installs, work outside the checkout.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::harness::prelude::*;

const IMAGE: &str = "registry.example.com/platform/capi-etcd-manager:tested";
const HOSTS: [&str; 2] = ["clusterctl", "kubectl"];
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub fn run() -> Result<()> {
    let (elsewhere, lab) = (tempfile::tempdir()?, lab::folder()?);
    let (home, dist) = (elsewhere.path(), elsewhere.path().join("dist"));
    let (to, from) = (format!("DIST={}", dist.display()), format!("BINARIES={}/bin", lab.display()));
    lab::host(&["make", "release", &to, &from, &format!("IMAGE={IMAGE}")])?;
    fs::create_dir(home.join("bin"))?;
    for host in HOSTS {
        symlink(lab.join("bin").join(host), home.join("bin").join(host))?;
    }

    let said = at(home, &[&format!("dist/capi-etcd-agent-linux-{ARCH}"), "--version"])?;
    let version = format!("v{}", said.strip_prefix("capi-etcd-agent ").with_context(|| format!("it said {said}"))?);
    say(format!("the agent runs, as {version}"));

    let assets = home.join("assets");
    lab::host(&["hack/release-assets", &version, &dist.to_string_lossy(), &assets.to_string_lossy()])?;
    for folder in [&dist, &assets] {
        let checked = at(folder, &["sha256sum", "--check", "--strict", "SHA256SUMS"])?;
        for file in ["addon-components.yaml", "metadata.yaml", &format!("capi-etcd-agent-linux-{ARCH}")] {
            ensure!(checked.contains(&format!("{file}: OK")), "{file} is not in: {checked}");
        }
    }
    say("the checksums hold, also for the assets of a GitHub release");

    let repository = dist.join("addon-etcd").join(&version);
    generates_the_provider(home, &repository, &version)?;
    generates_clusters(home, &repository)?;
    makes_a_store(&assets)?;

    refused(at(home, &["kubectl", "etcd", "--version"]), &["unknown command"])?;
    serves_as_plugin(home, "of the release", |host| dist.join(format!("{host}-etcd-linux-{ARCH}")))?;
    // See e2e/lib/shipped.sh.
    let installed = lab.with_file_name("tools").join("installed/bin");
    serves_as_plugin(home, "of cargo install", |host| installed.join(format!("{host}-etcd")))
}

/// Runs a command in that folder, with nothing of the lab's but its kubeconfig.
fn at(folder: &Path, words: &[&str]) -> Result<String> {
    let folder = folder.display();
    let settings = [
        format!("--chdir={folder}"),
        format!("HOME={folder}"),
        format!("PATH={folder}/bin:/usr/bin"),
        format!("KUBECONFIG={}", lab::setting("KUBECONFIG")?),
        "CLUSTERCTL_DISABLE_VERSIONCHECK=true".to_owned(),
    ];
    lab::host(&[&["env", "--ignore-environment"], &settings.each_ref().map(String::as_str)[..], words].concat())
}

fn generates_the_provider(home: &Path, repository: &Path, version: &str) -> Result<()> {
    let provider = json!({"name": "etcd", "type": "AddonProvider", "url": repository.join("addon-components.yaml")});
    fs::write(home.join("clusterctl.yaml"), json!({"providers": [provider]}).to_string())?;
    let addon = format!("--addon=etcd:{version}");
    let yaml = at(home, &["clusterctl", "generate", "provider", "--config=clusterctl.yaml", &addon])?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml)?;
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").context("there is no Deployment")?;
    let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
    ensure!(image == IMAGE, "the image is {image}");
    lab::host_with_input(
        &["kubectl", "apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f-"],
        &yaml,
    )?;
    say("clusterctl generates the provider, and the API server accepts it");
    Ok(())
}

/// The assets are laid out as the image is, and no server has the agent.
fn makes_a_store(assets: &Path) -> Result<()> {
    ensure!(!lab::folder()?.join("mirror/agent").exists(), "the mirror has an agent");
    lab::fault(format!("manager start --agent-checksums={}/SHA256SUMS", assets.display()))?;
    let store = Manifest::standalone("elsewhere")?.create()?;
    store.members_match_machines()?;
    let agent = fs::read(assets.join(format!("capi-etcd-agent-linux-{ARCH}")))?;
    let installed = lab::on(&store.first_machine()?.0, "sha256sum </opt/capi-etcd/bin/capi-etcd-agent")?;
    ensure!(installed.starts_with(&capi_etcd::domain::sha256_hex(agent)), "the machine has the agent {installed}");
    Etcd::of(store)?.put("from", "the release")
}

fn generates_clusters(home: &Path, repository: &Path) -> Result<()> {
    let variables = [
        "AWS_REGION=us-east-1",
        "AWS_CONTROL_PLANE_MACHINE_TYPE=m6i.large",
        "AWS_NODE_MACHINE_TYPE=m6i.large",
        "MANAGEMENT_CIDR=10.1.0.0/16",
        "ETCD_HOSTED_ZONE_ID=Z0123456789",
        "ETCD_DNS_NAME=etcd.prod.example.com",
        "ETCD_EVENTS_DNS_NAME=events.prod.example.com",
    ];
    for (flavor, wanted) in [("", 1), ("-proxy", 1), ("-events", 2)] {
        let from = format!("--from={}/cluster-template{flavor}.yaml", repository.display());
        let generate = ["clusterctl", "generate", "cluster", "prod", "--kubernetes-version=v1.34.3", &from];
        let yaml = at(home, &[&["env"], &variables[..], &generate].concat())?;
        let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml)?;
        let stores = objects.iter().filter(|o| o["kind"] == "EtcdCluster" && o["spec"]["clusterName"] == "prod");
        ensure!(stores.count() == wanted, "{wanted} stores are not what {from} gives: {yaml}");
    }
    say("clusterctl generates clusters from the templates");
    Ok(())
}

fn serves_as_plugin(home: &Path, whose: &str, program: impl Fn(&str) -> std::path::PathBuf) -> Result<()> {
    for host in HOSTS {
        let (program, plugin) = (program(host), home.join(format!("bin/{host}-etcd")));
        fs::copy(&program, &plugin).with_context(|| format!("copying {}", program.display()))?;
        let help = at(home, &[host, "etcd", "--help"])?;
        ensure!(help.contains("prepare-move"), "{host} etcd --help said: {help}");
        // Only the management cluster can tell it that.
        refused(at(home, &[host, "etcd", "status", "absent"]), &["no EtcdCluster absent"])?;
        fs::remove_file(plugin)?;
    }
    say(format!("the CLI {whose} is a plugin of both clusterctl and kubectl"));
    Ok(())
}
