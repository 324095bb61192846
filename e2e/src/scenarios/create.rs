//! Apply one manifest, and a real control plane comes up on dedicated etcd machines.

use capi_etcd::{domain::ports, protocol::AgentConfig};

use crate::harness::{agent, prelude::*};

pub fn run() -> Result<()> {
    let store = Manifest::control_plane("create")?.apply()?;
    etcd_is_ready_before_the_control_plane(store)?;
    store.converges()?;
    store.members_match_machines()?;
    ensure!(store.spread()? == [1, 1, 1], "the spread over zones is {:?}", store.spread()?);
    let (site, machines) = (aws::Site::of(store)?, store.machines()?);
    ensure!(store.status()?["endpoints"] == json!([site.url()]), "{}", store.status()?);
    site.leads_to(&machines)?;
    for reason in ["CreatingMachine", "Founded", "Published"] {
        store.announces(reason)?;
    }

    let consumer = Identity::in_secret(&secret::connection(store.name))?;
    for machine in &machines {
        bootstrap_data_holds_no_key(machine)?;
        disk_holds_no_ca_key(store, machine)?;
        lab::on(machine, "etcdctl endpoint health")?;
        for port in [ports::PEER, ports::AGENT] {
            agent::turns_away(Store::address(machine)?, port, &consumer)
                .with_context(|| format!("a consumer's certificate on port {port}"))?;
        }
    }
    say("no key is where it must not be, and a consumer is neither peer nor manager");

    store.control_plane_comes_up()?;
    store.workload_kubectl(&["create", "configmap", "hello", "--from-literal=to=dedicated-etcd"])?;
    let stored = Etcd::of(store)?.get("/registry/configmaps/default/hello")?;
    ensure!(stored.is_some_and(|value| value.contains("dedicated-etcd")), "it is not in etcd");
    until("the control plane has EtcdClusterHealthy", || {
        let control_plane = Kind::CONTROL_PLANE.get(&store.control_plane())?;
        let healthy = control_plane.condition("EtcdClusterHealthy");
        ensure!(healthy["status"] == "True", "{healthy}");
        Ok(())
    })?;

    converged_manager_writes_nothing(store)?;
    pause_is_honoured(store)
}

fn etcd_is_ready_before_the_control_plane(store: Store) -> Result<()> {
    until("there is a control-plane Machine", || store.control_plane_machines()?.pop().context("there is none"))?;
    // One try, at once, with what that machine is given.
    let cas = objects::read_secret(&secret::control_plane_ca(store.name), "tls.crt")?;
    let identity = Identity::in_secret(&secret::control_plane_client(store.name))?;
    let read = Etcd::connect(&aws::Site::of(store)?.url(), &cas, &identity)?.get("any");
    read.map(drop).context("a control-plane Machine was made before etcd was ready")
}

fn bootstrap_data_holds_no_key(machine: &str) -> Result<()> {
    let mut text = objects::read_secret(machine, "value")?;
    ensure!(text.len() <= 16 * 1024, "the bootstrap data has {} bytes", text.len());
    let config: Value = serde_saphyr::from_str(&text)?;
    let files = config["write_files"].items();
    ensure!(files.iter().any(|file| file["path"] == AgentConfig::PATH), "the agent has no config");
    for file in files.iter().filter(|file| !file["encoding"].is_null()) {
        text += &objects::from_base64(&file["content"])?;
    }
    ensure!(text.contains("BEGIN CERTIFICATE"), "the search does not even find the control CA");
    ensure!(!text.contains("PRIVATE KEY"), "the bootstrap data of {machine} holds a private key");
    Ok(())
}

fn disk_holds_no_ca_key(store: Store, machine: &str) -> Result<()> {
    let disk = lab::on_disk(machine, "/")?.display().to_string();
    let files_with = |ca: &str, key: &str| {
        let pem = objects::read_secret(&secret::authority(store.name, ca), key)?;
        let line = pem.lines().nth(2).context("the PEM is too short")?;
        // grep fails when it finds nothing, or when the machine deletes a file under it.
        lab::host_with_input(&["sh", "-c", r#"grep -rlsF -f - "$0" || true"#, &disk], line)
    };
    ensure!(!files_with("main", "tls.crt")?.is_empty(), "the search does not even find the main CA");
    for ca in ["main", "peer", "control"] {
        let files = files_with(ca, "tls.key")?;
        ensure!(files.is_empty(), "the key of the {ca} CA is in {files}");
    }
    Ok(())
}

fn converged_manager_writes_nothing(store: Store) -> Result<()> {
    store.converges()?;
    let before = manager_writes()?;
    ensure!(before.iter().any(|write| write.contains("/etcdclusters/create")), "nothing is logged");
    store.annotate("example.com/reconcile", "now")?;
    stays(5, "the manager writes nothing", || {
        let mut writes = manager_writes()?;
        writes.retain(|write| !before.contains(write));
        ensure!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
}

fn pause_is_honoured(store: Store) -> Result<()> {
    let connection = secret::connection(store.name);
    store.pause()?;
    store.comes_to_say(condition::PAUSED, &["=True"])?;
    Kind::SECRET.delete(&connection)?;
    stays(2, "a paused store is not mended", || Kind::SECRET.absent(&connection))?;
    store.unpause()?;
    store.comes_to_say(condition::PAUSED, &["=False"])?;
    until("the Secret is back", || Kind::SECRET.get(&connection)).map(drop)
}
