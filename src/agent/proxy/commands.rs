//! What root can ask of the proxy on its machine, with no management cluster.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use futures::future::join_all;

use super::{probe::probe, store::Store};
use crate::{agent::Error, domain::ports};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the members, and whether each is ready now
    Members,
    /// Replace the members, until the manager sends its next list
    SetMembers {
        /// The IP address of each etcd machine
        #[arg(required = true, value_name = "ADDRESS", value_parser = member_address)]
        addresses: Vec<IpAddr>,
    },
}

impl Command {
    pub async fn run(self, mut store: Store) -> Result<(), Error> {
        if let Self::SetMembers { addresses } = self {
            store.set_by_hand(&addresses)?;
        }
        print!("{}", describe(&store, ports::HEALTH).await);
        Ok(())
    }
}

pub fn member_address(text: &str) -> Result<IpAddr, &'static str> {
    let address: IpAddr =
        text.parse().or(Err("give an IP address, such as 10.0.1.17, with no name, scheme or port"))?;
    let address = address.to_canonical();
    if address.is_loopback() || address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST {
        return Err("no etcd machine can be reached there; give the machine's address on its network");
    }
    Ok(address)
}

pub async fn describe(store: &Store, health_port: u16) -> String {
    let roster = store.in_force();
    let origin = match store.members_by_hand() {
        Some(_) => ", with members set by hand",
        None if roster.members.is_empty() => " has no members: etcd is not made yet, or is being restored",
        None => "",
    };
    let width = roster.members.keys().map(String::len).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (name, addresses) in &roster.members {
        lines.extend(addresses.iter().map(|address| async move {
            let result = probe(SocketAddr::new(*address, health_port)).await;
            let state = result.map_or_else(|error| format!("not ready: {error}"), |_| "ready".into());
            format!("{name:width$}  {address:15}  {state}\n")
        }));
    }
    format!("Roster {}{origin}\n{}", roster.number, join_all(lines).await.concat())
}
