//! The script that puts the proxy on a machine whose bootstrap data is someone else's.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{AgentSource, Error, fetch_script, gzip};
use crate::protocol::{Downloads, ProxyConfig};

/// Where a machine's `files` put the script, and its `preKubeadmCommands` run it from.
pub const PROXY_INSTALLER_PATH: &str = "/etc/capi-etcd/install-proxy.sh";

const SCRIPT: &str = include_str!("install-proxy.sh");

/// The result holds the token, and the HTTP proxy's password. The kubeadm provider's cloud-config is a
/// Jinja template, so all that varies is compressed and in base64, where no input can open a tag.
pub fn proxy_installer(
    config: &ProxyConfig,
    agent_path: Option<&str>,
    source: &AgentSource,
    downloads: &Downloads,
) -> Result<String, Error> {
    let mut script = format!("# Run as root: sh {PROXY_INSTALLER_PATH}\n");
    for (name, content) in [
        ("config", json!(config).to_string().as_str()),
        ("fetch", &fetch_script(agent_path, source, downloads)?),
        ("unit", include_str!("capi-etcd-proxy.service")),
    ] {
        script += &format!("{name}={}\n", STANDARD.encode(gzip(content)?));
    }
    Ok(script + SCRIPT)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::{super::tests::HOSTILE, *};
    use crate::{
        domain::Redacted,
        protocol::{CallOut, Roster},
    };

    fn hostile() -> (String, ProxyConfig, String) {
        let text = format!("{HOSTILE} {{% raw %}} {{# x #}}");
        let roster = Roster {
            switched: false,
            number: 1,
            members: [(text.clone(), vec![[192, 0, 2, 1].into()])].into(),
            control_cas: text.clone(),
            call_out: Some(CallOut { manager: text.clone(), store: text.clone() }),
        };
        let config = ProxyConfig { token: Redacted::new(&text), roster, cluster: text.clone(), bridge: None };
        let source =
            AgentSource { url_prefix: text.clone(), sha256: [("amd64", text.clone())].into(), ..Default::default() };
        let script = proxy_installer(&config, Some(&text), &source, &Downloads::default()).unwrap();
        (text, config, script)
    }

    fn shell(args: &[&str]) -> String {
        let output = Command::new("sh").args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn the_installer_is_plain_shell_with_no_jinja_tag() {
        let (_, _, script) = hostile();
        shell(&["-n", "-c", &script]);
        assert!(script.is_ascii());
        for tag in ["{{", "{%", "{#"] {
            assert!(!script.contains(tag), "{tag}");
        }
        assert_eq!(script, hostile().2);
    }

    #[test]
    fn the_installers_inputs_arrive_as_they_were_given() {
        let (text, config, script) = hostile();
        let variables = script.strip_suffix(SCRIPT).unwrap();
        let file = |name| shell(&["-c", &format!("{variables}printf %s \"${name}\" | base64 -d | zcat")]);
        assert_eq!(serde_json::from_str::<ProxyConfig>(&file("config")).unwrap(), config);

        let fetch = file("fetch");
        let variables = fetch.strip_suffix(&crate::bootstrap::fetch_commands()).unwrap();
        assert_eq!(shell(&["-c", &format!("{variables}printf %s \"$url$preinstalled$amd64\"")]), text.repeat(3));
    }

    #[test]
    fn the_installer_writes_the_config_where_the_proxy_reads_it() {
        assert!(SCRIPT.contains(&format!("put \"$config\" {} ", ProxyConfig::PATH)));
    }
}
