//! The spec, in the planner's terms.

use crate::{
    api::{EtcdClusterSpec, MachineTemplate, Network, Reason, Role, names::annotation},
    capi::Cluster,
    controller::{
        runtime::error::{Error, halted},
        scope::Scope,
        services::{agent_config::database, sharding::gateway_config},
    },
    domain::{EtcdVersion, sha256_hex},
    plan::{Intent, Waste, recovery::Wishes},
    protocol::{Process, Release, Setting, Source},
    state::{Membership, State, Template},
};

/// Leaves room in a DNS label for `-etcd-` and a suffix.
const MAX_NAME_IN_PREFIX: usize = 48;
/// For a store that no API server compacts. An API server expects five minutes of history or more.
const SHARD_HISTORY: &str = "10m";
/// What an application needs is not known, and a store that never compacts fills up.
const STANDALONE_HISTORY: &str = "1h";

pub fn intent(
    scope: &Scope<'_>,
    cluster: &Cluster,
    state: &State,
    database: &database::Wanted,
    wishes: Wishes,
) -> Result<Intent, Error> {
    let spec = &scope.etcd.spec;
    let stem: String = scope.name.replace('.', "-").chars().take(MAX_NAME_IN_PREFIX).collect();
    Ok(Intent {
        machine_prefix: format!("{}-etcd", stem.trim_end_matches('-')),
        replicas: spec.replicas.unsigned_abs() as usize,
        process: process(scope, state, database.id(state))?,
        template: template(&spec.machine_template),
        failure_domains: cluster.failure_domains(),
        cidrs: spec.network.as_ref().map(Network::cidrs).unwrap_or_default(),
        slow_targets: spec.endpoint.load_balancer.as_ref().is_some_and(|balancer| balancer.aws.is_some()),
        rollout_after: spec.rollout.after.as_ref().map(|time| time.0),
        surge: spec.rollout.max_surge > 0 || spec.replicas == 1,
        grace: spec.remediation.grace_period.0,
        provision_timeout: spec.remediation.provision_timeout.0,
        join_timeout: spec.remediation.join_timeout.0,
        max_attempts: spec.remediation.max_attempts.unsigned_abs(),
        defrag: Waste {
            percent: spec.defragmentation.waste_percent.unsigned_abs().into(),
            min_bytes: spec.defragmentation.min_waste.0,
        },
        window: super::window::at(spec.maintenance_window.as_ref(), scope.now),
        reboot: scope.annotation(annotation::REBOOT),
        restart: scope.annotation(annotation::RESTART),
        defragment: scope.annotation(annotation::DEFRAG),
        // Accepting a database is also a reason to try the Secret that leads to it again.
        retry: scope.annotation(annotation::RETRY) + &scope.annotation(annotation::ACCEPT_DATABASE),
        accepted_database: scope.annotation(annotation::ACCEPT_DATABASE).trim().into(),
        wishes,
        no_database: database.obstacle(),
    })
}

fn release(scope: &Scope<'_>) -> Result<Release, Error> {
    let (spec, settings) = (&scope.etcd.spec, &scope.context.settings);
    let (field, text, binaries, default_url) = match &spec.kine {
        Some(kine) => ("kine.version", &kine.version, &kine.binaries, &settings.kine_url),
        None => ("version", &spec.version, &spec.etcd.binaries, &settings.etcd_url),
    };
    let fits = |version: &EtcdVersion| if spec.kine.is_some() { version.is_kine() } else { version.is_supported() };
    let version = text.parse().ok().filter(fits);
    let version =
        version.ok_or_else(|| halted(Reason::InvalidSpec, format!("spec.{field} {text:?} is not supported")))?;
    let binaries = binaries.clone().unwrap_or_default();
    let source = match binaries.directory {
        Some(directory) => Source::Preinstalled { directory },
        None => {
            let sums = binaries.sha256.into_iter().flat_map(|sums| [("amd64", sums.amd64), ("arm64", sums.arm64)]);
            Source::Download {
                url: binaries.url.unwrap_or_else(|| default_url.clone()),
                sha256: sums.filter_map(|(arch, sum)| Some((arch.to_owned(), sum?))).collect(),
            }
        }
    };
    Ok(Release { version, source })
}

/// The user's come last, and so win.
fn flags(spec: &EtcdClusterSpec, membership: &Membership) -> Vec<Setting> {
    let compacts = |name: &str| name.starts_with("auto-compaction-");
    let is_users = spec.etcd.extra_args.iter().any(|flag| compacts(&flag.name));
    // Whatever uses a store that has always kept its history may depend on that.
    let mut running = membership.machines.values().flat_map(|record| &record.order.process.extra_args);
    let keeps_all = membership.cluster.is_some() && !running.any(|flag| compacts(&flag.name));
    let history = match spec.role {
        _ if spec.kine.is_some() => None,
        Role::Standalone if spec.sharing.is_none() => (!is_users && !keeps_all).then_some(STANDALONE_HISTORY),
        Role::Standalone | Role::Shard => Some(SHARD_HISTORY),
        Role::ControlPlane => None,
    };
    let ours = history
        .into_iter()
        .flat_map(|kept| [("auto-compaction-mode", "periodic"), ("auto-compaction-retention", kept)]);
    let users = spec.etcd.extra_args.iter().map(|flag| (flag.name.as_str(), flag.value.as_str()));
    ours.chain(users).map(|(name, value)| Setting { name: name.into(), value: value.into() }).collect()
}

fn process(scope: &Scope<'_>, state: &State, database: Option<String>) -> Result<Process, Error> {
    let spec = &scope.etcd.spec;

    Ok(Process {
        release: release(scope)?,
        quota_bytes: spec.etcd.quota.0,
        extra_args: flags(spec, &state.membership),
        peer_cn: state.membership.peer_cn.clone().unwrap_or_else(|| format!("peer-{}", state.membership.instance)),
        trust: state.trust.digest(),
        gateway: gateway_config::needs_gateway(scope, state),
        database,
    })
}

pub fn template(template: &MachineTemplate) -> Template {
    // These two change without a new machine.
    let fixed = MachineTemplate { metadata: None, version: None, ..template.clone() };
    let reference = &template.infrastructure_ref;
    Template {
        group: reference.api_group.clone(),
        kind: reference.kind.strip_suffix("Template").unwrap_or(&reference.kind).to_owned(),
        digest: sha256_hex(serde_json::to_vec(&fixed).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_standalone_store_compacts_by_default() {
        let reference = serde_json::json!({"apiGroup": "g", "kind": "K", "name": "n"});
        let spec = serde_json::json!({"clusterName": "c", "role": "Standalone", "machineTemplate": {"infrastructureRef": reference}});
        let spec = serde_json::from_value(spec).unwrap();
        assert_eq!(flags(&spec, &Membership::default())[1].value, "1h");
        assert_eq!(
            flags(&spec, &Membership { cluster: Some(crate::domain::ClusterId(1)), ..Membership::default() }),
            []
        );
    }

    /// If this digest moves, upgrading the provider replaces every etcd machine.
    #[test]
    fn the_digest_covers_what_is_set_but_for_metadata_and_version() {
        let reference = r#""infrastructureRef":{"apiGroup":"g","kind":"KTemplate","name":"n"}"#;
        let spec = format!(r#"{{"version":"v1.34.3","metadata":{{"labels":{{"a":"b"}}}},"files":[],{reference}}}"#);
        let made = template(&serde_json::from_str(&spec).unwrap());
        assert_eq!((made.kind.as_str(), made.digest), ("K", sha256_hex(format!("{{{reference}}}"))));
    }
}
