//! The seeded choice of a spec, and of what happens to its store when.

use fastrand::Rng;
use jiff::SignedDuration;

use super::{
    events::{Event, Fault},
    host::BROKEN_PATCH,
    operator::Source,
};
use crate::{
    domain::EtcdVersion,
    plan::{Intent, Waste, recovery::Policy},
    protocol::{self, Origin, Process, Release},
    state::Template,
};

pub const GRACE_SECONDS: u32 = 60;
/// Seeds from this one on are drawn by [`draw_disaster`].
pub const FIRST_DISASTER: u64 = 1_000_000;
/// The first is too old to upgrade from.
const VERSIONS: [(u32, u32); 5] = [(5, 30), (5, 33), (6, 14), (6, 17), (7, 4)];

pub fn intent(replicas: usize) -> Intent {
    let source = protocol::Source::Preinstalled { directory: String::new() };
    Intent {
        machine_prefix: "m".into(),
        replicas,
        process: Process {
            release: Release { version: EtcdVersion::new(6, 14), source },
            quota_bytes: 2 << 30,
            extra_args: Vec::new(),
            peer_cn: String::new(),
            trust: String::new(),
            gateway: false,
            database: None,
        },
        template: Template::default(),
        failure_domains: ["a", "b", "c"].map(String::from).into(),
        cidrs: Vec::new(),
        slow_targets: false,
        rollout_after: None,
        surge: true,
        grace: SignedDuration::from_secs(GRACE_SECONDS.into()),
        provision_timeout: SignedDuration::from_secs((5 * GRACE_SECONDS).into()),
        join_timeout: SignedDuration::from_secs((2 * GRACE_SECONDS).into()),
        max_attempts: 3,
        defrag: Waste { percent: 50, min_bytes: 100 << 20 },
        window: crate::plan::Window::Open,
        reboot: String::new(),
        restart: String::new(),
        defragment: String::new(),
        retry: String::new(),
        accepted_database: String::new(),
        wishes: Default::default(),
        no_database: None,
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A first spec, and events by time. Most gaps are short, so that they fall in mid-operation.
pub fn draw(rng: &mut Rng) -> (Intent, Vec<(u32, Event)>) {
    let mut intent = intent(pick(rng, &[1, 1, 3, 3, 3, 3, 3, 5]));
    let (minor, patch) = pick(rng, &VERSIONS);
    intent.process.release.version = EtcdVersion::new(minor, patch);
    intent.surge = intent.replicas < 3 || rng.u8(..5) != 0;
    intent.slow_targets = rng.bool();
    let mut at = pick(rng, &[0, 15, 15, 15, 15]);
    let mut events = Vec::new();
    for _ in 0..rng.u8(2..=7) {
        let longest = pick(rng, &[4, 12, 12, 30, 150]);
        at += rng.u32(..longest);
        events.push((at, if rng.bool() { draw_fault(rng) } else { draw_change(rng) }));
    }
    let end = at + pick(rng, &[5, 100, 1000]);
    for _ in 0..rng.u8(..3) {
        let event = pick(
            rng,
            &[Event::Window(false), Event::Window(false), Event::Window(true), Event::Restart, Event::Defrag],
        );
        events.push((rng.u32(..=at), event));
    }
    events.sort_by_key(|(at, _)| *at);
    events.push((end, Event::Mend));
    (intent, events)
}

/// As [`draw`], for a store with backups whose operator restores it, or loses more than its machines.
pub fn draw_disaster(rng: &mut Rng) -> (Intent, Vec<(u32, Event)>) {
    use Source::*;
    let mut intent = intent(pick(rng, &[1, 3, 3, 3, 3, 5]));
    intent.slow_targets = rng.bool();
    intent.wishes.latest = Some(Origin::Latest { folder: String::new(), instance: None });
    intent.wishes.policy = pick(rng, &[Policy::Halt, Policy::Halt, Policy::Halt, Policy::Recover, Policy::Rebuild]);
    let mut at = 30;
    let mut events = vec![(at, Event::BackUp), (at, Event::CopyState)];
    for _ in 0..rng.u8(2..=7) {
        let longest = pick(rng, &[3, 6, 12, 30, 150]);
        at += rng.u32(..longest);
        let event = match rng.u8(..20) {
            0..=5 => {
                let source =
                    pick(rng, &[Latest, End, First, First, Part, Survivor, Survivor, Mistyped, Unreachable, Locked]);
                Event::Restore(source, rng.u8(..3) == 0)
            }
            6..=9 => {
                let (first, span) = (rng.u8(..100), rng.u32(1..10 * GRACE_SECONDS));
                let faults = [Fault::PowerOff(span), Fault::Isolate(span), Fault::Hide(span), Fault::Destroy];
                events.push((at, Event::One(first, pick(rng, &faults))));
                Event::One(first + 1, pick(rng, &faults))
            }
            10..=13 => draw_fault(rng),
            14 => pick(
                rng,
                &[Event::NewTemplate, Event::Replicas(1), Event::Replicas(3), Event::Replicas(5), Event::Reboot],
            ),
            15 => Event::Abandon,
            16 => pick(rng, &[Event::BackUp, Event::CopyState]),
            17..=18 => Event::RollBackState,
            _ => pick(rng, &[Event::DeleteCluster, Event::BackUp]),
        };
        events.push((at, event));
    }
    (intent, events)
}

fn draw_fault(rng: &mut Rng) -> Event {
    use Fault::*;
    let longest = pick(rng, &[10, GRACE_SECONDS, 5 * GRACE_SECONDS]);
    let span = rng.u32(1..longest);
    let passing = [PowerOff(span), Isolate(span), Hide(span), Readdress, Delete];
    match rng.u8(..16) {
        0..=5 => Event::One(rng.u8(..), pick(rng, &passing)),
        6..=10 => Event::One(rng.u8(..), pick(rng, &[Destroy, Destroy, Wipe, Corrupt, Remediate, DeleteFirst])),
        11..=13 => Event::All(pick(rng, &passing)),
        14 => pick(rng, &[Event::ManagerDown(span), Event::DownloadsDown(span), Event::TemplateMissing(span)]),
        _ => pick(rng, &[Event::Bloat(50), Event::Bloat(100), Event::Fill]),
    }
}

fn draw_change(rng: &mut Rng) -> Event {
    use Event::*;
    let (minor, patch) = pick(rng, &VERSIONS);
    match rng.u8(..16) {
        0..=3 => Replicas(pick(rng, &[1, 1, 3, 3, 5])),
        4..=8 => Version(minor, patch),
        9..=11 => pick(rng, &[BrokenTemplate, BrokenFlag, Version(minor, BROKEN_PATCH)]),
        _ => pick(rng, &[NewTemplate, RolloutAfter, NoSurge, RaiseQuota, NewTrust, Reboot, SlowHosts(200), Decoys]),
    }
}
