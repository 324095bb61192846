//! What the control plane has been given.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pki::Lifetime;

/// Whether the control plane may have its Secrets, without which it starts no API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Shut,
    /// No more shards of real data are admitted. One that was admitted just before shuts the gate again.
    Opening,
    /// For good: without the Secrets, the control plane cannot even repair itself.
    Open,
}

/// A client certificate that has been in the control plane's Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handout {
    /// Machines made from this time on have this copy, or a later one.
    pub since: Timestamp,
    pub lifetime: Lifetime,
    /// A digest of which CA signed it, and which were trusted beside it.
    pub trust: String,
}
