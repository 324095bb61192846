//! The real planner, driven against a model of etcd, machines and agents.
//!
//! A seed decides a script of faults and spec changes, every delay, and each crash of the manager.
//! The checker judges the planner's decisions by the model's truth, which the planner never sees.
//! `SEED=n cargo test seeded` reruns one seed and prints its trace. Seeds from 1,000,000 on add restores,
//! lost quorums, old copies of the membership, deletion and operators' mistakes.
//!
//! `trust`, `routes`, `moves` and `updates` have smaller worlds of their own, for the planners beside the membership's.

mod agent;
mod backups;
mod checker;
mod clock;
mod convergence;
mod crashes;
mod etcd;
mod events;
mod host;
mod manager;
mod migration;
mod moves;
mod operator;
mod promises;
mod reports;
mod routes;
mod scenarios;
mod script;
mod seeds;
mod tests;
mod trust;
mod updates;
mod world;

pub(super) use script::{GRACE_SECONDS, intent};
