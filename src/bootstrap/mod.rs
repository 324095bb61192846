//! The bootstrap data that turns a new machine into one with an agent.

mod ignition;
mod proxy;

pub use proxy::{PROXY_INSTALLER_PATH, proxy_installer};

use std::{collections::BTreeMap, io::Read};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Value, json};

use crate::{
    api::{Encoding, File, Format, MachineTemplate, User},
    domain::DATA_DIR,
    protocol::{AgentConfig, Downloads},
};

/// EC2's limit on user data.
const MAX_BYTES: usize = 16 * 1024;
const AGENT_UNIT: &str = "capi-etcd-agent.service";
const MOUNT_OPTIONS: &str = "defaults,noatime,nofail";

/// A path, its mode and its content.
type OurFile = (String, u32, String);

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
         spec.machineTemplate.files, users or commands, or spec.downloads.ca, or use the encoding gzip+base64"
    )]
    TooLarge(usize),
    #[error("the content of file {0:?} in spec.machineTemplate.files is not base64")]
    NotBase64(String),
    #[error("spec.machineTemplate cannot be written for Ignition: {0}")]
    NotForIgnition(String),
    #[error("the agent's path or URL holds a NUL character")]
    Nul(#[from] shlex::QuoteError),
}

/// `contents` holds the content of each of the template's files.
pub fn data(
    template: &MachineTemplate,
    contents: &[Vec<u8>],
    agent: &AgentConfig,
    source: &AgentSource,
    downloads: &Downloads,
) -> Result<String, Error> {
    let fetch = fetch_script(template.agent_path.as_deref(), source, downloads)?;
    let ours = vec![
        (AgentConfig::PATH.into(), 0o600, json!(agent).to_string()),
        ("/etc/capi-etcd/fetch-agent.sh".into(), 0o600, fetch),
        (format!("/etc/systemd/system/{AGENT_UNIT}"), 0o644, include_str!("capi-etcd-agent.service").into()),
    ];
    let text = match template.format {
        Format::CloudConfig => match cloud_config(template, contents, &ours, false)? {
            text if text.len() <= MAX_BYTES => text,
            // A template that fits must go on fitting when our files grow, or its store cannot be repaired.
            _ => cloud_config(template, contents, &ours, true)?,
        },
        Format::Ignition => ignition::render(template, contents, ours)?,
    };
    if text.len() > MAX_BYTES {
        return Err(Error::TooLarge(text.len()));
    }
    Ok(text)
}

/// The value of the bootstrap Secret's key `format`.
pub fn format_name(format: Format) -> &'static str {
    match format {
        Format::CloudConfig => "cloud-config",
        Format::Ignition => "ignition",
    }
}

fn commands(template: &MachineTemplate) -> Vec<String> {
    let start = format!("systemctl enable --now --no-block --no-reload {AGENT_UNIT}");
    let done = "mkdir -p /run/cluster-api && echo success >/run/cluster-api/bootstrap-success.complete";
    [&template.pre_etcd_commands[..], &[start], &template.post_etcd_commands, &[done.into()]].concat()
}

fn gzip(text: &str) -> Option<Vec<u8>> {
    let mut packed = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::best()).read_to_end(&mut packed).ok()?;
    Some(packed)
}

fn cloud_config(
    template: &MachineTemplate,
    contents: &[Vec<u8>],
    ours: &[OurFile],
    pack: bool,
) -> Result<String, Error> {
    let entry = |(path, mode, content): &OurFile| {
        let (encoding, content) = match pack.then(|| gzip(content)).flatten() {
            Some(packed) => (Some(Encoding::GzipBase64), STANDARD.encode(packed)),
            None if path == AgentConfig::PATH => (Some(Encoding::Base64), STANDARD.encode(content)),
            None => (None, content.clone()),
        };
        without_nulls(
            json!({"path": path, "permissions": format!("{mode:04o}"), "encoding": encoding, "content": content}),
        )
    };
    let mut files: Vec<_> = ours.iter().map(entry).collect();
    for (file, content) in template.files.iter().zip(contents) {
        files.push(users_file(file, content)?);
    }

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
        modules.push(("mounts", json!([[device, DATA_DIR, kind, MOUNT_OPTIONS, "0", "2"]])));
    }
    modules.push(("runcmd", commands(template).into()));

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

fn fetch_script(agent_path: Option<&str>, source: &AgentSource, downloads: &Downloads) -> Result<String, Error> {
    let checksum = |arch| source.sha256.get(arch).map_or("", String::as_str);
    let variables = assignments(&[
        ("agent", "/opt/capi-etcd/bin/capi-etcd-agent"),
        ("preinstalled", agent_path.unwrap_or_default()),
        ("url", &source.url_prefix),
        ("amd64", checksum("amd64")),
        ("arm64", checksum("arm64")),
        ("proxy", downloads.proxy.as_ref().map_or("", |url| url.expose())),
        ("direct", &downloads.no_proxy.join(",")),
        ("cas", &downloads.cas),
    ])?;
    Ok(variables + &fetch_commands())
}

