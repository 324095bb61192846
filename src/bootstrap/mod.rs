//! The cloud-config that turns a new machine into one with an agent.

mod proxy;

pub use proxy::{PROXY_INSTALLER_PATH, proxy_installer};

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    api::{Encoding, File, MachineTemplate, User},
    domain::DATA_DIR,
    protocol::AgentConfig,
};

/// EC2's limit on user data.
const MAX_BYTES: usize = 16 * 1024;

/// Where machines download the agent.
#[derive(Clone, Debug)]
pub struct AgentSource {
    /// The architecture's name completes it.
    pub url_prefix: String,
    pub sha256: BTreeMap<&'static str, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the bootstrap data would be {0} bytes, over the limit of {MAX_BYTES}; shorten \
         spec.machineTemplate.files, users or commands, or use the encoding gzip+base64"
    )]
    TooLarge(usize),
    #[error("the content of file {0:?} in spec.machineTemplate.files is not base64")]
    NotBase64(String),
    #[error("the agent's path or URL holds a NUL character")]
    Nul(#[from] shlex::QuoteError),
}

/// `contents` holds the content of each of the template's files.
pub fn cloud_config(
    template: &MachineTemplate,
    contents: &[Vec<u8>],
    agent: &AgentConfig,
    source: &AgentSource,
) -> Result<String, Error> {
    let ours = |path: &str, permissions: &str, content: &str| json!({"path": path, "permissions": permissions, "content": content});
    let mut files = vec![
        json!({
            "path": AgentConfig::PATH, "permissions": "0600",
            "encoding": "base64", "content": STANDARD.encode(json!(agent).to_string()),
        }),
        ours("/etc/capi-etcd/fetch-agent.sh", "0600", &fetch_script(template.agent_path.as_deref(), source)?),
        ours("/etc/systemd/system/capi-etcd-agent.service", "0644", include_str!("capi-etcd-agent.service")),
    ];
    for (file, content) in template.files.iter().zip(contents) {
        files.push(users_file(file, content)?);
    }

    let start = "systemctl enable --now --no-block --no-reload capi-etcd-agent.service".to_owned();
    let done = "mkdir -p /run/cluster-api && echo success >/run/cluster-api/bootstrap-success.complete";
    let commands = [&template.pre_etcd_commands[..], &[start], &template.post_etcd_commands, &[done.into()]];

    // Any other setting lets cloud-init rewrite /etc/hosts at each boot, peer names and all.
    let mut modules = vec![("manage_etc_hosts", json!("localhost")), ("write_files", files.into())];
    if !template.users.is_empty() {
        let users = std::iter::once(json!("default")).chain(template.users.iter().map(user));
        modules.push(("users", users.collect()));
    }
    if let Some(disk) = &template.data_disk {
        let (device, kind) = (&disk.device, disk.filesystem);
        let format = json!({"device": device, "filesystem": kind, "label": "etcd", "overwrite": false});
        modules.push(("fs_setup", json!([format])));
        modules.push(("mounts", json!([[device, DATA_DIR, kind, "defaults,noatime,nofail", "0", "2"]])));
    }
    modules.push(("runcmd", commands.concat().into()));

    let mut text = "#cloud-config\n".to_owned();
    for (name, value) in modules {
        text += &match value {
            Value::Array(items) => {
                let items: String = items.iter().map(|item| format!("- {}\n", flow(item))).collect();
                format!("{name}:\n{items}")
            }
            other => format!("{name}: {}\n", flow(&other)),
        };
    }
    if text.len() > MAX_BYTES {
        return Err(Error::TooLarge(text.len()));
    }
    Ok(text)
}

