//! The units that hold no data: the gateway in front of etcd, and kine in place of it.

use std::path::PathBuf;

use super::{Converger, service::check_ports};
use crate::{
    agent::{
        Error,
        files::{self, Access},
        gateway, hosts, kine,
        systemd::{self, systemctl},
    },
    domain::ports,
    protocol::{Desired, Process},
};

pub struct Unit {
    name: &'static str,
    /// Whether systemd is known to have read the unit file and enabled it.
    installed: bool,
    started: bool,
    /// systemd's count of restarts when it was first seen not to serve.
    restarts_before: Option<u32>,
}

impl Unit {
    pub fn new(name: &'static str) -> Self {
        Self { name, installed: false, started: false, restarts_before: None }
    }

    fn file(&self) -> PathBuf {
        format!("/etc/systemd/system/{}", self.name).into()
    }

    async fn install(&mut self, text: &str) -> Result<(), Error> {
        self.installed &= !files::write(self.file(), text, Access::Public)?;
        if !self.installed {
            systemctl(&["daemon-reload"]).await?;
            systemctl(&["enable", "--no-reload", self.name]).await?;
            self.installed = true;
        }
        Ok(())
    }

    /// Returns whether there is such a unit.
    pub async fn begin_stopping(&mut self) -> Result<bool, Error> {
        if self.file().exists() {
            systemctl(&["stop", "--no-block", self.name]).await.map(|()| true)
        } else {
            Ok(false)
        }
    }

    pub async fn stop(&mut self) -> Result<(), Error> {
        (self.started, self.restarts_before) = (false, None);
        if self.file().exists() { systemctl(&["stop", self.name]).await } else { Ok(()) }
    }

    /// The file goes last, so a machine without one has nothing left to do.
    pub async fn remove(&mut self) -> Result<(), Error> {
        if self.file().exists() {
            *self = Self::new(self.name);
            systemctl(&["disable", "--now", "--no-reload", self.name]).await?;
            files::remove(self.file())?;
        }
        Ok(())
    }

    /// Returns how often it has exited since it last served.
    async fn keep_running(&mut self, serves: bool, ports: &[u16]) -> Result<u32, Error> {
        if serves && self.started {
            self.restarts_before = None;
            return Ok(0);
        }
        let state = systemd::state(self.name).await?;
        if state.stopped {
            check_ports(ports)?;
            systemctl(&["start", "--no-block", self.name]).await?;
        }
        self.started = true;
        let before = self.restarts_before.get_or_insert(state.restarts);
        *before = state.restarts.min(*before);
        Ok(state.restarts - *before)
    }
}

impl Converger {
    fn serves(&self) -> bool {
        self.agent.report.borrow().view().is_some()
    }

    /// Comes before etcd is started, which may want the gateway's ports.
    pub(super) async fn prepare_gateway(&mut self, process: &Process) -> Result<(), Error> {
        if !process.gateway {
            return self.gateway.remove().await;
        }
        self.gateway.install(&gateway::unit_text(&self.agent.identity.config)).await
    }

    /// Comes after etcd has left the gateway's ports.
    pub(super) async fn keep_gateway(&mut self) -> Result<(), Error> {
        let (serves, was_started) = (self.serves(), self.gateway.started);
        let exits = self.gateway.keep_running(serves, &[ports::CLIENT, ports::HEALTH]).await?;
        let is_silent = self.agent.report.borrow().shards.as_ref().is_none_or(|shards| shards.gateway.is_none());
        if exits > self.host.exits {
            self.host.exits = exits;
            self.host.problem = Some(systemd::last_words(gateway::UNIT, "the gateway").await);
        } else if was_started && is_silent && !serves {
            self.host
                .problem
                .get_or_insert("the gateway does not answer; see `journalctl -u capi-etcd-gateway`".into());
        }
        Ok(())
    }

    pub(super) async fn apply_kine(&mut self, desired: &Desired) -> Result<(), Error> {
        let (order, process) = (&desired.order, &desired.order.process);
        self.agent.identity.install(&desired.credentials)?;
        hosts::update(&desired.peers)?;
        if !self.answers_for_kine {
            kine::serve_health(self.agent.report.subscribe()).await?;
            self.answers_for_kine = true;
        }
        if order.permit.is_none() {
            self.kine.remove().await?;
            kine::remove_files()?;
            return self.require_release(order).and_then(|()| check_ports(&[ports::CLIENT]));
        }
        self.require_release(order)?;
        let database = process.database.as_ref().and_then(|id| desired.databases.get(id)).ok_or(Error::NoDatabase)?;
        // Forgotten first, so that going back to the old settings restarts kine whatever happens here.
        // Remembered, since no ID is reported while kine restarts.
        self.database_id = self.agent.report.borrow().database.clone().or(self.database_id.take());
        let is_closed = order.shuts_out(self.database_id.as_ref());
        let listens_right =
            files::read(self.kine.file())?.is_some_and(|unit| unit.contains(&kine::listen_flag(is_closed)));
        if !self.progress.has_started(order) || !listens_right {
            self.remember(|progress| progress.process = None)?;
            self.kine.stop().await?;
        }
        kine::write_files(database, self.agent.identity.account.group)?;
        self.kine.install(&kine::unit_text(process.release.version, database, is_closed)).await?;
        if self.progress.process.is_none() {
            self.remember(|progress| progress.note_start(order))?;
        }
        let serves = self.serves();
        self.host.exits = self.kine.keep_running(serves, &[ports::CLIENT]).await?;
        if !serves {
            self.host.problem = Some(kine::problem().await);
        }
        self.reboot(order).await
    }
}
