//! How soon after the grace a small store is over the loss of one member, and of two.

use capi_etcd::protocol::SILENCE_TIMEOUT;
use jiff::{SignedDuration, Timestamp};

use super::{Sheet, Side, Target, floor, seconds, sides};
use crate::harness::{closely, prelude::*};

/// The manager waits out a stream's silence timeout before it recovers, however short the grace.
const GRACE: SignedDuration = SignedDuration::from_secs(SILENCE_TIMEOUT.as_secs().cast_signed());

/// Short only while it is needed, since a busy host can stall a member that long.
fn shorten_grace(store: Store, is_short: bool) -> Result<()> {
    let period = if is_short { format!("{}s", GRACE.as_secs()) } else { "5m".into() };
    store.change(json!({"remediation": {"gracePeriod": period}}))
}

fn grace_ends(history: &History, reason: &str) -> Result<Timestamp> {
    let noticed = || history.first(|version| version.condition(condition::PROGRESSING)["reason"] == reason);
    Ok(until("the loss is noticed", noticed)? + GRACE)
}

pub fn replace(sheet: &mut Sheet) -> Result<()> {
    let store = Manifest::standalone("replace")?.create()?;
    for run in 0..sheet.runs {
        for side in sides(run) {
            let took = match side {
                Side::Ours => replace_the_leader(store)?,
                Side::Baseline => floor::boot(store, &format!("bare-{run}"))?,
            };
            let figure = sheet.figure("End of the grace, to three healthy voters", "s");
            side.record(figure.aim(Target::ExcessAtMost(10.0)), "one Machine's boot", took);
        }
    }
    Ok(())
}

fn replace_the_leader(store: Store) -> Result<f64> {
    shorten_grace(store, true)?;
    store.converges()?;
    let (lost, history) = (store.leader()?, store.history()?);
    lab::fault(format!("power off {lost}"))?;
    let from = grace_ends(&history, "MemberUnhealthy")?;
    let votes = |member: &&Value| member["healthy"] == true && member["learner"] != true && member["machine"] != lost;
    let is_whole = |version: &Value| version["status"]["members"].items().iter().filter(votes).count() == 3;
    let whole = until("a new member votes", || history.first(is_whole))?;
    shorten_grace(store, false)?;
    store.replaces(&[lost])?;
    Ok(seconds(from, whole))
}

pub fn recover(sheet: &mut Sheet) -> Result<()> {
    let store = Manifest::standalone("recover")?.create()?;
    store.change(json!({"onQuorumLoss": "Recover"}))?;
    for _ in 0..sheet.runs {
        shorten_grace(store, true)?;
        store.converges()?;
        let (before, survivor, history) = (store.baseline()?, store.leader()?, store.history()?);
        let lost: Vec<_> = before.machines.iter().filter(|machine| **machine != survivor).cloned().collect();
        lost.iter().try_for_each(|machine| lab::fault(format!("power off {machine}")))?;
        let from = grace_ends(&history, "NoQuorum")?;
        closely(floor::LIMIT_SECONDS, "the endpoint takes writes", || store.takes_a_write())?;
        let figure = sheet.figure("Two of three lost: end of the grace, to writable", "s");
        figure.aim(Target::AtMost(15.0)).sample(seconds(from, Timestamp::now()));
        shorten_grace(store, false)?;
        before.gives_way()?;
        store.replaces(&lost)?;
    }
    Ok(())
}