/// Without the comments, which would count towards the limit.
fn fetch_commands() -> String {
    include_str!("fetch-agent.sh").split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
}

fn assignments(variables: &[(&str, &str)]) -> Result<String, Error> {
    variables.iter().map(|(name, value)| Ok(format!("{name}={}\n", shlex::try_quote(value)?))).collect()
}

/// The content of a file that has an encoding, with the base64 undone.
fn decoded(file: &File, content: &[u8]) -> Result<Vec<u8>, Error> {
    let text: String = str::from_utf8(content).unwrap_or("?").split_whitespace().collect();
    STANDARD.decode(text).map_err(|_| Error::NotBase64(file.path.clone()))
}

fn users_file(file: &File, content: &[u8]) -> Result<Value, Error> {
    let (encoding, content) = match (file.encoding, str::from_utf8(content)) {
        (None, Ok(text)) => (None, text.to_owned()),
        (None, Err(_)) => (Some(Encoding::Base64), STANDARD.encode(content)),
        (Some(encoding), _) => (Some(encoding), STANDARD.encode(decoded(file, content)?)),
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

    pub fn text(template: &MachineTemplate, contents: &[Vec<u8>]) -> Result<String, Error> {
        let token = Redacted::new("token");
        let agent = AgentConfig {
            machine: "m".into(),
            control_cas: "ca".into(),
            token,
            data_disk: false,
            call_out: None,
            cluster: "n/c".into(),
        };
        let source = AgentSource { url_prefix: HOSTILE.into(), sha256: BTreeMap::new() };
        data(template, contents, &agent, &source, &Downloads::default())
    }

    fn render(template: &MachineTemplate, contents: &[Vec<u8>]) -> Result<Value, Error> {
        Ok(serde_saphyr::from_str(&text(template, contents)?).unwrap())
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
        let variables = script.strip_suffix(&fetch_commands()).unwrap();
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

    /// Runs the script with a `uname` and a `curl` of its own, and returns what that `curl` was given.
    fn fetch_on(machine: &str, downloads: &Downloads) -> String {
        let folder = tempfile::tempdir().unwrap();
        let sha256 = [("amd64", "a".into()), ("arm64", "b".into())].into();
        let script = fetch_script(None, &AgentSource { url_prefix: "agent-".into(), sha256 }, downloads).unwrap();
        let script = script.replacen("/opt/capi-etcd", folder.path().to_str().unwrap(), 1);
        let seen = r#"echo "$* sum=$sum"; env; tail -n 1 "${CURL_CA_BUNDLE:-/dev/null}"; exit"#;
        let script = format!("uname() {{ echo {machine}; }}\ncurl() {{ {seen}; }}\n{script}");
        let output = std::process::Command::new("sh").env_clear().args(["-c", &script]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn the_machine_picks_the_agent_for_its_own_architecture() {
        assert!(fetch_on("x86_64", &Downloads::default()).contains("agent-amd64 sum=a\n"));
        assert!(fetch_on("aarch64", &Downloads::default()).contains("agent-arm64 sum=b\n"));
        assert_eq!(fetch_on("riscv64", &Downloads::default()), "");
    }

    #[test]
    fn curl_gets_the_proxy_and_the_cas_but_no_password_in_its_arguments() {
        let proxy = Some(Redacted::new("http://me:s3cret@proxy:3128"));
        let seen = fetch_on("x86_64", &Downloads { proxy, no_proxy: vec!["a".into(), "b".into()], cas: "ours".into() });
        let (arguments, rest) = seen.split_once('\n').unwrap();
        assert!(!arguments.contains("s3cret"), "{arguments}");
        for line in ["https_proxy=http://me:s3cret@proxy:3128", "no_proxy=a,b", "ours"] {
            assert!(rest.lines().any(|seen| seen == line), "{rest}");
        }
    }

    #[test]
    fn our_files_are_packed_before_a_template_is_refused() {
        let template = with_file(None);
        let room = MAX_BYTES - text(&template, &[Vec::new()]).unwrap().len();
        let [plain, packed] = [room, room + 1].map(|size| render(&template, &[vec![b'x'; size]]).unwrap());
        let (plain, packed) = (&plain["write_files"][1], &packed["write_files"][1]);
        assert_eq!(packed["encoding"], "gzip+base64");
        let bytes = STANDARD.decode(packed["content"].as_str().unwrap()).unwrap();
        assert_eq!(plain["content"], std::io::read_to_string(flate2::read::GzDecoder::new(&bytes[..])).unwrap());
    }

    #[test]
    fn data_over_the_limit_is_refused() {
        let result = render(&with_file(None), &[vec![b'x'; MAX_BYTES]]);
        assert!(matches!(result, Err(Error::TooLarge(_))));
    }
}
