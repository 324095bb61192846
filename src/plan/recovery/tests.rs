//! The real planner, on a store of three whose agents carry out each order at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use jiff::{SignedDuration, Timestamp};

use super::{Policy, Restore, Wishes, Witness};
use crate::{
    api::Reason,
    domain::{ClusterId, EtcdVersion, MemberId, peer_url},
    plan::{Endpoint, Intent, Machine, Observation, Plan, Step, Wait, Waste, plan},
    protocol::{
        Alarm, AlarmKind, Data, Desired, EtcdStatus, LogEnd, Member, Operation, Order, Origin, Permit, Process,
        Release, Report, SeedReport, Seeded, Source, View,
    },
    state::{MachineState, Membership, Role, Template, recovery::Phase},
};

const MACHINES: [&str; 3] = ["a", "b", "c"];
/// In rounds, each of which takes a second.
const GRACE: u32 = 30;
const READY: Option<Seeded> = Some(Seeded::Ready { revision: 42 });

/// What the machines and the object store are like, and what has been done to them.
#[derive(Default)]
struct Facts {
    silent: BTreeSet<&'static str>,
    /// A store that cannot serve, however many of its members run.
    broken: Option<ClusterId>,
    /// Whether silent members serve reads to their peers.
    hidden_serve: bool,
    logs: BTreeMap<&'static str, LogEnd>,
    latest: String,
    /// How building a seed ends, if it does.
    built: Option<Seeded>,
    alarms: Vec<Alarm>,
    has_compaction_key: bool,
    /// The first revision of each seed, by ID.
    revisions: BTreeMap<u64, i64>,
    ever_stopped: bool,
    deleted: BTreeSet<String>,
}

struct World {
    intent: Intent,
    membership: Membership,
    seen: Observation,
    facts: Facts,
}

/// A store has its permit's ID, and its members' IDs follow from that.
fn permit(id: u64) -> Permit {
    Permit { id, members: MACHINES.map(String::from).into(), spent: true, ..Permit::default() }
}

fn member_id(permit: &Permit, name: &str) -> MemberId {
    MemberId(permit.id * 10 + permit.members.iter().position(|m| m == name).unwrap() as u64)
}

fn backup() -> Origin {
    Origin::Backup { url: "s3://backups/chosen".into() }
}

impl World {
    fn new(policy: Policy) -> Self {
        let now: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
        let source = Source::Preinstalled { directory: String::new() };
        let process = Process {
            release: Release { version: EtcdVersion::new(6, 14), source },
            quota_bytes: 2 << 30,
            extra_args: Vec::new(),
            peer_cn: "peer".into(),
            trust: String::new(),
            gateway: false,
            database: None,
        };
        let records = MACHINES.map(|name| {
            let order = Order { permit: Some(permit(1)), ..Order::first(process.clone()) };
            let role = Role::Voter(member_id(&permit(1), name));
            let record = MachineState::new(Template::default(), order, now);
            (name.to_owned(), MachineState { role, serving: true, ..record })
        });
        let (cluster, machines) = (Some(ClusterId(1)), records.into());
        let membership = Membership { counter: 1, cluster, published: true, machines, ..Membership::default() };
        let latest = Some(Origin::Latest { folder: "s3://backups".into(), instance: None });
        let intent = Intent {
            machine_prefix: "new".into(),
            replicas: 3,
            process,
            template: Template::default(),
            failure_domains: Vec::new(),
            cidrs: Vec::new(),
            slow_targets: false,
            provision_timeout: SignedDuration::from_hours(1),
            rollout_after: None,
            surge: true,
            grace: SignedDuration::from_secs(GRACE.into()),
            join_timeout: SignedDuration::from_hours(1),
            max_attempts: 3,
            defrag: Waste { percent: 50, min_bytes: 100 << 20 },
            window: crate::plan::Window::Open,
            reboot: String::new(),
            restart: String::new(),
            defragment: String::new(),
            retry: String::new(),
            accepted_database: String::new(),
            wishes: Wishes { latest, policy, serves_kubernetes: true, ..Wishes::default() },
            no_database: None,
        };
        let machine = Machine { addresses: vec![Ipv4Addr::LOCALHOST.into()], ..Machine::default() };
        let seen = Observation {
            now,
            machines: MACHINES.map(|name| (name.to_owned(), machine.clone())).into(),
            remains: BTreeSet::new(),
            agents: BTreeMap::new(),
            endpoint: Ok(Endpoint::default()),
            cannot_provision: None,
            cannot_bootstrap: None,
            witness: Witness { asked: true, ..Witness::default() },
        };
        let facts = Facts { latest: "s3://backups/first".into(), built: READY, ..Facts::default() };
        Self { intent, membership, seen, facts }
    }

