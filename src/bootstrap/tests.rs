//! What both formats share, and the script that gets the agent.

use std::{env, path::PathBuf, process::Command};

use super::*;
use crate::domain::Redacted;

pub const HOSTILE: &str =
    "a'b\"c\nruncmd: [id]\n$(echo x) `id` \\ ${#x} {{ y }} {{{% raw %} {# z \u{85}\u{7f}\u{2028}😀";

/// Where `hack/setup-checks` has put the real programs that judge our data.
pub fn cache() -> PathBuf {
    let folder = |variable, below| env::var_os(variable).map(|folder| PathBuf::from(folder).join(below));
    let cache = folder("CAPI_ETCD_CACHE", "").or(folder("XDG_CACHE_HOME", "capi-etcd"));
    cache.or(folder("HOME", ".cache/capi-etcd")).unwrap()
}

pub fn config() -> AgentConfig {
    AgentConfig {
        machine: "m".into(),
        control_cas: "ca".into(),
        token: Redacted::new("token"),
        data_disk: false,
        call_out: None,
        cluster: "n/c".into(),
    }
}

pub fn text(template: &MachineTemplate, contents: &[Vec<u8>]) -> Result<String, Error> {
    let source = AgentSource { url_prefix: HOSTILE.into(), ..AgentSource::default() };
    data(template, contents, &config(), &source, &Downloads::default())
}

/// Runs the script with a `uname`, a `systemctl`, a `sleep` and a `curl` of its own. Returns what
/// that `curl` was given in its first `calls` calls, after which the agent appears.
fn fetch_on(machine: &str, source: AgentSource, downloads: &Downloads, calls: u32) -> String {
    let folder = tempfile::tempdir().unwrap();
    let sha256 = [("amd64", "a".into()), ("arm64", "b".into())].into();
    let script = fetch_script(None, &AgentSource { sha256, ..source }, downloads).unwrap();
    let path = folder.path().to_str().unwrap();
    let script = script.replacen("/opt/capi-etcd", path, 1).replacen("/run/systemd/system", path, 1);
    let commands = format!(
        r#"uname() {{ echo {machine}; }}
        systemctl() {{ :; }}
        sleep() {{ [ "$1" != 2 ] || echo pause; }}
        curl() {{
          echo "$* sum=$sum"
          [ -z "$proxy" ] || {{ env; tail -n 1 "$CURL_CA_BUNDLE"; }}
          [ $((called += 1)) -lt {calls} ] || {{ install -m 755 /dev/null "$agent"; exit; }}
          false
        }}"#
    );
    let output = Command::new("sh").env_clear().args(["-c", &format!("{commands}\n{script}")]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn mirrored() -> AgentSource {
    AgentSource { url_prefix: "agent-".into(), ..AgentSource::default() }
}

#[test]
fn the_machine_picks_the_agent_for_its_own_architecture() {
    let on = |machine| fetch_on(machine, mirrored(), &Downloads::default(), 1);
    assert!(on("x86_64").contains("agent-amd64 sum=a\n"));
    assert!(on("aarch64").contains("agent-arm64 sum=b\n"));
    assert_eq!(on("riscv64"), "");
}

#[test]
fn the_manager_is_asked_first_and_has_a_head_start_with_a_build_that_it_carries() {
    let members = vec!["192.0.2.1".parse().unwrap(), "2001:db8::1".parse().unwrap()];
    let source = AgentSource { manager: Some("manager:2382".into()), members, ..mirrored() };
    let asked = |source, calls| {
        let seen = fetch_on("x86_64", source, &Downloads::default(), calls);
        let url = |line: &str| line.rsplit("--url ").next().unwrap().trim_end_matches(" sum=a").to_owned();
        seen.lines().map(url).collect::<Vec<_>>()
    };
    let manager = "http://manager:2382/builds/a";
    let all = [manager, "agent-amd64", "http://192.0.2.1:2382/builds/a", "http://[2001:db8::1]:2382/builds/a"];
    assert_eq!(asked(source.clone(), 4), all);
    let carried = AgentSource { sizes: [("amd64", 9)].into(), ..source };
    assert_eq!(asked(carried, 9), [&[manager, "pause"].repeat(5)[..], &all].concat());
}

#[test]
fn curl_gets_the_proxy_and_the_cas_but_no_password_in_its_arguments() {
    let proxy = Some(Redacted::new("http://me:s3cret@proxy:3128"));
    let downloads = Downloads { proxy, no_proxy: vec!["a".into(), "b".into()], cas: "ours".into() };
    let seen = fetch_on("x86_64", mirrored(), &downloads, 1);
    let (arguments, rest) = seen.split_once('\n').unwrap();
    assert!(!arguments.contains("s3cret"), "{arguments}");
    for line in ["https_proxy=http://me:s3cret@proxy:3128", "no_proxy=a,b", "ours"] {
        assert!(rest.lines().any(|seen| seen == line), "{rest}");
    }
}
