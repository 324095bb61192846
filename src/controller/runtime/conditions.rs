//! Conditions that keep their time of transition.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::{Reason, find_condition};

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
