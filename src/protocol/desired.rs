//! The desired-state document. Its only secrets are those of backups, of kine's database and of a proxy.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Backups, CallOut, Copying, Databases, Downloads, Seed, SeedAccess, Shards, is_zero};
use crate::domain::EtcdVersion;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Desired {
    /// An agent refuses a document older than the one that it holds.
    pub generation: u64,
    /// The address of every machine of the store, by machine name.
    pub peers: BTreeMap<String, IpAddr>,
    /// Addresses to try, of the machines whose best one is in doubt.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub candidates: BTreeMap<String, Vec<IpAddr>>,
    pub credentials: Credentials,
    pub order: Order,
    /// Published endpoints to try a linearizable read through.
    #[serde(default)]
    pub verify: Vec<String>,
    /// Rises with each restore or recovery: the Unix time of the last, or 0.
    #[serde(default)]
    pub epoch: u64,
    /// Each machine's pinned key, which a manager with a stale state learns from those it knows.
    #[serde(default)]
    pub pins: BTreeMap<String, String>,
    #[serde(default)]
    pub backups: Option<Backups>,
    /// The ID of a drill to run now, with the identity of `seed_access`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drill: Option<u64>,
    #[serde(default)]
    pub shards: Shards,
    /// In a shared store, how many bytes of keys and values each tenant may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant_quota: Option<u64>,
    /// For kine: the one that the order names, and the one that it may have to go back to.
    #[serde(default, skip_serializing_if = "Databases::is_empty")]
    pub databases: Databases,
    #[serde(default)]
    pub seed_access: SeedAccess,
    /// Takes the place of the one in the bootstrap data.
    #[serde(default)]
    pub call_out: Option<CallOut>,
    #[serde(default, skip_serializing_if = "Downloads::is_empty")]
    pub downloads: Downloads,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copying: Option<Box<Copying>>,
}

/// Certificates and CA bundles, in PEM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    pub main_cas: String,
    pub peer_cas: String,
    pub control_cas: String,
    pub leaves: BTreeMap<Leaf, String>,
}

/// A certificate whose key is made on, and never leaves, an etcd machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Leaf {
    Server,
    PeerServer,
    PeerClient,
    Admin,
}

impl Leaf {
    pub const ALL: [Self; 4] = [Self::Server, Self::PeerServer, Self::PeerClient, Self::Admin];
}

/// What the planner wants of one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    /// Rises with each change, and is reported back once the order has been carried out.
    pub revision: u64,
    pub process: Process,
    /// etcd runs only if there is one.
    pub permit: Option<Permit>,
    /// A release to download now, for a later restart.
    #[serde(default)]
    pub staged: Option<Release>,
    /// The machine reboots once each time that this rises.
    #[serde(default)]
    pub reboots: u64,
    /// The same for a restart of etcd or kine.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub restarts: u64,
    #[serde(default)]
    pub defrag: Defrag,
    /// Keeps etcd from running, across reboots too, and leaves its permit and data as they are.
    #[serde(default)]
    pub stopped: bool,
    /// Built in the background. It does not hold up the revision.
    #[serde(default)]
    pub seed: Option<Seed>,
    /// Keeps kine from clients, while its database is not known to be the store's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    /// The ID that kine's database must have. On finding another, the agent closes it unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database_id: Option<String>,
}

impl Order {
    pub fn stops_member_of(&self, last: &Self) -> bool {
        self.process != last.process || self.restarts > last.restarts || self.reboots > last.reboots
    }

    pub fn shuts_out(&self, database_id: Option<&String>) -> bool {
        self.closed || self.database_id.as_ref().zip(database_id).is_some_and(|(wanted, found)| wanted != found)
    }

    /// Has the machine get ready for `process`, and start nothing.
    pub fn first(process: Process) -> Self {
        let defrag = Defrag::default();
        Self {
            revision: 1,
            process,
            permit: None,
            staged: None,
            reboots: 0,
            restarts: 0,
            defrag,
            stopped: false,
            seed: None,
            closed: false,
            database_id: None,
        }
    }
}

/// Everything that etcd reads only at start. A change restarts it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub release: Release,
    pub quota_bytes: u64,
    pub extra_args: Vec<Setting>,
    /// The common name that peers' certificates must carry.
    pub peer_cn: String,
    /// Changes when the set of trusted CAs does.
    pub trust: String,
    /// Whether the gateway takes the client and health ports, with etcd behind it on loopback.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gateway: bool,
    /// For kine, the ID of its database's settings. It tells nothing about them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub version: EtcdVersion,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// `url` may hold `{version}` and `{arch}`. With no checksum for the machine's architecture,
    /// the release's list of checksums beside the file is used.
    Download { url: String, sha256: BTreeMap<String, String> },
    /// `directory` may hold `{version}`.
    Preinstalled { directory: String },
}

/// Leave to start etcd, once, without data. A new ID sets aside whatever data the machine has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permit {
    pub id: u64,
    /// The machines of all members, this one included.
    pub members: Vec<String>,
    /// The token of a new store. Without one, the member joins a store that exists.
    pub founding_token: Option<String>,
    /// The member starts on the seed with this permit's ID, and never without data.
    #[serde(default)]
    pub restoring: bool,
    /// The member has had data, so the permit starts nothing even if the agent has forgotten it.
    #[serde(default)]
    pub spent: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Defrag {
    /// The member defragments once each time that this rises.
    pub count: u64,
    /// A revision to compact the store to first.
    pub compact_to: Option<i64>,
}
