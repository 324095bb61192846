//! The continuous backup, and what is done with it.

mod bring_back;
mod differential;
mod drill;
mod faults;
mod mirror;
mod points;
mod servers;

use jiff::Timestamp;

use super::Scenario;
use crate::harness::{Backups, prelude::*};

pub const ALL: &[Scenario] = &[
    ("change-stream", differential::run),
    ("point-in-time", points::run),
    ("mounted-folder", points::mounted_folder),
    ("log-faults", faults::run),
    ("bring-back", bring_back::run),
    ("drill", drill::run),
];

/// Encrypted, with a segment each second.
fn logged(store: Store) -> Result<Backups> {
    let backups = Backups::restorable(store)?;
    store.change(json!({"backup": {"continuous": {"interval": "1s"}}}))?;
    store.converges()?;
    store.can_restore_now()?;
    Ok(backups)
}

/// Writes the witness, and returns a time when it held that value and had done so for a second.
fn witness(store: Store, value: &str) -> Result<Timestamp> {
    until(&format!("the witness is {value}"), || Etcd::of(store)?.put("witness", value))?;
    stays(1, "it stays so", || store.holds("witness", Some(value)))?;
    Ok(Timestamp::now())
}
