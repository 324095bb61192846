//! The gateway's unit and files. It needs no agent to start or to run.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{
    Error,
    files::{self, Access},
    identity::{PKI_DIR, leaf_file},
    log::{self, CLUSTER_VARIABLE, MEMBER_VARIABLE},
    systemd, unit,
    update::INSTALLED,
};
use crate::{
    domain::ports,
    gateway::{self, ORDERS_PATH, PROTOCOL_PATH, Settings},
    net::http,
    protocol::{AgentConfig, Leaf, Shards},
};

pub const UNIT: &str = "capi-etcd-gateway.service";
const SETTINGS_FILE: &str = "/etc/capi-etcd/gateway/settings.json";
const ORDERS_FILE: &str = "/etc/capi-etcd/gateway/orders.json";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 4096;

pub async fn run_gateway(settings: &Path) -> Result<(), Error> {
    log::identify_by_unit();
    let missing = || files::at(settings)(io::ErrorKind::NotFound.into());
    let mut stop = signal(SignalKind::terminate()).map_err(gateway::Error::Signal)?;
    Ok(gateway::run(files::read_json(settings)?.ok_or_else(missing)?, stop.recv()).await?)
}

/// `group` is that of the gateway's user.
pub fn write_files(orders: &Shards, group: u32) -> Result<(), Error> {
    let settings = Settings {
        listen: (Ipv4Addr::UNSPECIFIED, ports::CLIENT).into(),
        health_listen: (Ipv4Addr::UNSPECIFIED, ports::HEALTH).into(),
        etcd: (Ipv4Addr::LOCALHOST, ports::INNER_CLIENT).into(),
        etcd_health: (Ipv4Addr::LOCALHOST, ports::INNER_HEALTH).into(),
        pass_loopback: true,
        orders: ORDERS_FILE.into(),
        server_certificate: leaf_file(Leaf::Server, "crt"),
        server_key: leaf_file(Leaf::Server, "key"),
        client_key: leaf_file(Leaf::PeerClient, "key"),
        main_cas: format!("{PKI_DIR}/main-cas.crt").into(),
        client_cas: format!("{PKI_DIR}/client-cas.crt").into(),
    };
    for (path, content) in [(ORDERS_FILE, orders.text()), (SETTINGS_FILE, serde_json::json!(settings).to_string())] {
        files::write(path, &content, Access::Group(group))?;
    }
    Ok(())
}

pub fn unit_text(AgentConfig { cluster, machine, .. }: &AgentConfig) -> String {
    format!(
        "[Unit]
Description=Gateway in front of etcd, kept by capi-etcd-agent
Wants=network-online.target
After=network-online.target {}
StartLimitIntervalSec=0

[Service]
Type=exec
User=etcd
Environment={CLUSTER_VARIABLE}={cluster} {MEMBER_VARIABLE}={machine}
ExecStart={INSTALLED} gateway --settings {SETTINGS_FILE}
Restart=always
RestartSec=1
TimeoutStopSec=10
{}",
        systemd::UNIT,
        unit::confinement("")
    )
}

/// The digest of the orders that the running gateway follows.
pub async fn orders_in_force() -> Option<String> {
    ask(ORDERS_PATH).await
}

/// An older gateway leaves that question to etcd, which does not know it.
pub async fn protocol() -> u32 {
    ask(PROTOCOL_PATH).await.and_then(|number| number.parse().ok()).unwrap_or(0)
}

async fn ask(path: &'static str) -> Option<String> {
    let (address, mut answer) = (SocketAddr::from((Ipv4Addr::LOCALHOST, ports::HEALTH)), String::new());
    let exchange = async {
        let stream = TcpStream::connect(address).await?;
        http::get(stream, path, MAX_ANSWER_BYTES).await?.read_to_string(&mut answer).await
    };
    timeout(ANSWER_TIMEOUT, exchange).await.ok()?.ok()?;
    Some(answer.trim().to_owned())
}
