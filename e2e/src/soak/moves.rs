//! A seed's second part: its faults strike a main store, while a resource in use goes from store to store.

use std::time::Instant;

use anyhow::bail;

use super::{Settings, faults, judge, operations::store_spec, schedule::Schedule, tally::Tally};
use crate::{
    harness::{Reports, Shard, clients::Clients, prelude::*},
    scenarios::shards::own_keys,
};

const ONE: Shard = Shard::new("roaming", Reports::RESOURCE, "roaming-one");
const TWO: Shard = Shard { store: Store { name: "roaming-two" }, ..ONE };
/// `None` is home.
const ROUND: [Option<Shard>; 3] = [Some(ONE), Some(TWO), None];

fn ask(place: Option<Shard>) -> Result<()> {
    place.map_or_else(|| ONE.delete(), Shard::apply)
}

fn has_arrived(place: Option<Shard>) -> Result<()> {
    match (place, Kind::ETCD_SHARD.find(ONE.name)?) {
        (None, None) => Ok(()),
        (Some(shard), Some(it))
            if it.condition(condition::READY)["observedGeneration"] == it["metadata"]["generation"] =>
        {
            shard.says("Ready", &[]).map(drop)
        }
        (_, found) => bail!("{}", json!(found)["status"]),
    }
}

pub fn soak(seed: u64, settings: &Settings, tally: &mut Tally) -> Result<()> {
    let mut schedule = Schedule::new(seed);
    let main = Manifest::control_plane(ONE.cluster)?.machines(super::operations::machine_spec()).etcd(store_spec());
    let main = main.without_booting_the_control_plane().apply()?;
    ONE.store_manifest()?.apply()?;
    TWO.store_manifest()?.create()?;
    main.converges()?;
    Etcd::of(main)?.fill(&format!("{}ballast/", Reports::PREFIX), 30)?;
    let mut clients = Clients::start(main, Reports::of, seed, settings.drop_a_write);
    let (began, mut turn) = (Instant::now(), 0);
    let mut storm = || {
        ask(ROUND[0])?;
        while began.elapsed() < settings.span || turn < ROUND.len() {
            // The moves that the span has left undone get no faults.
            if began.elapsed() < settings.span {
                tally.faults.extend(faults::inflict(main, &schedule.next_burst())?);
            }
            let lull = Instant::now();
            within(600, "the move ends", || match has_arrived(ROUND[turn % ROUND.len()]) {
                Ok(()) => {
                    tally.moves += 1;
                    turn += 1;
                    Ok(ask(ROUND[turn % ROUND.len()]))
                }
                Err(_) if began.elapsed() < settings.span && lull.elapsed() > super::LONGEST_LULL => Ok(Ok(())),
                Err(error) => Err(error),
            })??;
        }
        // Wherever it is on its way to, it is called home.
        ask(None)?;
        within(600, "it is home", || has_arrived(None))?;
        main.converges()?;
        ensure!(own_keys(main, Reports::PREFIX)?.matches("ballast").count() == 30, "objects are missing");
        for shard in [ONE, TWO] {
            ensure!(Etcd::of(shard.store)?.keys(Reports::PREFIX)?.is_empty(), "{} has kept keys", shard.store.name);
        }
        clients.get_through()
    };
    let converged = storm();
    judge(seed, &mut clients, converged, tally).map(drop)
}
