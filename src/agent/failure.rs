//! Why a backup could not be taken or read.

use std::io;

use super::Error;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub cause: String,
    /// The backup, its key or the disk is at fault, so waiting will not help.
    pub permanent: bool,
}

impl Failure {
    pub fn permanent(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), permanent: true }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), permanent: false }
    }

    /// Adds advice to a failure that will last.
    pub fn and(self, advice: &str) -> Self {
        if self.permanent { Self::permanent(format!("{self}; {advice}")) } else { self }
    }

    pub fn disk_full() -> Self {
        Self::permanent(format!("the disk of {} is full; enlarge it", crate::domain::DATA_DIR))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match error {
            Error::File { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded) => Self::disk_full(),
            other => Self::passing(other.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Self {
        Error::from(error).into()
    }
}
