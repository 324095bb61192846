//! Mistakes are refused at apply or named in a condition, and text stays text.

use crate::harness::prelude::*;

const NAME: &str = "bad-input";
const CREDENTIALS: &str = "bad-input-aws";
/// Makes /ran wherever a shell, YAML or systemd takes it for more than text.
const LINE: &str = r#"it's "quoted" $(touch /ran) `touch /ran` ${HOME} %h \ # {{ v1.region }}"#;
const MORE_LINES: &str = "\nruncmd: [touch /ran]\nExecStartPre=+/bin/touch /ran\nend";

pub fn run() -> Result<()> {
    lab::fault("manager start --endpoint-resync=2s")?;
    let manifest = Manifest::standalone(NAME)?.etcd(json!({"replicas": 1}));
    refused_at_apply(&manifest.only(&["EtcdCluster"]))?;
    let store = named_and_recovered_from(manifest)?;

    let status = store.status()?;
    ensure!(status["version"] == "v3.6.17", "{status}");
    ensure!(status["endpoints"] == json!([aws::Site::of(store)?.url()]), "{status}");
    Etcd::of(store)?.put("works", "yes")?;
    text_stayed_text(store)?;
    immutable_fields_are_refused(store)
}

fn dns(dns: Value) -> Value {
    json!({"endpoint": {"dns": dns}})
}

fn balancer(aws: Value) -> Value {
    json!({"endpoint": {"loadBalancer": {"aws": aws}}})
}

fn refused_at_apply(manifest: &Manifest) -> Result<()> {
    let mistakes = [
        ("spec.replicas", json!({"replicas": 2})),
        ("spec.replicas", json!({"replicas": 0})),
        ("spec.version", json!({"version": "v3.8.0"})),
        ("spec.version", json!({"version": "v3.4.37"})),
        ("spec.version", json!({"version": "v3.5.25"})),
        ("spec.version", json!({"version": "v3.6.5"})),
        ("spec.endpoint.dns.name", dns(json!({"name": "under_score.lab.internal"}))),
        ("spec.endpoint.dns.name", dns(json!({"name": "https://etcd.lab.internal"}))),
        ("spec.etcd.extraArgs", json!({"etcd": {"extraArgs": [{"name": "data-dir", "value": "/"}]}})),
    ];
    for (field, spec) in mistakes {
        refused(manifest.clone().etcd(spec.clone()).dry_run(), &[field]).context(spec)?;
    }
    manifest.clone().etcd(json!({"version": "v3.6.99"})).dry_run()?;
    say("mistakes in the spec are refused by field, and a future patch release is not");
    Ok(())
}

fn immutable_fields_are_refused(store: Store) -> Result<()> {
    let changes = [
        ("clusterName", json!({"clusterName": "another"})),
        ("role", json!({"role": "ControlPlane"})),
        ("dns.name", dns(json!({"name": "another.lab.internal"}))),
        ("hostedZoneID", dns(json!({"route53": {"hostedZoneID": "ZANOTHER"}}))),
        ("ipFamily", balancer(json!({"ipFamily": "IPv6"}))),
    ];
    for (field, spec) in changes {
        let patch = json!({"spec": spec}).to_string();
        let words = ["kubectl", "patch", "etcdcluster", store.name, "--type=merge", "-p", &patch];
        refused(lab::host(&words), &[field, "immutable"])?;
    }
    Ok(())
}

/// Starts with everything wrong, and mends one thing at a time.
fn named_and_recovered_from(manifest: Manifest) -> Result<Store> {
    let (text, wrong) = (format!("{LINE}{MORE_LINES}"), "0".repeat(64));
    let name = format!("ETCD.Bad-Input.{}.", lab::setting("LAB_DNS_ZONE")?);
    let manifest = manifest
        .etcd(dns(json!({"name": name, "route53": {"hostedZoneID": "ZMISSING"}})))
        .etcd(balancer(json!({"credentialsSecretName": CREDENTIALS})))
        .etcd(json!({
            "version": "3.6.17",
            "etcd": {
                "binaries": {"sha256": {"amd64": wrong, "arm64": wrong}},
                // Of no effect with TLS, and etcd takes any text for it.
                "extraArgs": [{"name": "host-whitelist", "value": text}],
            },
            "machineTemplate": {
                "files": [{"path": format!("/srv/{text}"), "content": text}],
                "users": [{"name": "guest", "gecos": LINE}],
            },
        }));
    let store = manifest.only(&["EtcdCluster"]).apply()?;
    store.comes_to_say(condition::PROGRESSING, &["ClusterNotFound", NAME])?;
    manifest.only(&["Cluster", "LabCluster"]).apply()?;
    store.comes_to_say(condition::PROGRESSING, &["TemplateNotFound", "bad-input-etcd"])?;
    lab::fault("manager cut")?;
    manifest.only(&["LabMachineTemplate"]).apply()?;

    let log_in = |id: &str| objects::write_secret(CREDENTIALS, json!({"AccessKeyID": id, "SecretAccessKey": "lab"}));
    store.comes_to_say(condition::ENDPOINT_READY, &["CredentialsNotFound", CREDENTIALS])?;
    // Deleting the store takes credentials too.
    at_exit(move || log_in("lab"));
    log_in("DENIED")?;
    store.comes_to_say(condition::ENDPOINT_READY, &["=False AccessDenied"])?;
    log_in("lab")?;
    store.comes_to_say(condition::ENDPOINT_READY, &["=False InvalidEndpoint", "ZMISSING"])?;
    store.change(dns(json!({"route53": {"hostedZoneID": lab::setting("LAB_HOSTED_ZONE_ID")?}})))?;

    let (machine, address) = store.first_machine()?;
    until("the agent listens", || lab::on(&machine, "ss -Hltn | grep -q :2382"))?;
    store.comes_to_say(condition::PROGRESSING, &[&format!("unreachable at {address}:2382")])?;
    lab::fault("manager mend")?;
    store.comes_to_say(condition::PROGRESSING, &["checksum"])?;

    say("a bad object does not stall a good one");
    Manifest::standalone("good-input")?.etcd(json!({"replicas": 1})).create()?;
    store.says(condition::PROGRESSING, &["checksum"])?;
    store.change(json!({"etcd": {"binaries": null}}))?;
    store.converges()?;
    Ok(store)
}

fn text_stayed_text(store: Store) -> Result<()> {
    let (machine, _) = store.first_machine()?;
    let text = format!("{LINE}{MORE_LINES}");
    lab::on(&machine, "test ! -e /ran").context("text was run as a command")?;
    let file = lab::command(&["exec", &machine, "cat", &format!("/srv/{text}")])?;
    ensure!(file == text, "the file holds {file:?}");
    let user = lab::on(&machine, "getent passwd guest")?;
    ensure!(user.contains(LINE), "the user is {user:?}");
    let flags = lab::on(&machine, "cat /proc/$(pgrep -x etcd)/cmdline")?;
    let flag = format!("--host-whitelist={text}");
    ensure!(flags.split('\0').any(|given| given == flag), "etcd was given {flags:?}");
    say("quotes, newlines and $() have stayed text");
    Ok(())
}
