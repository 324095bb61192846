//! Bringing a stale state up to what the agents hold.

use super::{
    documents::Sessions,
    error::{Error, halted},
    keyring::Keyring,
    machines::{self, Machines},
    scope::Scope,
    secrets::Secrets,
    state::State,
};
use crate::{
    api::names::annotation,
    plan::{Template, rotation::Ca},
};

/// Returns whether the state was behind.
pub fn catch_up(
    scope: &Scope<'_>,
    state: &mut State,
    keyring: &Keyring,
    template: &Template,
    sessions: &Sessions,
) -> Result<bool, Error> {
    let mut holders: Vec<_> =
        sessions.iter().filter_map(|(name, s)| Some((name, s.as_ref().ok()?.desired.as_deref()?))).collect();
    holders.sort_by_key(|(_, held)| std::cmp::Reverse(held.epoch));
    let known = state.generation;
    let mut behind = false;
    for (name, held) in holders {
        if held.generation <= known && !state.ledger.is_behind(name, held) {
            continue;
        }
        let theirs = [&held.credentials.main_cas, &held.credentials.peer_cas, &held.credentials.control_cas];
        if held.generation > known
            && Ca::ALL.iter().zip(theirs).any(|(ca, bundle)| keyring.bundle(&state.trust, *ca) != *bundle)
        {
            let message = format!(
                "machine {name} trusts other CAs than the state Secret knows of, so nothing is changed; restore the newest state and CA Secrets"
            );
            return Err(halted("StateStale", message));
        }
        state.ledger.take_over(name, held, template, scope.now);
        if held.generation > state.generation {
            state.shards.catch_up(&held.shards);
        }
        state.generation = state.generation.max(held.generation);
        for (machine, pin) in &held.pins {
            state.pins.entry(machine.clone()).or_insert(pin.clone());
        }
        behind = true;
    }
    Ok(behind)
}

/// Halts on signs of a stale state that no agent in reach has put right.
pub async fn check_state(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &State,
    machines: &Machines,
) -> Result<(), Error> {
    let ledger = &state.ledger;
    if ledger.cluster.is_none()
        && ledger.takeover.sources.is_empty()
        && !scope.annotation(annotation::IN_USE).is_empty()
    {
        let message =
            "the state Secret is from before this store existed, so nothing is changed; restore its newest copy";
        return Err(halted("StateStale", message));
    }
    // A Machine that nobody knows may hold the only live data, so only its user may let it go.
    for (name, machine) in machines.iter().filter(|(name, _)| !ledger.machines.contains_key(*name)) {
        if !machine.is_deleting() {
            let message = format!(
                "neither the state Secret nor any agent in reach knows Machine {name}, so nothing is changed; restore the newest copy of the Secret, or delete that Machine if it is no member"
            );
            return Err(halted("StateStale", message));
        }
        machines::delete(scope, secrets, machines, name, None).await?;
    }
    Ok(())
}
