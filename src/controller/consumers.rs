//! The copies of the client certificate on control-plane machines.
//!
//! A machine keeps the copy that it was made with, so only a rollout replaces it. Which copy a
//! machine has follows from when it was made.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    error::Error,
    scope::{Scope, merge},
    state::State,
    status::Summary,
};
use crate::{
    api::Reason,
    capi::{CONTROL_PLANE_LABEL, Cluster, ControlPlane, Machine, core_resource},
    domain::{sha256_hex, whole_seconds},
    pki::{self, Lifetime},
    plan::rotation::Ca,
};

/// Covers creation times being rounded down, and Cluster API's cache of the Secrets.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);
const ROLLOUT_MARGIN: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handout {
    /// Machines made from this time on have this copy, or a later one.
    since: Timestamp,
    lifetime: Lifetime,
    /// A digest of which CA signed it, and which were trusted beside it.
    trust: String,
}

/// Notes a certificate that is in the Secret now.
pub fn record(state: &mut State, certificate: &str) -> Result<(), Error> {
    let trust = sha256_hex(json!([state.trust.signer(Ca::Main), state.trust.trusted(Ca::Main)]).to_string());
    let lifetime = pki::lifetime(certificate)?;
    let since = match state.handouts.last() {
        Some(last) if (last.lifetime, &last.trust) == (lifetime, &trust) => return Ok(()),
        Some(_) => whole_seconds(Timestamp::now() + SETTLING),
        None => Timestamp::UNIX_EPOCH,
    };
    state.handouts.push(Handout { since, lifetime, trust });
    Ok(())
}

fn held_by(handouts: &[Handout], created: Timestamp) -> usize {
    handouts.iter().rposition(|handout| handout.since <= created).unwrap_or(0)
}

/// When each of `machines` was first known to have been made.
fn births(known: &BTreeMap<String, Timestamp>, machines: &[Machine]) -> BTreeMap<String, Timestamp> {
    machines.iter().map(|machine| (machine.0.name_any(), born(known, machine))).collect()
}

fn born(known: &BTreeMap<String, Timestamp>, machine: &Machine) -> Timestamp {
    known.get(&machine.0.name_any()).copied().unwrap_or(machine.created())
}

/// KCP replaces the Machines created before this, and one that has moved is younger than its copy.
fn rollout_time(latest: &Handout, newest_due: &Machine) -> Timestamp {
    latest.since.max(newest_due.created() + SignedDuration::from_secs(1))
}

/// Whether a rollout that the user has planned leaves enough time to finish before a copy expires.
fn is_in_time(planned: Timestamp, expiry: Timestamp, now: Timestamp) -> bool {
    now < planned && expiry.duration_since(planned) >= ROLLOUT_MARGIN
}

pub async fn machines(scope: &Scope<'_>) -> Result<Vec<Machine>, Error> {
    scope.cluster_machines(CONTROL_PLANE_LABEL).await
}

/// For a control plane that we cannot roll: a machine from before this phase of a rotation.
pub async fn unrolled(scope: &Scope<'_>, state: &mut State) -> Result<Option<String>, Error> {
    let rotation = state.trust.rotation.as_ref().filter(|rotation| rotation.next.contains_key(&Ca::Main));
    let Some(rotation) = rotation.filter(|_| state.ledger.published) else { return Ok(None) };
    state.consumers_born = births(&state.consumers_born, &machines(scope).await?);
    let old = state.consumers_born.iter().find(|(_, born)| **born < rotation.since + SETTLING);
    Ok(old.map(|(name, _)| format!("you to replace control-plane machine {name}")))
}

