//! Real etcd and gateway processes, which end when they are dropped.

use std::{
    env,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use capi_etcd::{
    gateway::{ORDERS_PATH, Settings},
    protocol::{Shards, Tenant},
};
use etcd_client::Client;
use rcgen::KeyPair;
use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    runtime,
    time::{sleep, timeout},
};

use super::authority::{Authority, get};

/// The name by which agents reach a member.
pub const MEMBER_NAME: &str = "member.etcd.invalid";
/// A cluster ID is a hash of this and the store's name, so it is the same in every run. A lone member
/// never dials it.
const PEER_URL: &str = "http://127.0.0.1:0";
const WAIT_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);
const LOG_LINES: usize = 15;

/// Runs `steps` in a new rig, and adds the end of each process's log to a failure.
pub fn with_rig(limit: Duration, steps: impl AsyncFnOnce(&Rig) -> Result<()>) -> Result<()> {
    let rig = Rig::new()?;
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async { timeout(limit, steps(&rig)).await.context("the scenario hung")? });
    outcome.map_err(|error| anyhow::anyhow!("{error:#}\n{}", rig.logs().unwrap_or_default()))
}

pub async fn soon<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match probe().await {
            Err(_) if started.elapsed() < WAIT_TIMEOUT => sleep(POLL).await,
            outcome => return outcome.with_context(|| format!("waiting until {what}")),
        }
    }
}

fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let listeners = [(); N].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); N];
    for (address, listener) in addresses.iter_mut().zip(&listeners) {
        *address = listener.as_ref().ok().context("no port is free")?.local_addr()?;
    }
    Ok(addresses)
}

/// The lab puts only a link to etcdctl on PATH.
fn etcd_program() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let etcdctl = env::split_paths(&path).find_map(|folder| folder.join("etcdctl").canonicalize().ok());
    Ok(etcdctl.context("etcdctl is not on PATH")?.with_file_name("etcd"))
}

pub struct Rig {
    pub ca: Authority,
    server_key: KeyPair,
    folder: TempDir,
}

pub struct Etcd {
    pub address: SocketAddr,
    health: SocketAddr,
    peer: SocketAddr,
    pub process: Child,
}

pub struct Gateway {
    pub settings: Settings,
    pub orders: Shards,
    pub process: Child,
}