    fn with_only_a(policy: Policy) -> Self {
        let mut world = Self::new(policy);
        world.facts.silent = ["b", "c"].into();
        world
    }

    fn ask(&mut self, name: &str, origin: Origin) {
        let restore = Restore {
            name: name.into(),
            made: self.seen.now,
            source: String::new(),
            origin: Ok(origin),
            owners: Vec::new(),
            attested: false,
            skip_backup: true,
        };
        self.intent.wishes.restores.push(restore);
    }

    fn runs(&self, name: &str) -> Option<&Permit> {
        let order = &self.membership.machines.get(name)?.order;
        order.permit.as_ref().filter(|_| !order.stopped && !self.facts.silent.contains(name))
    }

    fn etcd(&self, name: &str) -> Option<EtcdStatus> {
        let permit = self.runs(name)?;
        let (cluster, version) = (ClusterId(permit.id), EtcdVersion::new(6, 14));
        let up = permit.members.iter().filter(|m| self.runs(m).is_some_and(|p| p.id == permit.id));
        let serves = 2 * up.count() > permit.members.len() && self.facts.broken != Some(cluster);
        let members = permit.members.iter().map(|machine| Member {
            id: member_id(permit, machine),
            peer_url: peer_url(machine),
            learner: false,
        });
        let view = serves.then(|| View {
            // A restored store's log starts again.
            index: if permit.restoring { 5 } else { 500 },
            revision: self.facts.revisions.get(&permit.id).copied().unwrap_or(100),
            leader: member_id(permit, &permit.members[0]),
            members: members.collect(),
            alarms: self.facts.alarms.clone(),
            cluster_version: Some(version.minor),
            downgrading: false,
            has_compaction_key: self.facts.has_compaction_key,
        });
        let (member, storage) = (member_id(permit, name), None);
        Some(EtcdStatus { cluster, member, version, storage, db_bytes: 1, db_used_bytes: 1, view })
    }

    fn report(&self, name: &str, order: &Order) -> Result<Report, String> {
        if self.facts.silent.contains(name) || !self.seen.machines.contains_key(name) {
            return Err("its agent is unreachable".into());
        }
        let serves = |peer: &str| self.facts.hidden_serve || self.etcd(peer).is_some_and(|etcd| etcd.view.is_some());
        let peers = self.membership.machines.keys().filter(|peer| *peer != name);
        let seed = order.seed.as_ref().and_then(|seed| {
            let outcome = match seed.origin {
                Origin::Latest { .. } => Seeded::Found { url: self.facts.latest.clone(), revision: None },
                _ => self.facts.built.clone()?,
            };
            Some(SeedReport { id: seed.id, outcome })
        });
        let log = self.facts.logs.get(name).copied().unwrap_or(LogEnd { term: 1, index: 1 });
        Ok(Report {
            revision: order.revision,
            data: if order.permit.is_some() { Data::Present } else { Data::Unborn },
            etcd: self.etcd(name),
            peers: peers.map(|peer| (peer.clone(), serves(peer))).collect(),
            seed,
            protocol: 1,
            log_end: order.stopped.then_some(log),
            ..Report::default()
        })
    }

