//! Snapshots that only etcd itself can make. It runs alone, on sockets that only root can reach.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use etcd_client::{Channel, Client};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::AsyncReadExt,
    net::{UnixDatagram, UnixStream},
    process::Child,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tonic::transport::Endpoint;

use super::{
    tools::{self, TOOL_TIMEOUT},
    work::{LOG_BYTES, Work},
};
use crate::{
    agent::{Failure, etcd, files, wal},
    domain::DATA_DIR,
    net::http,
    protocol::{COMPACTION_KEY, Process},
};

/// etcd wants a host and a port, and takes both as the name of a file in its working directory.
const CLIENT_SOCKET: &str = "client:0";
const PEER_SOCKET: &str = "peer:0";
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_METRICS_BYTES: u64 = 1 << 20;
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const WHAT: &str = "a temporary etcd";

/// The stopped member's data with its whole log applied. The member's own files are only read.
pub async fn survivor(work: &Work, process: &Process) -> Result<(), Failure> {
    let (from, to) = (Path::new(DATA_DIR).join("member"), data(work).join("member"));
    let (mut names, mut bytes) = (Vec::new(), 0);
    for part in ["snap", "wal"] {
        fs::create_dir_all(to.join(part)).map_err(files::at(&to))?;
        for name in files::list(from.join(part))? {
            let name = Path::new(part).join(name);
            let file = fs::symlink_metadata(from.join(&name)).map_err(files::at(&from))?;
            if file.is_file() && name.extension().is_none_or(|extension| extension != "tmp") {
                bytes += file.len();
                names.push(name);
            }
        }
    }
    work.require_room(bytes + LOG_BYTES)?;
    for name in names {
        let original = from.join(&name);
        tokio::fs::copy(&original, to.join(name)).await.map_err(files::at(&original))?;
    }
    let end = spawn_blocking(move || wal::commit_all(&to)).await??;
    let mut etcd = Scratch::start(work, &data(work), process, &["--force-new-cluster"])?;
    etcd.applied_past(end.index).await?;
    etcd.leave_snapshot().await
}

pub async fn empty(work: &Work, process: &Process) -> Result<(), Failure> {
    work.require_room(LOG_BYTES)?;
    let mut etcd = Scratch::start(work, &data(work), process, &[])?;
    etcd.applied_past(0).await?;
    let mut put = tools::command(work, process.release.version, "etcdctl");
    put.arg(format!("--endpoints=unix://{CLIENT_SOCKET}")).args(["put", COMPACTION_KEY, "0"]);
    tools::run(&mut put, "etcdctl put").await.map_err(|failure| Failure::passing(failure.cause))?;
    etcd.leave_snapshot().await
}

fn data(work: &Work) -> PathBuf {
    work.folder.join("scratch")
}

fn log(work: &Work) -> PathBuf {
    work.folder.join("scratch.log")
}

pub struct Scratch<'a> {
    work: &'a Work,
    child: Child,
    notices: UnixDatagram,
}

impl<'a> Scratch<'a> {
    /// On the data directory that the work has built. It ends when this is dropped.
    pub async fn restored(work: &'a Work, process: &Process) -> Result<Self, Failure> {
        let mut etcd = Self::start(work, &work.restored(), process, &[])?;
        etcd.applied_past(0).await?;
        Ok(etcd)
    }

    pub async fn client(&self) -> Result<Client, Failure> {
        let socket = format!("unix://{}", self.work.folder.join(CLIENT_SOCKET).display());
        let endpoint = Endpoint::from_shared(socket).map_err(|error| Failure::passing(error.to_string()))?;
        Ok(etcd::within(ANSWER_TIMEOUT, Client::from_channel(Channel::Tonic(endpoint.connect_lazy()), None)).await?)
    }

    fn start(work: &'a Work, data: &Path, process: &Process, flags: &[&str]) -> Result<Self, Failure> {
        let log = File::create(log(work)).map_err(files::at(log(work)))?;
        let mut etcd = tools::command(work, process.release.version, "etcd");
        etcd.arg("--data-dir").arg(data).args(flags).stdout(Stdio::null()).stderr(log);
        etcd.args([
            format!("--listen-client-urls=unix://{CLIENT_SOCKET}"),
            format!("--advertise-client-urls=unix://{CLIENT_SOCKET}"),
            format!("--listen-peer-urls=unix://{PEER_SOCKET}"),
            format!("--initial-advertise-peer-urls=unix://{PEER_SOCKET}"),
            format!("--initial-cluster=scratch=unix://{PEER_SOCKET}"),
            // Under a smaller quota than the member's, replaying the log would drop writes.
            format!("--quota-backend-bytes={}", process.quota_bytes),
        ]);
        etcd.args(["--name=scratch", "--enable-grpc-gateway=false", "--log-level=error"]);
        // It has nobody to wait for.
        etcd.args(["--heartbeat-interval=10", "--election-timeout=100"]);
        let socket = work.folder.join("notices");
        let notices = UnixDatagram::bind(&socket).map_err(files::at(&socket))?;
        let child = etcd.env("NOTIFY_SOCKET", socket).spawn();
        let child = child.map_err(|error| Failure::passing(format!("cannot run {WHAT}: {error}")))?;
        Ok(Self { work, child, notices })
    }

    /// A new leader adds an entry of its own, so it gets past `index` only with all before it.
    async fn applied_past(&mut self, index: u64) -> Result<(), Failure> {
        let socket = self.work.folder.join(CLIENT_SOCKET);
        let notices = &self.notices;
        let applied = async {
            // Until etcd gives notice that it is ready, SIGTERM ends it without saving anything.
            while notices.recv(&mut [0; 64]).await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
            while !matches!(timeout(ANSWER_TIMEOUT, applied(&socket)).await, Ok(Some(at)) if at > index) {
                sleep(POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            done = timeout(TOOL_TIMEOUT, applied) => {
                done.map_err(|_| Failure::passing(format!("{WHAT} did not apply its log in time")))
            }
            status = self.child.wait() => {
                let status = status.map_err(files::at(data(self.work)))?;
                Err(tools::exited(WHAT, status, &files::read(log(self.work))?.unwrap_or_default()))
            }
        }
    }

    /// Only a graceful stop writes the last batch to the database.
    async fn leave_snapshot(mut self) -> Result<(), Failure> {
        use std::os::unix::process::ExitStatusExt;

        let unclean = || Failure::passing(format!("{WHAT} did not stop cleanly"));
        let pid = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        kill_process(pid.ok_or_else(unclean)?, Signal::TERM).map_err(|_| unclean())?;
        let Ok(Ok(status)) = timeout(STOP_TIMEOUT, self.child.wait()).await else {
            return Err(unclean());
        };
        // Having closed everything, etcd raises the signal again.
        if !status.success() && status.signal() != Some(Signal::TERM.as_raw()) {
            return Err(unclean());
        }
        let (data, snapshot) = (data(self.work), self.work.snapshot());
        fs::rename(data.join("member/snap/db"), &snapshot).map_err(files::at(&snapshot))?;
        files::remove(log(self.work))?;
        Ok(spawn_blocking(move || files::remove_folder(data)).await??)
    }
}

/// Read from the metrics, which answer whatever the store's alarms and users are.
async fn applied(socket: &Path) -> Option<u64> {
    let (stream, mut text) = (UnixStream::connect(socket).await.ok()?, String::new());
    http::get(stream, "/metrics", MAX_METRICS_BYTES).await.ok()?.read_to_string(&mut text).await.ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix("etcd_server_proposals_applied_total "));
    value?.parse::<f64>().ok().map(|index| index as u64)
}
