//! What release 0.1.0 stores must open whole in every later one. These files never change.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::state::State;
use crate::protocol::{Desired, Manifest};

fn assert_kept(path: &str, stored: &Value, reread: &Value) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_kept(&format!("{path}.{name}"), value, &reread[name]));
        }
        _ => assert_eq!(stored, reread, "at {path}"),
    }
}

fn assert_opens_whole<T: Serialize + DeserializeOwned>(text: &str) {
    let opened: T = serde_json::from_str(text).unwrap();
    assert_kept("", &serde_json::from_str(text).unwrap(), &serde_json::json!(opened));
}

#[test]
fn a_state_secret_an_agents_document_and_a_backups_manifest_open_whole() {
    assert_opens_whole::<State>(include_str!("state.json"));
    assert_opens_whole::<State>(include_str!("state-proxy.json"));
    assert_opens_whole::<Desired>(include_str!("desired.json"));
    assert_opens_whole::<Manifest>(include_str!("manifest.json"));
}
