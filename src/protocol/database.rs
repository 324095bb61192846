//! The SQL database behind kine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::Redacted;

/// By the IDs that `Process::database` names.
pub type Databases = BTreeMap<String, Database>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Database {
    pub url: Redacted,
    /// The CAs of the database's certificate, in PEM.
    pub cas: Option<String>,
    /// What kine shows to the database, in PEM.
    pub certificate: Option<String>,
    pub key: Option<Redacted>,
}
