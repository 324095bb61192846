//! A member on a machine that Ignition has set up, and whose /usr is read-only.

use crate::harness::prelude::*;

pub fn run() -> Result<()> {
    let template = json!({
        "format": "Ignition",
        "dataDisk": {"device": "/dev/labdata"},
        "users": [{"name": "ops", "groups": "adm", "sudo": "ALL=(ALL) NOPASSWD:ALL"}],
        "files": [{"path": "/usr/local/bin/tool"}],
        "preEtcdCommands": ["echo pre $(systemctl is-active capi-etcd-agent) >>/srv/order"],
        "postEtcdCommands": ["echo post >>/srv/order"],
    });
    let store = Manifest::standalone("ignition")?
        .machines(json!({"dataDisk": {"sizeMiB": 512}}))
        .etcd(json!({"replicas": 1, "machineTemplate": template}))
        .apply()?;
    store.comes_to_say(condition::PROGRESSING, &["BootstrapDataInvalid", "/usr/local/bin/tool", "read-only"])?;
    store.change(json!({"machineTemplate": {"files": [
        {"path": "/srv/file", "content": "plain ", "owner": "ops:adm", "permissions": "0640"},
        {"path": "/srv/file", "content": "H4sIAAAAAAAAAytITM5OTQEAELT2IQYAAAA=", "encoding": "gzip+base64", "append": true,
         "owner": "ops:adm", "permissions": "0640"},
    ]}}))?;
    store.converges()?;
    let (machine, _) = store.first_machine()?;
    let format = objects::read_secret(&machine, "format")?;
    ensure!(format == "ignition", "the bootstrap Secret's format is {format}");
    lab::on(&machine, "/opt/bin/etcdctl put kept 'over a power cut'")?;

    lab::fault(format!("power off {machine}"))?;
    lab::fault(format!("power on {machine}"))?;
    until("etcd and the agent are back", || {
        lab::on(&machine, "/opt/bin/etcdctl endpoint health; systemctl is-active capi-etcd-agent")
    })?;
    for (script, wanted) in [
        ("/opt/bin/etcdctl get kept --print-value-only", "over a power cut"),
        ("mkdir /usr/local/new 2>&1 | grep -o Read-only", "Read-only"),
        ("cat /srv/file; stat -c ' %a %U:%G' /srv/file", "plain packed 640 ops:adm"),
        ("cat /srv/order", "pre inactive\npost"),
        ("runuser -u ops -- sudo -n id -un", "root"),
        ("findmnt -no TARGET,FSTYPE --raw -T /var/lib/etcd/member", "/var/lib/etcd ext4"),
        ("readlink /etc/systemd/system/locksmithd.service", "/dev/null"),
    ] {
        let printed = lab::on(&machine, script)?;
        ensure!(printed == wanted, "`{script}` printed {printed:?}, not {wanted:?}");
    }
    store.keeps(&[machine])
}
