//! The gateway by itself, between clients and etcd processes on loopback. No machine is needed.

mod authority;
mod differential;
mod measure;
mod orders;
mod rig;
mod script;
mod transcript;

use super::Scenario;

pub const ALL: &[Scenario] = &[("gateway-differential", differential::run)];

pub const MEASUREMENTS: &[Scenario] = &[("measure-gateway", measure::run)];
