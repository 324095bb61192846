//! The manager's loop: observe, plan, store the membership, perform the steps, and crash anywhere.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{
    checker::{Invariant, Violation, check},
    crashes::Crash,
    events::Event,
    operator::Asked,
    script,
    world::World,
};
use crate::{
    api::Reason,
    plan::{
        Intent, Observation, Plan, Step, Wait,
        deletion::{self, LastBackup},
    },
    state::{Membership, recovery::Outcome},
};

pub type Planner = fn(&Intent, &Membership, &Observation) -> Plan;
pub type Undertaker = fn(&Membership, &Observation, Option<Timestamp>, SignedDuration) -> LastBackup;

/// A run that takes more stops of the clock than this goes in circles.
const MOST_TICKS: u32 = 3000;
/// One in this many rounds that write anything ends in a crash.
const CRASH_ODDS: u8 = 16;

pub struct Simulation {
    pub world: World,
    pub intent: Intent,
    /// As stored.
    pub membership: Membership,
    pub planner: Planner,
    pub undertaker: Undertaker,
    pub asked: Vec<Asked>,
    /// The membership, its generation and the EtcdRestores, as a backup of the management cluster has them.
    copy: Option<(Membership, u64, Vec<Asked>)>,
    pub has_taken_over: bool,
    pub is_deleting: bool,
    pub is_deleted: bool,
    unserved_since: Option<Timestamp>,
    pub wait: Option<Wait>,
    /// What has happened, if anyone wants to know. Writing it down costs more than simulating.
    pub trace: Option<Vec<String>>,
    /// In place of crashes at random.
    pub crash: Option<Crash>,
    script: VecDeque<(u32, Event)>,
    wake_at: Option<u32>,
    /// Steps are tried again at each stop of the clock.
    retrying: bool,
}

impl Simulation {
    pub fn new(seed: u64, intent: Intent, planner: Planner) -> Self {
        Self {
            world: World::new(seed),
            intent,
            membership: Membership::new("i".into()),
            planner,
            undertaker: deletion::last_backup,
            asked: Vec::new(),
            copy: None,
            has_taken_over: false,
            is_deleting: false,
            is_deleted: false,
            unserved_since: None,
            wait: None,
            trace: None,
            crash: None,
            script: VecDeque::new(),
            wake_at: None,
            retrying: false,
        }
    }

