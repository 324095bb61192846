//! The DNS records and the load balancer in front of a store.
//!
//! A pass starts from what the back ends report, so it may stop after any write and run again. It
//! never waits for a back end to finish anything, and only reads once converged.

pub mod aws;
mod backends;
pub mod external_dns;
mod name_server;
mod object;
mod ownership;
mod pass;
mod resolver;
pub mod rfc2136;
pub mod service;

pub use backends::{Backends, BalancerSite, DnsSite, Site};
pub use pass::Targets;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use async_trait::async_trait;

use crate::api::Reason;

/// Who a resource belongs to. `instance` is a random hex ID; the rest is for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub instance: String,
    pub namespace: String,
    pub name: String,
}

/// The names that one store keeps. All are in lower case, with no final dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub owner: Owner,
    /// `spec.endpoint.dns.name`. One ownership record under it covers all the names.
    pub base: String,
    /// `base` itself, or names under it. The first label may be `*`.
    pub all: BTreeSet<String>,
    pub ttl: u32,
}

/// What a name leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A and AAAA records. Never empty.
    Addresses(BTreeSet<IpAddr>),
    /// A CNAME, or in Route 53 an alias if the host has one.
    Host { name: String, alias: Option<Alias> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias {
    pub zone_id: String,
    pub dual_stack: bool,
}

pub type Records = BTreeMap<String, Destination>;

/// Keeps one store's [`Names`]. `balancer` is where our own balancer is, if there is one: records
/// that lead there are ours even if the ownership record is lost.
#[async_trait]
trait Dns: Send + Sync {
    /// Checks, without writing, that the names can be kept here and are free or ours.
    async fn inspect(&self, balancer: Option<&Destination>) -> Result<(), Error>;

    /// Points each name in `records` as it says, and leaves our other names as they are. Returns
    /// why clients may not see that yet, if so.
    async fn ensure(&self, records: &Records) -> Result<Option<String>, Error>;

    /// A doubt about records that are in place, which holds nothing up.
    async fn advice(&self) -> Option<String> {
        None
    }

    /// True once no record of ours is left. Foreign ones are left alone.
    async fn remove(&self, balancer: Option<&Destination>) -> Result<bool, Error>;
}

/// Keeps one store's balancer.
#[async_trait]
trait Balancer: Send + Sync {
    /// Only reads. Returns where our balancer is, if anywhere, or [`Error::Foreign`].
    async fn find(&self) -> Result<Option<Destination>, Error>;

    /// Makes the balancer lead to exactly `targets`. Its destination is returned as soon as it has
    /// one, ready or not, because resolvers cache a name's absence.
    async fn ensure(&self, targets: &BTreeSet<IpAddr>) -> Result<(Observed, Option<Destination>), Error>;

    /// True once nothing of ours is left. Foreign things are left alone.
    async fn remove(&self) -> Result<bool, Error>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// Why clients cannot get to the targets yet.
    pub pending: Option<String>,
    /// A failure that leaves the two sets below true, such as of the DNS in front of a balancer.
    pub trouble: Option<Error>,
    pub advice: Option<String>,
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
    pub fn reason(&self) -> Reason {
        match self {
            Self::Foreign(_) => Reason::EndpointOwnedByAnother,
            Self::Denied(_) => Reason::AccessDenied,
            Self::Invalid(_) => Reason::InvalidEndpoint,
            Self::Throttled(_) => Reason::Throttled,
            Self::Unavailable(_) => Reason::CloudUnavailable,
        }
    }
}
