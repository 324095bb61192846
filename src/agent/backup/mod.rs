//! Backups, which the leader's agent takes with or without the manager.
//!
//! The folder is the only memory: a new leader learns from it what is due.

mod catalog;
mod codec;
mod folder;
mod leader;
pub mod log;
mod mounted;
mod s3;
pub mod settings;
pub mod take;
#[cfg(test)]
mod tests;
mod upload;

pub use catalog::{Catalog, manifest_name, parse_manifest};
pub use codec::{Inlet, unpack};
pub use folder::{CALL_TIMEOUT, Folder, unless_missing};

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use self::leader::Leader;
use super::Agent;
use crate::protocol::{BackupReport, Backups, Desired};

/// How often leadership and the clock are looked at. The object store is not.
const INTERVAL: Duration = Duration::from_millis(250);

pub async fn keep_backing_up(agent: Arc<Agent>) {
    let mut documents = agent.desired.subscribe();
    let mut previous: Option<Backups> = None;
    let mut leader: Option<Leader> = None;
    loop {
        let desired = documents.borrow_and_update().clone();
        let config = desired.as_ref().and_then(|desired| desired.backups.clone());
        let leading = desired.filter(|desired| leads(&agent, desired));
        publish(&agent, |report| {
            forget_stale(report, previous.as_ref(), config.as_ref(), leading.is_some());
        });
        previous.clone_from(&config);
        if let Some((desired, config)) = leading.zip(config) {
            leader.take_if(|leader| leader.config != config || leader.epoch != desired.epoch);
            let leader = leader.get_or_insert_with(|| Leader::new(config, desired.epoch));
            let mut changes = documents.clone();
            let redirected = async {
                let _ = changes.wait_for(|now| !same_target(now.as_deref(), &desired)).await;
            };
            tokio::select! { () = leader.pass(&agent, &desired) => {}, () = redirected => {} }
            publish(&agent, |report| report.running = false);
        } else {
            leader = None;
        }
        let _ = timeout(INTERVAL, documents.changed()).await;
    }
}

/// A member that is about to be stopped or replaced must not write under the document's epoch.
pub fn leads(agent: &Agent, desired: &Desired) -> bool {
    let honoured = agent.host.borrow().permit;
    let is_current = desired.order.permit.as_ref().is_some_and(|permit| Some(permit.id) == honoured);
    is_current && !desired.order.stopped && agent.report.borrow().leads()
}

/// Whether a backup that began under `then` is still worth finishing.
fn same_target(now: Option<&Desired>, then: &Desired) -> bool {
    let target = |desired: &Desired| {
        let Backups { url, options, recipients, instance, .. } = desired.backups.clone()?;
        Some((desired.epoch, url, options, recipients, instance))
    };
    now.and_then(target) == target(then)
}

fn publish(agent: &Agent, change: impl FnOnce(&mut BackupReport)) {
    agent.report.send_if_modified(|report| {
        let before = report.backups.clone();
        change(&mut report.backups);
        report.backups != before
    });
}

fn forget_stale(report: &mut BackupReport, old: Option<&Backups>, new: Option<&Backups>, leads: bool) {
    match old.zip(new) {
        Some((old, new)) if old.url == new.url && old.instance == new.instance => {
            report.problem.take_if(|_| !leads);
            report.requests.retain(|id, outcome| {
                (leads || outcome.is_ok()) && new.requests.iter().any(|request| request.id == *id)
            });
        }
        _ => *report = BackupReport { folder: new.map(|new| new.url.clone()), ..BackupReport::default() },
    }
}
