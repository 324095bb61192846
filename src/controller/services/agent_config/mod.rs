//! The desired-state document of each agent, built from the stored state.

pub mod database;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use jiff::Timestamp;

use super::{certificates::authorities::Authorities, sharding::gateway_config::Orders};
use crate::{
    api::{Reason, Role},
    controller::{runtime::error::Error, scope::Scope},
    domain::{canonical_name, peer_name},
    link::{Session, Sessions},
    pki::{self, Profile, Usage},
    plan::Note,
    protocol::{
        Backups, Copying, Credentials, Databases, Desired, Downloads, Leaf, SeedAccess, WITH_MIGRATION, WITH_MOVES,
    },
    state::{MachineState, State, trust::Ca},
};

/// What is the same in every agent's document.
pub struct Shared<'a> {
    pub verify: Vec<String>,
    pub backups: Option<Backups>,
    /// `None` while the settings cannot be used. Each agent then keeps those that it has.
    pub downloads: Option<Downloads>,
    pub shards: &'a Orders,
    /// Each machine is given only those that it needs.
    pub databases: Databases,
    /// Given only to machines that build a seed or run a drill.
    pub seed_access: SeedAccess,
    pub copying: Option<Copying>,
}

/// Pins the keys of agents that have just enrolled.
pub fn enrol(state: &mut State, sessions: &mut Sessions) -> Vec<Note> {
    let mut notes = Vec::new();
    state.pins.retain(|name, _| state.membership.machines.contains_key(name));
    for (name, result) in sessions {
        let Ok(session) = result else { continue };
        let pin = state.pins.entry(name.clone()).or_insert_with(|| {
            notes.push(Note {
                warning: false,
                reason: Reason::Enrolled,
                message: format!("machine {name} has enrolled"),
            });
            session.key.clone()
        });
        if *pin != session.key {
            *result = Err("its agent's key is not the one pinned at enrolment".into());
        }
    }
    notes
}

/// The documents that differ from what their agents hold. Each takes a generation from `state`,
/// which must be stored before they are sent.
pub fn changed(
    scope: &Scope<'_>,
    state: &mut State,
    authorities: &Authorities,
    sessions: &Sessions,
    shared: &Shared<'_>,
    wake_at: &mut Vec<Timestamp>,
) -> Result<BTreeMap<String, Desired>, Error> {
    let live = || state.membership.machines.iter().filter(|(_, record)| record.role.is_live());
    let peers: BTreeMap<_, _> = live().filter_map(|(name, r)| Some((name.clone(), *r.addresses.first()?))).collect();
    let in_doubt = live().filter(|(_, record)| !record.candidates.is_empty());
    let candidates: BTreeMap<_, _> = in_doubt.map(|(name, record)| (name.clone(), record.candidates.clone())).collect();
    let (spec, generation) = (&scope.etcd.spec, state.generation + 1);
    let mut documents = BTreeMap::new();
    for (name, record) in &state.membership.machines {
        let Some(Ok(session)) = sessions.get(name) else { continue };
        let held = session.desired.as_deref();
        let signed = credentials(scope, state, authorities, name, record, session)
            .and_then(|credentials| Ok((credentials, shared.shards.for_machine(scope, state, authorities, session)?)));
        let (credentials, shards) = match signed {
            // One machine's bad request must not hold up the others. It never gets in step.
            Err(Error::Pki(error)) => {
                tracing::warn!(member = name, %error, "cannot sign a machine's request");
                continue;
            }
            other => other?,
        };
        let of_gateway = shards.tenants.values().map(|tenant| &tenant.certificate).chain([&shards.client_certificate]);
        for lifetime in credentials.leaves.values().chain(of_gateway).flat_map(|leaf| pki::lifetime(leaf)) {
            wake_at.push(lifetime.renew_at(scope.etcd.spec.certificates.validity.0));
        }
        let downloads = shared.downloads.as_ref().or(held.map(|held| &held.downloads));
        let drill = state.drills.as_ref().and_then(|drills| drills.running.as_ref());
        let drill = drill.filter(|drill| drill.machine == *name).map(|drill| drill.id);
        let reads_backups = drill.is_some() || record.order.seed.is_some();
        let desired = Desired {
            generation: held.map_or(0, |held| held.generation),
            peers: peers.clone(),
            // An agent that would drop them could never be in step.
            candidates: if session.report.protocol == 0 { BTreeMap::new() } else { candidates.clone() },
            credentials,
            order: record.order.clone(),
            verify: shared.verify.clone(),
            epoch: state.membership.epoch,
            pins: state.pins.clone(),
            call_out: scope.call_out(state),
            backups: shared.backups.clone().map(|backups| backups.for_protocol(session.report.protocol)),
            drill,
            copying: shared
                .copying
                .clone()
                .filter(|_| session.report.protocol >= WITH_MIGRATION)
                .and_then(|order| copying(state, name, order)),
            downloads: downloads.cloned().unwrap_or_default(),
            shards,
            tenant_quota: (spec.sharing.as_ref().map(|sharing| sharing.tenant_bytes(spec.etcd.quota)))
                .filter(|_| session.report.protocol >= WITH_MOVES),
            databases: database::needed_by(record, &shared.databases),
            seed_access: if reads_backups { shared.seed_access.clone() } else { SeedAccess::default() },
        };
        if held != Some(&desired) {
            documents.insert(name.clone(), Desired { generation, ..desired });
        }
    }
    if !documents.is_empty() {
        state.generation = generation;
    }
    Ok(documents)
}

