//! The planner against agents that take one round for each order, and a balancer that takes one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::CLUSTER;
use crate::{
    api::Reason,
    domain::MemberId,
    plan::{Endpoint, Intent, Machine, Observation, Plan, Step, plan, simulation},
    protocol::{EtcdStatus, Order, Report, View},
    state::{MachineState, Membership},
};

const GRACE: u32 = simulation::GRACE_SECONDS;

struct World {
    intent: Intent,
    membership: Membership,
    seen: Observation,
    /// The revision of each database that can be reached.
    databases: BTreeMap<&'static str, i64>,
    broken: BTreeSet<String>,
    /// The order that each machine has carried out.
    running: BTreeMap<String, Order>,
    /// The fewest instances that have both served and been in the endpoint.
    fewest: usize,
    most_machines: usize,
    /// Every database that a target of the endpoint has read from.
    exposed: BTreeSet<String>,
}

impl World {
    fn new(replicas: usize) -> Self {
        let mut intent = simulation::intent(replicas);
        (intent.process.release.version, intent.process.database) = ("v0.17.6".parse().unwrap(), Some("a".into()));
        let seen = Observation {
            now: Timestamp::UNIX_EPOCH,
            machines: BTreeMap::new(),
            remains: BTreeSet::new(),
            agents: BTreeMap::new(),
            endpoint: Ok(Endpoint::default()),
            cannot_provision: None,
            cannot_bootstrap: None,
            witness: Default::default(),
        };
        let (membership, databases) = (Membership::new("id".into()), [("a", 100)].into());
        let (broken, running, exposed) = Default::default();
        Self { intent, membership, seen, databases, broken, running, fewest: 0, most_machines: 0, exposed }
    }

    fn serving(replicas: usize) -> Self {
        let mut world = Self::new(replicas);
        world.settle();
        world.fewest = replicas;
        world
    }

    fn report(&self, name: &str, order: &Order) -> Report {
        let revision = self.databases.get(order.process.database.as_deref().unwrap());
        let serving = revision.zip(order.permit.as_ref()).filter(|_| !self.broken.contains(name));
        let etcd = serving.map(|(revision, permit)| {
            let view = View::of_kine(*revision);
            let (member, version) = (MemberId(permit.id), order.process.release.version);
            let (storage, db_bytes, db_used_bytes) = (None, 0, 0);
            EtcdStatus { cluster: CLUSTER, member, version, storage, db_bytes, db_used_bytes, view: Some(view) }
        });
        Report {
            revision: order.revision,
            problem: (order.permit.is_some() && etcd.is_none()).then(|| "the connection was refused".into()),
            staged: order.staged.as_ref().map(|release| release.version),
            verified: self.targets().iter().map(|_| ("url".into(), Ok(CLUSTER))).collect(),
            // Names that begin alike are of copies of one database.
            database: etcd.as_ref().and(order.process.database.as_ref()).map(|name| name[..1].to_owned()),
            etcd,
            ..Report::default()
        }
    }

    fn targets(&self) -> BTreeSet<String> {
        self.membership.machines.iter().filter(|(_, record)| record.serving).map(|(name, _)| name.clone()).collect()
    }

    fn round(&mut self) -> Plan {
        let plan = plan(&self.intent, &self.membership, &self.seen);
        self.membership = plan.membership.clone();
        for step in &plan.steps {
            match step {
                Step::CreateMachine(name) => drop(
                    self.seen
                        .machines
                        .insert(name.clone(), Machine { addresses: vec![[192, 0, 2, 1].into()], ..Machine::default() }),
                ),
                Step::DeleteMachine(name) => drop(self.seen.machines.remove(name)),
                Step::Etcd { .. } => panic!("kine has no members to change"),
            }
        }
        let registered = self.seen.endpoint.clone().unwrap().registered;
        let mut ready = BTreeSet::new();
        self.seen.agents.clear();
        for (name, MachineState { order, .. }) in &self.membership.machines {
            let old = self.running.insert(name.clone(), order.clone()).unwrap_or(order.clone());
            let stops = (&old.process, old.reboots, &old.permit) != (&order.process, order.reboots, &order.permit);
            let was_in_use = registered.contains(name) && !old.closed && self.report(name, &old).etcd.is_some();
            assert!(!(stops && was_in_use && registered.len() > 1), "{name} is stopped while it is in the endpoint");
            if self.seen.machines.contains_key(name) {
                let report = Report { revision: order.revision - u64::from(stops), ..self.report(name, order) };
                let report = Report { etcd: report.etcd.clone().filter(|_| !stops), ..report };
                if report.etcd.is_some() && !order.closed && self.targets().contains(name) {
                    ready.insert(name.clone());
                    self.exposed.extend(order.process.database.clone());
                }
                self.seen.agents.insert(name.clone(), Ok(report));
            }
        }
        self.fewest = self.fewest.min(ready.len());
        self.most_machines = self.most_machines.max(self.seen.machines.len());
        self.seen.endpoint = Ok(Endpoint { registered: self.targets(), healthy: ready, uninformed: None });
        self.seen.now += SignedDuration::from_secs(1);
        plan
    }

