//! How an agent or a proxy replaces its own program. A build is known by its SHA-256.

use serde::{Deserialize, Serialize};

use super::Downloads;

/// One step, for now. It is never stored, so a machine starts nothing at a time of its own choosing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub step: UpdateStep,
    pub url: String,
    pub sha256: String,
    /// A build that has failed on the machine is tried again only under another value.
    pub retry: String,
    #[serde(default)]
    pub downloads: Downloads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UpdateStep {
    Fetch,
    /// Run it on trial.
    Try,
    /// End the trial. Without this, the machine goes back to the build that it had.
    Keep,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BuildReport {
    /// Of the program that is running.
    pub sha256: String,
    pub arch: String,
    /// Why it cannot replace itself.
    pub fixed: Option<String>,
    pub on_trial: bool,
    /// Whether it has run on trial for long enough to be judged.
    pub has_lasted: bool,
    /// The build that is ready to be tried.
    pub fetched: Option<String>,
    /// Why the last step did not work.
    pub problem: Option<String>,
    pub failed: Option<FailedBuild>,
}

/// A build from which a machine has fallen back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FailedBuild {
    pub sha256: String,
    pub cause: String,
    /// That of the [`Update`] that brought it.
    pub retry: String,
}
