//! Everything that shows or checks a certificate, and a shard that races the gate.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    domain::MemberId,
    pki::Lifetime,
    plan::{
        shards::{Override, may_override},
        simulation::{
            checker::{Invariant, Violation, require},
            clock::Clock,
            intent,
        },
    },
    protocol::Order,
    state::{
        MachineState, Role, State,
        control_plane::Gate,
        trust::{Ca, Trust},
    },
};

const SERVERS: usize = 3;
/// Until then, API servers fail now and then and are replaced.
const FAULTS_UNTIL: u32 = 120;

/// Of the main CA, and of the peer CA.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    signers: [String; 2],
    trusted: [Vec<String>; 2],
}

impl Credentials {
    pub fn of(trust: &Trust) -> Self {
        let cas = [Ca::Main, Ca::Peer];
        Self {
            signers: cas.map(|ca| trust.signer(ca).unwrap().clone()),
            trusted: cas.map(|ca| trust.trusted(ca).into_iter().cloned().collect()),
        }
    }
}

/// With the digest in the machine's order.
pub type Document = (Credentials, String);

pub struct Member {
    pub held: Document,
    /// etcd reads its certificates at each handshake, and its CAs only as it starts.
    files: Credentials,
    trusts: [Vec<String>; 2],
    /// The digest of the order that it was started under.
    pub runs: String,
}

impl Member {
    pub fn has_applied(&self) -> bool {
        (&self.files, &self.runs) == (&self.held.0, &self.held.1)
    }
}

/// A control-plane machine, which keeps what it was made with.
pub struct Server {
    pub created: Timestamp,
    signer: String,
    trusts: Vec<String>,
    has_override: bool,
}

/// A shard of real data. Its controller takes one of these steps at a time.
#[derive(Clone, Copy, PartialEq)]
enum Shard {
    Absent,
    Waiting,
    Admitted,
    Wired,
    Ready,
}

pub enum Write {
    State(Box<State>),
    Document(String, Document),
    CaSecret(Vec<String>),
    ClientSecret((String, Lifetime)),
    RolloutAfter(Timestamp),
}

pub struct World {
    pub clock: Clock,
    pub state: State,
    pub members: BTreeMap<String, Member>,
    pub ca_secret: Option<Vec<String>>,
    /// With the CA that has signed it.
    pub client_secret: Option<(String, Lifetime)>,
    pub servers: BTreeMap<String, Server>,
    pub rollout_after: Option<Timestamp>,
    shard: Shard,
    shard_at: u32,
    rotate_at: u32,
}

impl World {
    /// A store that has just been published.
    pub fn new(seed: u64) -> Self {
        let (mut clock, mut state, mut members) = (Clock::new(seed), State::default(), BTreeMap::new());
        state.trust.current = Ca::ALL.map(|ca| (ca, ca.name().to_owned())).into();
        state.membership.published = true;
        let (files, runs) = (Credentials::of(&state.trust), state.trust.digest());
        for (id, name) in (1..).zip(["a", "b", "c"]) {
            let mut record = MachineState::new(intent(3).template, Order::first(intent(3).process), clock.timestamp());
            (record.role, record.order.process.trust) = (Role::Voter(MemberId(id)), runs.clone());
            state.membership.machines.insert(name.into(), record);
            let (held, trusts) = ((files.clone(), runs.clone()), files.trusted.clone());
            members.insert(name.into(), Member { held, files: files.clone(), trusts, runs: runs.clone() });
        }
        // Half of the rotations begin while the gate opens.
        let latest = if clock.rng.bool() { 4 } else { 40 };
        let (shard_at, rotate_at) = (clock.rng.u32(1..5), clock.rng.u32(1..latest));
        let (servers, shard) = (BTreeMap::new(), Shard::Absent);
        Self {
            clock,
            state,
            members,
            ca_secret: None,
            client_secret: None,
            servers,
            rollout_after: None,
            shard,
            shard_at,
            rotate_at,
        }
    }

    pub fn request(&self) -> String {
        if self.clock.now < self.rotate_at { String::new() } else { "1".into() }
    }

