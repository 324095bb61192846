//! A Cluster API provider that gives workload clusters dedicated etcd machines.
//!
//! The manager observes (`capi`, `link`), plans (`plan`) and acts (`controller`). The agent shares
//! only `domain`, `net` and `protocol` with it. `docs/design/architecture.md` tells the whole story.

pub mod domain;
#[cfg(any(feature = "agent", feature = "manager"))]
mod net;
pub mod protocol;

#[cfg(feature = "agent")]
pub mod agent;
#[cfg(feature = "agent")]
pub mod changes;
#[cfg(all(feature = "agent", any(test, fuzzing)))]
pub mod fuzzing;
#[cfg(feature = "agent")]
pub mod gateway;

#[cfg(feature = "manager")]
pub mod api;
#[cfg(feature = "manager")]
mod bootstrap;
#[cfg(feature = "manager")]
mod capi;
#[cfg(all(feature = "manager", feature = "agent"))]
pub mod cli;
#[cfg(feature = "manager")]
mod controller;
#[cfg(feature = "manager")]
mod endpoint;
#[cfg(test)]
mod layers;
#[cfg(feature = "manager")]
mod link;
#[cfg(feature = "manager")]
pub mod manager;
#[cfg(feature = "manager")]
mod metrics;
#[cfg(feature = "manager")]
mod pki;
#[cfg(feature = "manager")]
mod plan;
#[cfg(feature = "manager")]
mod state;
#[cfg(test)]
#[cfg(all(feature = "manager", feature = "agent"))]
mod stored_formats;
mod sync;
