//! Running a store for years: planned operations, and faults that heal with no human.

mod bad_data_dir;
mod certificates;
mod lost_members;
mod network;
mod pause;
mod power;
mod rollout;
mod rotate_ca;
mod scale;
mod seamless;
mod shedding;
mod space;
mod versions;
mod window;

pub(super) use rollout::replace_all_now;

use super::Scenario;
use crate::harness::prelude::*;

pub const ALL: &[Scenario] = &[
    ("scale", scale::scale),
    ("big-join", scale::big_join),
    ("rollout", rollout::run),
    ("upgrade-downgrade", versions::upgrade_downgrade),
    ("upgrade-rollback", versions::rollback),
    ("upgrade-member-lost", versions::member_lost),
    ("rotate-certs", certificates::rotate),
    ("expired-certs", certificates::expired),
    ("rotate-ca", rotate_ca::on_request),
    ("ca-expiry", rotate_ca::before_expiry),
    ("reboot", power::reboot),
    ("window", window::run),
    ("seamless", seamless::behind_the_proxy),
    ("defrag", space::defrag),
    ("nospace", space::nospace),
    ("member-lost", lost_members::member_lost),
    ("replacement-stops", lost_members::replacement_stops),
    ("machine-deleted", lost_members::machine_deleted),
    ("pause", pause::run),
    ("no-quorum", lost_members::no_quorum),
    ("bad-data-dir", bad_data_dir::run),
    ("power-cut", power::power_cut),
    ("power-cut-diverged", bad_data_dir::altered_in_a_power_cut),
    ("readdress-one", network::readdress_one),
    ("readdress-all", network::readdress_all),
    ("partition", network::partition),
    ("shedding", shedding::run),
    ("ipv6", network::ipv6),
];

/// Scenarios shorten it only while they need to, since a busy host can stall a member that long.
pub(super) fn grace(period: &str) -> Value {
    json!({"remediation": {"gracePeriod": period}})
}

pub(super) fn each(machines: &[String], fault: &str) -> Result<()> {
    machines.iter().try_for_each(|machine| lab::fault(format!("{fault} {machine}")))
}

fn restarted_last(store: Store, leader: &str) -> Result<()> {
    let mut starts = Vec::new();
    for machine in store.machines()? {
        starts.push((lab::started(&machine, "etcd.service")?, machine));
    }
    let last = starts.iter().max().context("there are no Machines")?;
    ensure!(last.1 == leader, "the leader {leader} did not go last: {starts:?}");
    Ok(())
}
