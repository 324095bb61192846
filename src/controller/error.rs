use std::time::Duration;

use super::{RETRY_AFTER_ERROR, pace::Pace};
use crate::{
    api::{Obstacle, Reason},
    pki,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing may be done until someone mends the cause.
    #[error("{message}")]
    Halted { reason: Reason, message: String },
    #[error("{}", explain(.0))]
    Kube(#[from] kube::Error),
    #[error(transparent)]
    Pki(#[from] pki::Error),
    #[error("the management cluster's API server is too slow")]
    TimedOut,
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => crate::domain::with_causes(other),
    }
}

pub fn halted(reason: Reason, message: impl Into<String>) -> Error {
    Error::Halted { reason, message: message.into() }
}

impl Error {
    /// Someone else wrote first. Looking again is all it takes.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::Kube(kube::Error::Api(status)) if status.code == 409)
    }

    pub fn retry_in(&self, pace: Pace) -> Duration {
        match self {
            Self::Halted { .. } => pace.poll(),
            _ if self.is_race() => Duration::from_millis(100),
            _ => RETRY_AFTER_ERROR,
        }
    }

    pub fn obstacle(&self) -> Obstacle {
        match self {
            Self::Halted { reason, message } => (*reason, message.clone()),
            other => (Reason::InternalError, other.to_string()),
        }
    }
}

/// Keeps a halt as a value, for a part of the work that the rest can do without.
pub fn contained<T>(result: Result<T, Error>) -> Result<Result<T, Obstacle>, Error> {
    match result {
        Err(Error::Halted { reason, message }) => Ok(Err((reason, message))),
        other => other.map(Ok),
    }
}

/// For writes to an object that may be gone by now.
pub fn unless_gone<T>(result: kube::Result<T>) -> Result<(), Error> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
