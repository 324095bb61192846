//! Each scenario is a runbook: given this cluster, do this, expect that.

mod bad_input;
mod create;
mod delete;
mod enrolment;
mod gateway;
mod handover;
mod heal_derived;
mod machines;
mod manager_crash;
mod never_empty;
mod operations;
mod recovery;
mod shards;
mod standalone;

type Scenario = (&'static str, fn() -> anyhow::Result<()>);

/// The ones that `make test` runs.
pub const CORE: &[&str] = &["create", "never-empty", "delete", "member-lost", "backup"];

const MAIN_JOB: &[Scenario] = &[
    ("create", create::run),
    ("standalone", standalone::run),
    ("machines", machines::run),
    ("handover", handover::run),
    ("never-empty", never_empty::run),
    ("heal-derived", heal_derived::run),
    ("manager-crash", manager_crash::run),
    ("delete", delete::run),
    ("bad-input", bad_input::run),
    ("enrolment", enrolment::run),
];

pub fn all() -> impl Iterator<Item = Scenario> {
    MAIN_JOB.iter().chain(operations::ALL).chain(recovery::ALL).chain(gateway::ALL).chain(shards::ALL).copied()
}
