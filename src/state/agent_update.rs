//! How far the update of a store's agents and proxies has come.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::protocol::{BuildReport, FailedBuild};

/// One release of the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    /// The architecture's name completes it.
    pub url_prefix: String,
    pub sha256: BTreeMap<String, String>,
}

impl Build {
    pub fn includes(&self, checksum_or_short: &str) -> bool {
        self.sha256.values().any(|sum| short(sum) == short(checksum_or_short))
    }

    pub fn runs_on(&self, machine: &BuildReport) -> bool {
        self.sha256.get(&machine.arch) == Some(&machine.sha256)
    }
}

pub fn short(checksum: &str) -> &str {
    checksum.get(..12).unwrap_or(checksum)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The one machine that may have been told to try a build.
    pub turn: Option<String>,
    /// Whether that machine did not work even before, so that its trial can ask only that the build lasts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_down: bool,
    /// It outlasts its machine, and a pin.
    pub failed: Option<Failure>,
    /// The last build that the store has run as a whole.
    pub proven: Option<Build>,
    /// The one before that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former: Option<Build>,
}

impl Progress {
    /// Whether the store has run `build` as a whole before.
    pub fn has_run(&self, build: &Build) -> bool {
        [&self.proven, &self.former].into_iter().flatten().any(|old| old.sha256.values().any(|sum| build.includes(sum)))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub machine: String,
    pub build: FailedBuild,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, build: FailedBuild { sha256, cause, .. } } = self;
        write!(f, "build {} has failed on machine {machine}, which has fallen back: {cause}", short(sha256))
    }
}
