//! Machines from any kind of template, set up as the spec says.

use std::fs;

use crate::harness::prelude::*;

pub fn run() -> Result<()> {
    let legacy = Manifest::template("LegacyLabMachineTemplate", "machines-legacy", json!({}))?;
    let legacy = Manifest::standalone("legacy")?.etcd(legacy);
    founded_in_parallel(legacy.etcd(json!({"replicas": 5})), [1, 2, 2])?;
    // Cluster API copies no address to the Machine of an InfraMachine that is not provisioned.
    let unready = Manifest::standalone("unprovisioned")?.machines(json!({"neverProvisioned": true}));
    founded_in_parallel(unready.etcd(json!({"replicas": 7})), [2, 2, 3])?;
    customised()
}

fn founded_in_parallel(manifest: Manifest, spread: [usize; 3]) -> Result<()> {
    let store = manifest.create()?;
    store.members_match_machines()?;
    ensure!(store.spread()? == spread, "the spread over zones is {:?}", store.spread()?);
    store.announces("Published")?;
    ensure!(!store.event_reasons()?.contains("LearnerAdded"), "a member joined after the others");
    Kind::CLUSTER.delete(store.name)?;
    store.vanishes()
}

fn customised() -> Result<()> {
    let ca = own_rsa_ca("machines-own-ca")?;
    objects::write_secret("machines-file", json!({"text": "from a Secret"}))?;
    let store = Manifest::standalone("customised")?
        .machines(json!({"dataDisk": {"sizeMiB": 512}}))
        .etcd(json!({
            "replicas": 1,
            "certificates": {"caSecretName": "machines-own-ca"},
            "machineTemplate": {
                "metadata": {"labels": {"tier": "gold"}, "annotations": {"example.com/team": "a"}},
                "dataDisk": {"device": "/dev/labdata"},
                "users": [{"name": "ops", "sudo": "ALL=(ALL) NOPASSWD:ALL"}],
                "files": [
                    {"path": "/srv/plain", "content": "${#x} {{ y }}", "permissions": "0640"},
                    {"path": "/srv/encoded", "content": "ZW5jb2RlZA==", "encoding": "base64"},
                    {
                        "path": "/srv/copied",
                        "contentFrom": {"secret": {"name": "machines-file", "key": "text"}},
                    },
                ],
                "preEtcdCommands": ["echo pre $(systemctl is-active capi-etcd-agent) >>/srv/order"],
                "postEtcdCommands": ["echo post >>/srv/order"],
            },
        }))
        .create()?;
    let (machine, _) = store.first_machine()?;
    for (script, wanted) in [
        ("cat /srv/plain; stat -c ' %a' /srv/plain", "${#x} {{ y }} 640"),
        ("cat /srv/encoded", "encoded"),
        ("cat /srv/copied", "from a Secret"),
        ("cat /srv/order", "pre inactive\npost"),
        ("runuser -u ops -- sudo -n id -un", "root"),
        ("findmnt -no TARGET,FSTYPE --raw -T /var/lib/etcd/member", "/var/lib/etcd ext4"),
    ] {
        let printed = lab::on(&machine, script)?;
        ensure!(printed == wanted, "`{script}` printed {printed:?}, not {wanted:?}");
    }
    let identity = Identity::in_secret(&secret::connection(store.name))?;
    Etcd::connect(&aws::Site::of(store)?.url(), &ca, &identity)?.put("trusting", "only our own CA")?;

    let is_marked = |kind: Kind, tier: &str, team: &str| -> Result<()> {
        let metadata = &kind.get(&machine)?["metadata"];
        let marks = [&metadata["labels"]["tier"], &metadata["annotations"]["example.com/team"]];
        ensure!(marks[0] == tier && marks[1] == team, "{marks:?}");
        Ok(())
    };
    is_marked(Kind::MACHINE, "gold", "a")?;
    is_marked(Kind::LAB_MACHINE, "gold", "a")?;
    let metadata = json!({"labels": {"tier": "silver"}, "annotations": {"example.com/team": "b"}});
    store.change(json!({"machineTemplate": {"metadata": metadata}}))?;
    store.converges_with("labels and annotations change in place", || is_marked(Kind::MACHINE, "silver", "b"))?;
    store.keeps(&[machine])
}

/// Stores a CA as older tools write it, with a PKCS #1 key. Returns its certificate.
fn own_rsa_ca(secret_name: &str) -> Result<String> {
    let key = lab::host(&["openssl", "genrsa", "-traditional", "2048"])? + "\n";
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, &key)?;
    let path = file.path().display().to_string();
    let certificate =
        lab::host(&["openssl", "req", "-x509", "-subj", "/CN=own CA", "-days", "3650", "-key", &path])? + "\n";
    objects::write_secret(secret_name, json!({"tls.crt": certificate, "tls.key": key}))?;
    Ok(certificate)
}
