//! A member that cannot serve sends its clients away, with no balancer or proxy to do it.

use std::net::{SocketAddr, TcpStream};

use capi_etcd::domain::ports;

use crate::harness::{blocking::call, prelude::*};

/// As against a request that is answered, or that waits until the client gives up.
fn is_cut<T>(outcome: Result<T>) -> Result<()> {
    let error = outcome.err().context("the member has answered")?;
    ensure!(error.is::<etcd_client::Error>(), "the connection was left open: {error:#}");
    Ok(())
}

pub fn run() -> Result<()> {
    let store = Manifest::standalone("shedding")?.create()?;
    let (load, ids, machine) = (Load::tolerant(store)?, store.member_ids()?, store.follower()?);
    let address = Store::address(&machine)?;
    let connect = || Etcd::through(store, &Etcd::url(address));
    let knock = || Ok(TcpStream::connect(SocketAddr::new(address, ports::CLIENT))?);
    let is_back = || {
        until("it serves again", || connect()?.get("any"))?;
        until("it is watched", || lab::on(&machine, "nft list table inet capi-etcd | grep update"))
    };

    is_back()?;
    let mut client = connect()?;
    lab::on(&machine, &format!("systemctl stop {}", lab::AGENT_UNIT))?;
    for _ in 0..2 {
        stays(4, "an idle member takes clients without its agent", || knock().map(drop))?;
        client.get("any")?;
    }
    lab::on(&machine, &format!("systemctl start {}", lab::AGENT_UNIT))?;

    lab::fault(format!("freeze {machine}"))?;
    until("a frozen machine refuses clients", || refused(knock(), &["refused"]))?;
    is_cut(client.get("any"))?;
    lab::fault(format!("thaw {machine}"))?;
    is_back()?;

    let mut watch = call(connect()?.client.watch("any", None))?;
    ensure!(call(watch.message())?.is_some_and(|answer| answer.created()), "the watch has not begun");
    let drop_peers =
        format!("tcp dport {0} iif != lo drop; tcp sport {{ {0}, {1} }} iif != lo drop", ports::PEER, ports::CLIENT);
    lab::on(
        &machine,
        &format!("nft 'table inet cut {{ chain input {{ type filter hook input priority 0; {drop_peers}; }}; }}'"),
    )?;
    is_cut(call(watch.message()))?;
    refused(knock(), &["refused"])?;
    lab::on(&machine, "etcdctl get --consistency=s any").context("root on the machine is refused too")?;
    lab::on(&machine, "nft delete table inet cut")?;
    is_back()?;

    store.converges()?;
    store.keeps_members(&ids)?;
    load.finish()
}
