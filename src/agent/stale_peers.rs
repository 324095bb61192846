//! Ending etcd's peer connections on addresses that are gone. etcd would wait over a minute for them, and dial no other.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use super::{Agent, sockets};
use crate::domain::ports;

pub async fn keep_resetting(agent: Arc<Agent>) {
    let mut reports = agent.report.subscribe();
    let (mut own, mut peers) = (Vec::<IpAddr>::new(), BTreeMap::new());
    while reports.changed().await.is_ok() {
        let stale = {
            let report = reports.borrow_and_update();
            let named = agent.desired().map(|desired| desired.peers.clone()).unwrap_or_default();
            let lost = own.into_iter().filter(|address| !report.addresses.contains(address));
            let stale = [sockets::any_of("src", lost), sockets::any_of("dst", left(&peers, &named, &report.peers))];
            (own, peers) = (report.addresses.clone(), named);
            stale
        };
        for addresses in stale.into_iter().flatten() {
            sockets::reset(&format!("( sport = :{0} or dport = :{0} ) and {addresses}", ports::PEER)).await;
        }
    }
}

/// The addresses that members have left. One that still serves has moved by plan, and its old connections work.
fn left(
    before: &BTreeMap<String, IpAddr>,
    now: &BTreeMap<String, IpAddr>,
    serves: &BTreeMap<String, bool>,
) -> Vec<IpAddr> {
    let has_left = |name, old| now.get(name).is_some_and(|new| new != old) && serves.get(name) == Some(&false);
    before.iter().filter(|(name, old)| has_left(*name, *old)).map(|(_, old)| *old).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_member_that_has_moved_and_is_silent_loses_its_connections() {
        let at = |last: [u8; 3]| {
            ["moved", "planned", "down"]
                .map(String::from)
                .into_iter()
                .zip(last.map(|last| [10, 0, 0, last].into()))
                .collect()
        };
        let serves = [("moved".into(), false), ("planned".into(), true), ("down".into(), false)].into();
        assert_eq!(left(&at([1, 2, 3]), &at([4, 5, 3]), &serves), [IpAddr::from([10, 0, 0, 1])]);
    }
}
