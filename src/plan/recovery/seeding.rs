//! Choosing the machines of the new store, and having them build its data.

use crate::{
    plan::{Planner, Wait},
    protocol::{Data, Origin, Seed, Seeded},
    state::{
        Role,
        recovery::{Cause, Phase, Recovery},
    },
};

/// Keeps the new revision above an old store's that runs ahead of our clock.
const REVISION_MARGIN: i64 = 1_000_000_000;

impl Planner<'_> {
    /// Picks the machines of the new store: those that are there, or else new ones.
    fn gather(&mut self, recovery: &mut Recovery) -> bool {
        let is_lost = |planner: &mut Self, name: &String| {
            let gone = planner.plan.membership.machines.get(name).is_none_or(|r| planner.is_gone(name, r));
            gone || (planner.report(name).is_none() && planner.elapsed(recovery.since, planner.intent.grace))
        };
        if !recovery.members.is_empty() && !recovery.members.iter().any(|name| is_lost(self, name)) {
            return true;
        }
        let is_busy =
            |name: &String| self.settled(name).is_none() && self.report(name).is_some_and(|r| r.problem.is_none());
        let busy = self.each(Role::is_live).map(|(name, _)| name.clone()).find(is_busy);
        if let Some(name) = busy.filter(|_| !self.elapsed(recovery.since, self.intent.grace)) {
            self.restoring(recovery, format!("machine {name}: {}", self.trouble(&name)));
            return false;
        }
        let mut usable = self.records(Role::is_live);
        usable.retain(|(name, record)| {
            !self.is_gone(name, record) && self.settled(name).is_some_and(|r| r.data != Data::Unmounted)
        });
        usable.sort_by_key(|(name, record)| self.is_doomed(name, record));
        usable.truncate(self.intent.replicas);
        let members = match recovery.cause {
            // No two snapshots of a running store are the same, so the others join.
            Cause::Creation if recovery.origin.is_live() => {
                self.ready_initial_members().into_iter().flatten().take(1).collect()
            }
            Cause::Creation => self.ready_initial_members().unwrap_or_default(),
            _ => usable.into_iter().map(|(name, _)| name).collect(),
        };
        if members.is_empty() && recovery.cause != Cause::Creation {
            self.make_room(recovery);
        }
        self.assign(recovery, members);
        !recovery.members.is_empty()
    }

    /// The member list is part of the data, so other members mean another seed.
    pub(super) fn assign(&mut self, recovery: &mut Recovery, members: Vec<String>) {
        if recovery.members != members {
            (recovery.members, recovery.id) = (members, self.plan.membership.next());
            (recovery.since, recovery.kept_revision) = (self.seen.now, None);
        }
    }

    /// New machines come beside the old ones, which may yet turn up with their data.
    fn make_room(&mut self, recovery: &Recovery) {
        for (name, record) in self.records(Role::is_live) {
            if self.seen.witness.terminated.contains(&name) {
                self.retire(&name);
            } else if record.has_stood_down() && self.report(&name).is_none() && recovery.asked != Origin::Empty {
                self.keep_disk(&name);
            }
        }
        self.retire_failed_spares();
        self.prepare_spares();
        match (self.records(Role::is_spare).first(), &self.seen.cannot_provision) {
            (_, Some(obstacle)) => self.wait(Wait::blocked(obstacle)),
            (Some((name, _)), None) => self.restoring(recovery, format!("machine {name}: {}", self.trouble(name))),
            (None, None) => {
                for _ in 0..self.intent.replicas {
                    self.add_record();
                }
                self.restoring(recovery, "no machine is left, so new ones are made".into());
            }
        }
    }

    /// Orders the seed on `machines` and nowhere else. Returns their outcomes once all have one.
    pub(super) fn sow(&mut self, recovery: &Recovery, machines: &[String]) -> Result<Option<Vec<Seeded>>, String> {
        if let Some(name) = machines.iter().find(|name| self.is_too_old(name, &recovery.origin)) {
            let or = if recovery.origin.is_live() { "" } else { ", or give only the URL of a backup" };
            return Err(format!("the agent on machine {name} is too old for this; update it{or}"));
        }
        let ordered = self.plan.membership.machines.values().filter_map(|record| record.order.seed.clone());
        let seen = self.seen.agents.values().flatten().filter_map(|r| Some(r.view()?.revision));
        let highest = seen.fold(self.plan.membership.first_revision, i64::max);
        // No store takes a write each microsecond, so the clock is past all it ever served.
        let clock = self.seen.now.as_microsecond();
        let revision = if highest < clock { clock } else { highest.saturating_add(REVISION_MARGIN) };
        let seed = ordered.into_iter().find(|seed| seed.id == recovery.id).unwrap_or_else(|| Seed {
            id: recovery.id,
            origin: recovery.origin.clone(),
            members: recovery.members.clone(),
            token: format!("{}-{}-{}", self.plan.membership.instance, self.seen.now.as_second(), recovery.id),
            revision,
            owners: self.restore_behind(recovery).map(|restore| restore.owners.clone()).unwrap_or_default(),
            quota_bytes: None,
        });
        // A store that is down is better off full than not back at all.
        let is_chosen = recovery.cause != Cause::LostQuorum
            && matches!(recovery.origin, Origin::Backup { .. } | Origin::Replay { .. } | Origin::Live { .. });
        let quotas = self.each(Role::is_voter).map(|(_, record)| record.order.process.quota_bytes);
        let seed =
            Seed { quota_bytes: is_chosen.then(|| quotas.fold(self.intent.process.quota_bytes, u64::max)), ..seed };
        for (name, _) in self.records(|_| true) {
            self.update(&name, |record| record.order.seed = machines.contains(&name).then(|| seed.clone()));
        }
        let mut outcomes = Vec::new();
        let mut pending = None;
        for name in machines {
            let report = self.report(name).and_then(|r| r.seed.as_ref()).filter(|r| r.id == seed.id);
            match report.map(|report| &report.outcome) {
                Some(Seeded::Failed { cause, permanent }) if *permanent || self.is_out_of_patience(recovery) => {
                    return Err(format!("on machine {name}, {cause}"));
                }
                Some(Seeded::Failed { cause, .. }) => pending = Some(format!("on machine {name}, {cause}")),
                Some(outcome) => outcomes.push(outcome.clone()),
                None if self.report(name).is_none() => {
                    pending = Some(format!("machine {name}: {}", self.trouble(name)))
                }
                None => pending = pending.or(Some(format!("preparing the data on machine {name}"))),
            }
        }
        let complete = pending.is_none();
        pending.into_iter().for_each(|stage| self.restoring(recovery, stage));
        Ok(complete.then_some(outcomes))
    }

    fn is_too_old(&self, name: &str, origin: &Origin) -> bool {
        self.report(name).is_some_and(|report| report.protocol < origin.least_protocol())
    }

    /// One machine finds the backup and the revision, once, so that all restore the same.
    pub(super) fn resolve(&mut self, recovery: &mut Recovery) -> Result<Option<Phase>, String> {
        if recovery.origin.is_vague() {
            if !self.gather(recovery) {
                return Ok(None);
            }
            // Nobody has chosen to lose anything, so the log is replayed to its end where agents can do that.
            let to_end = recovery.origin.clone().until(Some("end".into()), self.seen.now);
            let can_replay = |name: &String| self.report(name).is_some() && !self.is_too_old(name, &to_end);
            if recovery.cause == Cause::LostQuorum
                && to_end != recovery.origin
                && recovery.members.iter().all(can_replay)
            {
                (recovery.origin, recovery.id) = (to_end, self.plan.membership.next());
            }
            let outcomes = self.sow(recovery, &recovery.members[..1])?;
            let Some([Seeded::Found { url, revision }]) = outcomes.as_deref() else { return Ok(None) };
            (recovery.origin, recovery.id) = (Origin::found(url.clone(), *revision), self.plan.membership.next());
        }
        Ok(Some(Phase::Preparing))
    }

    pub(super) fn prepare(&mut self, recovery: &mut Recovery) -> Result<bool, String> {
        if recovery.origin != Origin::Survivor && !self.gather(recovery) {
            return Ok(false);
        }
        let Some(outcomes) = self.sow(recovery, &recovery.members)? else { return Ok(false) };
        match outcomes.first() {
            Some(first @ Seeded::Ready { revision }) if outcomes.iter().all(|other| other == first) => {
                recovery.kept_revision = Some(*revision);
                Ok(true)
            }
            _ => Err("the machines did not all read the same data".into()),
        }
    }
}
