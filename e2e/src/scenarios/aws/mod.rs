//! With the real AWS provider, on moto. Instances do not boot, so no store forms, but its balancer
//! and record are made while it waits.

mod capa;
mod identity;
mod templates;

use super::Scenario;

pub const ALL: &[Scenario] = &[("capa", capa::run), ("aws-identity", identity::run), ("templates", templates::run)];
