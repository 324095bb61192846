//! How an agent or a proxy replaces its own program. A build is known by its SHA-256.

use serde::{Deserialize, Serialize};

use super::Downloads;

/// Bounds what a machine takes when it has not been told a build's size.
pub const MAX_BUILD_BYTES: u64 = 128 << 20;

/// One step, for now. It is never stored, so a machine starts nothing at a time of its own choosing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub step: UpdateStep,
    /// Empty if the manager knows of no release or mirror.
    pub url: String,
    pub sha256: String,
    /// Whether the manager has the build, and sends it in pieces when asked.
    #[serde(default)]
    pub carried: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlaceInBuild {
    pub sha256: String,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub place: PlaceInBuild,
    /// In base64, and empty at the end of the build. Or why the manager cannot send it.
    pub data: Result<String, String>,
}
