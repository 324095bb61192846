//! What release 0.1.0 stores must open whole in every later one. These files never change.
//!
//! That release wrote them in the lab. Only their layout and their tokens differ from its own.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    agent::Progress,
    api::{EtcdCluster, EtcdShard, EtcdSnapshot},
    gateway::Settings,
    protocol::{AgentConfig, Desired, Manifest, ProxyConfig, Release, Shards},
    state::State,
};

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
fn state_secrets_of_both_formats_open_whole() {
    assert_opens_whole::<State>(include_str!("state.json"));
    assert_opens_whole::<State>(include_str!("state-proxy.json"));
    assert_opens_whole::<State>(include_str!("state-routes.json"));
    assert_opens_whole::<State>(include_str!("state-shard.json"));
}

#[test]
fn custom_resources_open_whole() {
    assert_opens_whole::<EtcdCluster>(include_str!("etcdcluster.json"));
    assert_opens_whole::<EtcdShard>(include_str!("etcdshard.json"));
    assert_opens_whole::<EtcdSnapshot>(include_str!("etcdsnapshot.json"));
}

#[test]
fn manifests_open_whole() {
    assert_opens_whole::<Manifest>(include_str!("manifest.json"));
    assert_opens_whole::<Manifest>(include_str!("manifest-requested.json"));
}

#[test]
fn the_files_on_machines_open_whole() {
    assert_opens_whole::<AgentConfig>(include_str!("agent.json"));
    assert_opens_whole::<Desired>(include_str!("desired.json"));
    assert_opens_whole::<Desired>(include_str!("desired-routes.json"));
    assert_opens_whole::<Progress>(include_str!("progress.json"));
    assert_opens_whole::<Release>(include_str!("release.json"));
    assert_opens_whole::<Settings>(include_str!("gateway-settings.json"));
    assert_opens_whole::<Shards>(include_str!("gateway-orders.json"));
    // Its `roster` is what a proxy's roster.json holds.
    assert_opens_whole::<ProxyConfig>(include_str!("proxy.json"));
}

#[test]
fn a_state_is_written_back_under_the_names_and_in_a_format_that_its_release_reads() {
    let mut stored: Value = serde_json::from_str(include_str!("state.json")).unwrap();
    let machine = stored["ledger"]["machines"].as_object_mut().unwrap().values_mut().next().unwrap();
    machine["role"] = "founder".into();
    let written = State::parse(&stored.to_string()).unwrap().to_json();
    stored["format"] = 2.into();
    assert_kept("", &stored, &serde_json::from_str(&written).unwrap());
}
