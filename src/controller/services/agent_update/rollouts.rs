//! The fleet as all reconciles share it, and what the last manager knew of it.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::ListParams};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::fleet::{Fleet, Phase, Refusal, Standing};
use crate::{
    api::names::{NAME_LABEL, secret},
    capi::WATCH_LABEL,
    controller::{
        runtime::{
            Context, Key,
            error::{Error, RETRY_AFTER_ERROR},
        },
        scope::{Scope, state_secret},
    },
    state::{State, agent_update::Build},
    sync::lock,
};

const SECRETS_A_PAGE: u32 = 100;

pub struct Rollouts {
    fleet: Arc<Mutex<Fleet>>,
    /// Most managers never update an agent, and so need not read every store's state.
    is_needed: Arc<Notify>,
    _recall: AbortOnDropHandle<()>,
}

impl Rollouts {
    pub fn start(context: Arc<Context>) -> Self {
        let (fleet, is_needed) = (Arc::<Mutex<Fleet>>::default(), Arc::<Notify>::default());
        let (shared, need) = (fleet.clone(), is_needed.clone());
        let task = tokio::spawn(async move {
            need.notified().await;
            while let Err(error) = recall(&context, &shared).await {
                tracing::warn!(%error, "cannot read how far the update of agents has come");
                tokio::time::sleep(RETRY_AFTER_ERROR).await;
            }
            let mut fleet = lock(&shared);
            fleet.is_complete = true;
            fleet.queued().for_each(|key| context.watches.trigger(key)());
        });
        Self { fleet, is_needed, _recall: AbortOnDropHandle::new(task) }
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.fleet).forget(key);
    }

    pub(super) fn has_failed(&self, build: &Build) -> bool {
        lock(&self.fleet).casualty(build).is_some()
    }

    pub(super) fn admit(&self, key: &Key, state: &State, build: &Build) -> Result<(), Refusal> {
        let mut fleet = lock(&self.fleet);
        if fleet.is_complete {
            return fleet.admit(key, build);
        }
        // Under the same lock as the end of the reading, which wakes those that are queued.
        fleet.note(key, standing(state, if state.updates.turn.is_some() { Phase::Updating } else { Phase::Queued }));
        self.is_needed.notify_one();
        Err(Refusal::Undecided)
    }

    pub(super) fn note(&self, scope: &Scope<'_>, state: &State, phase: Phase) {
        let next = lock(&self.fleet).note(&scope.key, standing(state, phase));
        next.iter().for_each(|key| scope.context.watches.trigger(key)());
    }
}

fn standing(state: &State, phase: Phase) -> Standing {
    Standing { phase, failed: state.updates.failed.as_ref().map(|failure| failure.build.sha256.clone()) }
}

/// Reads the states, for the stores that this manager has not reconciled, such as paused ones.
async fn recall(context: &Context, fleet: &Mutex<Fleet>) -> Result<(), Error> {
    let filter = context.settings.watch_filter.as_ref().map(|value| format!(",{WATCH_LABEL}={value}"));
    let selector = format!("{NAME_LABEL}{}", filter.unwrap_or_default());
    let mut params = ListParams::default().labels(&selector).limit(SECRETS_A_PAGE);
    loop {
        let page = context.watched::<Secret>().list(&params).await?;
        // The state of a store that has been let go has no owner.
        for found in page.items.iter().filter(|found| !found.owner_references().is_empty()) {
            if let Some(store) = found.labels().get(NAME_LABEL).filter(|store| secret::state(store) == found.name_any())
                && let Ok(state) = state_secret::open(found)
            {
                let phase = if state.updates.turn.is_some() { Phase::Updating } else { Phase::Idle };
                let key = Key::new(store).within(&found.namespace().unwrap_or_default());
                lock(fleet).recall(key, standing(&state, phase));
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
