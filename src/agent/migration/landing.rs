//! The landing: a second etcd on this machine, which stacked members join and then take over from.
//!
//! It is how a snapshot reaches control-plane machines with nothing but etcd on them.

use std::{
    net::IpAddr,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use super::stores;
use crate::{
    agent::{
        Agent, Error, Failure,
        files::{self, Access},
        identity::{PKI_DIR, leaf_file},
        releases,
        seed::{Build, Material, Work},
        systemd::systemctl,
        unit,
    },
    domain::{DATA_DIR, ports, url_at},
    protocol::{Copying, Desired, Goal, Leaf, Origin, Seed},
};

const UNIT: &str = "capi-etcd-landing.service";
/// Only the agent starts it, so it is gone after a reboot unless it is still wanted.
const UNIT_FILE: &str = "/run/systemd/system/capi-etcd-landing.service";
const PREFIX: &str = "landing-";

fn folder(job: &Copying) -> PathBuf {
    Path::new(DATA_DIR).join(format!("{PREFIX}{}", job.fence))
}

/// A landing leaves its cluster before the switch, so it never has a write that the source lacks.
pub async fn clear_unless_for(job: Option<&Copying>) -> Result<(), Error> {
    let kept = job.filter(|job| job.landing.is_some()).map(folder);
    let landings = files::list(DATA_DIR)?.into_iter().filter(|name| name.starts_with(PREFIX));
    for stale in landings.map(|name| Path::new(DATA_DIR).join(name)).filter(|found| Some(found) != kept.as_ref()) {
        if Path::new(UNIT_FILE).exists() {
            systemctl(&["stop", UNIT]).await?;
            files::remove(UNIT_FILE)?;
        }
        files::remove_folder(stale)?;
    }
    Ok(())
}

pub async fn run(agent: &Agent, desired: &Desired, job: &Copying, address: IpAddr) -> Result<(), Failure> {
    let (identity, process, work) = (&agent.identity, &desired.order.process, Work::at(folder(job)));
    let seed = Seed {
        id: job.fence.0,
        origin: Origin::Live { key: job.key.clone() },
        members: vec![identity.config.machine.clone()],
        token: job.key.clone(),
        revision: 0,
        owners: Vec::new(),
        quota_bytes: None,
    };
    let peer_url = url_at(address, ports::LANDING_PEER);
    if work.ready(&seed).is_none() {
        // Members may have joined the first.
        if job.goal != Some(Goal::Verify) {
            return Ok(());
        }
        let source = Box::new(stores::source(desired).await?);
        let material = Material::Live { source, peer_url: Some(peer_url.clone()) };
        Build { identity, process, seed: &seed, identities: None }.fill(&work, &material).await?;
    }
    chown(&work.folder, Some(identity.account.user), None).map_err(files::at(&work.folder))?;
    files::write(work.folder.join("client.crt"), &desired.shards.client_certificate, Access::Public)?;
    if files::write(UNIT_FILE, &unit_text(agent, desired, &work, &peer_url), Access::Public)? {
        systemctl(&["daemon-reload"]).await?;
    }
    Ok(systemctl(&["start", UNIT]).await?)
}

/// As under kubeadm, one CA is for clients and peers alike.
fn unit_text(agent: &Agent, desired: &Desired, work: &Work, peer_url: &str) -> String {
    let process = &desired.order.process;
    let (certificate, key) = (leaf_file(Leaf::Server, "crt"), leaf_file(Leaf::Server, "key"));
    let (certificate, key, clients) =
        (certificate.display(), key.display(), format!("https://127.0.0.1:{}", ports::BRIDGE));
    let mut flags = vec![
        format!("--name={} --data-dir={}", agent.identity.config.machine, work.restored().display()),
        format!("--quota-backend-bytes={} --enable-grpc-gateway=false", process.quota_bytes),
        format!("--listen-client-urls={clients} --advertise-client-urls={clients}"),
        format!("--listen-peer-urls=https://0.0.0.0:{} --initial-advertise-peer-urls={peer_url}", ports::LANDING_PEER),
        format!("--peer-client-cert-file={}", work.folder.join("client.crt").display()),
        format!("--peer-client-key-file={}", leaf_file(Leaf::PeerClient, "key").display()),
    ];
    for side in ["", "peer-"] {
        flags.push(format!("--{side}cert-file={certificate} --{side}key-file={key}"));
        flags.push(format!("--{side}client-cert-auth=true --{side}trusted-ca-file={PKI_DIR}/main-cas.crt"));
    }
    format!(
        "[Unit]
Description=First member of a stacked etcd, kept by capi-etcd-agent
StartLimitIntervalSec=0

[Service]
Type=exec
User=etcd
ExecStart={} {}
Restart=always
RestartSec=1
TimeoutStopSec=10
{}",
        releases::folder(process.release.version).join("etcd").display(),
        flags.join(" \\\n  "),
        unit::confinement(DATA_DIR)
    )
}
