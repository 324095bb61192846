//! What each phase of a recovery does. A phase returns an outcome to end the recovery.

use crate::{
    api::Reason,
    plan::{Planner, Wait},
    protocol::{BackupReason, Operation, Origin, Permit, Process, View},
    state::{
        Role,
        recovery::{Cause, Outcome, Phase, Recovery},
    },
};

impl Planner<'_> {
    pub(super) fn run_phase(&mut self, recovery: &mut Recovery, view: Option<&View>) -> Option<Outcome> {
        if recovery.is_of_a_part() {
            return self
                .bring_back(recovery)
                .unwrap_or_else(|cause| Some(recovery.outcome(self.seen.now, Some(cause))));
        }
        let result = match recovery.phase {
            Phase::Resolving if recovery.origin == Origin::Survivor => Ok(Some(Phase::Stopping)),
            Phase::Resolving => self.resolve(recovery),
            Phase::Preparing => self.prepare(recovery).map(|ready| ready.then_some(Phase::BackingUp)),
            Phase::BackingUp => self.save_old_data(recovery, view).map(|saved| saved.then_some(Phase::Stopping)),
            Phase::Stopping => self.switch_over(recovery),
            Phase::Starting => Ok(self.await_new_store(recovery).then_some(Phase::Finishing)),
            Phase::Finishing => return self.finish(recovery).then(|| recovery.outcome(self.seen.now, None)),
        };
        match result {
            Ok(next) => recovery.phase = next.unwrap_or(recovery.phase),
            // Without a store there is nothing to go back to, and the agents keep trying.
            Err(cause) if recovery.origin.is_live() => self.wait(Wait::Blocked {
                reason: Reason::CannotMigrate,
                message: format!("{} cannot be copied: {cause}", recovery.origin),
            }),
            Err(cause) if recovery.cause == Cause::Creation => self.wait(Wait::Blocked {
                reason: Reason::RestoreFailed,
                message: format!("spec.restoreFrom cannot be used: {cause}"),
            }),
            Err(cause) => return Some(recovery.outcome(self.seen.now, Some(cause))),
        }
        None
    }

    pub(super) fn save_old_data(&mut self, recovery: &Recovery, view: Option<&View>) -> Result<bool, String> {
        let restore = self.restore_behind(recovery).filter(|_| self.intent.wishes.latest.is_some());
        if restore.is_none_or(|restore| restore.skip_backup) {
            return Ok(true);
        }
        if view.is_none() && self.plan.view.is_none() {
            // An election, or a link that has dropped, is no reason to go without.
            if recovery.had_quorum() && !self.elapsed(recovery.since, self.intent.grace) {
                self.restoring(recovery, "waiting for a member that can serve a backup first".into());
                return Ok(false);
            }
            self.warn(Reason::BackupSkipped, "no member can serve, so no backup is taken before the restore".into());
            return Ok(true);
        }
        let id = format!("restore/{}", recovery.id);
        match self.back_up(id.clone(), BackupReason::BeforeRestore) {
            Some(stage) if self.backup_fails(&id) && self.is_out_of_patience(recovery) => Err(stage),
            stage => Ok(stage.map(|stage| self.restoring(recovery, stage)).is_none()),
        }
    }

    fn switch_over(&mut self, recovery: &mut Recovery) -> Result<Option<Phase>, String> {
        if !self.stop_old_members(recovery) {
            return Ok(None);
        }
        // Chosen anew each round, since a member with more of the log may yet come back.
        let logs = recovery.old_voters.iter().filter_map(|name| Some((self.report(name)?.log_end?, name.clone())));
        let survivor = logs.max().map(|(_, name)| name);
        if recovery.cause == Cause::LostQuorum
            && recovery.asked != Origin::Empty
            && survivor.is_some()
            && recovery.origin != Origin::Survivor
        {
            recovery.origin = Origin::Survivor;
            self.assign(recovery, Vec::new());
        }
        if recovery.origin == Origin::Survivor {
            if self.misses_survivor(recovery, survivor.is_some()) {
                return Ok(None);
            }
            match (survivor, &self.intent.wishes.latest) {
                (Some(survivor), _) => self.assign(recovery, vec![survivor]),
                (None, Some(latest)) if recovery.cause == Cause::LostQuorum => {
                    recovery.origin = latest.clone();
                    self.assign(recovery, Vec::new());
                    return Ok(Some(Phase::Resolving));
                }
                (None, _) => return Err("no member that can be reached has a readable log".into()),
            }
        }
        if let Some(obstacle) = self.seen.cannot_bootstrap.as_ref().filter(|_| recovery.cause == Cause::Creation) {
            self.wait(Wait::blocked(obstacle));
            return Ok(None);
        }
        if !self.prepare(recovery)? || !self.prove_stopped(recovery) {
            return Ok(None);
        }
        self.start_new_store(recovery);
        Ok(Some(Phase::Starting))
    }

    /// A dropped link is no reason to settle for older data, until it has lasted for the grace.
    fn misses_survivor(&mut self, recovery: &mut Recovery, has_another: bool) -> bool {
        let awaited = if has_another { &recovery.members } else { &recovery.old_voters };
        let missing =
            awaited.iter().find(|name| self.report(name).is_none() && !self.seen.witness.terminated.contains(*name));
        let Some(name) = missing.cloned() else {
            recovery.missed_since = None;
            return false;
        };
        let since = *recovery.missed_since.get_or_insert(self.seen.now);
        let waiting = !self.elapsed(since, self.intent.grace);
        if waiting {
            self.restoring(recovery, format!("machine {name} may hold the newest data: {}", self.trouble(&name)));
        }
        waiting
    }

    fn start_new_store(&mut self, recovery: &Recovery) {
        let now = self.seen.now;
        let records = recovery.members.iter().filter_map(|name| self.plan.membership.machines.get(name));
        let newest = records.map(|record| &record.order.process).max_by_key(|process| process.release.version);
        let Some(newest) = newest.cloned() else { return };
        // The data was checked against the machines' own release, so another series may not open it.
        let quotas = self.each(Role::is_voter).map(|(_, record)| record.order.process.quota_bytes);
        let (wanted, quota) = (self.wanted_process(&newest), quotas.fold(self.intent.process.quota_bytes, u64::max));
        let process = if wanted.release.version.minor == newest.release.version.minor { wanted } else { newest };

        let membership = &mut self.plan.membership;
        let seeds = membership.machines.values().filter_map(|record| record.order.seed.as_ref());
        membership.first_revision = seeds.map(|seed| seed.revision).fold(membership.first_revision, i64::max);
        membership.epoch = (membership.epoch + 1).max(now.as_second().unsigned_abs());
        let peer_cn = format!("peer-{}-{}", membership.instance, membership.epoch);
        (membership.peer_cn, membership.seen_index) = (Some(peer_cn.clone()), 0);
        (membership.failures, membership.reclaim, membership.fenced) = (None, None, Vec::new());
        let process = Process { peer_cn, trust: self.intent.process.trust.clone(), ..process };
        // Whether the data fits a lower quota shows only once it runs.
        let process = Process { quota_bytes: process.quota_bytes.max(quota), ..process };
        let permit =
            Permit { id: recovery.id, members: recovery.members.clone(), restoring: true, ..Permit::default() };
        for (name, old) in self.records(Role::is_live) {
            let serving = old.serving && self.stays_a_target(recovery, &name);
            self.update(&name, |record| {
                record.stand_down(Role::Spare, now);
                (record.order.seed, record.order.stopped) = (None, false);
                if recovery.members.contains(&name) {
                    (record.role, record.serving) = (Role::Initial, serving);
                    (record.order.permit, record.order.process) = (Some(permit.clone()), process.clone());
                }
            });
            // At once, since this recovery may never finish.
            if !old.role.is_spare()
                && recovery.asked != Origin::Empty
                && self.report(&name).is_none()
                && !recovery.members.contains(&name)
            {
                self.keep_disk(&name);
            }
        }
        self.restoring(recovery, "starting the new store".into());
    }

    fn await_new_store(&mut self, recovery: &Recovery) -> bool {
        let serving = |name: &String| self.settled(name)?.etcd.as_ref().filter(|etcd| etcd.view.is_some());
        if let Some(etcd) = recovery.members.iter().find_map(serving) {
            self.plan.membership.cluster = Some(etcd.cluster);
            return true;
        }
        self.revive(|role| role == Role::Initial);
        let stages: Vec<_> = recovery.members.iter().map(|name| format!("{name}: {}", self.trouble(name))).collect();
        self.restoring(recovery, format!("starting the new store. {}", stages.join("; ")));
        false
    }

    /// No client gets in until the store takes writes, and an API server would not panic on it.
    fn finish(&mut self, recovery: &Recovery) -> bool {
        let Some(view) = self.find_quorum() else {
            self.restoring(recovery, "waiting for the new store's members".into());
            return false;
        };
        self.follow_members(view);
        let operation = if !view.alarms.is_empty() && !self.is_over_quota() {
            Operation::Disarm { alarms: view.alarms.clone() }
        } else if !view.has_compaction_key
            && view.alarms.is_empty()
            && self.intent.wishes.serves_kubernetes
            && !recovery.origin.is_live()
        {
            Operation::SeedCompactionKey
        } else {
            for (name, _) in self.records(Role::is_spare) {
                let is_old = recovery.old_voters.contains(&name) || recovery.old_learners.contains(&name);
                match is_old && self.report(&name).is_none() {
                    true if recovery.asked == Origin::Empty => self.retire(&name),
                    true => self.keep_disk(&name),
                    false => {}
                }
            }
            return true;
        };
        self.restoring(recovery, "making the new store ready for clients".into());
        let _ = self.ask_etcd(view, None, operation);
        false
    }

    /// Then the alarm is not stale, and reclaiming space deals with it.
    fn is_over_quota(&self) -> bool {
        self.records(Role::is_voter).iter().any(|(name, record)| {
            let etcd = self.report(name).and_then(|report| report.etcd.as_ref());
            etcd.is_some_and(|etcd| etcd.db_bytes >= record.order.process.quota_bytes)
        })
    }
}
