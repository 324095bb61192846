//! The planner of agent updates, against three agents whose reports come late, and a good or a bad build.

use super::{
    checker::{Invariant, Violation, require},
    clock::Clock,
    crashes::{Crash, for_each_seed},
};
use crate::{
    plan::agent_update::{Choice, Runner, choose},
    protocol::{BuildReport, FailedBuild, UpdateStep},
    state::agent_update::{Build, Progress},
};

const SEEDS: u64 = 300;
const MOST_SECONDS: u32 = 600;

type Planner = fn(&mut Progress, &Build, &[Runner]) -> Choice;

const REAL: Planner = |progress, wanted, all| choose(progress, (wanted, false), "", all, None);

struct Agent {
    build: BuildReport,
    order: Option<UpdateStep>,
    /// A restart drops its stream.
    down_until: u32,
    heard: Runner,
}

impl Agent {
    fn new(machine: &str) -> Self {
        let build = BuildReport { sha256: "old".into(), arch: "amd64".into(), ..BuildReport::default() };
        let heard = Runner { machine: machine.into(), works: true, is_essential: true, build: Some(build.clone()) };
        Self { build, order: None, down_until: 0, heard }
    }

    fn run(&mut self, is_good: bool, clock: &mut Clock) {
        let (build, is_up) = (&mut self.build, self.down_until <= clock.now);
        let mut restart = |clock: &mut Clock| self.down_until = clock.now + clock.rng.u32(1..6);
        match self.order.take() {
            _ if !is_up => {}
            Some(UpdateStep::Keep) if build.on_trial => (build.on_trial, build.has_lasted) = (false, false),
            _ if build.on_trial && clock.rng.u8(..5) != 0 => {}
            _ if build.on_trial && is_good => build.has_lasted = true,
            _ if build.on_trial => {
                build.failed =
                    Some(FailedBuild { sha256: "new".into(), cause: "it exits".into(), retry: String::new() });
                (build.sha256, build.on_trial) = ("old".into(), false);
                restart(clock);
            }
            _ if build.sha256 == "new" || build.failed.is_some() => {}
            Some(UpdateStep::Fetch) => build.fetched = Some("new".into()),
            Some(UpdateStep::Try) if build.fetched.take().is_some() => {
                (build.sha256, build.on_trial) = ("new".into(), true);
                restart(clock);
            }
            _ => {}
        }
        if clock.rng.bool() {
            let is_up = self.down_until <= clock.now;
            (self.heard.works, self.heard.build) = (is_up, is_up.then(|| self.build.clone()));
        }
    }
}

fn run(seed: u64, planner: Planner, crash: &mut Crash) -> Result<(), Violation> {
    let wanted = Build { url_prefix: String::new(), sha256: [("amd64".into(), "new".into())].into() };
    let (mut clock, mut agents) = (Clock::new(seed), ["a", "b", "c"].map(Agent::new));
    let (is_good, mut stored, mut down_until) = (clock.rng.bool(), Progress::default(), 0);
    while clock.now < MOST_SECONDS {
        clock.now += 1;
        agents.iter_mut().for_each(|agent| agent.run(is_good, &mut clock));
        let at_risk = agents.iter().filter(|agent| agent.build.on_trial || agent.build.failed.is_some()).count();
        require(at_risk <= 1, Invariant::TriesOneAtATime, || format!("{at_risk} machines try the build"))?;
        if clock.now < down_until {
            continue;
        }
        let mut next = stored.clone();
        let order = match planner(&mut next, &wanted, &agents.each_ref().map(|agent| agent.heard.clone())) {
            Choice::Failed if !is_good => return Ok(()),
            Choice::Done { .. } if agents.iter().all(|agent| agent.build.sha256 == "new" && !agent.build.on_trial) => {
                return Ok(());
            }
            Choice::Next { machine, step } => {
                next.turn = (step == UpdateStep::Try).then(|| machine.clone()).or(next.turn);
                Some((machine, step))
            }
            Choice::Trying { machine, step } => step.map(|step| (machine, step)),
            _ => None,
        };
        let mut is_alive = next == stored || crash.cuts(1).is_none();
        stored = next;
        if let Some((machine, step)) = order.filter(|_| is_alive) {
            agents.iter_mut().filter(|agent| agent.heard.machine == machine).for_each(|agent| agent.order = Some(step));
            is_alive = crash.cuts(1).is_none();
        }
        if !is_alive {
            down_until = clock.now + clock.rng.u32(1..20);
        }
    }
    Err(Violation { invariant: Invariant::Converges, detail: format!("it is stuck at {stored:?}") })
}

fn search(planner: Planner) -> Result<(), Violation> {
    for_each_seed(SEEDS, |seed, crash| run(seed, planner, crash))
}

#[test]
fn a_good_build_reaches_every_agent_and_a_bad_one_only_the_first_wherever_the_manager_dies() {
    search(REAL).unwrap();
}

#[test]
fn passing_over_a_machine_that_is_restarting_is_caught() {
    let saboteur: Planner = |progress, wanted, all| {
        REAL(progress, wanted, &all.iter().filter(|runner| runner.works).cloned().collect::<Vec<_>>())
    };
    assert_eq!(search(saboteur).unwrap_err().invariant, Invariant::TriesOneAtATime);
}