/// Asks for a rollout if a machine's copy is due: of the KubeadmControlPlane, or else of the user.
/// Returns a machine whose trust is out of date.
pub async fn follow(
    scope: &Scope<'_>,
    cluster: &Cluster,
    control_plane: Option<&ControlPlane>,
    state: &mut State,
    summary: &mut Summary,
) -> Result<Option<String>, Error> {
    let machines = machines(scope).await?;
    state.consumers_born = births(&state.consumers_born, &machines);
    let oldest = state.consumers_born.values().copied().min().unwrap_or(scope.now).min(scope.now);
    state.handouts.drain(..held_by(&state.handouts, oldest));
    let Some(latest) = state.handouts.last() else { return Ok(None) };

    let copy = |machine: &Machine| &state.handouts[held_by(&state.handouts, born(&state.consumers_born, machine))];
    summary.status.client_certificate_expiry =
        machines.iter().map(|machine| copy(machine).lifetime.until).min().map(Time);
    let validity = scope.etcd.spec.certificates.validity.0;
    let is_due = |copy: &Handout| {
        copy != latest && (copy.trust != latest.trust || copy.lifetime.renew_at(validity) <= scope.now)
    };
    let Some(newest_due) = machines.iter().filter(|machine| is_due(copy(machine))).max_by_key(|m| m.created()) else {
        return Ok(None);
    };
    let (name, until) = (newest_due.0.name_any(), copy(newest_due).lifetime.until);
    let cause = format!("control-plane machine {name} has an old client certificate or CA (valid until {until})");
    let behind = machines.iter().find(|machine| copy(machine).trust != latest.trust);
    let behind = behind.map(|machine| format!("control-plane machine {}", machine.0.name_any()));
    let Some(control_plane) = control_plane else {
        summary.blocked(Reason::ControlPlaneNeedsRollout, format!("{cause}; replace it"));
        return Ok(behind);
    };
    let message = format!("{cause}, so the control plane is rolled");

    let expiry = summary.status.client_certificate_expiry.as_ref().map_or(until, |time| time.0);
    if let Some(planned) =
        control_plane.rollout_after().filter(|at| behind.is_none() && is_in_time(*at, expiry, scope.now))
    {
        summary.wake_at(planned, scope.now);
        return Ok(None);
    }
    // KCP replaces machines made before `rollout.after`. Moving it again would restart a rollout.
    let under_way =
        control_plane.rollout_after().is_some_and(|after| newest_due.created() < after && after <= scope.now);
    let start = rollout_time(latest, newest_due);
    let after = json!({"rollout": {"after": start}});
    if !under_way && start <= scope.now {
        if cluster.has_topology() {
            let patch = json!({"spec": {"topology": {"controlPlane": after}}});
            merge(&scope.api(&core_resource("Cluster")), &cluster.0.name_any(), patch).await?;
        } else {
            merge(&scope.api(&ControlPlane::resource()), &control_plane.0.name_any(), json!({"spec": after})).await?;
        }
        scope.warn(Reason::RollingControlPlane, message.clone());
    }
    summary.wake_at(start, scope.now);
    summary.poll();
    summary.working(Reason::RollingControlPlane, message);
    Ok(behind)
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn machine(name: &str, created: i64) -> Machine {
        let mut object = DynamicObject::new(name, &core_resource("Machine"));
        object.metadata.creation_timestamp = Some(Time(at(created)));
        Machine(object)
    }

    #[test]
    fn a_machine_that_has_moved_keeps_its_age_and_one_that_is_gone_is_forgotten() {
        let before = births(&BTreeMap::new(), &[machine("moved", 10), machine("gone", 20)]);
        let after = births(&before, &[machine("moved", 500), machine("new", 600)]);
        assert_eq!(after, [("moved".into(), at(10)), ("new".into(), at(600))].into());
    }

    #[test]
    fn a_planned_rollout_is_kept_only_if_it_comes_a_week_before_expiry() {
        let day = |number: i64| at(number * 86_400);
        assert_eq!([5, 93, 94].map(|planned| is_in_time(day(planned), day(100), day(10))), [false, true, false]);
    }

    #[test]
    fn a_rollout_reaches_a_machine_that_moved_after_the_new_copy_was_handed_out() {
        let latest =
            Handout { since: at(100), lifetime: Lifetime { from: at(100), until: at(900) }, trust: String::new() };
        assert_eq!(rollout_time(&latest, &machine("stayed", 99)), at(100));
        assert_eq!(rollout_time(&latest, &machine("moved", 500)), at(501));
    }
}
