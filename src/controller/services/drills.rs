//! Drills, as the spec asks for them and as status shows them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::backups;
use crate::{
    api::{
        Reason, VerificationStatus,
        names::{annotation, condition::BACKUP_VERIFIED},
    },
    controller::scope::{Scope, status::Summary},
    domain::{Schedule, whole_seconds},
    plan::{Observation, drill},
    protocol::Proof,
    state::State,
};

pub fn plan(scope: &Scope<'_>, state: &mut State, seen: &Observation, is_settled: bool) -> drill::Plan {
    let Some(backup) = &scope.etcd.spec.backup else {
        state.drills = None;
        return drill::Plan::default();
    };
    let seen = drill::Seen {
        now: scope.now,
        folder: backups::folder(backup),
        schedule: backup.verify.schedule.parse().ok(),
        request: scope.annotation(annotation::VERIFY).to_string(),
        is_settled,
        agents: &seen.agents,
    };
    drill::plan(&mut state.drills, &seen)
}

pub fn describe(scope: &Scope<'_>, state: &State, plan: &drill::Plan, summary: &mut Summary) {
    let last = state.drills.as_ref().and_then(|drills| drills.last.as_ref());
    summary.status.last_verification =
        last.map(|last| VerificationStatus { time: Time(whole_seconds(last.time)), request: last.request.clone() });
    let Some((backup, drills)) = scope.etcd.spec.backup.as_ref().zip(state.drills.as_ref()) else {
        return summary.unset(BACKUP_VERIFIED);
    };
    plan.wake_at.into_iter().for_each(|time| summary.wake_at(time, scope.now));
    let next = match (&drills.running, plan.held_by, plan.wake_at) {
        (Some(running), ..) => Some(format!("a drill runs on machine {}", running.machine)),
        (_, Some(cause), _) => Some(format!("a drill waits for {cause}")),
        (_, _, tick) => tick.filter(|_| last.is_none()).map(|tick| format!("the first drill is due at {tick}")),
    };
    let (status, reason, found) = match (backup.verify.schedule.parse::<Schedule>(), last.map(|last| &last.proof)) {
        (Err(error), _) => (Some(false), Reason::InvalidBackup, Some(format!("spec.backup.verify.schedule: {error}"))),
        (_, None) => (None, Reason::Pending, None),
        (_, Some(Proof::Whole(found))) => (Some(true), Reason::Verified, Some(found.clone())),
        (_, Some(Proof::Partial(found))) => (Some(true), Reason::PartlyVerified, Some(found.clone())),
        (_, Some(Proof::Failed(cause))) => (Some(false), Reason::VerificationFailed, Some(cause.clone())),
    };
    summary.set(BACKUP_VERIFIED, status, reason, found.into_iter().chain(next).collect::<Vec<_>>().join("; "));
}
