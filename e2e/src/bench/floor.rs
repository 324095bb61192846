//! What Machines cost without the provider: Cluster API, the lab and cloud-init, and no more.

use std::{fs, net::SocketAddr, time::Duration};

use capi_etcd::domain::ports;
use etcd_client::Client;
use jiff::Timestamp;
use kube::runtime::watcher::Config;

use super::seconds;
use crate::{
    harness::{
        blocking::{call, call_within},
        closely, namespace,
        prelude::*,
    },
    scenarios::gateway::authority::Authority,
};

pub const LIMIT_SECONDS: u64 = 120;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);

/// Checks that it takes a write, and that all its members have started.
pub fn is_whole(mut client: Client, count: usize) -> Result<()> {
    call_within(ATTEMPT_TIMEOUT, async {
        client.put("probe", "written", None).await?;
        let list = client.member_list().await?;
        let started = list.members().iter().filter(|m| !m.is_learner() && !m.client_urls().is_empty()).count();
        ensure!(started == count, "{started} of {count} members have started");
        Ok(())
    })
}

/// The Machine comes last, since Cluster API would wait a long time for what it refers to.
fn machine(cluster: &str, name: &str, cloud_config: &Value) -> [Value; 3] {
    let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": cluster}});
    let data = json!({"format": "cloud-config", "value": format!("#cloud-config\n{cloud_config}\n")});
    let group = "infrastructure.cluster.x-k8s.io";
    let spec = json!({
        "clusterName": cluster,
        "bootstrap": {"dataSecretName": name},
        "infrastructureRef": {"apiGroup": group, "kind": "LabMachine", "name": name},
    });
    [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        json!({"apiVersion": format!("{group}/v1alpha1"), "kind": "LabMachine", "metadata": metadata, "spec": {}}),
        json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata, "spec": spec}),
    ]
}

/// Seconds from a new Machine in a running Cluster to the first command of its bootstrap data.
pub fn boot(cluster: Store, name: &str) -> Result<f64> {
    let history = History::record(Kind::MACHINE, Config::default().fields(&format!("metadata.name={name}")))?;
    let objects = machine(cluster.name, name, &json!({"runcmd": ["date -u +%FT%T.%NZ >/booted"]}));
    Manifest::standalone(cluster.name)?.only(&[]).and(objects).apply()?;
    until("the bare Machine has an address", || Store::address(name))?;
    let file = lab::on_disk(name, "/booted")?;
    let booted = until("it has booted", || Ok(fs::read_to_string(&file)?.trim().parse()?))?;
    Kind::MACHINE.delete(name)?;
    until("it is gone", || Kind::MACHINE.absent(name))?;
    Ok(seconds(history.first(|_| true)?, booted))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// The Machines come with the Cluster, and have etcd in their image.
    ReadyMade,
    /// The least that a provider must add: its Machines wait for the failure domains, and download etcd.
    AsAProvider,
}

