//! What a proxy is told, and what it answers. It speaks on the same stream as an agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde::{Deserialize, Serialize};

use super::{BridgeConfig, BridgeReport, CallOut};
use crate::domain::Redacted;

/// The members that a proxy may forward to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Roster {
    /// A proxy takes only a higher number than the one that it holds.
    pub number: u64,
    /// The addresses of each serving voter, best first. Connections to any other are drained.
    pub members: BTreeMap<String, Vec<IpAddr>>,
    /// The CAs whose certificates may send the next roster.
    pub control_cas: String,
    pub call_out: Option<CallOut>,
    /// Tells a bridge for good that the target has taken over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub switched: bool,
}

/// What bootstrap data tells a proxy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyConfig {
    /// Shared by the proxies of one store, and proved on every stream.
    pub token: Redacted,
    /// Used until the proxy has been sent a later one.
    pub roster: Roster,
    /// The EtcdCluster's `namespace/name`, for the log.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bridge: Option<Box<BridgeConfig>>,
}

impl ProxyConfig {
    pub const PATH: &str = "/etc/capi-etcd/proxy.json";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProxyReport {
    /// The roster that is in force, and on disk.
    pub roster: Roster,
    /// Whether a connection to a member outside the roster is still open.
    pub draining: bool,
    /// The members whose probes pass.
    pub ready: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bridge: Option<BridgeReport>,
}
