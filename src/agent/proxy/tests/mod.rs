mod calls;
mod choices;
mod forwarding;
mod holds;
mod rosters;

use std::{net::IpAddr, time::Duration};

use super::{pool::Pool, store::Paths};
use crate::protocol::{ProxyReport, Roster};

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

fn address(member: u8) -> IpAddr {
    [127, 0, 0, member].into()
}

fn roster(number: u64, members: &[u8]) -> Roster {
    let members = members.iter().map(|member| (format!("m{member}"), vec![address(*member)])).collect();
    Roster { number, members, control_cas: "CAs".into(), call_out: None, switched: false }
}

fn paths(folder: &tempfile::TempDir) -> Paths {
    Paths { roster: folder.path().join("state/roster.json"), by_hand: folder.path().join("members.json") }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap()
}

async fn until(pool: &Pool, holds: impl Fn(&ProxyReport) -> bool) {
    soon(pool.subscribe().wait_for(|state| holds(&state.report()))).await.unwrap();
}
