//! One machine, its disk, and the etcd process on it.

use super::{
    agent::Agent,
    backups::Content,
    clock::Clock,
    etcd::{Node, Store},
};
use crate::{
    domain::{ClusterId, EtcdVersion, MemberId, Minor, peer_url},
    plan::Machine,
    protocol::{Data, Order, Permit, Process, Report},
};

/// Machines made from this template never start their agent.
pub const BROKEN_TEMPLATE: &str = "broken";
/// etcd exits at once with this flag, or on a release with this patch number.
pub const BROKEN_FLAG: &str = "broken";
pub const BROKEN_PATCH: u32 = 66;
/// Counting further would keep the clock from jumping, and tell the planner nothing new.
const MOST_EXITS: u32 = 4;

#[derive(Default)]
pub struct Host {
    /// Unset while only the Secret and the InfraMachine exist.
    pub machine: Option<Machine>,
    pub template: String,
    pub peer_url: String,
    pub off_until: u32,
    pub isolated_until: u32,
    pub hidden_until: u32,
    /// It has an address that its peers have not been told.
    pub moved: bool,
    pub destroyed: bool,
    pub disk_is_crowded: bool,
    /// Its agent speaks the first protocol.
    pub agent_is_old: bool,
    pub terminates_at: Option<u32>,
    pub struck_at: Option<u32>,
    pub disk: Option<Disk>,
    pub set_aside: Vec<Content>,
    /// The store whose member its operator has stopped here.
    pub disabled: Option<usize>,
    pub running: Option<Running>,
    pub exits: u32,
    pub agent: Agent,
    /// The report that the manager holds, and since when it has been out of date.
    pub heard: Option<Report>,
    pub stale_since: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    /// An index into the world's stores.
    pub store: usize,
    pub member: MemberId,
    pub format: Option<Minor>,
    pub bytes: u64,
    pub caught_up: bool,
    pub writes: u64,
}

impl Disk {
    pub fn new(index: usize, store: &Store, member: MemberId) -> Self {
        Self { store: index, member, format: None, bytes: store.used_bytes, caught_up: false, writes: 0 }
    }

    pub fn content(self) -> Content {
        Content { store: self.store, writes: self.writes }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Running {
    pub since: u32,
    pub version: EtcdVersion,
    pub quota_bytes: u64,
    /// etcd answers nothing until it has first been in touch with a leader.
    pub answers: bool,
}

impl Host {
    pub fn is_up(&self, now: u32) -> bool {
        self.machine.is_some() && !self.destroyed && self.off_until <= now && self.template != BROKEN_TEMPLATE
    }

    pub fn is_connected(&self, now: u32) -> bool {
        self.isolated_until <= now && !self.moved
    }

    pub fn holds(&self, store: usize) -> bool {
        self.disk.is_some_and(|disk| disk.store == store)
    }

    pub fn serves(&self, stores: &[Store]) -> bool {
        self.running.is_some() && self.disk.is_some_and(|disk| stores[disk.store].serves_through(disk.member))
    }

    pub fn data(&self) -> Data {
        match (self.agent.permit_spent, self.disk) {
            (false, _) => Data::Unborn,
            (true, Some(_)) => Data::Present,
            (true, None) => Data::Lost,
        }
    }

    pub fn power_off(&mut self, until: u32) {
        self.off_until = self.off_until.max(until);
        self.running = None;
        self.agent.permit_spent |= self.agent.done.as_ref().is_some_and(|order| order.permit.is_some());
    }

    pub fn destroy(&mut self) {
        (self.destroyed, self.running, self.disk) = (true, None, None);
        self.set_aside.clear();
    }

    pub fn node(&self, store: usize, now: u32) -> Option<Node> {
        let (running, disk) = (self.running?, self.disk.filter(|disk| disk.store == store)?);
        Some(Node {
            id: disk.member,
            minor: running.version.minor,
            connected_since: self.is_connected(now).then_some(running.since.max(self.isolated_until)),
            caught_up: disk.caught_up,
            at_quota: disk.bytes >= running.quota_bytes,
        })
    }

    /// What systemd does: keeps starting etcd for as long as there is a permit.
    pub fn supervise(&mut self, stores: &mut Vec<Store>, clock: &mut Clock) {
        let Some(Order { process, permit: Some(permit), stopped: false, .. }) = &self.agent.done else { return };
        if self.data() == Data::Lost || self.disk.is_some_and(|disk| Some(disk.store) == self.disabled) {
            return;
        }
        let disk = self.disk.or_else(|| self.first_disk(permit, stores, clock.now));
        let Some(disk) = disk.filter(|disk| can_run(process, disk, &stores[disk.store])) else {
            if self.running.take().is_some() || (self.exits < MOST_EXITS && clock.soon()) {
                self.exits += 1;
                clock.stir();
            }
            return;
        };
        if self.running.is_none() && clock.soon() {
            let (version, quota_bytes) = (process.release.version, process.quota_bytes);
            self.running = Some(Running { since: clock.now, version, quota_bytes, answers: false });
            (self.disk, self.agent.permit_spent) = (Some(disk), true);
        }
    }

    /// The data that a start without any would make, if etcd allows that start.
    fn first_disk(&self, permit: &Permit, stores: &mut Vec<Store>, now: u32) -> Option<Disk> {
        let index = match &permit.founding_token {
            Some(token) => stores.iter().position(|store| store.token == *token).unwrap_or_else(|| {
                stores.push(Store::bootstrap(ClusterId(stores.len() as u64 + 1), token, &permit.members));
                stores.len() - 1
            }),
            None if permit.restoring => return None,
            None => stores.iter().rposition(|store| {
                let is_listed = |name: &String| store.members.iter().any(|m| m.peer_url == peer_url(name));
                self.is_connected(now)
                    && store.leader.is_some()
                    && store.downgrade.is_none()
                    && store.members.len() == permit.members.len()
                    && permit.members.iter().all(is_listed)
            })?,
        };
        let store = &stores[index];
        let member = store.members.iter().find(|member| member.peer_url == self.peer_url)?.id;
        Some(Disk::new(index, store, member))
    }

    /// Takes in what the leader sends.
    pub fn replicate(&mut self, stores: &[Store], clock: &mut Clock) {
        let connected = self.is_connected(clock.now);
        let (Some(running), Some(disk)) = (&mut self.running, &mut self.disk) else { return };
        let store = &stores[disk.store];
        if store.serves_through(disk.member) || (connected && store.leader.is_some()) {
            (running.answers, self.exits, disk.writes) = (true, 0, store.writes);
            if (!disk.caught_up || disk.format != store.version) && clock.soon() {
                (disk.caught_up, disk.format) = (true, store.version);
            }
        }
    }
}

fn can_run(process: &Process, disk: &Disk, store: &Store) -> bool {
    let version = process.release.version;
    version.patch != BROKEN_PATCH
        && process.extra_args.iter().all(|flag| flag.name != BROKEN_FLAG)
        && store.member(disk.member).is_some()
        && disk.format <= Some(version.minor)
        && store.version.is_none_or(|minor| (minor.0..=minor.0 + 1).contains(&version.minor.0))
}