/// JSON in ASCII, which every YAML parser reads alike. cloud-init's is YAML 1.1, where a bare `no`
/// is a boolean and several Unicode characters are line breaks or illegal.
fn flow(value: &Value) -> String {
    let escape = |character: char| match character {
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    value.to_string().chars().map(escape).collect()
}

fn fetch_script(agent_path: Option<&str>, source: &AgentSource) -> Result<String, Error> {
    let checksum = |arch| source.sha256.get(arch).map_or("", String::as_str);
    let mut script = String::new();
    for (name, value) in [
        ("agent", "/opt/capi-etcd/bin/capi-etcd-agent"),
        ("preinstalled", agent_path.unwrap_or_default()),
        ("url", &source.url_prefix),
        ("amd64", checksum("amd64")),
        ("arm64", checksum("arm64")),
    ] {
        script += &format!("{name}={}\n", shlex::try_quote(value)?);
    }
    Ok(script + include_str!("fetch-agent.sh"))
}

fn users_file(file: &File, content: &[u8]) -> Result<Value, Error> {
    let (encoding, content) = match (file.encoding, str::from_utf8(content)) {
        (None, Ok(text)) => (None, text.to_owned()),
        (None, Err(_)) => (Some(Encoding::Base64), STANDARD.encode(content)),
        (Some(encoding), text) => {
            let text: String = text.unwrap_or("?").split_whitespace().collect();
            STANDARD.decode(&text).map_err(|_| Error::NotBase64(file.path.clone()))?;
            (Some(encoding), text)
        }
    };
    // An owner may be one of the template's users, whom cloud-init adds after it writes files.
    let defer = file.owner.as_ref().is_some_and(|owner| !["root", "root:root"].contains(&owner.as_str()));
    Ok(without_nulls(json!({
        "path": file.path, "owner": file.owner, "permissions": file.permissions, "append": file.append,
        "encoding": encoding, "content": content, "defer": defer.then_some(true),
    })))
}

fn user(user: &User) -> Value {
    without_nulls(json!({
        "name": user.name, "gecos": user.gecos, "groups": user.groups, "primary_group": user.primary_group,
        "homedir": user.home_dir, "shell": user.shell, "passwd": user.passwd, "lock_passwd": user.lock_password,
        "sudo": user.sudo, "ssh_authorized_keys": Some(&user.ssh_authorized_keys).filter(|keys| !keys.is_empty()),
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Redacted;

    pub const HOSTILE: &str = "a'b\"c\nruncmd: [id]\n$(echo x) `id` \\ {{ x }} \u{85}\u{7f}\u{2028}😀";

    fn render(template: &MachineTemplate, contents: &[Vec<u8>]) -> Result<Value, Error> {
        let token = Redacted::new("token");
        let agent =
            AgentConfig { machine: "m".into(), control_cas: "ca".into(), token, data_disk: false, call_out: None };
        let source = AgentSource { url_prefix: HOSTILE.into(), sha256: BTreeMap::new() };
        Ok(serde_saphyr::from_str(&cloud_config(template, contents, &agent, &source)?).unwrap())
    }

    fn with_file(encoding: Option<Encoding>) -> MachineTemplate {
        let file = File { path: format!("/{HOSTILE}"), encoding, ..File::default() };
        MachineTemplate { files: vec![file], ..MachineTemplate::default() }
    }

    #[test]
    fn users_text_stays_text() {
        let config = render(&with_file(None), &[HOSTILE.into()]).unwrap();
        assert_eq!(config["write_files"][3], json!({"path": format!("/{HOSTILE}"), "content": HOSTILE}));
        assert_eq!(config["runcmd"].as_array().unwrap().len(), 2);

        let script = config["write_files"][1]["content"].as_str().unwrap();
        let variables = script.strip_suffix(include_str!("fetch-agent.sh")).unwrap();
        let print = format!("{variables}printf %s \"$url\"");
        let output = std::process::Command::new("sh").args(["-c", &print]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), HOSTILE);
    }

    #[test]
    fn binary_content_is_encoded_and_bad_base64_refused() {
        let config = render(&with_file(None), &[vec![0xff, 0]]).unwrap();
        assert_eq!(config["write_files"][3]["content"], "/wA=");
        assert_eq!(config["write_files"][3]["encoding"], "base64");
        let result = render(&with_file(Some(Encoding::Base64)), &["not base64!".into()]);
        assert!(matches!(result, Err(Error::NotBase64(_))));
    }

    #[test]
    fn data_over_the_limit_is_refused() {
        let result = render(&with_file(None), &[vec![b'x'; MAX_BYTES]]);
        assert!(matches!(result, Err(Error::TooLarge(_))));
    }
}
