//! The load balancer and DNS name in front of a store.

pub mod aws;

use std::{collections::BTreeSet, net::IpAddr};

/// Who a cloud resource belongs to. `instance` is a random hex ID; the rest is for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub instance: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// Why the name cannot be used yet.
    pub pending: Option<String>,
    /// Targets that may still hold connections, draining ones included.
    pub registered: BTreeSet<IpAddr>,
    pub healthy: BTreeSet<IpAddr>,
}

/// Each variant holds the whole message for the operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A resource exists and belongs to someone else.
    #[error("{0}")]
    Foreign(String),
    #[error("{0}")]
    Denied(String),
    /// The user must mend the spec.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Throttled(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Foreign(_) => "EndpointOwnedByAnother",
            Self::Denied(_) => "AccessDenied",
            Self::Invalid(_) => "InvalidEndpoint",
            Self::Throttled(_) => "Throttled",
            Self::Unavailable(_) => "CloudUnavailable",
        }
    }
}
