//! The store's side of `clusterctl move`.
//!
//! clusterctl pauses the Cluster, and then waits until `block-move` is gone. Every decision is stored
//! before it is acted on, so another manager can finish any change. What it cannot survive is this
//! one acting on after the state was copied. The block therefore ends with the change, or with the
//! first reconcile that finds the store paused. Holding it longer could only end in a timeout, since
//! a paused Cluster makes and deletes no machine.

use kube::ResourceExt;
use serde_json::json;

use crate::{
    capi::{BLOCK_MOVE, DELETE_FOR_MOVE},
    controller::{
        runtime::{
            error::{Error, unless_gone},
            patch::merge,
        },
        scope::Scope,
    },
    plan::{Plan, Step},
    protocol::Operation,
};

/// clusterctl ignores the annotation's value, so this one tells ours from a user's.
const MARK: &str = "etcd-members-are-changing";

/// This one outlasts a pause, so the move times out. Midway, the control plane's Machines may have no owner to follow.
const MIGRATING: &str = "etcd-is-being-migrated";

/// Comes before the plan is stored or acted on.
pub async fn follow(scope: &Scope<'_>, plan: &Plan, is_migrating: bool) -> Result<(), Error> {
    let held = scope.etcd.annotations().get(BLOCK_MOVE).map(String::as_str);
    match (is_migrating, held) {
        (true, None | Some(MARK)) => annotate(scope, Some(MIGRATING)).await,
        (true, _) => Ok(()),
        (false, Some(MIGRATING)) => annotate(scope, is_changing(plan).then_some(MARK)).await,
        (false, _) => block(scope, is_changing(plan)).await,
    }
}

/// For a paused store whose links are closed. This also clears a block that was copied here.
pub async fn let_go(scope: &Scope<'_>) -> Result<(), Error> {
    block(scope, false).await
}

/// A move that is interrupted and run again copies its mark to the target, where nobody takes it off.
pub fn why_paused(scope: &Scope<'_>) -> String {
    if scope.etcd.annotations().contains_key(DELETE_FOR_MOVE) {
        return format!(
            "clusterctl has moved this EtcdCluster away; if this is the copy that it moved to, remove the annotation {DELETE_FOR_MOVE}"
        );
    }
    "the EtcdCluster or its Cluster is paused".into()
}

fn is_changing(Plan { membership, steps, .. }: &Plan) -> bool {
    membership.is_changing_members()
        // A failed member is a voter until etcd has let it go.
        || steps.iter().any(|step| matches!(step, Step::Etcd { operation: Operation::Remove { .. }, .. }))
}

async fn block(scope: &Scope<'_>, wanted: bool) -> Result<(), Error> {
    if !differs(scope.etcd.annotations().get(BLOCK_MOVE).map(String::as_str), wanted) {
        return Ok(());
    }
    annotate(scope, wanted.then_some(MARK)).await
}

async fn annotate(scope: &Scope<'_>, mark: Option<&str>) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": {BLOCK_MOVE: mark}}});
    unless_gone(merge(&scope.etcd_api(), &scope.name, patch).await)
}

fn differs(annotation: Option<&str>, wanted: bool) -> bool {
    annotation.map_or(wanted, |value| value == MARK && !wanted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::MemberId,
        state::{Membership, Role, State},
    };

    fn settled() -> Plan {
        let stored: State = serde_json::from_str(include_str!("../../stored_formats/state.json")).unwrap();
        let (name, mut record) = stored.membership.machines.into_iter().next().unwrap();
        record.role = Role::Voter(MemberId(1));
        let membership = Membership { machines: [(name, record)].into(), ..Membership::default() };
        Plan {
            membership,
            steps: vec![],
            wait: None,
            deferred: Default::default(),
            backup: None,
            notes: vec![],
            wake_at: None,
            view: None,
            healthy: [].into(),
        }
    }

    #[test]
    fn a_machine_on_its_way_in_or_out_blocks_a_move() {
        assert!(!is_changing(&settled()));
        for role in [Role::Spare, Role::Initial, Role::Learner(MemberId(1)), Role::Retired] {
            let mut plan = settled();
            plan.membership.machines.values_mut().for_each(|record| record.role = role);
            assert!(is_changing(&plan), "{role:?}");
        }
    }

    #[test]
    fn the_block_comes_before_a_failed_member_is_removed() {
        let operation = Operation::Remove { member: MemberId(1) };
        assert!(is_changing(&Plan {
            steps: vec![Step::Etcd { via: "a".into(), members: vec![], operation }],
            ..settled()
        }));
    }

    #[test]
    fn only_our_own_block_is_ever_changed() {
        assert!(differs(None, true) && differs(Some(MARK), false));
        assert!(!differs(None, false) && !differs(Some(MARK), true));
        assert!(!differs(Some("true"), false) && !differs(Some("true"), true));
    }
}
