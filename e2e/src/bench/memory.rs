//! The most memory that any of a store's agents takes during some work.

use super::{Sheet, Target};
use crate::harness::prelude::*;

pub fn watching<T>(
    store: Store,
    sheet: &mut Sheet,
    what: &str,
    work: impl FnOnce(&mut Sheet) -> Result<T>,
) -> Result<T> {
    let mut agents = Vec::new();
    for machine in store.machines()? {
        // This resets the peak. An agent that restarts has another ID, and fails the reading below.
        let reset =
            format!("id=$(systemctl show -P MainPID {}); echo 5 >/proc/$id/clear_refs; echo $id", lab::AGENT_UNIT);
        agents.push((lab::on(&machine, &reset)?, machine));
    }
    let outcome = work(sheet)?;
    let mut peak = 0.0_f64;
    for (id, machine) in agents {
        let kib = lab::on(&machine, &format!("awk '/^VmHWM/ {{ print $2 }}' /proc/{id}/status"))?;
        peak = peak.max(kib.parse::<f64>()? / 1024.0);
    }
    sheet.figure(&format!("Largest agent's peak in a {what}"), "MiB").aim(Target::AtMost(64.0)).sample(peak);
    Ok(outcome)
}
