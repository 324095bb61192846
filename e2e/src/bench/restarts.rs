//! What an API server's writers notice of restarts behind the proxy.

use super::{Sheet, Side, Target, sides};
use crate::harness::{
    crowd::{Crowd, WRITERS},
    prelude::*,
};

const BY_HAND: &str = "systemctl restart";
/// Of three restarts each, so that the usual five runs make over a hundred.
const ROUNDS: usize = 7;

pub fn run(sheet: &mut Sheet) -> Result<()> {
    let store = Manifest::flavor("restarts", "proxy")?.create()?;
    store.control_plane_comes_up()?;
    sheet.note(format!("{WRITERS} writers, with no pause. A run has {} restarts of ours, and 3 by hand.", 3 * ROUNDS));
    for run in 0..sheet.runs {
        for side in sides(run) {
            let crowd = Crowd::start(store)?;
            match side {
                Side::Ours => (0..ROUNDS).try_for_each(|_| lab::cli(&["restart", store.name]).map(drop))?,
                Side::Baseline => by_hand(store)?,
            }
            let count = crowd.finish()?;
            let failed = count.errors.values().sum::<usize>() as f64;
            side.record(sheet.figure("Failed writes", "errors").aim(Target::AtMost(0.0)), BY_HAND, failed);
            side.record(sheet.figure("Writes", "writes"), BY_HAND, count.writes as f64);
            side.record(sheet.figure("Longest write", "s"), BY_HAND, count.longest.as_secs_f64());
            side.record(sheet.figure("New lists", "lists").aim(Target::AtMost(0.0)), BY_HAND, count.relists as f64);
            let whose = if matches!(side, Side::Ours) { "Ours" } else { "By hand" };
            count.errors.iter().for_each(|(error, times)| sheet.note(format!("{whose}, {times} times: {error}")));
        }
    }
    Ok(())
}

fn by_hand(store: Store) -> Result<()> {
    for machine in store.machines()? {
        lab::on(&machine, "systemctl restart etcd")?;
        store.converges_with("every member serves", || store.every_member_serves())?;
    }
    Ok(())
}
