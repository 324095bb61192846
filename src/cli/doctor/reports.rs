//! What only the manager and the machines can see.

use kube::ResourceExt;

use super::{Finding, bad};
use crate::{
    api::{EtcdShard, find_condition, names::condition},
    cli::store::{Store, describe},
};

const REASONS: &str = "do what the message says; docs/reference/conditions.md explains each reason";

/// Each condition that should be true, and what to do if it is not.
const CONDITIONS: [(&str, &str); 6] = [
    (condition::AVAILABLE, REASONS),
    (
        condition::MEMBERS_HEALTHY,
        "read `journalctl -u etcd -u capi-etcd-agent` on the machine, and open TCP 2379 and 2380 between the etcd machines",
    ),
    (
        condition::ENDPOINT_READY,
        "check the credentials and names in spec.endpoint, and open TCP 2379 and 2381 to the balancer or the proxies",
    ),
    (condition::CERTIFICATES_AVAILABLE, "put a valid CA into the Secret that the message names"),
    (condition::CONTROL_PLANE_WIRED, REASONS),
    (
        condition::BACKUP_CURRENT,
        "check spec.backup and its Secret, and that the etcd machines may list and write the folder",
    ),
];

pub fn check(store: &Store, shards: Option<&[EtcdShard]>) -> Vec<Finding> {
    let mut findings = vec![progress(store)];
    for (kind, fix) in CONDITIONS {
        findings.extend(store.condition(kind).map(|found| match found.status.as_str() {
            "True" if found.message.is_empty() => Finding::Good(kind.into()),
            "True" => Finding::Note(format!("{kind}: {}", found.message)),
            _ if ["Pending", "NotConfigured"].contains(&found.reason.as_str()) => {
                Finding::Note(format!("{kind}: {}", found.message))
            }
            status => bad(format!("{kind} is {status}: {}", describe(found)), fix),
        }));
    }
    for shard in shards.into_iter().flatten().filter(|shard| store.concerns(shard)) {
        let name = format!("EtcdShard {}/{}", shard.namespace().unwrap_or_default(), shard.name_any());
        findings.push(
            match shard.status.as_ref().and_then(|status| find_condition(&status.conditions, condition::READY)) {
                Some(ready) if ready.status == "True" => Finding::Good(name),
                Some(ready) => {
                    bad(format!("{name}: {}", describe(ready)), "do what the message says; see docs/guides/shards.md")
                }
                None => Finding::Note(format!("{name} has no status yet")),
            },
        );
    }
    findings
}

fn progress(store: &Store) -> Finding {
    let Some(wait) = store.waiting_for() else { return Finding::Good("the store is as the spec wants it".into()) };
    if store.is(condition::PAUSED) {
        let fix = "remove the annotation cluster.x-k8s.io/paused, or spec.paused of the Cluster";
        return bad(format!("{wait}, so nothing is repaired and these reports are old"), fix);
    }
    match store.condition(condition::PROGRESSING).filter(|_| store.is_observed) {
        None => bad(
            wait,
            "if that lasts, check that the manager runs, and that its --namespace and --watch-filter admit this store",
        ),
        Some(found) if found.status == "True" => Finding::Note(format!("at work: {wait}")),
        Some(found) if found.reason == "AgentsUnreachable" => bad(
            wait,
            "open TCP 2382 on the machines to the manager, or have them call it with the manager's --manager-address",
        ),
        Some(_) => bad(format!("held up: {wait}"), REASONS),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::store::tests::{condition, store};

    #[test]
    fn work_under_way_is_no_failure_but_work_that_is_held_up_is() {
        let finding =
            |status, reason| progress(&store(json!({"conditions": [condition("Progressing", status, reason, "")]})));
        assert!(matches!(finding("False", "Converged"), Finding::Good(_)));
        assert!(matches!(finding("True", "Joining"), Finding::Note(_)));
        assert!(matches!(finding("False", "AgentsUnreachable"), Finding::Bad { fix, .. } if fix.contains("2382")));
        assert!(matches!(progress(&store(json!({}))), Finding::Bad { .. }));
    }
}
