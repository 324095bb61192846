//! How members and stores are told apart.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ports;

/// etcd's IDs use all 64 bits, so they are stored in hex, as etcd prints them.
macro_rules! hex_id {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:x}", self.0)
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = std::num::ParseIntError;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                u64::from_str_radix(&text, 16).map(Self)
            }
        }
    };
}

hex_id!(MemberId);
hex_id!(ClusterId);

/// The name by which peers know a machine. Only hosts files resolve it: `.invalid` is reserved.
pub fn peer_name(machine: &str) -> String {
    format!("{machine}.etcd.invalid")
}

pub fn peer_url(machine: &str) -> String {
    format!("https://{}:{}", peer_name(machine), ports::PEER)
}

/// The value of etcd's `--initial-cluster`.
pub fn initial_cluster(machines: &[String]) -> String {
    machines.iter().map(|name| format!("{name}={}", peer_url(name))).collect::<Vec<_>>().join(",")
}

pub fn url_at(address: std::net::IpAddr, port: u16) -> String {
    format!("https://{}", std::net::SocketAddr::new(address, port))
}