impl Rig {
    fn new() -> Result<Self> {
        let rig = Self { ca: Authority::new("main")?, server_key: KeyPair::generate()?, folder: TempDir::new()? };
        let certificate = rig.ca.certify(&rig.server_key, &["localhost", "127.0.0.1", MEMBER_NAME])?;
        fs::write(rig.file("server.crt"), certificate)?;
        fs::write(rig.file("server.key"), rig.server_key.serialize_pem())?;
        fs::write(rig.file("client.crt"), &rig.ca.client_certificate)?;
        fs::write(rig.file("client.key"), &rig.ca.client_key)?;
        fs::write(rig.file("ca.crt"), &rig.ca.certificate)?;
        Ok(rig)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn start(&self, name: &str, program: &Path, arguments: &str) -> Result<Child> {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.folder).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(self.file(&format!("{name}.log")))?);
        command.spawn().with_context(|| format!("starting {}", program.display()))
    }

    fn logs(&self) -> Result<String> {
        let mut text = String::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "log") {
                let log = fs::read_to_string(&path)?;
                let last: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(LOG_LINES)).collect();
                text += &format!("{}:\n{}\n", path.display(), last.join("\n"));
            }
        }
        Ok(text)
    }

    pub async fn etcd(&self, name: &str) -> Result<Etcd> {
        self.etcd_at(name, free_addresses()?).await
    }

    /// An empty store with another cluster ID takes the place of one that was killed, as in a rebuild.
    pub async fn rebuild(&self, etcd: Etcd, name: &str) -> Result<Etcd> {
        self.etcd_at(name, [etcd.address, etcd.health, etcd.peer]).await
    }

    async fn etcd_at(&self, name: &str, [address, health, peer]: [SocketAddr; 3]) -> Result<Etcd> {
        let arguments = format!(
            "--name={name} --data-dir={name} --initial-cluster-token={name} --initial-cluster={name}={PEER_URL}
             --listen-peer-urls=http://{peer} --initial-advertise-peer-urls={PEER_URL}
             --listen-client-urls=https://{address} --advertise-client-urls=https://{address}
             --listen-metrics-urls=http://{health} --enable-grpc-gateway=false --log-level=error
             --cert-file=server.crt --key-file=server.key --trusted-ca-file=ca.crt --client-cert-auth"
        );
        let process = self.start(name, &etcd_program()?, &arguments)?;
        self.serving(address).await?;
        Ok(Etcd { address, health, peer, process })
    }

    /// etcd's own proxy, with TLS on both sides like the gateway.
    pub async fn grpc_proxy(&self, etcd: &Etcd) -> Result<(SocketAddr, Child)> {
        let [address] = free_addresses()?;
        let arguments = format!(
            "grpc-proxy start --listen-addr={address} --advertise-client-url={address} --endpoints=https://{}
             --cert-file=server.crt --key-file=server.key --trusted-ca-file=ca.crt
             --cert=client.crt --key=client.key --cacert=ca.crt",
            etcd.address
        );
        let process = self.start("grpc-proxy", &etcd_program()?, &arguments)?;
        self.serving(address).await?;
        Ok((address, process))
    }

    /// A gateway with no routes, which copies bytes and leaves TLS to etcd. No process in the path can do less.
    pub async fn relay(&self, etcd: &Etcd) -> Result<(SocketAddr, Child)> {
        let relay = self.gateway_named("relay-", etcd).await?;
        relay.order().await?;
        Ok((relay.settings.listen, relay.process))
    }

    async fn serving(&self, address: SocketAddr) -> Result<()> {
        soon(&format!("{address} serves"), async || Ok(self.client(address).await?.get("any", None).await?)).await?;
        Ok(())
    }

    /// One of the store's own clients.
    pub async fn client(&self, address: SocketAddr) -> Result<Client> {
        self.ca.connect(address, "localhost").await
    }

    /// It starts with no file of orders.
    pub async fn gateway(&self, etcd: &Etcd) -> Result<Gateway> {
        self.gateway_named("", etcd).await
    }

    async fn gateway_named(&self, prefix: &str, etcd: &Etcd) -> Result<Gateway> {
        let [listen, health_listen] = free_addresses()?;
        let settings = Settings {
            listen,
            health_listen,
            etcd: etcd.address,
            etcd_health: etcd.health,
            pass_loopback: false,
            orders: self.file(&format!("{prefix}orders.json")),
            server_certificate: self.file("server.crt"),
            server_key: self.file("server.key"),
            client_key: self.file("client.key"),
            main_cas: self.file("ca.crt"),
            client_cas: self.file("ca.crt"),
        };
        fs::write(self.file(&format!("{prefix}settings.json")), serde_json::to_vec(&settings)?)?;
        let process = self.start(
            &format!("{prefix}gateway"),
            "capi-etcd-agent".as_ref(),
            &format!("gateway --settings {prefix}settings.json"),
        )?;
        let orders = Shards { client_certificate: self.ca.client_certificate.clone(), ..Shards::default() };
        let gateway = Gateway { settings, orders, process };
        soon("the gateway is ready", async || gateway.health("/readyz").await).await?;
        Ok(gateway)
    }

    /// Puts a tenant with that server name into the orders, and returns its CA.
    pub fn add_tenant(&self, gateway: &mut Gateway, name: &str, requests_per_second: u32) -> Result<Authority> {
        let ca = Authority::new(name)?;
        let tenant = Tenant {
            cluster: name.into(),
            names: [name.into()].into(),
            certificate: ca.certify(&self.server_key, &[name])?,
            client_cas: ca.certificate.clone(),
            prefix: format!("/tenants/{name}/"),
            number: gateway.orders.tenants.values().map(|tenant| tenant.number).max().unwrap_or(0) + 1,
            requests_per_second,
        };
        gateway.orders.tenants.insert(name.into(), tenant);
        Ok(ca)
    }
}

impl Etcd {
    pub async fn kill(&mut self) -> Result<()> {
        Ok(self.process.kill().await?)
    }
}

impl Gateway {
    pub async fn health(&self, path: &str) -> Result<String> {
        get(TcpStream::connect(self.settings.health_listen).await?, path).await
    }

    /// Returns once the gateway reports the orders.
    pub async fn order(&self) -> Result<()> {
        let draft = self.settings.orders.with_extension("new");
        fs::write(&draft, self.orders.text())?;
        fs::rename(draft, &self.settings.orders)?;
        soon("the orders are in force", async || {
            ensure!(self.health(ORDERS_PATH).await? == self.orders.digest(), "it reports other orders");
            Ok(())
        })
        .await
    }

    pub fn resident_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id().context("it has exited")?))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        Ok(kib.context("it has exited")?.parse::<f64>()? / 1024.0)
    }
}
