//! An air gap: machines get everything from a bundle, through a proxy and with a private CA.

mod proxy;

use std::{fs, path::Path};

use self::proxy::{MIRROR, PASSWORD, Proxy, USER};
use crate::harness::prelude::*;

const OLD: &str = "v3.6.17";
const NEW: &str = "v3.7.4";
const LOGIN: &str = "downloads-login";
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    bundles(folder.path())?;
    let proxy = Proxy::start(folder.path().into())?;
    // This manager carries no agent, so that is downloaded too.
    let (bare, sums) = (tempfile::tempdir()?, "agent-checksums");
    fs::copy(lab::folder()?.join(sums), bare.path().join(sums))?;
    lab::fault(format!("manager start --mirror=https://{MIRROR} --{sums}={}/{sums}", bare.path().display()))?;

    let with = |downloads: Value| {
        Manifest::standalone("downloads")
            .map(|it| it.etcd(json!({"replicas": 1, "version": OLD, "downloads": downloads})))
    };
    refused(with(json!({"proxy": "http://me:secret@proxy:3128"}))?.dry_run(), &["spec.downloads.proxy"])?;
    let url = format!("http://{}", proxy.address);
    let store = with(json!({"proxy": url, "proxySecretName": LOGIN, "ca": proxy.ca}))?.apply()?;
    store.comes_to_say(condition::PROGRESSING, &["InvalidDownloads", LOGIN, "does not exist"])?;
    objects::write_secret(LOGIN, json!({"username": USER, "password": PASSWORD}))?;
    store.converges()?;
    let served: Vec<_> = proxy.served.try_iter().collect();
    for file in [format!("capi-etcd-agent-linux-{ARCH}"), format!("etcd-{OLD}-linux-{ARCH}.tar.gz")] {
        ensure!(served.iter().any(|path| path.ends_with(&file)), "{file} is not among {served:?}");
    }

    let (machine, _) = store.first_machine()?;
    let started = lab::started(&machine, "etcd")?;
    let (wrong, _) = proxy::authority("another CA")?;
    store.change(json!({"downloads": {"ca": wrong}}))?;
    store.converges()?;
    store.change(json!({"version": NEW}))?;
    store.comes_to_say(condition::PROGRESSING, &["Downloading", MIRROR, "no trusted CA", "spec.downloads.ca"])?;
    ensure!(lab::started(&machine, "etcd")? == started, "new settings for downloads have restarted etcd");

    store.change(json!({"downloads": {"ca": proxy.ca}}))?;
    store.converges()?;
    ensure!(store.status()?["version"] == NEW, "the status is {}", store.status()?);

    let on_machine = "journalctl --no-pager; systemctl cat etcd; cat /proc/$(systemctl show -P MainPID etcd)/environ";
    for (place, text) in
        [("the EtcdCluster", store.object()?.to_string()), ("the machine", lab::on(&machine, on_machine)?)]
    {
        ensure!(!text.contains("s3cret"), "{place} shows the proxy's password");
    }
    store.keeps(&[machine])
}

fn bundles(folder: &Path) -> Result<()> {
    let (mirror, out) = (lab::setting("LAB_MIRROR_URL")?, folder.display().to_string());
    let (lab, agent) = (lab::folder()?, format!("capi-etcd-agent-linux-{ARCH}"));
    let version = lab::host(&["capi-etcd-agent", "--version"])?.replace("capi-etcd-agent ", "v");
    let agents = lab.join("mirror/agent");
    fs::create_dir_all(agents.join(&version))?;
    fs::copy(lab.join(&agent), agents.join(version).join(agent))?;
    at_exit(move || Ok(fs::remove_dir_all(agents)?));
    let bundle = |sums: &Path| {
        let flags = format!("--from={mirror} --arch={ARCH} --etcd={OLD},{NEW}");
        let sums = format!("--agent-checksums={}", sums.display());
        let mut words = vec!["env", "KUBECONFIG=/nonexistent", "clusterctl-etcd", "bundle", &out, &sums];
        words.extend(flags.split(' '));
        lab::host(&words)
    };
    let wrong = tempfile::NamedTempFile::new()?;
    fs::write(&wrong, format!("{}  capi-etcd-agent-linux-{ARCH}\n", "0".repeat(64)))?;
    refused(bundle(wrong.path()), &["the checksum of", "not 0000"])?;
    let left = lab::host(&["find", &out, "-type", "f"])?;
    ensure!(left.is_empty(), "a download with the wrong checksum has left {left}");
    say(bundle(&lab::folder()?.join("agent-checksums"))?);
    Ok(())
}
