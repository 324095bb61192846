//! Each scenario is a runbook: given this cluster, do this, expect that.

mod aws;
mod bad_input;
mod create;
mod delete;
mod endpoints;
mod enrolment;
mod handover;
mod heal_derived;
mod machines;
mod manager_crash;
mod measurements;
mod never_empty;
mod operations;
mod recovery;
mod standalone;

type Scenario = (&'static str, fn() -> anyhow::Result<()>);

/// The ones that `make test` runs.
pub const CORE: &[&str] = &["create", "never-empty", "delete", "member-lost", "backup", "endpoint-service"];

/// These print figures, and run only when they are named.
pub const MEASUREMENTS: &[Scenario] =
    &[("measure-failover", measurements::failover::run), ("measure-proxy", measurements::proxy::run)];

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
    MAIN_JOB.iter().chain(operations::ALL).chain(recovery::ALL).chain(endpoints::ALL).chain(aws::ALL).copied()
}
