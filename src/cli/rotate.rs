//! Asking for a rotation of the CAs.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    Error, screen,
    session::{Progress, Session, follow},
};
use crate::api::{EtcdCluster, Role, names::annotation::ROTATE_CA};

#[derive(clap::Args)]
pub struct Flags {
    /// The EtcdCluster
    name: String,

    /// Return only once the old CAs are no longer trusted
    #[arg(long)]
    wait: bool,

    /// How long to wait
    #[arg(long, default_value = "3h", value_parser = super::duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(session: &Session, flags: Flags) -> Result<(), Error> {
    let store = session.store(&flags.name).await?;
    store.accepts_requests()?;
    let name = &store.name;
    if store.state(session).await?.trust.rotation.is_some() {
        return Err(Error::Refused(format!("EtcdCluster {name} is rotating its CAs already; see its status")));
    }
    let request = Timestamp::now().to_string();
    let patch = Patch::Merge(json!({"metadata": {"annotations": {ROTATE_CA: request}}}));
    session.call(session.api::<EtcdCluster>().patch(name, &PatchParams::default(), &patch)).await?;

    let (cas, effect) = match store.spec.role {
        Role::Shard => ("peer and control", "its main CA is the Cluster's, and stays"),
        _ if store.spec.certificates.ca_secret_name.is_some() => ("peer and control", "your own main CA stays"),
        Role::ControlPlane => ("main, peer and control", "the control plane is rolled three times"),
        Role::Standalone => ("main, peer and control", "clients must reload the connection Secret in each phase"),
    };
    screen::print(&format!("Rotating the {cas} CAs of {name}. Each member restarts twice, and {effect}."))?;
    if !flags.wait {
        return Ok(());
    }
    follow(flags.timeout, "the rotation goes on", async || {
        let store = session.store(name).await?;
        let trust = store.state(session).await?.trust;
        Ok(match trust.rotation {
            None if trust.request == request => Progress::Done(()),
            _ => Progress::At(store.waiting_for().unwrap_or("waiting for the manager".into())),
        })
    })
    .await?;
    screen::print("The old CAs are no longer trusted.")
}
