//! Plain etcd processes of one release on loopback, which end when they are dropped.

use std::{
    fs::File,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::Stdio,
};

use etcd_client::Client;
use tokio::process::{Child, Command};

use crate::{harness::prelude::*, scenarios::gateway::rig::soon};

pub struct Servers {
    pub release: PathBuf,
    folder: PathBuf,
    /// The name, client URL and peer URL of each member.
    members: Vec<[String; 3]>,
    processes: Vec<Child>,
}

impl Servers {
    pub fn plan(release: &Path, folder: &Path, name: &str, count: usize) -> Result<Self> {
        let listeners =
            (0..2 * count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect::<Result<Vec<_>, _>>()?;
        let url = |index: usize| anyhow::Ok(format!("http://{}", listeners[index].local_addr()?));
        let member = |index| Ok([format!("{name}-{index}"), url(2 * index)?, url(2 * index + 1)?]);
        let members = (0..count).map(member).collect::<Result<_>>()?;
        Ok(Self { release: release.into(), folder: folder.into(), members, processes: Vec::new() })
    }

    fn identity(&self, index: usize) -> Vec<String> {
        let all: Vec<_> = self.members.iter().map(|[name, _, peer]| format!("{name}={peer}")).collect();
        let [name, _, peer] = &self.members[index];
        vec![
            format!("--name={name}"),
            format!("--data-dir={}", self.folder.join(name).display()),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster={}", all.join(",")),
        ]
    }

    /// As the agent does it.
    pub fn restore(&self, snapshot: &Path, more: &[&str]) -> Result<()> {
        let (tool, snapshot) = (self.release.join("etcdutl").display().to_string(), snapshot.display().to_string());
        lab::host(&[&tool, "snapshot", "status", &snapshot])?;
        let flags = self.identity(0);
        let mut words = vec![&*tool, "snapshot", "restore", &snapshot, "--skip-hash-check"];
        words.extend(flags.iter().map(String::as_str).chain(more.iter().copied()));
        lab::host(&words).map(drop)
    }

    fn spawn(&self, index: usize) -> Result<Child> {
        let [name, client, peer] = &self.members[index];
        let mut command = Command::new(self.release.join("etcd"));
        command.args(self.identity(index)).arg("--log-level=error");
        command.args([format!("--listen-client-urls={client}"), format!("--advertise-client-urls={client}")]);
        command.arg(format!("--listen-peer-urls={peer}")).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command.stderr(File::create(self.folder.join(format!("{name}.log")))?).spawn()?)
    }

    pub fn start(&mut self) -> Result<()> {
        self.processes = (0..self.members.len()).map(|index| self.spawn(index)).collect::<Result<_>>()?;
        Ok(())
    }

    pub async fn restart(&mut self, index: usize) -> Result<()> {
        self.processes[index].kill().await?;
        self.processes[index] = self.spawn(index)?;
        Ok(())
    }

    /// Once that member serves.
    pub async fn client(&self, index: usize) -> Result<Client> {
        let [name, url, _] = &self.members[index];
        soon(&format!("{name} serves"), async || {
            let mut client = Client::connect([url], None).await?;
            client.get("any", None).await?;
            Ok(client)
        })
        .await
    }

    pub async fn leader(&self) -> Result<usize> {
        for index in 0..self.members.len() {
            let status = self.client(index).await?.status().await?;
            if status.header().is_some_and(|header| header.member_id() == status.leader()) {
                return Ok(index);
            }
        }
        anyhow::bail!("no member leads")
    }
}
