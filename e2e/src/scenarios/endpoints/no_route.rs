//! The manager can open no connection to a machine, so agents and proxies call it.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    time::Duration,
};

use capi_etcd::{domain::ports, protocol::MAX_CALL_BYTES};

use super::{super::operations::grace, replaces_its_leader};
use crate::harness::prelude::*;

const MANAGER: &str = "10.77.0.2:2382";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FLOOD: usize = 400;
const UPGRADE: &str = "v3.7.4";

pub fn run() -> Result<()> {
    let start_manager = format!("manager start --manager-address={MANAGER}");
    lab::fault(&start_manager)?;
    lab::fault("manager unroute")?;
    let store = Manifest::flavor("no-route", "proxy")?.create()?;
    store.control_plane_comes_up()?;
    every_machine_has_called(store)?;
    let load = Load::planned(store)?;

    let ids = store.member_ids()?;
    the_listener_has_limits()?;
    load.gets_through()?;
    store.keeps_members(&ids)?;

    replaces_its_leader(store)?;
    until("the proxy has been told", || store.proxies_lead_to(&store.machines()?))?;
    store.change(json!({"version": UPGRADE}))?;
    store.converges()?;
    for machine in store.machines()? {
        let running = format!("v{}", Store::etcd_status(&machine)?["version"].text());
        ensure!(running == UPGRADE, "{machine} runs {running}");
    }
    load.finish()?;

    lab::fault(&start_manager)?;
    every_machine_has_called(store)?;
    // A new generation tells the new manager's report from the one that the old one left.
    store.change(grace("6m"))?;
    store.converges()
}

fn every_machine_has_called(store: Store) -> Result<()> {
    let machines = [store.machines()?, store.control_plane_machines()?].concat();
    until("every agent and proxy has called, and none has been called", || {
        for machine in &machines {
            ensure!(lab::connections(machine, &format!("dst {MANAGER}"))? > 0, "{machine} has not called");
            let taken = lab::connections(machine, &format!("sport = :{}", ports::AGENT))?;
            ensure!(taken == 0, "the manager has a route to {machine}");
        }
        store.says(condition::ENDPOINT_READY, &["=True"]).map(drop)
    })
}

fn the_listener_has_limits() -> Result<()> {
    let (silent, mut oversized) = (connect()?, connect()?);
    oversized.write_all(&u32::try_from(MAX_CALL_BYTES + 1)?.to_be_bytes())?;
    let pair = [silent, oversized];
    within(10, "an oversized call is closed at once", || one_is_closed_early(&pair))?;
    until("a silent connection is closed in the end", || all_are_closed(&pair))?;

    let flood = (0..FLOOD).map(|_| connect()).collect::<Result<Vec<_>>>()?;
    within(10, "a flood is turned away", || one_is_closed_early(&flood))?;
    until("the part of it that got in is closed too", || all_are_closed(&flood))
}

/// A connection that is closed while an older one is open was not closed for its age.
fn one_is_closed_early(oldest_first: &[TcpStream]) -> Result<()> {
    let is_overtaken = oldest_first.iter().rev().skip_while(|stream| is_open(stream)).any(is_open);
    ensure!(is_overtaken, "none was closed before its time was up");
    Ok(())
}

fn connect() -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&MANAGER.parse()?, CONNECT_TIMEOUT)?;
    stream.set_nonblocking(true)?;
    Ok(stream)
}

fn is_open(mut stream: &TcpStream) -> bool {
    stream.read(&mut [0]).map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |count| count > 0)
}

fn all_are_closed(streams: &[TcpStream]) -> Result<()> {
    let open = streams.iter().filter(|stream| is_open(stream)).count();
    ensure!(open == 0, "{open} of {} are open", streams.len());
    Ok(())
}
