//! etcd's systemd unit, its flags, and the commands for root.

use std::path::{Path, PathBuf};

use super::{
    Error,
    data_dir::PERMIT_FILE,
    files::{self, Access},
    identity::{PKI_DIR, leaf_file},
    releases,
    systemd::UNIT,
};
use crate::{
    domain::{DATA_DIR, Minor, peer_name, peer_url, ports},
    protocol::{AgentConfig, Leaf, Process},
};

const GUARD: &str = "/etc/capi-etcd/guard.sh";
const WRAPPER_MARK: &str = "# Written by capi-etcd-agent.";

/// Flags that etcd 3.5 knows only with the prefix `experimental-`, and 3.7 only without.
const GRADUATED: [&str; 14] = [
    "compact-hash-check-time",
    "watch-progress-notify-interval",
    "compaction-batch-limit",
    "warning-apply-duration",
    "bootstrap-defrag-threshold-megabytes",
    "compaction-sleep-interval",
    "downgrade-check-time",
    "snapshot-catchup-entries",
    "memory-mlock",
    "enable-distributed-tracing",
    "distributed-tracing-address",
    "distributed-tracing-service-name",
    "distributed-tracing-instance-id",
    "distributed-tracing-sampling-rate",
];

/// As under kubeadm, and for the user to override. Without the first, the watch of a quiet resource
/// falls behind compaction, and lists again when its member restarts. The second is the default from 3.6.
const DEFAULTS: [(&str, &str); 2] = [("watch-progress-notify-interval", "5s"), ("snapshot-count", "10000")];

pub fn path() -> PathBuf {
    Path::new("/etc/systemd/system").join(UNIT)
}

/// Returns whether systemd has to reload.
pub fn write(config: &AgentConfig, process: &Process) -> Result<bool, Error> {
    files::write(GUARD, include_str!("guard.sh"), Access::Executable)?;
    files::write(path(), &unit(config, process), Access::Public)
}

fn unit(config: &AgentConfig, process: &Process) -> String {
    let etcd = releases::folder(process.release.version).join("etcd");
    let flags: Vec<_> = flags(&config.machine, process).iter().map(|flag| quote(flag)).collect();
    let disk = if config.data_disk { "own-disk" } else { "root-disk" };
    format!(
        "[Unit]
Description=etcd, kept by capi-etcd-agent
Wants=network-online.target
After=network-online.target
RequiresMountsFor={DATA_DIR}
StartLimitIntervalSec=0

[Service]
Type=exec
User=etcd
Environment=ETCD_INITIAL_CLUSTER_STATE=existing FIRST_START_FLAGS=
EnvironmentFile=-{PERMIT_FILE}.used
ExecStartPre=+/bin/sh {GUARD} {DATA_DIR} {PERMIT_FILE} {disk}
ExecStart={} \\
  {} $FIRST_START_FLAGS
Restart=always
RestartSec=1
TimeoutStopSec=20
{}",
        etcd.display(),
        flags.join(" \\\n  "),
        confinement(DATA_DIR)
    )
}

/// How each of our units ends. `writable` may be empty.
pub fn confinement(writable: &str) -> String {
    format!(
        "LimitNOFILE=65536
UMask=0077
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ReadWritePaths={writable}
ProtectHome=yes
PrivateTmp=yes
PrivateDevices=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectControlGroups=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
MemoryDenyWriteExecute=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
"
    )
}