/// One machine's part of a migration.
fn copying(state: &State, machine: &str, order: Copying) -> Option<Box<Copying>> {
    let migration = state.migration.as_ref()?;
    let landing = order.landing.filter(|_| migration.landing.as_ref().is_some_and(|(host, _)| host == machine));
    Some(Box::new(match migration.copier.as_deref() == Some(machine) {
        true => Copying { landing, ..order },
        false => Copying { landing, goal: None, operation: None, ..order },
    }))
}

fn credentials(
    scope: &Scope<'_>,
    state: &State,
    authorities: &Authorities,
    machine: &str,
    record: &MachineState,
    session: &Session,
) -> Result<Credentials, Error> {
    let spec = &scope.etcd.spec;
    let validity = spec.certificates.validity.0;
    let peer_cn = &record.order.process.peer_cn;
    let server = |common_name: &str, names: &[String], addresses: BTreeSet<IpAddr>| Profile {
        common_name: common_name.into(),
        usage: Usage::Server { names: names.iter().cloned().collect(), addresses },
        validity,
    };
    let mut leaves = BTreeMap::new();
    for (leaf, request) in session.requests.iter() {
        let (ca, profile) = match leaf {
            Leaf::Server => {
                let mut names = [spec.endpoint.names(), vec![peer_name(machine), "localhost".into()]].concat();
                let mut addresses = BTreeSet::from_iter(record.addresses.iter().copied());
                // An API server takes whatever has its CA and the proxy's address for the main store.
                if spec.role != Role::Shard || session.report.protocol == 0 {
                    addresses.extend([IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]);
                }
                for extra in &spec.certificates.extra_sans {
                    match extra.0.parse::<IpAddr>() {
                        Ok(address) => drop(addresses.insert(address)),
                        Err(_) => names.push(canonical_name(&extra.0)),
                    }
                }
                (Ca::Main, server(machine, &names, addresses))
            }
            // The dialling side checks the allowed common name too.
            Leaf::PeerServer => (Ca::Peer, server(peer_cn, &[peer_name(machine)], BTreeSet::new())),
            Leaf::PeerClient => (Ca::Peer, Profile::client(peer_cn, validity)),
            // If a user turns on etcd's own authentication, this name is the user.
            Leaf::Admin => (Ca::Peer, Profile::client("root", validity)),
        };
        let held = session.desired.as_ref().and_then(|held| held.credentials.leaves.get(leaf));
        leaves.insert(*leaf, authorities.signer(&state.trust, ca)?.keep_or_sign(held, request, &profile, scope.now)?);
    }
    Ok(Credentials {
        main_cas: authorities.bundle(&state.trust, Ca::Main),
        peer_cas: authorities.bundle(&state.trust, Ca::Peer),
        control_cas: authorities.bundle(&state.trust, Ca::Control),
        leaves,
    })
}

/// Whether the agent has carried out the document that it holds.
pub fn has_applied(sessions: &Sessions, machine: &str) -> bool {
    let session = sessions.get(machine).and_then(|session| session.as_ref().ok());
    session.is_some_and(|Session { desired, report, .. }| {
        desired.as_ref().is_some_and(|held| held.generation == report.generation)
    })
}