    fn round(&mut self) -> Plan {
        self.seen.now += SignedDuration::from_secs(1);
        let live = self.membership.machines.iter().filter(|(_, record)| record.role.is_live());
        let agents = live.map(|(name, r)| (name.clone(), self.report(name, &r.order))).collect();
        self.seen.agents = agents;
        self.intent.process.peer_cn = self.membership.peer_cn.clone().unwrap_or("peer".into());
        let next = plan(&self.intent, &self.membership, &self.seen);
        self.membership = next.membership.clone();
        for MachineState { order, .. } in self.membership.machines.values() {
            self.facts.ever_stopped |= order.stopped;
            self.facts.revisions.extend(order.seed.iter().map(|seed| (seed.id, seed.revision)));
        }
        for step in &next.steps {
            match step {
                Step::DeleteMachine(name) => self.facts.deleted.extend([name.clone()]),
                Step::Etcd { operation: Operation::Disarm { .. }, .. } => self.facts.alarms.clear(),
                Step::Etcd { operation: Operation::SeedCompactionKey, .. } => {
                    self.facts.has_compaction_key = true;
                }
                _ => {}
            }
        }
        next
    }

    fn run(&mut self, rounds: u32) -> Plan {
        for _ in 1..rounds {
            self.round();
        }
        self.round()
    }

    fn finish_deleting(&mut self) {
        self.seen.machines.retain(|name, _| !self.facts.deleted.contains(name));
    }

    fn machines(&self, wanted: impl Fn(&MachineState) -> bool) -> Vec<&str> {
        let found = self.membership.machines.iter().filter(|(_, record)| wanted(record));
        found.map(|(name, _)| name.as_str()).collect()
    }

    fn restored(&self) -> Vec<&str> {
        self.machines(|record| record.order.permit.as_ref().is_some_and(|permit| permit.restoring))
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!((&self.membership.recovery, self.membership.epoch), (&None, 0));
        assert!(!self.facts.ever_stopped && self.facts.deleted.is_empty());
        assert_eq!(self.machines(|_| true), MACHINES);
    }
}

#[test]
fn silence_is_no_evidence() {
    for policy in [Policy::Recover, Policy::Rebuild] {
        let mut world = World::new(policy);
        world.facts.silent = MACHINES.into();
        assert!(matches!(world.run(3 * GRACE).wait, Some(Wait::OutOfSight { .. })));
        world.assert_untouched();
    }
}

#[test]
fn a_healthy_consumer_or_a_serving_peer_vetoes() {
    for by_consumer in [true, false] {
        let mut world = World::with_only_a(Policy::Recover);
        world.seen.witness.found_down = true;
        (world.seen.witness.found_healthy, world.facts.hidden_serve) = (by_consumer, !by_consumer);
        world.run(3 * GRACE);
        world.assert_untouched();
    }
}

#[test]
fn nothing_begins_before_the_grace_and_its_end_wakes_the_planner() {
    let mut world = World::with_only_a(Policy::Recover);
    let wake_at = world.run(GRACE).wake_at;
    world.assert_untouched();
    assert!(world.round().membership.recovery.is_some());
    assert_eq!(wake_at, Some(world.seen.now));
}

#[test]
fn the_most_advanced_survivor_is_chosen_by_term_and_then_by_index() {
    let mut world = World::new(Policy::Halt);
    world.facts.broken = world.membership.cluster;
    let logs = [("a", 2, 90), ("b", 3, 10), ("c", 3, 9)];
    world.facts.logs = logs.map(|(name, term, index)| (name, LogEnd { term, index })).into();
    world.ask("restore", Origin::Survivor);
    world.run(10);
    assert_eq!(world.restored(), ["b"]);
}

#[test]
fn no_new_store_starts_without_a_proved_majority_or_the_users_word() {
    for origin in [Origin::Survivor, backup()] {
        let mut world = World::with_only_a(Policy::Halt);
        world.ask("restore", origin);
        assert!(matches!(world.run(3 * GRACE).wait, Some(Wait::WaitingForProof { .. })));
        assert!(world.restored().is_empty() && world.facts.deleted.is_empty());
        world.intent.wishes.restores[0].attested = true;
        world.run(10);
        assert_eq!(world.restored(), ["a"]);
    }
}

