use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A release series of etcd 3, such as 3.6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Minor(pub u32);

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}", self.0)
    }
}

/// A release of etcd 3, or of kine 0, which stands in for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EtcdVersion {
    major: u32,
    pub minor: Minor,
    pub patch: u32,
}

impl EtcdVersion {
    /// The oldest release of each series that we run. Earlier ones have data-loss bugs.
    pub const FLOORS: [Self; 3] = [Self::new(5, 26), Self::new(6, 6), Self::new(7, 0)];

    /// What every member must run before the store moves on to the next series.
    const UPGRADE_FLOORS: [Self; 2] = [Self::new(5, 32), Self::new(6, 11)];

    pub const fn new(minor: u32, patch: u32) -> Self {
        Self { major: 3, minor: Minor(minor), patch }
    }

    pub fn is_kine(self) -> bool {
        self.major == 0
    }

    pub fn program(self) -> &'static str {
        if self.is_kine() { "kine" } else { "etcd" }
    }

    pub fn is_supported(self) -> bool {
        Self::FLOORS.iter().any(|floor| floor.minor == self.minor && *floor <= self)
    }

    /// The patch release to install before leaving this series, if this one is too old for that.
    pub fn needed_before_upgrade(self) -> Option<Self> {
        Self::UPGRADE_FLOORS.into_iter().find(|floor| floor.minor == self.minor && self < *floor)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an etcd version such as v3.6.17")]
pub struct InvalidVersion(String);

impl FromStr for EtcdVersion {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?;
        let bare = text.strip_prefix('v').unwrap_or(text);
        match bare.split('.').map(number).collect::<Vec<_>>()[..] {
            [Some(major @ (0 | 3)), Some(minor), Some(patch)] => Ok(Self { major, minor: Minor(minor), patch }),
            _ => Err(InvalidVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for EtcdVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.major, self.minor.0, self.patch)
    }
}

impl From<EtcdVersion> for String {
    fn from(version: EtcdVersion) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for EtcdVersion {
    type Error = InvalidVersion;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leading_v_is_optional() {
        assert_eq!("3.6.17".parse(), Ok(EtcdVersion::new(6, 17)));
        assert_eq!("v3.6.17".parse(), Ok(EtcdVersion::new(6, 17)));
        assert_eq!(EtcdVersion::new(6, 17).to_string(), "v3.6.17");
    }

    #[test]
    fn a_release_of_kine_is_never_taken_for_one_of_etcd() {
        let kine: EtcdVersion = "0.6.17".parse().unwrap();
        assert_eq!((kine.program(), kine.to_string().as_str(), kine.is_supported()), ("kine", "v0.6.17", false));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "3.6", "v3.6.", "4.0.0", "3.6.+1", "3.6.1-rc.0", "vv3.6.1", "3.6.1\n"] {
            assert!(text.parse::<EtcdVersion>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn newer_patches_are_supported_but_not_older_ones_or_unknown_series() {
        assert!(EtcdVersion::new(5, 26).is_supported());
        assert!(EtcdVersion::new(7, 99).is_supported());
        assert!(!EtcdVersion::new(6, 5).is_supported());
        assert!(!EtcdVersion::new(8, 0).is_supported());
    }
}