    /// Returns the last reason to wait, with its message.
    fn run(&mut self, seconds: u32) -> String {
        let last = (0..seconds).map(|_| self.round()).last().unwrap();
        last.wait.map(|wait| format!("{}: {wait}", wait.reason())).unwrap_or_default()
    }

    fn settle(&mut self) {
        assert_eq!(self.run(GRACE - 1), "");
        let before = self.membership.clone();
        self.databases.values_mut().for_each(|revision| *revision += 1);
        self.run(2);
        assert_eq!(self.membership, before);
        assert_eq!((self.targets().len(), self.seen.machines.len()), (self.intent.replicas, self.intent.replicas));
    }

    fn names(&self) -> Vec<String> {
        self.seen.machines.keys().cloned().collect()
    }

    fn on(&self, database: &str) -> usize {
        self.membership.machines.values().filter(|r| r.order.process.database.as_deref() == Some(database)).count()
    }

    fn use_database(&mut self, database: &str) {
        self.intent.process.database = Some(database.into());
    }
}

#[test]
fn a_new_store_keeps_its_machines_until_its_database_answers_and_is_then_published() {
    let mut world = World::new(3);
    world.databases.clear();
    world.run(5);
    let machines = world.names();
    assert!(world.run(10 * GRACE).ends_with("the connection was refused"));
    assert_eq!((world.membership.cluster, world.membership.published), (None, false));
    world.databases.insert("a", 2);
    world.settle();
    assert_eq!((world.names(), world.membership.published), (machines, true));
}

#[test]
fn scaling_never_has_fewer_serving_than_either_size() {
    let mut world = World::serving(3);
    for replicas in [7, 3] {
        world.intent.replicas = replicas;
        world.settle();
    }
    assert_eq!(world.fewest, 3);
}

#[test]
fn a_new_template_or_a_deleted_machine_brings_the_new_before_the_old_goes() {
    for replicas in [1, 3] {
        let mut world = World::serving(replicas);
        let old = world.names();
        world.intent.template.digest = "new".into();
        world.settle();
        assert!(world.names().iter().all(|name| !old.contains(name)));

        let deleted = world.names().remove(0);
        world.seen.machines.get_mut(&deleted).unwrap().deleting = true;
        world.settle();
        assert!(!world.names().contains(&deleted));
        assert_eq!((world.fewest, world.most_machines), (replicas, replicas + 1));
    }
}

#[test]
fn a_new_secret_release_trust_or_reboot_takes_one_instance_at_a_time() {
    let changes: [fn(&mut Intent); 4] = [
        |intent| intent.process.database = Some("a-moved".into()),
        |intent| intent.process.release.version = "v0.20.0".parse().unwrap(),
        |intent| intent.process.trust = "new".into(),
        |intent| intent.reboot = "now".into(),
    ];
    for change in changes {
        let mut world = World::serving(3);
        let machines = world.names();
        world.databases.insert("a-moved", 200);
        change(&mut world.intent);
        world.settle();
        for record in world.membership.machines.values() {
            assert_eq!(record.order.process, world.intent.process);
            assert_eq!(record.order.reboots, u64::from(!world.intent.reboot.is_empty()));
        }
        assert_eq!((world.fewest, world.names()), (2, machines));
    }
}

