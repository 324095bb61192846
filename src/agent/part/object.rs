//! What an API server's keys and values say, as far as bringing them back depends on it.

use prost::Message;
use serde::Deserialize;

pub const NAMESPACES: &str = "/registry/namespaces/";
pub const DEFINITIONS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";
pub const SERVICES: &str = "/registry/services/specs/";
const ROOT: &str = "/registry/";
const PROTOBUF: &[u8] = b"k8s\0";
const ENCRYPTED: &[u8] = b"k8s:enc:";
const MAX_SEAL_BYTES: usize = 128;

/// A key is `/registry/[GROUP/]PLURAL/[NAMESPACE/]NAME`. A group has a dot, and `services` stands in a group's place.
#[derive(Debug, PartialEq)]
pub struct Place<'a> {
    pub group: Option<&'a str>,
    pub plural: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(key: &'a [u8]) -> Option<Self> {
        let mut parts = str::from_utf8(key.strip_prefix(ROOT.as_bytes())?).ok()?.split('/').peekable();
        let group = parts.next_if(|first| first.contains('.') || *first == "services");
        match (parts.next()?, parts.next()?, parts.next()) {
            (plural, namespace, Some(name)) => Some(Self { group, plural, namespace: Some(namespace), name }),
            (plural, name, None) => Some(Self { group, plural, namespace: None, name }),
        }
    }

    /// What all keys of its resource start with.
    pub fn resource(&self) -> String {
        format!("{ROOT}{}{}/", self.group.map(|group| format!("{group}/")).unwrap_or_default(), self.plural)
    }
}

/// The name, if this is the key of a Namespace itself.
pub fn namespace_named(key: &[u8]) -> Option<&str> {
    str::from_utf8(key.strip_prefix(NAMESPACES.as_bytes())?).ok()
}

/// The provider and key that encrypt a value at rest, such as `k8s:enc:aescbc:v1:key1`.
pub fn seal(value: &[u8]) -> Option<String> {
    let parts =
        value.starts_with(ENCRYPTED).then(|| value[..value.len().min(MAX_SEAL_BYTES)].split(|byte| *byte == b':'))?;
    Some(String::from_utf8_lossy(&parts.take(5).collect::<Vec<_>>().join(&b':')).into())
}

#[derive(Default)]
pub struct Object {
    pub seal: Option<String>,
    /// False if it is encrypted, or is not an API server's. Then the rest is empty.
    pub is_readable: bool,
    pub api_version: String,
    pub uid: String,
    pub owners: Vec<Owner>,
    pub is_deleting: bool,
    /// What no two Services may share, such as `the address 10.96.0.7`.
    pub claims: Vec<String>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub uid: String,
    #[prost(string, tag = "5")]
    pub api_version: String,
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(message, required, tag = "1")]
    kind: Kind,
    #[prost(bytes, tag = "2")]
    body: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Kind {
    #[prost(string, tag = "1")]
    api_version: String,
}

#[derive(Clone, PartialEq, Message)]
struct Body {
    #[prost(message, required, tag = "1")]
    metadata: Metadata,
}

#[derive(Clone, PartialEq, Message)]
struct Metadata {
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(bytes, optional, tag = "9")]
    deletion_timestamp: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<Owner>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
struct Service {
    #[prost(message, required, tag = "2")]
    spec: ServiceSpec,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ServiceSpec {
    #[prost(message, repeated, tag = "1")]
    ports: Vec<Port>,
    #[prost(int32, tag = "12")]
    health_check_node_port: i32,
    #[prost(string, repeated, tag = "18")]
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Port {
    #[prost(int32, tag = "5")]
    node_port: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Json {
    api_version: String,
    metadata: JsonMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonMetadata {
    uid: String,
    deletion_timestamp: Option<String>,
    #[serde(default)]
    owner_references: Vec<Owner>,
}

impl Object {
    pub fn read(key: &[u8], value: &[u8]) -> Self {
        let is_service = key.starts_with(SERVICES.as_bytes());
        let read = match value.strip_prefix(PROTOBUF) {
            Some(envelope) => Self::from_protobuf(envelope, is_service),
            None => Self::from_json(value, is_service),
        };
        read.map_or_else(
            || Self { seal: seal(value), ..Self::default() },
            |object| Self { is_readable: true, ..object },
        )
    }

    fn from_protobuf(envelope: &[u8], is_service: bool) -> Option<Self> {
        let Envelope { kind: Kind { api_version }, body } = Envelope::decode(envelope).ok()?;
        let Metadata { uid, deletion_timestamp, owner_references: owners } = Body::decode(&body[..]).ok()?.metadata;
        let claims = if is_service { Service::decode(&body[..]).ok()?.claims() } else { Vec::new() };
        Some(Self { api_version, uid, owners, is_deleting: deletion_timestamp.is_some(), claims, ..Self::default() })
    }

    fn from_json(value: &[u8], is_service: bool) -> Option<Self> {
        let Json { api_version, metadata } = serde_json::from_slice(value).ok()?;
        let JsonMetadata { uid, deletion_timestamp, owner_references: owners } = metadata;
        let claims = if is_service { serde_json::from_slice::<Service>(value).ok()?.claims() } else { Vec::new() };
        Some(Self { api_version, uid, owners, is_deleting: deletion_timestamp.is_some(), claims, ..Self::default() })
    }
}

impl Service {
    fn claims(self) -> Vec<String> {
        let ServiceSpec { ports, health_check_node_port, cluster_ips } = self.spec;
        let ports = ports.iter().map(|port| port.node_port).chain([health_check_node_port]).filter(|port| *port != 0);
        let addresses = cluster_ips.into_iter().filter(|address| address != "None");
        addresses
            .map(|address| format!("the address {address}"))
            .chain(ports.map(|port| format!("the node port {port}")))
            .collect()
    }
}
