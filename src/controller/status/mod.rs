//! What a reconcile has found, and writing that to status without ever repeating a write.

mod measures;
mod store;

pub(super) use measures::glance;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::json;

use super::{
    error::Error,
    pace::Pace,
    scope::{Scope, apply_status},
};
use crate::api::{EtcdCluster, EtcdClusterStatus, MemberStatus, Obstacle, Reason, find_condition, names::condition};

/// A condition before it is compared with the one that is there.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub kind: &'static str,
    /// `None` is Unknown.
    pub status: Option<bool>,
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub fn new(
        kind: &'static str,
        status: impl Into<Option<bool>>,
        reason: Reason,
        message: impl Into<String>,
    ) -> Self {
        Self { kind, status: status.into(), reason, message: message.into() }
    }

    pub fn after(&self, earlier: &[Condition], generation: Option<i64>, now: Timestamp) -> Condition {
        let status = self.status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let same = find_condition(earlier, self.kind).filter(|old| old.status == status);
        Condition {
            type_: self.kind.into(),
            status: status.into(),
            reason: self.reason.to_string(),
            message: self.message.clone(),
            observed_generation: generation,
            last_transition_time: same.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    }
}

pub struct Summary {
    pub status: EtcdClusterStatus,
    verdicts: Vec<Verdict>,
    measures: Option<measures::Measures>,
    pace: Pace,
    wake: Duration,
}

impl Summary {
    /// Whatever a reconcile does not get to keeps its last value.
    pub fn new(etcd: &EtcdCluster, pace: Pace) -> Self {
        let status = etcd.status.clone().unwrap_or_default();
        Self { status, verdicts: Vec::new(), measures: None, pace, wake: pace.resync() }
    }

    pub fn set(
        &mut self,
        kind: &'static str,
        status: impl Into<Option<bool>>,
        reason: Reason,
        message: impl Into<String>,
    ) {
        self.verdicts.retain(|verdict| verdict.kind != kind);
        self.verdicts.push(Verdict::new(kind, status, reason, message));
    }

    pub fn unset(&mut self, kind: &str) {
        self.status.conditions.retain(|condition| condition.type_ != kind);
    }

    pub fn verdict(&self, kind: &str) -> Option<&Verdict> {
        self.verdicts.iter().find(|verdict| verdict.kind == kind)
    }

    /// The first reason given is the one that `Progressing` shows.
    fn progress(&mut self, ends_by_itself: bool, reason: Reason, message: String) {
        if self.verdict(condition::PROGRESSING).is_none() {
            self.set(condition::PROGRESSING, ends_by_itself, reason, message);
        }
    }

    pub fn working(&mut self, reason: Reason, message: String) {
        self.progress(true, reason, message);
    }

    pub fn blocked(&mut self, reason: Reason, message: String) {
        self.progress(false, reason, message);
        self.poll();
    }

    pub fn converged_unless_said(&mut self) {
        self.progress(false, Reason::Converged, String::new());
    }

    pub fn fail(&mut self, error: &Error) {
        let (reason, message): Obstacle = error.obstacle();
        if matches!(error, Error::Halted { .. }) && self.verdict(condition::AVAILABLE).is_none() {
            // Nobody is looking at a store that exists, and one that does not is not available.
            let status = self.status.cluster_id.is_none().then_some(false);
            self.set(condition::AVAILABLE, status, reason, message.clone());
        }
        if [Reason::CALost, Reason::InvalidCA, Reason::WaitingForCA].contains(&reason) {
            self.set(condition::CERTIFICATES_AVAILABLE, false, reason, message.clone());
        }
        self.set(condition::PROGRESSING, false, reason, message);
    }

    pub fn wake_in(&mut self, delay: Duration) {
        self.wake = self.wake.min(delay);
    }

    pub fn wake_at(&mut self, time: Timestamp, now: Timestamp) {
        if time > now {
            self.wake_in(time.duration_since(now).unsigned_abs());
        }
    }

    pub fn poll(&mut self) {
        self.wake_in(self.pace.poll());
    }

    /// Returns when to look again.
    pub async fn write(mut self, scope: &Scope<'_>) -> Result<Duration, Error> {
        let before = scope.etcd.status.clone().unwrap_or_default();
        let generation = scope.etcd.metadata.generation;
        for verdict in &self.verdicts {
            let new = verdict.after(&before.conditions, generation, scope.now);
            let old = find_condition(&before.conditions, verdict.kind);
            if is_alarming(verdict) && old.is_none_or(|old| old.reason != new.reason) {
                scope.warn(verdict.reason, verdict.message.clone());
            }
            self.status.conditions.retain(|old| old.type_ != new.type_);
            self.status.conditions.push(new);
        }
        self.status.conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
        (self.status.observed_generation, self.status.selector) = (generation, Some(scope.selector()));
        self.export(scope);
        if self.status != before {
            let resource = ApiResource::erase::<EtcdCluster>(&());
            apply_status(&scope.etcd_api(), &resource, &scope.name, json!(self.status)).await?;
            log_members(&before.members, &self.status.members);
        }
        Ok(self.wake)
    }
}

fn log_members(before: &[MemberStatus], after: &[MemberStatus]) {
    for MemberStatus { machine: member, id, healthy, leader, learner, version, .. } in after {
        let state = (id, healthy, leader, learner, version);
        if !before.iter().any(|old| (&old.id, &old.healthy, &old.leader, &old.learner, &old.version) == state) {
            tracing::info!(member, id, healthy, leader, learner, version, "a member has changed");
        }
    }
    for old in before.iter().filter(|old| after.iter().all(|new| new.id != old.id)) {
        tracing::info!(member = old.machine, id = old.id, "a member has left");
    }
}

fn is_alarming(verdict: &Verdict) -> bool {
    verdict.status == Some(false)
        && match verdict.kind {
            condition::PROGRESSING => verdict.reason != Reason::Converged,
            condition::BACKUP_CURRENT => verdict.reason != Reason::Pending,
            condition::CERTIFICATES_AVAILABLE => verdict.reason == Reason::CAExpiring,
            _ => false,
        }
}

/// Writes our conditions on an object of Cluster API's.
pub async fn write_conditions(
    scope: &Scope<'_>,
    resource: &ApiResource,
    object: &DynamicObject,
    verdicts: &[Verdict],
) -> Result<(), Error> {
    let earlier: Vec<Condition> =
        serde_json::from_value(object.data["status"]["conditions"].clone()).unwrap_or_default();
    let ours: Vec<_> =
        verdicts.iter().map(|verdict| verdict.after(&earlier, object.metadata.generation, scope.now)).collect();
    if ours.iter().all(|condition| earlier.contains(condition)) {
        return Ok(());
    }
    apply_status(&scope.api(resource), resource, &object.name_any(), json!({"conditions": ours})).await
}
