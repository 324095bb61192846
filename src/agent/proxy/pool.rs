//! Which member gets a new connection, and what becomes of the open ones. It does no I/O.

use std::{collections::BTreeMap, net::IpAddr, sync::Mutex, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::{hold::Hold, succession::Connection};
use crate::{
    protocol::{BridgeReport, BuildReport, ProxyReport, Roster},
    sync::lock,
};

/// After an election, members pass their probes again within this time of each other.
pub const CUT_GRACE: Duration = Duration::from_millis(300);
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// Less than the way to another zone, and more than the noise within one.
const NEARNESS_SLACK: Duration = Duration::from_micros(250);

/// What becomes of the connections to one address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Serve,
    CutAt(Instant),
    /// Each at a quiet moment.
    DrainBy(Instant),
    /// To the next build, as soon as the proxy holds none of its bytes.
    HandOn,
}

/// One address of a member.
struct Route {
    ready: bool,
    connect_time: Option<Duration>,
    /// Each connection holds a receiver, so their count is the load.
    fate: watch::Sender<Fate>,
}

#[derive(Default)]
pub struct State {
    pub roster: Roster,
    /// Why the last roster that was offered is not in force.
    pub problem: Option<String>,
    pub build: Option<BuildReport>,
    bridge: Option<BridgeReport>,
    /// Of the roster's addresses, and of those that linger.
    routes: BTreeMap<IpAddr, Route>,
    /// Addresses that the next roster may lack, and whose connections are then left to their member.
    lingering: Vec<IpAddr>,
    /// Of addresses that have left the roster, while they have connections.
    leaving: Vec<watch::Sender<Fate>>,
    given_up: Mutex<Vec<Connection>>,
}

impl State {
    pub fn addresses(&self) -> Vec<IpAddr> {
        self.routes.keys().copied().collect()
    }

    pub fn report(&self) -> ProxyReport {
        let is_ready = |address| self.routes.get(address).is_some_and(|route| route.ready);
        let ready = self.roster.members.iter().filter(|(_, addresses)| addresses.iter().any(is_ready));
        let ready = ready.map(|(name, _)| name.clone()).collect();
        ProxyReport {
            roster: self.roster.clone(),
            draining: !self.leaving.is_empty(),
            ready,
            bridge: self.bridge.clone(),
        }
    }

    /// Returns whether that ends the draining.
    fn forget_drained(&mut self) -> bool {
        let was_draining = !self.leaving.is_empty();
        self.leaving.retain(|fate| fate.receiver_count() > 0);
        was_draining && self.leaving.is_empty()
    }
}

/// A connection's claim on an address. It is dropped after the sockets are closed.
pub struct Lease {
    pub address: IpAddr,
    pub fate: watch::Receiver<Fate>,
    /// Last, so that `fate` no longer counts when this is dropped.
    _release: Release,
}

struct Release(Pool);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.0.send_if_modified(State::forget_drained);
    }
}

#[derive(Clone)]
pub struct Pool(watch::Sender<State>, Hold);

impl Pool {
    pub fn new(roster: Roster) -> Self {
        let pool = Self(watch::Sender::default(), Hold::default());
        pool.follow(roster);
        pool
    }

    /// Wakes for whatever changes a report.
    pub fn subscribe(&self) -> watch::Receiver<State> {
        self.0.subscribe()
    }

    pub fn hold(&self) -> &Hold {
        &self.1
    }

    pub fn let_linger(&self, addresses: Vec<IpAddr>) {
        self.0.send_if_modified(|state| {
            state.lingering = addresses;
            false
        });
    }

    pub fn set_problem(&self, problem: Option<String>) {
        self.0.send_if_modified(|state| {
            let changed = state.problem != problem;
            if changed && let Some(problem) = &problem {
                tracing::warn!("{problem}");
            }
            state.problem = problem;
            changed
        });
    }

    pub fn set_bridge(&self, bridge: BridgeReport) {
        self.0.send_if_modified(|state| state.bridge.replace(bridge) != state.bridge);
    }

    pub fn set_build(&self, build: BuildReport) {
        self.0.send_modify(|state| state.build = Some(build));
    }

    /// Returns the connections that were given up in time.
    pub async fn hand_on(&self, limit: Duration) -> Vec<Connection> {
        let deadline = Instant::now() + limit;
        let fates: Vec<_> = self.0.borrow().routes.values().map(|route| route.fate.clone()).collect();
        fates.iter().for_each(|fate| replace_serve(fate, Fate::HandOn));
        for fate in &fates {
            let _ = tokio::time::timeout_at(deadline, fate.closed()).await;
        }
        std::mem::take(&mut lock(&self.0.borrow().given_up))
    }