/// Seconds from applying a Cluster to a whole store, on Machines whose bootstrap data holds its keys.
pub fn static_etcd(name: &'static str, count: usize, start: Start) -> Result<f64> {
    let machines: Vec<_> = (0..count).map(|number| format!("{name}-{number}")).collect();
    let hosts: Vec<_> = machines.iter().map(|machine| format!("{machine}.test")).collect();
    let (ca, key) = (Authority::new(name)?, capi_etcd::protocol::tls::new_key()?);
    let certificate = ca.certify(&key, &hosts.iter().map(String::as_str).collect::<Vec<_>>())?;
    let (folder, url) = lab::mirror_folder()?;
    let (url, _) = url.split_once("{version}").context("the mirror's URL has no version")?;

    let ours = Manifest::standalone(name)?;
    let version = ours.spec("EtcdCluster")["version"].text().to_owned();
    let archive = format!("{url}../etcd/{version}/etcd-{version}-linux-$(dpkg --print-architecture).tar.gz");
    let unpack = "tar -xzC /opt --strip-components=1 --wildcards --occurrence '*/etcd'";
    let (program, fetch) = match start {
        Start::ReadyMade => ("/opt/lab/etcd/etcd", "true".into()),
        Start::AsAProvider => ("/opt/etcd", format!("curl -fs {archive} | {unpack}")),
    };
    let mut manifest = ours.only(&["Cluster", "LabCluster"]);
    for (name_of_machine, host) in machines.iter().zip(&hosts) {
        let config = json!({
            "write_files": [
                {"path": "/etc/floor/ca.crt", "content": ca.certificate},
                {"path": "/etc/floor/tls.crt", "content": certificate},
                {"path": "/etc/floor/tls.key", "content": key.serialize_pem()},
                {"path": "/etc/systemd/system/etcd.service", "content": unit(program, host, &hosts)},
            ],
            // The lab chooses the addresses. They are known well before a machine gets here.
            "runcmd": [fetch, format!("until curl -fs {url}hosts >>/etc/hosts; do sleep 0.05; done"), "systemctl start etcd"],
        });
        manifest = manifest.and(machine(name, name_of_machine, &config));
    }

    let began = Timestamp::now();
    match start {
        Start::ReadyMade => drop(manifest.apply()?),
        Start::AsAProvider => apply_in_turn(name, &manifest)?,
    }
    let mut addresses = Vec::new();
    for machine in &machines {
        addresses.push(closely(LIMIT_SECONDS, &format!("{machine} has an address"), || Store::address(machine))?);
    }
    let lines: Vec<_> = addresses.iter().zip(&hosts).map(|(address, host)| format!("{address} {host}\n")).collect();
    fs::write(folder.path().join("draft"), lines.concat())?;
    fs::rename(folder.path().join("draft"), folder.path().join("hosts"))?;
    let first = SocketAddr::new(addresses[0], ports::CLIENT);
    closely(LIMIT_SECONDS, "the static etcd is whole", || is_whole(call(ca.connect(first, &hosts[0]))?, count))?;
    let took = seconds(began, Timestamp::now());
    namespace::delete_cluster(name)?;
    Ok(took)
}

/// It sets the owners itself, which spares the wait for Cluster API.
fn apply_in_turn(cluster: &str, manifest: &Manifest) -> Result<()> {
    let history = History::record(Kind::CLUSTER, Config::default().fields(&format!("metadata.name={cluster}")))?;
    manifest.only(&["Cluster", "LabCluster", "Secret", "LabMachine"]).apply()?;
    let is_provisioned = |version: &Value| version["status"]["initialization"]["infrastructureProvisioned"] == true;
    closely(LIMIT_SECONDS, "the Cluster is provisioned", || history.first(is_provisioned))?;
    manifest.only(&["Machine"]).apply()?;
    for machine in Kind::MACHINE.list(&format!("cluster.x-k8s.io/cluster-name={cluster}"))? {
        let (version, uid) = (&machine["apiVersion"], &machine["metadata"]["uid"]);
        let owner =
            json!({"apiVersion": version, "kind": "Machine", "name": machine.name(), "uid": uid, "controller": true});
        Kind::LAB_MACHINE.patch(machine.name(), json!({"metadata": {"ownerReferences": [owner]}}))?;
    }
    Ok(())
}

fn unit(program: &str, host: &str, hosts: &[String]) -> String {
    let (client, peer) = (ports::CLIENT, ports::PEER);
    let members: Vec<_> = hosts.iter().map(|host| format!("{host}=https://{host}:{peer}")).collect();
    format!(
        "[Service]
WorkingDirectory=/etc/floor
ExecStart={program} --name={host} --data-dir=/var/lib/etcd --initial-cluster={} \
  --listen-client-urls=https://0.0.0.0:{client} --advertise-client-urls=https://{host}:{client} \
  --listen-peer-urls=https://0.0.0.0:{peer} --initial-advertise-peer-urls=https://{host}:{peer} \
  --cert-file=tls.crt --key-file=tls.key --trusted-ca-file=ca.crt --client-cert-auth \
  --peer-cert-file=tls.crt --peer-key-file=tls.key --peer-trusted-ca-file=ca.crt --peer-client-cert-auth \
  --enable-grpc-gateway=false
",
        members.join(",")
    )
}
