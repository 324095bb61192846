//! The planner of a migration, against both stores, their copiers, bridges and a KubeadmControlPlane.
//! The manager's writes take effect one at a time, in the controller's order, and the others move in between.

mod checker;
mod copier;
mod machines;
mod manager;
mod object;
mod stores;
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use self::{
    checker::{Call, Checker, Sight},
    copier::Stage,
    machines::Machine,
    object::{Object, Secret, Wiring},
    stores::{Host, Replica, Verdict},
};
use super::{
    checker::{Invariant, Violation},
    clock::Clock,
};
use crate::{
    domain::MemberId,
    protocol::{BridgeReport, Report},
    state::{
        Membership,
        migration::{Migration, Phase, Way},
    },
};

const MEMBERS: usize = 3;
/// For which the manager keeps the last report of a silent link.
const LINGER_SECONDS: u32 = 3;
/// Three times what a run needs.
const MOST_SECONDS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    OpensUnfenced,
    OpensUndrained,
    LiftsUnabandoned,
    ReadsBlindly,
    IgnoresDependents,
    IgnoresPause,
    StepsFirst,
}

/// Faults are timed from these, since the moments that matter are too short to be hit by chance.
#[derive(Clone, Copy, Debug)]
pub enum Cue {
    In(Phase),
    /// A copier's next call is this one.
    Before(Stage),
    /// A stacked target has this many voters.
    Voters(usize),
    NoObject,
}

/// A `usize` picks the machine, and for etcd machines counts from the copier's. A `u32` is a span in seconds.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// After this many more writes.
    Crash(u8, u32),
    Lose(usize),
    LoseQuorum,
    Cut(usize, u32),
    Freeze(u32),
    Spoil,
    CutBridge(usize, u32),
    PowerOff(usize, u32),
    Replace(usize),
    Revert,
    CallOff,
}

#[derive(Clone, Debug)]
pub struct Story {
    seed: u64,
    way: Way,
    replicas: usize,
    /// Whether an external source accepts this store's client certificate.
    shares_ca: bool,
    sabotage: Option<Sabotage>,
    /// Each fault comes so many seconds after its cue, if that ever comes.
    script: Vec<(Cue, u32, Fault)>,
}

pub struct World {
    story: Story,
    clock: Clock,
    serial: u32,
    due: Vec<(u32, Fault)>,
    crash: Option<(u8, u32)>,
    is_wanted: bool,
    retry: String,
    is_marked_in_use: bool,
    record: Option<Migration>,
    membership: Membership,
    source: Vec<u32>,
    fences: BTreeSet<MemberId>,
    /// By attempt, which is also the cluster ID of a copy in this store.
    copies: BTreeMap<u64, Replica>,
    hosts: BTreeMap<String, Host>,
    agents: BTreeMap<String, Result<Report, String>>,
    object: Option<Object>,
    /// The CA's, and the client's.
    secrets: [Secret; 2],
    machines: BTreeMap<String, Machine>,
    calls: Vec<Call>,
}

impl World {
    fn new(story: Story) -> Self {
        let mut world = Self {
            clock: Clock::new(story.seed),
            story,
            serial: 0,
            due: Vec::new(),
            crash: None,
            is_wanted: true,
            retry: String::new(),
            is_marked_in_use: false,
            record: None,
            membership: Membership::default(),
            source: Vec::new(),
            fences: BTreeSet::new(),
            copies: BTreeMap::new(),
            hosts: BTreeMap::new(),
            agents: BTreeMap::new(),
            object: Some(Object::running(Wiring::Before)),
            secrets: [Secret::Old; 2],
            machines: BTreeMap::new(),
            calls: Vec::new(),
        };
        (0..world.story.replicas).for_each(|_| world.add_machine(Wiring::Before, true));
        if world.is_leaving() {
            world.found_store();
        }
        world
    }

    fn is_leaving(&self) -> bool {
        self.story.way.is_leaving()
    }

    fn has(&self, sabotage: Sabotage) -> bool {
        self.story.sabotage == Some(sabotage)
    }