    pub fn give_up(&self, connection: Connection) {
        lock(&self.0.borrow().given_up).push(connection);
    }

    /// For a connection from the last build, whose member counts as ready until a probe fails.
    pub fn inherit(&self, address: IpAddr) -> Option<Lease> {
        let mut fate = None;
        self.0.send_if_modified(|state| {
            let Some(route) = state.routes.get_mut(&address) else { return false };
            fate = Some(route.fate.subscribe());
            !std::mem::replace(&mut route.ready, true)
        });
        Some(Lease { address, fate: fate?, _release: Release(self.clone()) })
    }

    pub fn follow(&self, roster: Roster) {
        if self.0.borrow().roster == roster {
            return;
        }
        tracing::info!(number = roster.number, members = ?roster.members, "following a roster");
        roster.members.values().flatten().for_each(|member| self.1.welcome(member));
        let now = Instant::now();
        self.0.send_modify(|state| {
            let mut old = std::mem::take(&mut state.routes);
            for address in roster.members.values().flatten() {
                let new = || Route { ready: false, connect_time: None, fate: watch::Sender::new(Fate::Serve) };
                state.routes.entry(*address).or_insert_with(|| old.remove(address).unwrap_or_else(new));
            }
            // It is still probed, and cut like any other if it fails.
            let lingering = std::mem::take(&mut state.lingering).into_iter().filter(|_| !roster.members.is_empty());
            state.routes.extend(lingering.filter_map(|address| old.remove_entry(&address)));
            for Route { fate, .. } in old.into_values() {
                replace_serve(&fate, Fate::DrainBy(now + DRAIN_TIMEOUT));
                state.leaving.push(fate);
            }
            // A restore is under way, and no client may carry on as if it were the same store.
            if roster.members.is_empty() {
                for fate in &state.leaving {
                    fate.send_replace(Fate::CutAt(now));
                }
            }
            state.forget_drained();
            state.roster = roster;
        });
    }

    /// Only a pass condemns the addresses that fail. While every probe fails, as in an election,
    /// a client has nowhere better to go, and what it has sent may yet be answered.
    pub fn passed(&self, address: IpAddr, connect_time: Duration) {
        self.0.send_if_modified(|state| {
            let Some(route) = state.routes.get_mut(&address) else { return false };
            let is_first = route.connect_time.is_none();
            route.connect_time = Some(route.connect_time.map_or(connect_time, |old| smoothed(old, connect_time)));
            let news = !std::mem::replace(&mut route.ready, true) || is_first;
            if news && *route.fate.borrow() != Fate::HandOn {
                route.fate.send_replace(Fate::Serve);
            }
            let takes_clients = state.roster.members.values().flatten().any(|listed| *listed == address);
            for failing in state.routes.values().filter(|route| takes_clients && !route.ready) {
                replace_serve(&failing.fate, Fate::CutAt(Instant::now() + CUT_GRACE));
            }
            news
        });
    }

    pub fn failed(&self, address: IpAddr) {
        self.0.send_if_modified(|state| {
            state.routes.get_mut(&address).is_some_and(|route| std::mem::replace(&mut route.ready, false))
        });
    }

    /// Of the ready members that are about as near as the nearest, the least loaded.
    pub fn lease(&self, except: &[IpAddr]) -> Option<Lease> {
        let state = self.0.borrow();
        let offer = |addresses: &Vec<IpAddr>| {
            let mut routes = addresses.iter().filter_map(|address| state.routes.get_key_value(address));
            let load: usize = routes.clone().map(|(_, route)| route.fate.receiver_count()).sum();
            let (address, route) = routes.find(|(address, route)| route.ready && !except.contains(address))?;
            Some((load, route.connect_time?, *address, &route.fate))
        };
        let offers: Vec<_> = state.roster.members.values().filter_map(offer).collect();
        let nearest = offers.iter().map(|(_, time, ..)| *time).min()?;
        let near = offers.into_iter().filter(|(_, time, ..)| *time <= nearest * 3 / 2 + NEARNESS_SLACK);
        let (_, _, address, fate) = near.min_by_key(|(load, time, ..)| (*load, *time))?;
        Some(Lease { address, fate: fate.subscribe(), _release: Release(self.clone()) })
    }
}

/// A deadline that is set already stands.
fn replace_serve(fate: &watch::Sender<Fate>, end: Fate) {
    if *fate.borrow() == Fate::Serve {
        fate.send_replace(end);
    }
}

/// A busy host only ever adds to a sample, so the estimate falls at once and rises slowly.
fn smoothed(old: Duration, sample: Duration) -> Duration {
    sample.min(old + old / 8)
}
