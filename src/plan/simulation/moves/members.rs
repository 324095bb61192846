//! A model of the stores, and of each member's gateway and mover.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::protocol::{Move, MoveReport, Revisions, Shards, ShardsReport, Stage, Verdict};

pub const SHARD: &str = "ns/widgets";
pub const KEY: &str = "/widgets";

/// It holds one object, or none.
#[derive(Clone, Copy, Default)]
pub struct Store {
    pub object: Option<u32>,
    pub revision: i64,
}

#[derive(Default)]
pub struct Stores {
    /// By URLs, of which the main store has none.
    pub all: BTreeMap<Vec<String>, Store>,
    /// By move, with its revision.
    verdicts: BTreeMap<String, (Verdict, u32)>,
    posts: u32,
}

impl Stores {
    pub fn at(&mut self, urls: &[String]) -> &mut Store {
        self.all.entry(urls.into()).or_default()
    }

    fn read(&self, it: &Move) -> (Verdict, u32) {
        self.verdicts.get(&it.id).copied().unwrap_or((Verdict::Free, 0))
    }

    fn post(&mut self, it: &Move, verdict: Verdict, after: u32) -> Option<u32> {
        self.posts += 1;
        (self.read(it).1 == after)
            .then(|| self.verdicts.insert(it.id.clone(), (verdict, self.posts)))
            .map(|_| self.posts)
    }

    fn insist(&mut self, it: &Move, verdict: Verdict) -> (Verdict, u32) {
        let (found, revision) = self.read(it);
        (!found.is_final()).then(|| self.post(it, verdict, revision));
        self.read(it)
    }

    fn copy(&mut self, it: &Move) {
        let object = self.at(&it.from.urls).object;
        let target = self.at(&it.to.urls);
        *target = Store { object, revision: target.revision + 1 };
    }

    fn clear(&mut self, it: &Move, urls: &[String]) -> MoveReport {
        self.at(urls).object = None;
        self.verdicts.remove(&it.id);
        MoveReport::Cleared
    }
}

/// Each but the first has the revision of the verdict that the mover last posted.
#[derive(Clone, Copy, Default)]
enum Step {
    #[default]
    Start,
    Copied(u32),
    Holding(u32),
    CaughtUp(u32, Revisions),
}

#[derive(Default)]
pub struct Member {
    pub held: Shards,
    pub in_force: Shards,
    pub report: ShardsReport,
    /// Until then its gateway goes on serving under what it last read.
    pub deaf_until: u32,
    obeyed: Option<(Verdict, u32)>,
    step: Step,
}

impl Member {
    /// `None` under a hold.
    pub fn destination(&self) -> Option<(Vec<String>, Revisions)> {
        let orders = &self.in_force;
        match (orders.moves.get(SHARD), self.obeyed, orders.routes.get(SHARD)) {
            (Some(it), Some((Verdict::Open(revisions), _)), _) => Some((it.to.urls.clone(), revisions)),
            (_, Some((Verdict::Held, _)), _) => None,
            (.., Some(route)) => (!route.urls.is_empty()).then(|| (route.urls.clone(), route.revisions)),
            (.., None) => Some((Vec::new(), orders.homes.get(KEY).copied().unwrap_or_default())),
        }
    }

    pub fn answer(&self) -> Option<u32> {
        self.obeyed.map(|(_, revision)| revision)
    }

    pub fn run_gateway(&mut self, stores: &mut Stores, random: &mut Rng) {
        self.in_force.clone_from(&self.held);
        let it = self.in_force.moves.get(SHARD).filter(|it| it.awaits_verdict());
        self.obeyed = it.map(|it| stores.read(it));
        if let (Some(it), Some((Verdict::Held, revision))) = (it, self.obeyed.filter(|_| random.u8(..40) == 0)) {
            stores.post(it, Verdict::Free, revision);
        }
        self.report.gateway = Some(self.in_force.digest());
    }

    pub fn restart_agent(&mut self) {
        (self.step, self.report.moves) = Default::default();
    }

    /// Takes one step. `all_answer` says whether every gateway has answered the verdict with that revision.
    pub fn run_mover(&mut self, it: &Move, stores: &mut Stores, all_answer: impl Fn(u32) -> bool) {
        let mut report = None;
        self.step = match (it.stage, self.step) {
            (Stage::Survey, _) => {
                let objects = u64::from(stores.at(&it.from.urls).object.is_some());
                let is_target_empty = stores.at(&it.to.urls).object.is_none();
                report = Some(MoveReport::Surveyed { objects, bytes: objects, is_target_empty });
                Step::Start
            }
            (Stage::Prepare | Stage::Settle, _) => Step::Start,
            (Stage::Purge, _) => {
                let is_open = matches!(stores.read(it).0, Verdict::Open(_));
                report = Some(if is_open { stores.clear(it, &it.from.urls) } else { MoveReport::Cleared });
                Step::Start
            }
            (Stage::Abandon, _) if self.report.moves.get(&it.id) == Some(&MoveReport::Cleared) => Step::Start,
            (Stage::Abandon, _) | (_, Step::Start) => {
                let wanted = if it.stage == Stage::Abandon { Verdict::Abandoned } else { Verdict::Free };
                let (verdict, revision) = stores.insist(it, wanted);
                match verdict {
                    Verdict::Open(revisions) => report = Some(MoveReport::Open(revisions)),
                    Verdict::Abandoned => report = Some(stores.clear(it, &it.to.urls)),
                    _ => stores.copy(it),
                }
                if report.is_some() { Step::Start } else { Step::Copied(revision) }
            }
            (_, Step::Copied(called)) => stores.post(it, Verdict::Held, called).map_or(Step::Start, Step::Holding),
            (_, Step::Holding(held)) if stores.read(it).1 != held => Step::Start,
            (_, Step::Holding(held)) if !all_answer(held) => Step::Holding(held),
            (_, Step::Holding(held)) => {
                let (last, base) = (stores.at(&it.from.urls).revision + it.shift, stores.at(&it.to.urls).revision);
                stores.copy(it);
                Step::CaughtUp(held, Revisions::after(last, base, base + 1))
            }
            (_, Step::CaughtUp(held, revisions)) => {
                stores.post(it, Verdict::Open(revisions), held);
                Step::Start
            }
        };
        self.report.moves.extend(report.map(|report| (it.id.clone(), report)));
    }
}
