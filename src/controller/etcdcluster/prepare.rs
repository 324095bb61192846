//! Reading the state and the store's own machines, and making sure that the state can be planned from.

use std::collections::BTreeMap;

use super::spec;
use crate::{
    api::{
        Reason,
        names::{annotation, secret},
    },
    controller::{
        runtime::error::{Error, halted},
        scope::{
            Scope,
            secrets::Secrets,
            state_secret::{self, Persisted},
        },
        services::{
            Services, agent_config,
            certificates::authorities::Authorities,
            links::{self, Links, Targets},
            machines::{self, Machines},
            requests::Requests,
        },
    },
    domain::Redacted,
    link::Sessions,
    plan::{self, Note, stale_state},
    state::{State, trust::Ca},
};

/// What is known of the store from its own objects and agents.
pub struct Members {
    pub authorities: Authorities,
    pub machines: Machines,
    pub facts: BTreeMap<String, plan::Machine>,
    pub links: Links,
    pub sessions: Sessions,
    pub requests: Requests,
    pub enrolments: Vec<Note>,
}

/// Returns the stored state and a draft of the next, with new agents' keys and new requests in it. `None` if the
/// state first had to be made, given its CAs or brought up to what the agents hold: that was this
/// reconcile's one write.
pub async fn prepare(
    scope: &Scope<'_>,
    services: &Services,
    secrets: &mut Secrets<'_>,
) -> Result<Option<(Persisted, State, Members)>, Error> {
    let stored = state_secret::load(scope, secrets).await?;
    let (machines, mut requests) = futures::try_join!(
        machines::list(scope, stored.as_ref().map(|state| &state.membership)),
        Requests::list(&scope.context.client, &scope.namespace, &scope.name)
    )?;
    let Some(stored) = stored else {
        let first = first_state(scope, secrets, &machines).await?;
        return state_secret::write(scope, secrets, first).await.map(|_| None);
    };
    secrets.reclaim(&secret::state(&scope.name)).await?;
    let mut next = stored.clone();
    let authorities = Authorities::load(scope, secrets, &mut next).await?;
    if next.trust != stored.trust {
        return state_secret::write(scope, secrets, next).await.map(|_| None);
    }

    let mut facts = machines::observe(scope, &machines, &next.membership).await?;
    let targets = Targets::of_agents(scope.context, &stored, &facts, authorities.signer(&next.trust, Ca::Control)?);
    let links = services.agents.keep(scope.context, &scope.key, targets).await;
    let mut sessions = links::sessions(&links);
    let enrolments = agent_config::enrol(&mut next, &mut sessions);
    for (name, machine) in &mut facts {
        machine.seen_at = sessions.get(name).and_then(|session| Some(session.as_ref().ok()?.address));
    }
    requests.admit(scope, &mut next);

    let held = sessions.iter().filter_map(|(name, s)| Some((name.as_str(), s.as_ref().ok()?.desired.as_deref()?)));
    let cas = Ca::ALL.map(|ca| authorities.bundle(&next.trust, ca));
    let (template, stale) = (spec::template(&scope.etcd.spec.machine_template), |why| halted(Reason::StateStale, why));
    if stale_state::catch_up(&mut next, held.collect(), &cas, &template, scope.now).map_err(stale)? {
        requests.refuse_restores(scope, &mut next, "it may be as stale as the state Secret was; make a new one");
        return state_secret::write(scope, secrets, next).await.map(|_| None);
    }
    let staying = machines.iter().filter(|(_, machine)| !machine.is_deleting()).map(|(name, _)| name);
    // A copy that is made again has no data for a while.
    let is_copy = next.migration.as_ref().is_some_and(|migration| migration.is_copy() && migration.attempt > 1);
    if let Some(why) = next.membership.staleness(!is_copy && !scope.annotation(annotation::IN_USE).is_empty(), staying)
    {
        return Err(stale(why));
    }
    Ok(Some((stored, next, Members { authorities, machines, facts, links, sessions, requests, enrolments })))
}

/// The state is the first thing that is made, so anything else of ours shows that it was lost.
async fn first_state(scope: &Scope<'_>, secrets: &mut Secrets<'_>, machines: &Machines) -> Result<State, Error> {
    let mut has_lived = !machines.is_empty() || !scope.annotation(annotation::IN_USE).is_empty();
    let published = [secret::connection(&scope.name), secret::control_plane_client(&scope.etcd.spec.cluster_name)];
    for name in Ca::ALL.map(|ca| secret::authority(&scope.name, ca.name())).iter().chain(&published) {
        has_lived |= secrets.get(name).await?.is_some_and(|secret| scope.is_ours(secret));
    }
    if has_lived {
        let name = secret::state(&scope.name);
        let message = format!(
            "Secret {name} is missing although this store has existed, so nothing is changed or created; restore the Secret from a backup"
        );
        return Err(halted(Reason::StateLost, message));
    }
    Ok(State::new(random_hex::<16>()?, Redacted::new(random_hex::<32>()?), scope.annotation(annotation::ROTATE_CA)))
}

fn random_hex<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).or(Err(Error::NoRandomness))?;
    Ok(hex::encode(bytes))
}
