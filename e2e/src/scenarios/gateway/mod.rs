//! The gateway by itself, between clients and etcd processes on loopback. No machine is needed.

pub mod authority;
mod differential;
mod kubernetes;
mod orders;
pub mod rig;
mod script;
mod transcript;

use super::Scenario;

pub const ALL: &[Scenario] = &[("gateway-differential", differential::run), ("gateway-kubernetes", kubernetes::run)];
