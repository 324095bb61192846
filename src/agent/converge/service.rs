//! Starting and stopping etcd's unit.

use std::net::{Ipv4Addr, TcpListener};

use super::Converger;
use crate::{
    agent::{
        Error, data_dir, halt,
        systemd::{self, UNIT, systemctl},
        unit,
    },
    domain::ports,
    protocol::{Data, Process},
};

impl Converger {
    pub(super) async fn write_unit(&mut self, process: &Process) -> Result<(), Error> {
        self.reloaded &= !unit::write(&self.agent.identity.config, process)?;
        if !self.reloaded {
            systemctl(&["daemon-reload"]).await?;
            self.reloaded = true;
        }
        Ok(())
    }

    pub(super) async fn set_enabled(&mut self, enabled: bool) -> Result<(), Error> {
        if self.enabled != Some(enabled) {
            let verb: &[_] = if enabled { &["enable"] } else { &["disable", "--now"] };
            systemctl(&[verb, &["--no-reload", UNIT]].concat()).await?;
            self.enabled = Some(enabled);
        }
        Ok(())
    }

    pub(super) async fn stand_down(&mut self, process: &Process) -> Result<(), Error> {
        (self.permit_is_live, self.host.data, self.host.exits) = (false, Data::Unborn, 0);
        data_dir::revoke()?;
        self.write_unit(process).await?;
        self.set_enabled(false).await
    }

    pub(super) async fn halt(&mut self, process: &Process) -> Result<(), Error> {
        if !systemd::etcd_state().await?.stopped {
            self.log_end = None;
            halt::kill().await?;
        }
        (self.restarts_before, self.host.exits) = (None, 0);
        if self.enabled != Some(false) {
            self.write_unit(process).await?;
            self.set_enabled(false).await?;
            halt::persist_disabling();
        }
        Ok(())
    }

    pub(super) async fn keep_running(&mut self, process: &Process) -> Result<(), Error> {
        if self.progress.process.as_ref() != Some(process) {
            if self.progress.process.is_some() {
                systemctl(&["stop", UNIT]).await?;
            }
            self.start().await?;
            self.remember(|progress| progress.process = Some(process.clone()))?;
        } else if self.agent.report.borrow().view().is_some() {
            (self.restarts_before, self.host.exits) = (None, 0);
        } else {
            let state = systemd::etcd_state().await?;
            let before = self.restarts_before.get_or_insert(state.restarts);
            *before = state.restarts.min(*before);
            self.host.exits = state.restarts - *before;
            if state.stopped {
                self.start().await?;
            } else if self.host.exits > 0 {
                self.host.problem = Some(systemd::last_words().await);
            }
        }
        self.set_enabled(true).await
    }

    pub(super) async fn start(&mut self) -> Result<(), Error> {
        (self.restarts_before, self.host.exits) = (None, 0);
        if systemd::etcd_state().await?.stopped {
            check_ports()?;
        }
        // A binary that cannot run shows as exits, like any other failure of etcd.
        systemctl(&["start", "--no-block", UNIT]).await
    }
}

pub(super) fn check_ports() -> Result<(), Error> {
    let in_use = |port: &u16| {
        let bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port));
        bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
    };
    let busy = [ports::CLIENT, ports::PEER, ports::HEALTH].into_iter().find(in_use);
    busy.map_or(Ok(()), |port| Err(Error::PortInUse(port)))
}
