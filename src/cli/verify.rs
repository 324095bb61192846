//! Asking for a drill, and following it.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    Error, screen,
    session::{Progress, Session, follow},
    store::describe,
};
use crate::api::{
    EtcdCluster,
    names::{annotation::VERIFY, condition::BACKUP_VERIFIED},
};

#[derive(clap::Args)]
pub struct Flags {
    /// The EtcdCluster
    name: String,

    /// How long to wait
    #[arg(long, default_value = "1h", value_parser = super::duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(session: &Session, Flags { name, timeout }: Flags) -> Result<(), Error> {
    let store = session.store(&name).await?;
    store.backup()?;
    store.accepts_requests()?;
    let request = Timestamp::now().to_string();
    let patch = Patch::Merge(json!({"metadata": {"annotations": {VERIFY: request}}}));
    session.call(session.api::<EtcdCluster>().patch(&name, &PatchParams::default(), &patch)).await?;
    let ended = follow(timeout, "the drill goes on", async || {
        let store = session.store(&name).await?;
        let is_ours = store.status.last_verification.as_ref().is_some_and(|last| last.request == request);
        Ok(match store.condition(BACKUP_VERIFIED) {
            Some(found) if is_ours => Progress::Done(found.clone()),
            // What comes before that in the message is about the drill before.
            found => {
                let stage = found.and_then(|found| Some(&found.message[found.message.rfind("a drill ")?..]));
                Progress::At(stage.unwrap_or("waiting for the manager").into())
            }
        })
    });
    match ended.await? {
        found if found.status == "True" => screen::print(&describe(&found)),
        found => Err(Error::Failed(describe(&found))),
    }
}
