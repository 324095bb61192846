//! The manager's log, and what must be in neither it nor any object.

use std::{fs, path::PathBuf};

use capi_etcd::protocol::AgentConfig;

use crate::harness::prelude::*;

/// The log from now on.
pub struct Log {
    path: PathBuf,
    start: usize,
}

impl Log {
    pub fn follow() -> Result<Self> {
        let path = lab::folder()?.join("logs/capi-etcd-manager.log");
        Ok(Self { start: fs::read(&path)?.len(), path })
    }

    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.path)?[self.start..]).into_owned())
    }

    pub fn names_cluster_and_member(&self, store: Store, failed: &str) -> Result<()> {
        let text = self.text()?;
        // The last line may be half written.
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let parse = |line: &str| serde_json::from_str::<Value>(line).with_context(|| format!("not JSON: {line}"));
        let lines = lines.map(parse).collect::<Result<Vec<_>>>()?;
        let is_ours = |line: &Value| line["span"]["cluster"] == store.name && line["span"]["namespace"] == "default";
        for line in &lines {
            let is_about_store = line["member"].is_string() || line["target"].text().starts_with("capi_etcd::endpoint");
            ensure!(!is_about_store || is_ours(line), "this line names no cluster: {line}");
        }
        ensure!(lines.iter().any(|line| is_ours(line) && line["reason"] == "Founded"), "the founding is not logged");
        let tells = |line: &Value| line["member"] == failed && line["healthy"] == false;
        let last = lines.iter().rfind(|line| line["member"] == failed);
        ensure!(last.is_some_and(tells), "the last line about {failed} is {last:?}");
        Ok(())
    }
}

/// The store's keys and tokens, each with where it is from.
pub fn secrets_of(store: Store) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    let cas = ["main", "peer", "control"].map(|kind| secret::authority(store.name, kind));
    for name in cas.into_iter().chain([secret::connection(store.name)]) {
        let key = objects::read_secret(&name, "tls.key")?;
        // The first line of the body has the private part.
        found.push((format!("the key in {name}"), key.lines().nth(1).context("the key is empty")?.to_owned()));
        found.push((format!("the encoded key in {name}"), Kind::SECRET.get(&name)?["data"]["tls.key"].text().into()));
    }
    let state: Value = serde_json::from_str(&objects::read_secret(&secret::state(store.name), "state.json")?)?;
    found.push(("the seed of the tokens".into(), state["tokenSeed"].text().into()));
    for machine in store.machines()? {
        let cloud_config: Value = serde_saphyr::from_str(&objects::read_secret(&machine, "value")?)?;
        let file = cloud_config["write_files"].items().iter().find(|file| file["path"] == AgentConfig::PATH);
        let encoded = &file.context("the bootstrap data has no settings for the agent")?["content"];
        let config: Value = serde_json::from_str(&objects::from_base64(encoded)?)?;
        found.push((format!("the token of {machine}"), config["token"].text().into()));
        found.push((format!("the bootstrap data of {machine}"), encoded.text().into()));
    }
    Ok(found)
}

pub fn holds_none(place: &str, text: &str, secrets: &[(String, String)]) -> Result<()> {
    ensure!(!text.contains("PRIVATE KEY") && !text.contains("AGE-SECRET-KEY"), "there is a key in {place}");
    for (what, secret) in secrets {
        ensure!(secret.len() >= 16, "{what} was not read");
        ensure!(!text.contains(secret), "{what} is in {place}");
    }
    say(format!("no secret is in {place}"));
    Ok(())
}
