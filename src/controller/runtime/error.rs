use std::time::Duration;

use super::requeue::Pace;
use crate::{
    api::{Obstacle, Reason},
    pki,
};

pub const RETRY_AFTER_ERROR: Duration = Duration::from_secs(3);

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
    #[error("the system has no source of random numbers")]
    NoRandomness,
    /// A manager that has just started says nothing of what it has not seen yet.
    #[error("the store has not been reconciled yet")]
    TooEarly,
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
    /// Someone else wrote first, or has yet to. Looking again is all it takes.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::Kube(kube::Error::Api(status)) if status.code == 409) || matches!(self, Self::TooEarly)
    }

    pub fn retry_in(&self, pace: Pace) -> Duration {
        match self {
            Self::Halted { .. } => pace.poll(),
            Self::TooEarly => Duration::from_secs(1),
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

/// The errors of phases that do not depend on each other.
#[derive(Default)]
pub struct Errors(Vec<Error>);

impl Errors {
    pub fn ok<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    /// The first error that is no mere race. Others of that kind are logged.
    pub fn into_result(mut self) -> Result<(), Error> {
        self.0.sort_by_key(Error::is_race);
        let mut errors = self.0.into_iter();
        let first = errors.next();
        errors.filter(|error| !error.is_race()).for_each(|error| tracing::warn!(%error, "will try again"));
        first.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_race_hides_no_other_error() {
        let mut errors = Errors::default();
        let results =
            [Ok(1), Err(Error::TooEarly), Err(halted(Reason::InvalidCA, "first")), Err(Error::TimedOut), Ok(2)];
        assert_eq!(results.map(|result| errors.ok(result)), [Some(1), None, None, None, Some(2)]);
        assert_eq!(errors.into_result().unwrap_err().to_string(), "first");
    }
}
