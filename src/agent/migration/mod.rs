//! The agent's part in a migration: keeping a copy in step with its source, and switching to it.

mod copier;
mod fence;
mod landing;
mod stores;

pub use stores::source;

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use self::copier::Copier;
use super::Agent;
use crate::protocol::{Copying, Desired};

const RETRY: Duration = Duration::from_millis(500);

/// All of the order but what the copier picks up as it goes. A change cancels what it is doing.
fn job(desired: Option<&Desired>) -> Option<Copying> {
    Some(Copying { operation: None, urls: Vec::new(), ..(**desired?.copying.as_ref()?).clone() })
}

pub async fn keep_copying(agent: Arc<Agent>) {
    let (mut documents, mut stranger) = (agent.desired.subscribe(), None);
    loop {
        let wanted = job(documents.borrow_and_update().as_deref());
        agent.report.send_if_modified(|report| report.copy.take().is_some());
        let changed = async {
            let _ = documents.wait_for(|now| job(now.as_deref()) != wanted).await;
        };
        let work = async {
            while let Err(error) = landing::clear_unless_for(wanted.as_ref()).await {
                tracing::warn!(%error, "cannot remove the landing");
                sleep(RETRY).await;
            }
            if let Some(job) = &wanted {
                tokio::join!(Copier::run(&agent, job, &mut stranger), fence::keep_lifting(&agent, job));
            }
            std::future::pending::<()>().await
        };
        tokio::select! { biased; () = changed => {}, () = work => {} }
    }
}