#[test]
fn a_policy_deletes_as_few_machines_as_it_takes_once_the_seed_is_ready() {
    let mut world = World::with_only_a(Policy::Recover);
    world.facts.built = None;
    world.run(3 * GRACE);
    assert!(world.facts.ever_stopped && world.facts.deleted.is_empty());
    world.facts.built = READY;
    world.run(10);
    assert_eq!(world.facts.deleted.len(), 1);
    assert!(world.restored().is_empty(), "a machine that is being deleted may still run");
    world.finish_deleting();
    world.round();
    assert_eq!(world.restored(), ["a"]);
}

#[test]
fn a_survivor_that_is_out_of_sight_for_a_moment_is_not_given_up_for_a_backup() {
    let mut world = World::with_only_a(Policy::Recover);
    world.facts.built = None;
    world.run(2 * GRACE);
    world.facts.silent.insert("a");
    world.round();
    world.facts.silent.remove("a");
    world.facts.built = READY;
    world.run(2 * GRACE);
    world.finish_deleting();
    world.run(10);
    assert_eq!(world.membership.last_recovery.unwrap().source, "survivor a");
}

#[test]
fn a_bad_backup_stops_nothing() {
    let mut world = World::new(Policy::Halt);
    world.facts.built = Some(Seeded::Failed { cause: "bad checksum".into(), permanent: true });
    world.ask("restore", backup());
    world.run(10);
    world.assert_untouched();
    assert!(world.membership.restores["restore"].failure.as_ref().unwrap().contains("bad checksum"));
    assert_eq!(world.machines(|record| record.serving && record.order.seed.is_none()), MACHINES);
}

#[test]
fn latest_is_resolved_once_even_if_the_members_change() {
    let mut world = World::new(Policy::Halt);
    world.facts.built = None;
    world.ask("restore", world.intent.wishes.latest.clone().unwrap());
    world.run(3);
    (world.facts.latest, world.facts.silent) = ("s3://backups/second".into(), ["c"].into());
    world.run(2 * GRACE);
    world.facts.built = READY;
    world.run(10);
    assert_eq!(world.restored(), ["a", "b"]);
    assert_eq!(world.membership.restores["restore"].source, "s3://backups/first");
}

#[test]
fn a_restore_starts_a_new_epoch_and_never_runs_again() {
    let mut world = World::new(Policy::Halt);
    world.ask("restore", backup());
    world.run(10);
    let done = world.membership.clone();
    assert_eq!(done.restores["restore"].kept_revision, Some(42));
    assert!(done.epoch > 0 && done.cluster != Some(ClusterId(1)));
    let peer_cn = done.peer_cn.clone().unwrap();
    assert_ne!(peer_cn, "peer");
    assert_eq!(world.machines(|record| record.order.process.peer_cn == peer_cn), MACHINES);
    world.run(3 * GRACE);
    assert_eq!(world.membership, done);
}

#[test]
fn no_client_gets_in_before_alarms_are_cleared_and_the_key_is_seeded() {
    let mut world = World::new(Policy::Halt);
    world.facts.alarms = vec![Alarm { member: MemberId(7), kind: AlarmKind::NoSpace }];
    world.ask("restore", backup());
    for _ in 0..10 {
        let ready = world.facts.alarms.is_empty() && world.facts.has_compaction_key;
        world.round();
        assert!(ready || world.membership.epoch == 0 || world.machines(|r| r.serving).is_empty());
    }
    assert_eq!(world.restored(), MACHINES);
    assert_eq!(world.machines(|record| record.serving), MACHINES);
}

#[test]
fn the_revision_rises_with_each_restore_even_if_the_old_store_cannot_be_asked() {
    let mut world = World::new(Policy::Halt);
    for name in ["first", "second", "third"] {
        world.facts.broken = world.membership.cluster.filter(|_| name == "third");
        world.ask(name, backup());
        world.run(10);
    }
    let revisions: Vec<_> = world.facts.revisions.into_values().collect();
    assert!(revisions.len() == 3 && revisions.is_sorted_by(|a, b| a < b), "{revisions:?}");
}

