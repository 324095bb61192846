//! How a machine reaches the programs that it downloads. Nothing else goes this way.

use serde::{Deserialize, Serialize};

use crate::domain::Redacted;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Downloads {
    /// The URL of an HTTP proxy. It may hold a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Redacted>,
    /// Addresses, and domains with all below them, that are reached without the proxy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub no_proxy: Vec<String>,
    /// CAs, in PEM, to trust as well as the machine's own.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cas: String,
}

impl Downloads {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