    fn tick(&mut self) {
        self.clock.now += 1;
        let now = self.clock.now;
        for (cue, delay, fault) in std::mem::take(&mut self.story.script) {
            match self.has_come(cue) {
                true => self.due.push((now + delay, fault)),
                false => self.story.script.push((cue, delay, fault)),
            }
        }
        while let Some(index) = self.due.iter().position(|(at, _)| *at <= now) {
            let (_, fault) = self.due.remove(index);
            self.strike(fault);
        }
        self.run_operator();
        self.run_hosts();
        self.run_controller();
        self.run_machines();
    }

    /// Does as the status says. A copy that loses its quorum here has never been opened.
    fn run_operator(&mut self) {
        let Some(record) = self.record.as_ref().filter(|_| self.clock.now.is_multiple_of(10)) else { return };
        if record.is_stopped() {
            self.retry = self.clock.now.to_string();
        } else if record.phase == Phase::Switching && !self.has_quorum(self.membership.cluster) {
            self.retry = record.key();
            self.hosts.clear();
        }
    }

    fn has_come(&self, cue: Cue) -> bool {
        match cue {
            Cue::In(phase) => self.record.as_ref().is_some_and(|record| record.phase == phase),
            Cue::Before(stage) => self.hosts.values().any(|host| host.stage == stage),
            Cue::Voters(count) => self.copies.values().any(|copy| copy.voters().count() == count),
            Cue::NoObject => self.object.is_none(),
        }
    }

    fn strike(&mut self, fault: Fault) {
        let now = self.clock.now;
        match fault {
            Fault::Crash(writes, span) => self.crash = Some((writes, span)),
            Fault::Lose(pick) => self.lose(pick),
            Fault::LoseQuorum => (0..2).for_each(|pick| self.lose(pick)),
            Fault::Cut(pick, span) => self.host(pick).into_iter().for_each(|(_, host)| host.cut_until = now + span),
            Fault::Freeze(span) => self.host(0).into_iter().for_each(|(_, host)| host.frozen_until = now + span),
            Fault::Spoil => {
                let pending = self.copies.values_mut().filter(|copy| copy.verdict == Verdict::Pending);
                pending.for_each(|copy| copy.verdict = Verdict::Diverged);
            }
            Fault::CutBridge(pick, span) => self.machine(pick).cut_until = now + span,
            Fault::PowerOff(pick, span) => {
                let machine = self.machine(pick);
                (machine.off_until, machine.bridge) = (now + span, BridgeReport::default());
            }
            Fault::Replace(pick) => self.replace_machine(pick),
            Fault::Revert => self.revert(),
            Fault::CallOff => self.is_wanted = false,
        }
    }
}

/// `crashes` is asked after each write of the manager's.
fn run(story: Story, mut crashes: impl FnMut() -> bool) -> Result<BTreeSet<Sight>, Violation> {
    let (mut world, mut checker) = (World::new(story), Checker::default());
    let (mut writes, mut down_until) = (VecDeque::new(), 0);
    while world.clock.now < MOST_SECONDS {
        world.tick();
        checker.check(&mut world)?;
        if writes.is_empty() && down_until <= world.clock.now {
            writes = world.reconcile();
            if writes.is_empty() && world.due.is_empty() && checker::unfinished(&world).is_none() {
                return Ok(checker.sights(&world));
            }
        }
        while world.clock.soon()
            && let Some(write) = writes.pop_front()
        {
            world.write(write);
            checker.check(&mut world)?;
            world.crash.iter_mut().for_each(|(left, _)| *left -= 1);
            let scripted = world.crash.take_if(|(left, _)| *left == 0).map(|(_, span)| span);
            if let Some(span) = scripted.or(crashes().then_some(5)) {
                (writes, down_until) = (VecDeque::new(), world.clock.now + span);
            }
        }
    }
    let (cause, record) = (checker::unfinished(&world).unwrap_or("the manager goes on writing"), &world.record);
    Err(Violation { invariant: Invariant::Converges, detail: format!("{cause}: {record:?}") })
}
