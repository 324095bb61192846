//! Backup and restore on other object stores than moto, each set up with its own CLI's variables.

use std::fs;

use super::{MIB, fill_with_noise};
use crate::harness::{Backups, Restore, prelude::*};

/// Azurite's documented development account.
const AZURE: &str = "AccountName=devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

pub fn run() -> Result<()> {
    lab::install("object-stores")?;
    let host = lab::setting("LAB_IPV4")?;
    let seaweedfs = json!({
        "AWS_ACCESS_KEY_ID": "\"lab\"",
        "AWS_SECRET_ACCESS_KEY": "'lab-secret'\r\n",
        "AWS_ENDPOINT_URL_S3": format!("https://{host}:8443"),
        "AWS_S3_FORCE_PATH_STYLE": "true",
        "AWS_CA_BUNDLE": fs::read_to_string(lab::folder()?.join("object-stores/ca.crt"))?,
    });
    let azurite = json!({
        "AZURE_STORAGE_CONNECTION_STRING": format!("\"{AZURE};BlobEndpoint=http://{host}:10000/devstoreaccount1;\""),
    });
    let google = json!({"STORAGE_EMULATOR_HOST": format!("{host}:4443")});

    let store = Manifest::standalone("stores")?.etcd(json!({"replicas": 1})).create()?;
    at_exit(move || store.change(json!({"backup": null})));
    // More than one part of an upload.
    fill_with_noise(store, 7, MIB)?;
    let back_up = |scheme: &str, secret: &str, keys: Value| {
        objects::write_secret(secret, keys)?;
        let url = format!("{scheme}://backups/prod");
        store.change(json!({"backup": {"url": url, "schedule": Backups::RARELY, "credentialsSecretName": secret}}))
    };

    back_up("s3", "stores-mistyped", json!({"AWS_ACCES_KEY_ID": "lab"}))?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["AWS_ACCES_KEY_ID", "the nearest is AWS_ACCESS_KEY_ID"])?;
    let mut untrusted = seaweedfs.clone();
    untrusted["AWS_CA_BUNDLE"] = "".into();
    back_up("s3", "stores-untrusted", untrusted)?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=False", "certificate"])?;

    for (scheme, keys) in [("s3", seaweedfs), ("az", azurite), ("gs", google)] {
        until("the store takes a write", || Etcd::of(store)?.put("witness", scheme))?;
        back_up(scheme, &format!("stores-{scheme}"), keys)?;
        until(&format!("there is a backup in {scheme}://"), || {
            store.says(condition::BACKUP_CURRENT, &["=True Current"])?;
            let last = &store.status()?["lastBackup"];
            ensure!(last["url"].text().starts_with(scheme), "the last is {last}");
            Ok(())
        })?;
        let listed = lab::host(&["clusterctl-etcd", "snapshot", "list", store.name])?;
        ensure!(listed.contains("cheduled"), "the CLI lists {listed}");
        Etcd::of(store)?.put("witness", "after the backup")?;
        Restore::start(store, scheme, "latest")?.succeeds()?;
        store.converges()?;
        let found = until("the store serves", || Etcd::of(store)?.get("witness"))?;
        ensure!(found.as_deref() == Some(scheme), "the restore from {scheme}:// gave {found:?}");
    }
    Ok(())
}
