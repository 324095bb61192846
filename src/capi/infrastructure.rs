//! What an InfraMachine says of its host. The contract leaves most of that to each provider.

use serde_json::Value;

use super::{items, text};

const MAX_QUOTE_CHARS: usize = 300;

fn conditions(infra: &Value) -> impl Iterator<Item = &Value> {
    items(&infra["status"]["conditions"]).chain(items(&infra["status"]["v1beta2"]["conditions"]))
}

/// Whether the host will never run again. GCP's `TERMINATED` means only stopped.
pub fn is_terminated(infra: &Value) -> bool {
    let of_openstack =
        |c: &Value| c["type"] == "InstanceReady" && c["status"] == "False" && c["reason"] == "InstanceDeleted";
    infra["status"]["instanceState"] == "terminated"
        || infra["status"]["vmState"] == "Deleted"
        || conditions(infra).any(of_openstack)
}

/// Why the host is not ready, in the provider's words. `Ready` often only counts the steps done.
pub fn complaint(infra: &Value) -> Option<String> {
    let is_fault = |c: &&Value| c["status"] == "False" && c["type"] != "Paused" && c["type"] != "Deleting";
    let telling = conditions(infra)
        .filter(is_fault)
        .min_by_key(|c| (c["type"] == "Ready" || text(&c["message"]).is_none(), c["type"] != "Ready"));
    text(&infra["status"]["failureMessage"]).map(|message| clipped(&message)).or_else(|| quoted(telling?))
}

pub(super) fn quoted(condition: &Value) -> Option<String> {
    let words: Vec<_> = ["reason", "message"].iter().filter_map(|field| text(&condition[field])).collect();
    (!words.is_empty()).then(|| clipped(&words.join(": ")))
}

fn clipped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_QUOTE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unmet(kind: &str, reason: &str, message: &str) -> Value {
        json!({"type": kind, "status": "False", "reason": reason, "message": message})
    }

    #[test]
    fn the_most_telling_words_are_quoted() {
        let said = |status| complaint(&json!({"status": status}));
        let (paused, ready) = (unmet("Paused", "NotPaused", "no"), unmet("Ready", "Waiting", "0 of 2 completed"));
        let (terse, cause) = (unmet("Disk", "Cloning", ""), unmet("InstanceReady", "Failed", "no\n ami"));
        assert_eq!(said(json!({"conditions": [paused]})), None);
        assert_eq!(said(json!({"conditions": [paused, terse]})).unwrap(), "Cloning");
        assert_eq!(said(json!({"conditions": [terse, ready]})).unwrap(), "Waiting: 0 of 2 completed");
        assert_eq!(said(json!({"v1beta2": {"conditions": [ready, terse, cause]}})).unwrap(), "Failed: no ami");
        assert_eq!(said(json!({"conditions": [cause], "failureMessage": "x".repeat(999)})).unwrap(), "x".repeat(300));
    }

    #[test]
    fn a_stopped_host_is_not_terminated() {
        let is = |status| is_terminated(&json!({"status": status}));
        assert!(is(json!({"instanceState": "terminated"})) && is(json!({"vmState": "Deleted"})));
        assert!(is(json!({"conditions": [unmet("InstanceReady", "InstanceDeleted", "")]})));
        assert!(!is(json!({"instanceState": "TERMINATED"})) && !is(json!({"instanceState": "stopped"})));
        assert!(!is(json!({"conditions": [unmet("InstanceReady", "InstanceNotReady", "")]})));
    }
}
