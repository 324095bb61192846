//! Backup and restore on other object stores than moto, each set up with its own CLI's variables.

use std::fs;

use super::{MIB, fill_with_noise};
use crate::harness::{Backups, Folder, Restore, prelude::*};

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
    let back_up = |url: &str, secret: &str, keys: Value| {
        objects::write_secret(secret, keys)?;
        store.change(json!({"backup": {"url": url, "schedule": Backups::RARELY, "credentialsSecretName": secret}}))
    };

    back_up("s3://backups/prod", "stores-mistyped", json!({"AWS_ACCES_KEY_ID": "lab"}))?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["AWS_ACCES_KEY_ID", "the nearest is AWS_ACCESS_KEY_ID"])?;
    let mut untrusted = seaweedfs.clone();
    untrusted["AWS_CA_BUNDLE"] = "".into();
    back_up("s3://backups/prod", "stores-untrusted", untrusted)?;
    store.comes_to_say(condition::BACKUP_CURRENT, &["=False", "certificate"])?;

    let locked = Folder::new("stores")?.url;
    let stores = [
        ("seaweedfs", "s3://backups/prod", seaweedfs),
        ("azurite", "az://backups/prod", azurite),
        ("google", "gs://backups/prod", google),
        (
            "locked",
            &locked,
            json!({"AWS_ACCESS_KEY_ID": "LOCKED", "AWS_SECRET_ACCESS_KEY": "lab", "AWS_ENDPOINT_URL": lab::setting("AWS_ENDPOINT_URL")?}),
        ),
    ];
    for (name, url, keys) in stores {
        until("the store takes a write", || Etcd::of(store)?.put("witness", name))?;
        back_up(url, &format!("stores-{name}"), keys)?;
        until(&format!("there is a backup in {url}"), || {
            store.says(condition::BACKUP_CURRENT, &["=True Current"])?;
            let last = &store.status()?["lastBackup"];
            ensure!(last["url"].text().starts_with(url), "the last is {last}");
            Ok(())
        })?;
        let listed = lab::host(&["clusterctl-etcd", "snapshot", "list", store.name])?;
        ensure!(listed.contains("cheduled"), "the CLI lists {listed}");
        Etcd::of(store)?.put("witness", "after the backup")?;
        Restore::start(store, name, "latest")?.succeeds()?;
        store.converges()?;
        let found = until("the store serves", || Etcd::of(store)?.get("witness"))?;
        ensure!(found.as_deref() == Some(name), "the restore from {url} gave {found:?}");
    }
    Ok(())
}
