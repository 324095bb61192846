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
    api::{Reason, names::annotation},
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
    let held = sessions.iter().filter_map(|(name, s)| Some((name.as_str(), s.as_ref().ok()?.desired.as_deref()?)));
    for (name, held) in held.clone().filter(|(_, held)| held.generation > state.generation) {
        let theirs = [&held.credentials.main_cas, &held.credentials.peer_cas, &held.credentials.control_cas];
        if Ca::ALL.iter().zip(theirs).any(|(ca, bundle)| keyring.bundle(&state.trust, *ca) != *bundle) {
            let message = format!(
                "machine {name} trusts other CAs than the state Secret knows of, so nothing is changed; restore the newest state and CA Secrets"
            );
            return Err(halted(Reason::StateStale, message));
        }
    }
    let ahead = state.ledger.catch_up(state.generation, held.collect(), template, scope.now);
    for (_, held) in &ahead {
        if held.generation > state.generation {
            state.shards.catch_up(&held.shards);
        }
        state.generation = state.generation.max(held.generation);
        for (machine, pin) in &held.pins {
            state.pins.entry(machine.clone()).or_insert(pin.clone());
        }
    }
    Ok(!ahead.is_empty())
}

/// Halts on signs of a stale state that no agent in reach has put right.
pub async fn check_state(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    state: &State,
    machines: &Machines,
) -> Result<(), Error> {
    let staying = machines.iter().filter(|(_, machine)| !machine.is_deleting()).map(|(name, _)| name);
    if let Some(message) = state.ledger.staleness(!scope.annotation(annotation::IN_USE).is_empty(), staying) {
        return Err(halted(Reason::StateStale, message));
    }
    for name in machines.keys().filter(|name| !state.ledger.machines.contains_key(*name)) {
        machines::delete(scope, secrets, machines, name, None).await?;
    }
    Ok(())
}
