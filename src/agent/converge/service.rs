//! Starting and stopping etcd's unit.

use std::{
    net::{Ipv4Addr, TcpListener},
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::Converger;
use crate::{
    agent::{
        Error, data_dir, gateway, halt, metrics, start_order,
        systemd::{self, UNIT, systemctl},
        unit,
    },
    domain::ports,
    protocol::{Data, Order, Permit, Process, Report},
};

/// For requests that were on their way to the gateway when it told their clients to go.
const GATEWAYS_HEAD_START: Duration = Duration::from_millis(500);
/// Proxies hold new requests for 2 s. With other endpoints they keep coming.
const OPEN_REQUESTS_TIMEOUT: Duration = Duration::from_secs(1);
const OPEN_REQUESTS_POLL: Duration = Duration::from_millis(10);
const PEERS_HEAD_START: Duration = Duration::from_secs(60);
/// Without a majority that agrees, members would take turns for ever.
const GIVING_WAY_AGAIN: Duration = Duration::from_secs(300);

impl Converger {
    pub(super) async fn write_unit(&mut self, process: &Process) -> Result<(), Error> {
        let is_new = !unit::path().exists();
        self.reloaded &= !unit::write(&self.agent.identity.config, process)?;
        // systemd reads a new unit by itself, unless it has one of that name. A reload takes tenths of a second.
        self.reloaded |= is_new && systemd::has_read(UNIT, &unit::path()).await?;
        if !self.reloaded {
            systemctl(&["daemon-reload"]).await?;
            self.reloaded = true;
        }
        Ok(())
    }

    /// Writes the unit, and returns whether the member has been stopped for a restart meanwhile. Proxies hold its
    /// requests until it stops, and systemd takes tenths of a second to reload.
    pub(super) async fn renew_unit(&mut self, order: &Order, permit: &Permit) -> Result<bool, Error> {
        let is_restart = self.progress.process.is_some() && !self.progress.has_started(order);
        // After a reload that has failed, the member serves until one works.
        let stops = is_restart && self.reloaded && permit.spent && self.honours(permit) && data_dir::has_log()?;
        if stops {
            // First, so that a full disk stops nothing.
            self.reloaded &= !unit::write(&self.agent.identity.config, &order.process)?;
            self.stop_gently().await?;
        }
        let written = self.write_unit(&order.process).await;
        if stops && written.is_err() {
            let units =
                [UNIT].into_iter().chain(self.progress.process.iter().filter(|old| old.gateway).map(|_| gateway::UNIT));
            systemctl(&["start", "--no-block"].into_iter().chain(units).collect::<Vec<_>>()).await?;
        }
        written.map(|()| stops)
    }

    pub(super) async fn set_enabled(&mut self, enabled: bool) -> Result<(), Error> {
        if !enabled {
            self.gateway.remove().await?;
        }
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
        self.gateway.remove().await?;
        if self.enabled != Some(false) {
            self.write_unit(process).await?;
            self.set_enabled(false).await?;
            halt::persist_disabling();
        }
        Ok(())
    }

    /// Each of the two tells its own clients to go elsewhere. The gateway needs etcd for what is still open.
    pub(super) async fn stop_gently(&mut self) -> Result<(), Error> {
        if self.gateway.begin_stopping().await? {
            sleep(GATEWAYS_HEAD_START).await;
        } else if let Some(process) = &self.progress.process {
            // etcd aborts what is open, and on a busy machine an answer can take long.
            let answered = async {
                while metrics::scrape(process).await.is_some_and(|page| page.has_open_requests()) {
                    sleep(OPEN_REQUESTS_POLL).await;
                }
            };
            let _ = timeout(OPEN_REQUESTS_TIMEOUT, answered).await;
        }
        systemctl(&["stop", UNIT]).await?;
        // No connection may outlive the CA that it was made under.
        self.gateway.stop().await
    }

    pub(super) async fn keep_running(&mut self, order: &Order, has_stopped: bool) -> Result<(), Error> {
        let process = &order.process;
        let is_due = !self.progress.has_started(order);
        if is_due && self.progress.process.is_some() && !has_stopped {
            self.stop_gently().await?;
        } else if is_due && !has_stopped {
            self.gateway.stop().await?;
        }
        self.prepare_gateway(process).await?;
        if is_due {
            self.start(process).await?;
            self.remember(|progress| progress.note_start(order))?;
        } else if self.agent.report.borrow().view().is_some() {
            (self.restarts_before, self.host.exits) = (None, 0);
        } else {
            let state = systemd::etcd_state().await?;
            let before = self.restarts_before.get_or_insert(state.restarts);
            *before = state.restarts.min(*before);
            self.host.exits = state.restarts - *before;
            if state.stopped {
                self.start(process).await?;
            } else if self.host.exits > 0 {
                self.host.problem = Some(systemd::last_words(UNIT, "etcd").await);
            } else {
                self.give_way(process).await?;
            }
        }
        self.set_enabled(true).await?;
        if process.gateway { self.keep_gateway().await } else { Ok(()) }
    }

    /// Whichever member starts later exits if the data differs. So a bad copy that was first would keep the majority
    /// down. Once they have started without it, it is the one that exits.
    async fn give_way(&mut self, process: &Process) -> Result<(), Error> {
        let Some(desired) = self.agent.desired() else { return Ok(()) };
        let may = self.gave_way.is_none_or(|at| at.elapsed() > GIVING_WAY_AGAIN);
        if may && start_order::keeps_majority_down(&self.agent.identity.config.machine, &desired).await {
            tracing::warn!("peers keep exiting once they have compared their data, so they get to start first");
            self.gave_way = Some(Instant::now());
            systemctl(&["stop", UNIT]).await?;
            // A peer that is behind this member's revision has no hash to compare. One that serves has caught up.
            let mut reports = self.agent.report.subscribe();
            let _ = timeout(PEERS_HEAD_START, reports.wait_for(Report::finds_a_peer_serving)).await;
            self.start(process).await?;
        }
        Ok(())
    }

    pub(super) async fn start(&mut self, process: &Process) -> Result<(), Error> {
        (self.restarts_before, self.host.exits) = (None, 0);
        if systemd::etcd_state().await?.stopped {
            check_ports(&etcd_ports(process))?;
        }
        // A binary that cannot run shows as exits, like any other failure of etcd.
        systemctl(&["start", "--no-block", UNIT]).await
    }
}

/// For clients, for peers and for health checks.
pub fn etcd_ports(process: &Process) -> [u16; 3] {
    match process.gateway {
        true => [ports::INNER_CLIENT, ports::PEER, ports::INNER_HEALTH],
        false => [ports::CLIENT, ports::PEER, ports::HEALTH],
    }
}

pub(super) fn check_ports(ports: &[u16]) -> Result<(), Error> {
    let in_use = |port: &u16| {
        let bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port));
        bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
    };
    let busy = ports.iter().copied().find(in_use);
    busy.map_or(Ok(()), |port| Err(Error::PortInUse(port)))
}