/// One argument of `ExecStart`, with no escape, specifier or variable left for systemd to expand.
fn quote(argument: &str) -> String {
    let mut quoted = String::from('"');
    for character in argument.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '%' | '$' => quoted.extend([character, character]),
            _ if character.is_ascii_control() || !character.is_ascii() => {
                let mut utf8 = [0; 4];
                let bytes = character.encode_utf8(&mut utf8).bytes();
                quoted.extend(bytes.map(|byte| format!("\\x{byte:02x}")));
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

fn flags(machine: &str, process: &Process) -> Vec<String> {
    let old = process.release.version.minor <= Minor(5);
    let defaults = DEFAULTS.into_iter().filter(|(name, _)| old || *name != "snapshot-count");
    let users = process.extra_args.iter().map(|flag| (flag.name.as_str(), flag.value.as_str()));
    let extra = defaults.chain(users).map(|(name, value)| {
        let bare = name.trim_start_matches("experimental-");
        match (GRADUATED.contains(&bare), old) {
            (true, true) => format!("--experimental-{bare}={value}"),
            (true, false) => format!("--{bare}={value}"),
            (false, _) => format!("--{name}={value}"),
        }
    });
    // To Go, 0.0.0.0 means every address of both families.
    let (host, client, health) = match process.gateway {
        true => ("127.0.0.1", ports::INNER_CLIENT, ports::INNER_HEALTH),
        false => ("0.0.0.0", ports::CLIENT, ports::HEALTH),
    };
    // Ours come last, and so win.
    let mut flags: Vec<_> = extra.collect();
    flags.extend([
        format!("--name={machine}"),
        format!("--data-dir={DATA_DIR}"),
        format!("--quota-backend-bytes={}", process.quota_bytes),
        format!("--listen-client-urls=https://{host}:{client}"),
        format!("--listen-peer-urls=https://0.0.0.0:{}", ports::PEER),
        format!("--listen-metrics-urls=http://{host}:{health}"),
        format!("--advertise-client-urls=https://{}:{}", peer_name(machine), ports::CLIENT),
        format!("--initial-advertise-peer-urls={}", peer_url(machine)),
        "--client-cert-auth=true".into(),
        format!("--trusted-ca-file={PKI_DIR}/client-cas.crt"),
        "--peer-client-cert-auth=true".into(),
        format!("--peer-trusted-ca-file={PKI_DIR}/peer-cas.crt"),
        format!("--peer-cert-allowed-cn={}", process.peer_cn),
        // The JSON gateway would dial etcd with the serving certificate, which is not for clients.
        "--enable-grpc-gateway=false".into(),
    ]);
    for (prefix, leaf) in [("", Leaf::Server), ("peer-", Leaf::PeerServer), ("peer-client-", Leaf::PeerClient)] {
        flags.push(format!("--{prefix}cert-file={}", leaf_file(leaf, "crt").display()));
        flags.push(format!("--{prefix}key-file={}", leaf_file(leaf, "key").display()));
    }
    // The periodic check stays off: it blames a follower even when the leader's data is the bad one.
    if old {
        flags.push("--experimental-initial-corrupt-check=true".into());
        flags.push("--experimental-compact-hash-check-enabled=true".into());
    } else {
        flags.push("--feature-gates=InitialCorruptCheck=true,CompactHashCheck=true".into());
    }
    flags
}

/// Overrides the initial corruption check, which waits for peers that are starting too.
pub fn without_initial_check(process: &Process) -> &'static str {
    if process.release.version.minor <= Minor(5) {
        "--experimental-initial-corrupt-check=false"
    } else {
        "--feature-gates=InitialCorruptCheck=false,CompactHashCheck=true"
    }
}

/// Puts `etcdctl`, with the admin certificate, and `etcdutl` on root's PATH.
pub fn write_commands(process: &Process) -> Result<(), Error> {
    let folder = releases::folder(process.release.version);
    let (certificate, key) = (leaf_file(Leaf::Admin, "crt"), leaf_file(Leaf::Admin, "key"));
    // etcdctl refuses a flag whose variable is set too.
    let credentials = format!(
        "[ -n \"${{ETCDCTL_CACERT-}}\" ] || set -- --cacert={PKI_DIR}/main-cas.crt --cert={} --key={} \"$@\"\n",
        certificate.display(),
        key.display()
    );
    // A shard's certificate does not have etcdctl's default, 127.0.0.1.
    let credentials = credentials
        + "case \" $* \" in *' --endpoints'*) ;; *) export ETCDCTL_ENDPOINTS=\"${ETCDCTL_ENDPOINTS-localhost:2379}\" ;; esac\n";
    for (name, prelude) in [("etcdctl", credentials.as_str()), ("etcdutl", "")] {
        let real = folder.join(name);
        let script = format!("#!/bin/sh\n{WRAPPER_MARK}\n{prelude}exec {} \"$@\"\n", real.display());
        // The image's own binary is left alone; sbin comes first on root's PATH.
        let places: Vec<_> = command_folders().iter().map(|place| Path::new(place).join(name)).collect();
        if let Some(place) = places.iter().find(|place| is_free_or_ours(place)) {
            files::write(place, &script, Access::Executable)?;
        }
    }
    Ok(())
}

/// Flatcar's /usr is read-only, and it has /opt/bin for such programs.
fn command_folders() -> &'static [&'static str] {
    let disk = rustix::fs::statvfs("/usr/local").or_else(|_| rustix::fs::statvfs("/usr"));
    let is_read_only = disk.is_ok_and(|disk| disk.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY));
    if is_read_only { &["/opt/bin"] } else { &["/usr/local/bin", "/usr/local/sbin"] }
}