#[test]
fn a_takeover_adopts_orders_and_roles_and_doubts_a_stale_spec() {
    let mut world = World::new(Policy::Halt);
    let mut process = Process { peer_cn: "peer-later".into(), ..world.intent.process.clone() };
    process.release.version = EtcdVersion::new(6, 17);
    let held = Desired {
        tenant_quota: None,
        copying: None,
        call_out: None,
        shards: Default::default(),
        databases: Default::default(),
        downloads: Default::default(),
        generation: 99,
        peers: BTreeMap::new(),
        candidates: BTreeMap::new(),
        credentials: Default::default(),
        order: Order { revision: 9, permit: Some(permit(50)), ..Order::first(process) },
        verify: Vec::new(),
        epoch: 7,
        pins: BTreeMap::new(),
        backups: None,
        drill: None,
        seed_access: Default::default(),
    };
    for name in MACHINES {
        assert!(world.membership.is_behind(name, &held));
        world.membership.take_over(name, &held, &Template::default(), world.seen.now);
        assert!(!world.membership.is_behind(name, &held));
    }
    let is_doubted = |plan: Plan| plan.wait.is_some_and(|wait| wait.reason() == Reason::TookOver);
    assert!(is_doubted(world.run(10)));
    assert_eq!((world.membership.cluster, world.membership.epoch), (Some(ClusterId(50)), 7));
    for (name, record) in &world.membership.machines {
        assert_eq!(record.role, Role::Voter(member_id(&permit(50), name)));
        assert_eq!(record.order, held.order);
    }
    world.intent.retry = "looked at".into();
    assert!(!is_doubted(world.round()));
}

#[test]
fn a_slow_balancer_keeps_the_members_that_a_restore_keeps_unless_they_start_empty() {
    for (origin, least) in [(backup(), 3), (Origin::Survivor, 1), (Origin::Empty, 0)] {
        let mut world = World::new(Policy::Halt);
        world.intent.slow_targets = true;
        world.facts.broken = (origin == Origin::Survivor).then_some(ClusterId(1));
        world.ask("r", origin);
        let targets = (0..10).map(|_| world.round().membership.serving().count()).min();
        assert_eq!((targets, world.membership.restores["r"].failure.as_ref()), (Some(least), None));
    }
}

impl World {
    fn failure(&self, name: &str) -> Option<&str> {
        self.membership.restores.get(name)?.failure.as_deref()
    }
}

#[test]
fn a_restore_that_cannot_run_now_never_runs_later() {
    let unusable = || Err(super::Unusable::Yet("no Secret".into()));
    let mut world = World::new(Policy::Halt);
    world.ask("waits", backup());
    world.intent.wishes.restores[0].origin = unusable();
    world.run(599);
    assert_eq!(world.failure("waits"), None);
    world.run(1);
    assert!(world.failure("waits").unwrap().starts_with("no Secret, and that has lasted 10 min"));

    world.ask("forgotten", backup());
    world.seen.now += SignedDuration::from_hours(1);
    world.run(10);
    assert!(world.failure("forgotten").unwrap().contains("within an hour"));
    world.assert_untouched();

    world.ask("overtaken", backup());
    world.intent.wishes.restores[2].origin = unusable();
    world.ask("later", backup());
    world.run(10);
    assert!(world.failure("overtaken").unwrap().contains("made anew since"));
}

#[test]
fn a_member_that_comes_back_calls_a_restore_off_and_is_not_its_proof() {
    for origin in [Origin::Survivor, backup()] {
        let mut world = World::with_only_a(Policy::Halt);
        world.ask("restore", origin);
        world.run(10);
        // They have yet to elect a leader.
        (world.facts.silent, world.facts.broken) = (["c"].into(), world.membership.cluster);
        world.run(10);
        assert!(world.failure("restore").unwrap().contains("back with its data"));
        world.assert_untouched();
    }
}