    pub fn shard_is_ready(&self) -> bool {
        matches!(self.shard, Shard::Absent | Shard::Ready)
    }

    fn has_override(&self) -> bool {
        matches!(self.shard, Shard::Wired | Shard::Ready)
    }

    pub fn write(&mut self, write: Write) {
        match write {
            Write::State(state) => self.state = *state,
            Write::Document(name, document) => self.members.get_mut(&name).unwrap().held = document,
            Write::CaSecret(cas) => self.ca_secret = Some(cas),
            Write::ClientSecret(client) => self.client_secret = Some(client),
            Write::RolloutAfter(time) => self.rollout_after = Some(time),
        }
    }

    pub fn tick(&mut self) {
        self.clock.now += 1;
        for member in self.members.values_mut().filter(|_| self.clock.rng.bool()) {
            member.files = member.held.0.clone();
            if member.runs != member.held.1 {
                (member.trusts, member.runs) = (member.files.trusted.clone(), member.held.1.clone());
            }
        }
        self.run_control_plane();
        self.run_shard();
    }

    fn run_control_plane(&mut self) {
        let (created, has_override) = (self.clock.timestamp(), self.has_override());
        if self.clock.now < FAULTS_UNTIL && self.clock.rng.u8(..12) == 0 && self.servers.len() > 1 {
            self.servers.pop_first();
        }
        let (Some(trusts), Some((signer, _))) = (&self.ca_secret, &self.client_secret) else { return };
        let after = self.rollout_after.filter(|after| *after <= created);
        let outdated = self.servers.iter().find(|(_, server)| after.is_some_and(|after| server.created < after));
        let outdated = outdated.map(|(name, _)| name.clone());
        if (outdated.is_some() || self.servers.len() < SERVERS) && self.clock.rng.bool() {
            self.servers.retain(|name, _| Some(name) != outdated.as_ref());
            let server = Server { created, signer: signer.clone(), trusts: trusts.clone(), has_override };
            self.servers.insert(format!("{:04}", self.clock.now), server);
        }
    }

    fn run_shard(&mut self) {
        let machines: Vec<_> = self.servers.values().map(|server| server.has_override).collect();
        let seen = Override {
            is_wired: false,
            machines: &machines,
            is_held: self.state.gate() == Gate::Shut,
            placement: None,
        };
        if self.shard == Shard::Absent && self.shard_at <= self.clock.now {
            self.shard = Shard::Waiting;
        }
        self.shard = match self.shard {
            Shard::Waiting if may_override(seen) && self.clock.soon() => Shard::Admitted,
            Shard::Admitted if self.clock.rng.u8(..6) == 0 => Shard::Wired,
            Shard::Wired if self.clock.soon() => Shard::Ready,
            same => same,
        };
    }

    pub fn check(&self) -> Result<(), Violation> {
        for (name, member) in &self.members {
            let trusts_peers = self.members.values().all(|peer| member.trusts[1].contains(&peer.files.signers[1]));
            require(trusts_peers, Invariant::TrustsEveryPeer, || format!("member {name} refuses a peer"))?;
            for (machine, server) in &self.servers {
                let agree =
                    member.trusts[0].contains(&server.signer) && server.trusts.contains(&member.files.signers[0]);
                require(agree, Invariant::TrustsEveryPeer, || format!("server {machine} cannot use member {name}"))?;
            }
        }
        let hides = self.has_override() && self.servers.values().any(|server| !server.has_override);
        require(!hides, Invariant::HidesNoObject, || "an API server has started before the override".into())
    }

    /// Whether the rotation is over for everyone, and the shard is in place or was too late.
    pub fn is_as_wanted(&self) -> bool {
        let (trust, lent) = (&self.state.trust, self.state.trust.lent());
        trust.rotation.is_none()
            && Ca::ALL.iter().all(|ca| trust.current[ca] != ca.name())
            && matches!(self.shard, Shard::Waiting | Shard::Ready)
            && self.servers.len() == SERVERS
            && self.servers.values().all(|server| (&server.signer, &server.trusts) == (&lent.signer, &lent.trusted))
            && self.members.values().all(|member| member.trusts == Credentials::of(trust).trusted)
    }
}
