//! Speaking to the workload cluster.

mod client;
pub mod nodes;
pub mod probes;
