//! Changing the release, flags or trust of running members, within etcd's version rules.

use super::{Intent, Planner, Turn, Wait, space::has_room};
use crate::{
    api::Reason,
    domain::{EtcdVersion, Minor},
    protocol::{BackupReason, Operation, Process, View},
    state::{MachineState, Role, work::Task},
};

impl Intent {
    /// Where the binaries came from is no reason to restart.
    pub fn is_met_by(&self, process: &Process) -> bool {
        self.has_settings_of(process) && process.trust == self.process.trust
    }

    /// `current`, with what waits for no window: a CA or a password may run out, and a shard is asked for in need.
    fn pressing(&self, current: &Process) -> Process {
        let Process { trust, database, gateway, .. } = self.process.clone();
        Process { trust, database, gateway, ..current.clone() }
    }

    pub(super) fn has_settings_of(&self, process: &Process) -> bool {
        same_settings(process, &self.process)
    }
}

fn same_settings(a: &Process, b: &Process) -> bool {
    let rest = Process { release: b.release.clone(), trust: b.trust.clone(), ..a.clone() };
    a.release.version == b.release.version && rest == *b
}

impl Planner<'_> {
    fn running_versions(&self) -> impl Iterator<Item = EtcdVersion> {
        let voters = self.plan.membership.machines.values().filter(|record| record.role.is_voter());
        voters.map(|record| record.order.process.release.version)
    }

    fn is_asked_for(&self, process: &Process) -> bool {
        let intent = self.intent;
        let mut running = self.each(Role::is_voter).map(|(_, record)| &record.order.process);
        let is_next = |now: &Process| !same_settings(now, process) && same_settings(&intent.pressing(now), process);
        (process.release == intent.process.release && intent.has_settings_of(process))
            || (intent.window.is_closed() && running.any(is_next))
    }

    /// Why members must not move to the spec's settings.
    pub(super) fn refusal(&self) -> Option<Wait> {
        let intent = self.intent;
        if let Some(wait) = intent.no_database.as_ref().map(Wait::blocked).or_else(|| self.quota_too_low()) {
            return Some(wait);
        }
        let wanted = intent.process.release.version;
        if let Some(rejected) = &self.plan.membership.rejected
            && rejected.retry == intent.retry
            && self.is_asked_for(&rejected.process)
        {
            let (machine, cause) = (rejected.machine.clone(), rejected.cause.clone());
            let (version, defers) = (rejected.process.release.version, self.defers_settings());
            return Some(Wait::RolledBack { machine, version, cause, defers });
        }
        self.running_versions().filter(|running| !running.is_kine()).find_map(|running| {
            let (from, to) = (running.minor.0, wanted.minor.0);
            let path = match running.needed_before_upgrade().filter(|_| to > from) {
                Some(patch) => format!("{patch} or a later {} release", patch.minor),
                None if to > from + 1 => format!("a {} release", Minor(from + 1)),
                None if to + 1 < from => format!("a {} release", Minor(from - 1)),
                None => return None,
            };
            Some(Wait::VersionRefused { wanted, running, path })
        })
    }

    /// One member over its quota makes the whole store refuse writes.
    fn quota_too_low(&self) -> Option<Wait> {
        let quota = self.intent.process.quota_bytes;
        let lowered = self.each(Role::is_voter).filter(|(_, record)| record.order.process.quota_bytes > quota);
        let mut sizes = lowered.filter_map(|(name, _)| Some((name, self.report(name)?.etcd.as_ref()?.db_bytes)));
        let (name, _) = sizes.find(|(_, bytes)| !has_room(*bytes, quota))?;
        let message = format!(
            "spec.etcd.quota leaves no room for the database of member {name}, so the members keep their settings; raise it"
        );
        Some(Wait::Blocked { reason: Reason::QuotaTooLow, message })
    }

    /// What a member that runs `current` should run. New trust rolls out even if the rest cannot.
    pub(super) fn wanted_process(&self, current: &Process) -> Process {
        if self.needs_room(current) {
            Process { quota_bytes: self.intent.process.quota_bytes, ..current.clone() }
        } else if self.refusal().is_some() || self.intent.has_settings_of(current) {
            Process { trust: self.intent.process.trust.clone(), ..current.clone() }
        } else if self.defers_settings() {
            self.intent.pressing(current)
        } else {
            self.intent.process.clone()
        }
    }

    /// A joiner runs only settings that a healthy voter is known to run. Of those, the newest
    /// release can always join; an older one only while a voter holds the store's version down.
    pub(super) fn joining_process(&self) -> Process {
        let proven = self
            .each(Role::is_voter)
            .filter(|(name, record)| self.plan.healthy.contains(*name) && record.fallback.is_none());
        let proven: Vec<_> = proven.map(|(_, record)| &record.order.process).collect();
        let newest = proven.iter().max_by_key(|process| process.release.version);
        match newest {
            Some(newest) if !proven.iter().any(|p| same_settings(p, &self.intent.process)) => {
                Process { trust: self.intent.process.trust.clone(), ..(*newest).clone() }
            }
            _ => self.intent.process.clone(),
        }
    }

    /// Whether a member needs a restart, has the binaries for it, and would start.
    pub(super) fn can_restart(&self, name: &str, record: &MachineState, view: &View) -> bool {
        let current = &record.order.process;
        let wanted = self.wanted_process(current);
        let (from, to) = (current.release.version, wanted.release.version);
        let staged = self.settled(name).is_some_and(|report| report.staged == Some(to));
        wanted != *current && (from == to || staged) && (to.is_kine() || self.store_allows(from.minor, to.minor, view))
    }

    fn store_allows(&self, from: Minor, to: Minor, view: &View) -> bool {
        if to > from {
            return !view.downgrading && self.store_is_at(from, view);
        }
        // Without a downgrade or an older member to hold it, the store's version is about to rise.
        let held = view.downgrading || self.running_versions().any(|version| version.minor == to);
        to == from || (held && self.store_is_at(to, view))
    }

    fn store_is_at(&self, minor: Minor, view: &View) -> bool {
        let voters = self.each(Role::is_voter);
        let mut formats = voters.filter_map(|(name, _)| self.report(name)?.etcd.as_ref()?.storage);
        view.cluster_version == Some(minor) && formats.all(|format| format == minor)
    }

    pub(super) fn roll_settings(&mut self, view: &View) -> Turn {
        let refusal = self.refusal();
        if !matches!(refusal, Some(Wait::RolledBack { .. })) {
            self.plan.membership.rejected = None;
        }
        let to = self.intent.process.release.version.minor;
        let turning_back = refusal.is_some() || view.cluster_version.is_some_and(|minor| minor < to);
        if view.downgrading && turning_back {
            self.wait(refusal.unwrap_or(Wait::VersionSettling { to }));
            return self.ask_etcd(view, None, Operation::CancelDowngrade);
        }
        // No member restarts until all have the release, so a failed download stops nothing halfway.
        if !self.stage() {
            return Turn::Free;
        }
        let may_change = refusal.is_none() && !self.defers_settings();
        if may_change && !self.is_backed_up_for_change() {
            return Turn::Taken;
        }
        if may_change && !view.downgrading && view.cluster_version.is_some_and(|minor| minor > to) {
            self.wait(Wait::VersionSettling { to });
            return self.ask_etcd(view, None, Operation::EnableDowngrade { to });
        }
        let next = self.leader_last(view, |r| self.wanted_process(&r.order.process) != r.order.process);
        let record = next.as_ref().and_then(|name| self.plan.membership.machines.get_key_value(name));
        match (record, refusal) {
            (Some((name, record)), _) if self.can_restart(name, record, view) => {
                return self.begin(&name.clone(), Task::Restart);
            }
            (_, Some(refusal)) => self.wait(refusal),
            (None, None) if !may_change || (!view.downgrading && self.store_is_at(to, view)) => {}
            (_, None) => self.wait(Wait::VersionSettling { to }),
        }
        Turn::Free
    }

    fn is_backed_up_for_change(&mut self) -> bool {
        let wanted = self.intent.process.release.version;
        if self.intent.wishes.latest.is_none() || self.running_versions().all(|version| version == wanted) {
            self.plan.membership.backed_up_for = None;
        } else if self.plan.membership.backed_up_for != Some(wanted) {
            let id = format!("version/{wanted}/{}", self.plan.membership.counter);
            if let Some(stage) = self.back_up(id, BackupReason::BeforeVersionChange) {
                self.wait(Wait::BackingUp { version: wanted, stage });
                return false;
            }
            // The next change to this version needs a backup of its own.
            self.plan.membership.next();
            self.plan.membership.backed_up_for = Some(wanted);
        }
        true
    }

    /// Has voters download the release that they will restart on. True once all have it.
    pub(super) fn stage(&mut self) -> bool {
        let mut complete = true;
        for (machine, record) in self.records(Role::is_voter) {
            let wanted = self.wanted_process(&record.order.process).release;
            let version = wanted.version;
            let staged = (version != record.order.process.release.version).then_some(wanted);
            self.update(&machine, |record| record.order.staged.clone_from(&staged));
            let report = self.settled(&machine);
            if staged.is_some() && report.is_none_or(|report| report.staged != Some(version)) {
                let problem = report.and_then(|report| report.staging_problem.as_ref());
                let detail = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
                self.wait(Wait::Staging { machine, version, detail });
                complete = false;
            }
        }
        complete
    }
}