    pub fn scripted(seed: u64, planner: Planner) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (intent, events) =
            if seed < script::FIRST_DISASTER { script::draw(&mut rng) } else { script::draw_disaster(&mut rng) };
        Self { script: events.into(), ..Self::new(rng.u64(..), intent, planner) }
    }

    fn log(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:>5} {}", self.world.clock.now, line()));
        }
    }

    pub fn apply(&mut self, event: Event) {
        let hit = match event {
            Event::One(nth, _) => self.world.hosts.keys().cycle().nth(nth.into()).cloned(),
            _ => None,
        };
        self.log(|| format!("* {event:?} {}", hit.unwrap_or_default()));
        match event {
            Event::Restore(source, attested) => self.ask_for_restore(source, attested),
            Event::Abandon => self.asked.clear(),
            Event::CopyState if self.membership.published => {
                // The operator's word was for that moment.
                let asked = self.asked.iter().filter(|asked| !asked.restore.attested).cloned().collect();
                self.copy = Some((self.membership.clone(), self.world.generation, asked));
            }
            Event::RollBackState => {
                if let Some(copy) = self.copy.take() {
                    ((self.membership, self.world.generation, self.asked), self.world.state_in_doubt) = (copy, true);
                    self.world.may_steer = false;
                    self.world.hosts.values_mut().for_each(|host| host.heard = None);
                }
            }
            Event::DeleteCluster => self.is_deleting = self.membership.published,
            _ => {}
        }
        self.world.apply(event, &mut self.intent);
    }

    /// Runs until the script has ended and nothing moves any more.
    pub fn settle(&mut self) -> Result<(), Violation> {
        self.run_until(|_| false)
    }

    /// Stops early at the first moment at which `reached` holds, before the manager reacts to it.
    pub fn run_until(&mut self, reached: impl Fn(&Self) -> bool) -> Result<(), Violation> {
        for _ in 0..MOST_TICKS {
            while let Some(&(at, event)) = self.script.front()
                && self.world.clock.due(at)
            {
                self.script.pop_front();
                self.apply(event);
            }
            self.keep_word();
            self.world.tick(&self.membership);
            self.check_stores()?;
            if reached(self) || self.is_deleted {
                return Ok(());
            }
            let clock = &mut self.world.clock;
            let woken = self.wake_at.is_some_and(|at| at <= clock.now);
            if clock.due(self.world.manager_down_until) && (woken || self.retrying || self.world.news) {
                self.round()?;
            }
            if let Some(at) = self.wake_at {
                self.world.clock.due(at);
            }
            if reached(self) || !self.world.clock.advance() {
                return Ok(());
            }
        }
        Err(Violation { invariant: Invariant::Converges, detail: "it never comes to rest".into() })
    }

    /// Returns whether that, or a stale membership that cannot be put right, is all for this round.
    fn catch_up(&mut self) -> bool {
        let (world, now) = (&self.world, self.world.clock.timestamp());
        let heard = world.hosts.iter().filter(|(_, host)| host.heard.is_some());
        let held: Vec<_> = heard.filter_map(|(name, host)| Some((name.as_str(), host.agent.held.as_ref()?))).collect();
        let serves = world.hosts.values().any(|host| host.heard.as_ref().is_some_and(|report| report.view().is_some()));
        let ahead = self.membership.catch_up(world.generation, held, &self.intent.template, now);
        if let Some(newest) = ahead.iter().map(|(_, held)| held.generation).max() {
            self.world.generation = self.world.generation.max(newest);
            for Asked { restore, .. } in &self.asked {
                let outcome = Outcome::refused(now, String::new(), "stale".into());
                self.membership.restores.entry(restore.name.clone()).or_insert(outcome);
            }
            self.has_taken_over = true;
            self.log(|| "the membership catches up".into());
            self.world.news = true;
            self.world.clock.stir();
            return true;
        }
        if serves && std::mem::take(&mut self.world.state_in_doubt) {
            self.world.clock.stir();
        }
        let staying = self.world.hosts.iter().filter(|(_, host)| host.machine.as_ref().is_some_and(|m| !m.deleting));
        let Some(message) = self.membership.staleness(false, staying.map(|(name, _)| name)) else {
            let strangers = self.world.hosts.keys().filter(|name| !self.membership.machines.contains_key(*name));
            for name in strangers.cloned().collect::<Vec<_>>() {
                self.perform(&Step::DeleteMachine(name));
            }
            return false;
        };
        (self.wait, self.wake_at, self.retrying) =
            (Some(Wait::Blocked { reason: Reason::StateStale, message }), None, false);
        self.world.news = false;
        true
    }

    fn delete(&mut self) -> Result<(), Violation> {
        let verdict = (self.undertaker)(
            &self.membership,
            &self.world.observe(&self.membership),
            self.unserved_since,
            self.intent.grace,
        );
        self.check_last_backup(&verdict)?;
        (self.unserved_since, self.wake_at, self.retrying, self.world.news) = (None, None, false, false);
        match verdict {
            LastBackup::Wanted(request, _) if self.world.request.as_ref() == Some(&request) => return Ok(()),
            LastBackup::Wanted(request, _) => self.world.request = Some(request),
            LastBackup::Unserved(since) => (self.unserved_since, self.retrying) = (Some(since), true),
            LastBackup::Taken(_) | LastBackup::Impossible => self.is_deleted = true,
        }
        self.world.clock.stir();
        Ok(())
    }

    fn round(&mut self) -> Result<(), Violation> {
        if self.is_deleting {
            return self.delete();
        }
        if self.catch_up() {
            return Ok(());
        }
        self.intent.wishes.restores = self.unfinished().map(|asked| asked.restore.clone()).collect();
        self.intent.process.peer_cn = self.membership.peer_cn.clone().unwrap_or_default();
        let seen = self.world.observe(&self.membership);
        let plan = (self.planner)(&self.intent, &self.membership, &seen);
        if plan.wait != self.wait {
            self.log(|| plan.wait.as_ref().map_or("converged".into(), |wait| format!("({wait})")));
        }
        if let Err(violation) =
            check(&self.world, &self.membership, &seen, &plan).and_then(|()| self.check_promises(&plan))
        {
            self.log(|| format!("refused by the checker: {:?} {:?}", plan.notes, plan.steps));
            return Err(violation);
        }
        let Plan { membership, steps, wait, notes, wake_at, backup, .. } = plan;
        self.wait = wait;
        self.wake_at = wake_at.and_then(|at| at.as_second().try_into().ok());
        self.retrying = !steps.is_empty();

        let mut changed = membership != self.membership || backup != self.world.request;
        let rng = &mut self.world.clock.rng;
        let all = steps.len() + 1;
        let cut = match &mut self.crash {
            _ if !changed && !self.retrying => None,
            Some(crash) => crash.cuts(all),
            None => (rng.u8(..CRASH_ODDS) == 0).then(|| rng.usize(..=all)),
        };
        let (crashes, writes) = (cut.is_some(), cut.unwrap_or(all));
        if let Some(performed) = writes.checked_sub(1) {
            (self.membership, self.world.request) = (membership, backup);
            let may_steer = self.membership.may_steer(&seen);
            changed |= std::mem::replace(&mut self.world.may_steer, may_steer) != may_steer;
            for note in notes {
                self.log(|| note.message);
            }
            for step in &steps[..performed] {
                changed |= self.perform(step);
            }
            if let Some(Step::CreateMachine(name)) = steps.get(performed) {
                self.world.create_remains(name, &self.membership);
            }
        }
        if crashes {
            self.log(|| format!("the manager crashes after {writes} writes"));
            self.world.manager_down_until = self.world.clock.now + self.world.clock.rng.u32(1..10);
        }
        self.world.news = changed || crashes;
        if self.world.news {
            self.world.clock.stir();
        }
        Ok(())
    }

    fn perform(&mut self, step: &Step) -> bool {
        let changed = self.world.perform(step, &self.membership);
        if changed {
            self.log(|| match step {
                Step::Etcd { via, operation, .. } => format!("> {operation:?} via {via}"),
                _ => format!("> {step:?}"),
            });
        }
        changed
    }

    /// The last `lines` of the trace, and the state that they led to.
    pub fn story(&self, lines: usize) -> String {
        let trace = self.trace.as_deref().unwrap_or_default();
        let (early, late) = trace.split_at(trace.len().saturating_sub(lines));
        let mut story: Vec<String> = early.iter().filter(|line| line.contains(" * ")).chain(late).cloned().collect();
        for (name, host) in &self.world.hosts {
            let record = self.membership.machines.get(name);
            let order = record.map(|r| (r.role, r.order.process.release.version.to_string(), r.order.revision));
            let done = host.agent.done.as_ref().map(|order| order.revision);
            let (runs, data, exits) = (host.running.is_some(), host.data(), host.exits);
            story.push(format!("{name}: {order:?} done {done:?}, runs {runs}, {data:?}, {exits} exits"));
        }
        if let Some(store) = self.store() {
            let members: Vec<_> = store.members.iter().map(|member| (member.id.0, member.learner)).collect();
            let (version, downgrade, alarms) = (store.version, store.downgrade, &store.alarms);
            story.push(format!("store: {members:?} at {version:?}, downgrade {downgrade:?}, {alarms:?}"));
        }
        let (replicas, version, surge) = (self.intent.replicas, self.intent.process.release.version, self.intent.surge);
        story.push(format!("spec: {replicas} on {version}, surge {surge}; at {}", self.world.clock.now));
        story.join("\n")
    }
}
