//! How a new machine shows that it is the one that the manager made.

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

use super::CallOut;
use crate::domain::Redacted;

/// What bootstrap data tells the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentConfig {
    pub machine: String,
    pub control_cas: String,
    pub token: Redacted,
    /// Whether the data directory must be a mount point.
    #[serde(default)]
    pub data_disk: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_out: Option<CallOut>,
    /// The EtcdCluster's `namespace/name`, for the log.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
}

impl AgentConfig {
    pub const PATH: &str = "/etc/capi-etcd/agent.json";
}

/// Binds the token to the agent's public key, so that a relay cannot enrol a key of its own.
pub fn prove(token: &Redacted, key_fingerprint: &str) -> String {
    hex::encode(hmac::sign(&key(token), key_fingerprint.as_bytes()))
}

pub fn verify_proof(token: &Redacted, key_fingerprint: &str, proof: &str) -> bool {
    hex::decode(proof).is_ok_and(|tag| hmac::verify(&key(token), key_fingerprint.as_bytes(), &tag).is_ok())
}

fn key(token: &Redacted) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, token.expose().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_token_and_one_key() {
        let token = Redacted::new("token");
        let proof = prove(&token, "key");
        assert!(verify_proof(&token, "key", &proof));
        assert!(!verify_proof(&token, "another key", &proof));
        assert!(!verify_proof(&Redacted::new("another token"), "key", &proof));
        assert!(!verify_proof(&token, "key", ""));
    }
}