#[test]
fn a_restore_that_keeps_failing_gives_way_to_repair() {
    let mut world = World::new(Policy::Halt);
    world.facts.built = Some(Seeded::Failed { cause: "no answer".into(), permanent: false });
    world.ask("restore", backup());
    world.run(3 * GRACE);
    assert_eq!(world.failure("restore"), None);
    world.facts.silent = ["c"].into();
    let plan = world.run(GRACE + 3);
    assert!(world.failure("restore").unwrap().ends_with("no answer"));
    assert!(matches!(plan.steps[..], [Step::Etcd { operation: Operation::Remove { member: MemberId(12) }, .. }]));
}

#[test]
fn machines_out_of_reach_outlast_a_restore_until_their_user_deletes_them() {
    let mut world = World::with_only_a(Policy::Halt);
    world.ask("restore", Origin::Survivor);
    world.intent.wishes.restores[0].attested = true;
    world.run(3 * GRACE);
    assert_eq!(world.machines(|record| record.role == Role::Kept && record.order.permit.is_none()), ["b", "c"]);
    assert_eq!((world.facts.deleted.len(), world.machines(|record| record.role.is_spare()).len()), (0, 2));
    world.seen.machines.get_mut("b").unwrap().deleting = true;
    world.round();
    assert_eq!(world.facts.deleted, ["b".to_owned()].into());
}

#[test]
fn a_member_that_was_deleted_as_proof_is_removed_if_the_restore_is_called_off() {
    let mut world = World::with_only_a(Policy::Halt);
    world.ask("restore", Origin::Survivor);
    world.run(3);
    world.seen.machines.get_mut("b").unwrap().deleting = true;
    world.run(5);
    world.intent.wishes.restores.clear();
    world.facts.silent = ["b"].into();
    let steps = world.run(5).steps;
    assert!(
        steps
            .iter()
            .any(|step| matches!(step, Step::Etcd { operation: Operation::Remove { member: MemberId(11) }, .. }))
    );
}

#[test]
fn a_restore_that_cannot_stop_a_serving_store_does_not_wait_for_ever() {
    let mut world = World::new(Policy::Halt);
    world.intent.join_timeout = SignedDuration::from_mins(2);
    world.facts.built = None;
    world.ask("restore", backup());
    world.run(2);
    // Only the manager has lost sight of the two.
    let (mut membership, mut seen) = (world.membership.clone(), world.seen.clone());
    membership.recovery.as_mut().unwrap().phase = Phase::Stopping;
    for name in ["b", "c"] {
        seen.agents.insert(name.into(), Err("unreachable".into()));
    }
    assert!(matches!(plan(&world.intent, &membership, &seen).wait, Some(Wait::WaitingForProof { .. })));
    seen.now += SignedDuration::from_mins(2);
    let ended = plan(&world.intent, &membership, &seen).membership;
    assert!(ended.restores["restore"].failure.as_ref().unwrap().contains("gone on taking writes"));
}

#[test]
fn a_manager_that_has_never_heard_from_a_member_starts_no_store_without_a_consumers_word_or_the_operators() {
    for (policy, by_consumer) in [(Policy::Recover, true), (Policy::Rebuild, false)] {
        let mut world = World::new(policy);
        world.facts.silent = MACHINES.into();
        (world.seen.witness.terminated, world.seen.witness.state_in_doubt) = (MACHINES.map(String::from).into(), true);
        assert_eq!(world.run(3 * GRACE).wait.unwrap().reason(), Reason::StateStale);
        world.assert_untouched();
        assert!(!world.membership.may_steer(&world.seen));
        (world.seen.witness.found_down, world.intent.retry) =
            (by_consumer, if by_consumer { "" } else { "lost" }.into());
        assert!(world.run(GRACE + 1).membership.recovery.is_some());
    }
}

#[test]
fn members_that_have_stood_down_for_a_survivor_keep_their_disks_if_that_is_lost() {
    let mut world = World::new(Policy::Halt);
    world.facts.broken = world.membership.cluster;
    world.ask("first", Origin::Survivor);
    world.run(10);
    assert_eq!(world.restored(), ["c"]);
    (world.facts.silent, world.seen.witness.terminated) = (MACHINES.into(), ["c".into()].into());
    world.ask("second", backup());
    world.run(10);
    assert_eq!(world.machines(|record| record.role == Role::Kept), ["a", "b"]);
}