#[test]
fn a_secret_that_does_not_work_stops_at_the_first_instance_which_goes_back() {
    for replicas in [1, 3] {
        let mut world = World::serving(replicas);
        let machines = world.names();
        world.use_database("wrong");
        world.run(GRACE);
        assert_eq!(world.on("wrong"), 1);
        let wait = world.run(5 * GRACE);
        assert!(wait.starts_with("RolledBack") && wait.contains("the connection was refused"), "{wait}");
        assert_eq!((world.on("a"), world.fewest, world.names()), (replicas, replicas - 1, machines));
    }
}

#[test]
fn a_secret_that_is_corrected_reaches_the_instance_that_is_down_at_once() {
    let mut world = World::serving(1);
    world.use_database("wrong");
    world.run(10);
    world.databases.insert("a-moved", 200);
    world.use_database("a-moved");
    world.settle();
    assert_eq!(world.on("a-moved"), 1);
}

#[test]
fn an_older_copy_of_the_database_is_refused_for_as_long_as_the_one_in_use_answers() {
    let mut world = World::serving(3);
    world.databases.insert("a-older", 2);
    world.use_database("a-older");
    assert!(world.run(GRACE).contains("older revision"));
    assert_eq!((world.on("a"), &world.exposed), (3, &["a".to_owned()].into()));

    world.databases.remove("a");
    world.run(2);
    world.intent.retry = "1".into();
    world.settle();
    assert_eq!(world.on("a-older"), 3);
}

#[test]
fn instances_that_fail_while_another_serves_are_replaced_singly_after_the_grace_period() {
    let mut world = World::serving(3);
    let machines = world.names();
    world.broken.extend(machines[..2].iter().cloned());
    assert!(world.run(GRACE - 1).starts_with("MemberUnhealthy"));
    assert_eq!((world.targets().len(), &world.names()), (1, &machines));
    world.run(4);
    assert_eq!(world.names().iter().filter(|name| world.broken.contains(*name)).count(), 1);
    world.settle();
    assert!(world.names().iter().all(|name| !world.broken.contains(name)));
}

#[test]
fn nothing_is_replaced_while_the_database_is_down_or_just_after() {
    let mut world = World::serving(3);
    let machines = world.names();
    world.databases.clear();
    let wait = world.run(10 * GRACE);
    assert!(wait.starts_with("DatabaseUnavailable") && wait.contains("the connection was refused"), "{wait}");
    world.databases.insert("a", 101);
    world.broken.insert(machines[0].clone());
    world.run(GRACE / 2);
    world.broken.clear();
    world.settle();
    assert_eq!(world.names(), machines);
}

#[test]
fn a_lone_instance_whose_machine_is_gone_is_replaced() {
    let mut world = World::serving(1);
    let lost = world.names();
    world.seen.machines.clear();
    world.settle();
    assert_ne!(world.names(), lost);
}

#[test]
fn a_missing_secret_is_named_and_changes_nothing_that_runs() {
    let mut world = World::serving(3);
    let orders = world.running.clone();
    let missing = Some((Reason::InvalidDatabase, "Secret db does not exist".to_owned()));
    (world.intent.no_database, world.seen.cannot_provision) = (missing.clone(), missing);
    world.intent.process.release.version = "v0.18.0".parse().unwrap();
    world.broken.insert(world.names().remove(0));
    assert_eq!(world.run(5 * GRACE), "InvalidDatabase: Secret db does not exist");
    assert_eq!(world.running, orders);
}

#[test]
fn no_client_reaches_another_database_until_it_is_accepted_by_its_id() {
    for (replicas, is_down) in [(1, false), (1, true), (3, false), (3, true)] {
        let mut world = World::serving(replicas);
        world.databases.insert("busier", 900);
        if is_down {
            world.databases.remove("a");
            world.run(GRACE);
        }
        world.use_database("busier");
        let wait = world.run(5 * GRACE);
        assert!(wait.contains("accept-database=b"), "{wait}");
        assert_eq!(world.exposed, ["a".to_owned()].into());

        (world.intent.accepted_database, world.intent.retry) = ("b".into(), "b".into());
        world.settle();
        assert_eq!((world.on("busier"), world.membership.database.as_deref()), (replicas, Some("b")));
    }
}

#[test]
fn a_database_that_is_emptied_under_the_instances_closes_them() {
    let mut world = World::serving(3);
    world.membership.database = Some("before".into());
    assert!(world.run(5 * GRACE).starts_with("OtherDatabase"));
    assert!(world.running.len() == 3 && world.running.values().all(|order| order.closed));
}
