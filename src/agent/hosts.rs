//! Peer names in /etc/hosts, so that members find each other with DNS down.

use std::{collections::BTreeMap, fs, net::IpAddr};

use super::{
    Error,
    files::{self, Access},
};
use crate::domain::peer_name;

const HOSTS: &str = "/etc/hosts";
const BEGIN: &str = "# BEGIN capi-etcd peers";
const END: &str = "# END capi-etcd peers";

pub fn update(peers: &BTreeMap<String, IpAddr>) -> Result<(), Error> {
    let hosts = with_peers(&files::read(HOSTS)?.unwrap_or_default(), peers);
    match files::write(HOSTS, &hosts, Access::Public) {
        // In a container the file is a mount point, which cannot be renamed over.
        Err(Error::File { source, .. }) if source.kind() == std::io::ErrorKind::ResourceBusy => {
            fs::write(HOSTS, hosts).map_err(files::at(HOSTS))
        }
        other => other.map(drop),
    }
}

pub fn lists(machine: &str, address: IpAddr) -> bool {
    let wanted = format!("{address} {}", peer_name(machine));
    fs::read_to_string(HOSTS).is_ok_and(|hosts| hosts.lines().any(|line| line == wanted))
}

/// Our lines are known by their names and not by the markers, so a lost marker loses nothing else.
fn with_peers(hosts: &str, peers: &BTreeMap<String, IpAddr>) -> String {
    let suffix = peer_name("");
    let is_ours = |line: &&str| {
        [BEGIN, END].contains(line)
            || matches!(line.split_whitespace().collect::<Vec<_>>()[..], [_, name] if name.ends_with(&suffix))
    };
    let mut lines: Vec<_> = hosts.lines().filter(|line| !is_ours(line)).map(str::to_owned).collect();
    lines.push(BEGIN.into());
    lines.extend(peers.iter().map(|(machine, address)| format!("{address} {}", peer_name(machine))));
    lines.push(END.into());
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_peers_are_replaced_and_other_lines_kept_even_without_an_end_marker() {
        let before = format!("127.0.0.1 localhost\n{BEGIN}\n10.0.0.9 a.etcd.invalid\n10.1.1.1 mine");
        let peers = [("a".to_owned(), "fd00::1".parse().unwrap())].into();
        let after = with_peers(&before, &peers);
        assert_eq!(after, format!("127.0.0.1 localhost\n10.1.1.1 mine\n{BEGIN}\nfd00::1 a.etcd.invalid\n{END}\n"));
        assert_eq!(with_peers(&after, &peers), after);
    }
}