fn is_free_or_ours(path: &Path) -> bool {
    let is_script = |file: std::fs::Metadata| file.len() < 4096;
    !path.exists()
        || (path.metadata().is_ok_and(is_script)
            && std::fs::read_to_string(path).is_ok_and(|text| text.contains(WRAPPER_MARK)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Release, Setting, Source};

    fn process(version: &str, name: &str) -> Process {
        let source = Source::Preinstalled { directory: "/opt".into() };
        Process {
            release: Release { version: version.parse().unwrap(), source },
            quota_bytes: 1,
            extra_args: vec![Setting { name: name.into(), value: "1s".into() }],
            peer_cn: "peer".into(),
            trust: String::new(),
            gateway: false,
            database: None,
        }
    }

    fn flags_for(version: &str, name: &str) -> Vec<String> {
        flags("m", &process(version, name))
    }

    #[test]
    fn the_gateway_moves_the_client_and_health_ports_to_loopback_and_nothing_else() {
        let plain = flags_for("3.6.17", "x");
        let mut behind = flags("m", &Process { gateway: true, ..process("3.6.17", "x") });
        behind.retain(|flag| !plain.contains(flag));
        assert_eq!(
            behind,
            ["--listen-client-urls=https://127.0.0.1:2383", "--listen-metrics-urls=http://127.0.0.1:2384"]
        );
        assert!(plain.contains(&"--listen-client-urls=https://0.0.0.0:2379".into()));
    }

    #[test]
    fn each_series_gets_its_own_spelling() {
        let old = flags_for("3.5.36", "compact-hash-check-time");
        let wanted = [
            "experimental-watch-progress-notify-interval=5s",
            "snapshot-count=10000",
            "experimental-compact-hash-check-time=1s",
        ];
        assert_eq!(old[..3], wanted.map(|flag| format!("--{flag}")));
        assert!(old.contains(&"--experimental-initial-corrupt-check=true".into()));
        assert!(!old.iter().any(|flag| flag.contains("feature-gates")));

        let new = flags_for("3.7.4", "experimental-compact-hash-check-time");
        assert_eq!(new[..2], ["--watch-progress-notify-interval=5s", "--compact-hash-check-time=1s"]);
        assert!(new.contains(&"--feature-gates=InitialCorruptCheck=true,CompactHashCheck=true".into()));
        assert!(!new.iter().any(|flag| flag.contains("experimental")));
    }

    #[test]
    fn a_value_cannot_break_out_of_its_argument() {
        assert_eq!(quote("a\" $(id) ${X} %h \\\nUser=root é"), r#""a\" $$(id) $${X} %%h \\\x0aUser=root \xc3\xa9""#);
    }
}
