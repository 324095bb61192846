//! What every controller runs on: the client and settings, errors, Events, watches and pacing.

pub mod conditions;
pub mod error;
pub mod events;
pub mod limiter;
pub mod patch;
pub mod requeue;
pub mod watches;

use std::{pin::Pin, sync::Arc, time::Duration};

use kube::{
    Api, Client, Resource,
    core::{NamespaceResourceScope, PartialObjectMeta},
    runtime::{controller::Action, reflector::ObjectRef},
};
use tracing::{Instrument, Span};

use self::error::Error;
use crate::{
    api::EtcdCluster,
    bootstrap::AgentSource,
    link::{Builds, Calls, Switchboard},
    metrics::Metrics,
    protocol::{Call, Caller},
    state::State,
};

pub const MANAGER: &str = "capi-etcd-manager";
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(90);

/// Only metadata is watched, so an object that cannot be parsed stops nobody else.
pub type Watched = PartialObjectMeta<EtcdCluster>;
pub type Key = ObjectRef<Watched>;

pub struct Settings {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
    pub agent: AgentSource,
    pub builds: Arc<Builds>,
    /// Where etcd comes from when the spec does not say.
    pub etcd_url: String,
    pub kine_url: String,
    pub endpoint_resync: Duration,
    pub instance: Option<String>,
    /// Where the Secrets of the AWS provider's static identities are.
    pub aws_identity_namespace: String,
    /// Those that may act as the manager in AWS, if no controller identity says so.
    pub aws_namespaces: Vec<String>,
    /// Takes the calls of machines, if the manager has an address.
    pub switchboard: Option<Arc<Switchboard>>,
    pub metrics: Arc<Metrics>,
}

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub events: events::Events,
    pub watches: watches::Watches,
    pub limiter: limiter::Limiter,
}

impl Context {
    pub fn watched<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.settings.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    pub fn calls(&self, state: &State, callers: impl IntoIterator<Item = Caller>) -> Option<Calls> {
        let switchboard = self.settings.switchboard.clone()?;
        let call = |caller| Call { store: state.membership.instance.clone(), caller };
        Some(Calls { switchboard, expected: callers.into_iter().map(call).collect() })
    }

    pub fn pace(&self) -> requeue::Pace {
        requeue::Pace::draw(self.watches.stores())
    }
}

/// The work is boxed, since each future that wraps it would otherwise copy it on the stack.
pub async fn bounded(span: Span, work: Pin<Box<impl Future<Output = Result<Action, Error>>>>) -> Result<Action, Error> {
    let result = tokio::time::timeout(RECONCILE_TIMEOUT, work).instrument(span.clone()).await;
    // A halt is in the status, and has had its Event.
    result.unwrap_or(Err(Error::TimedOut)).inspect_err(|error| {
        if !error.is_race() && !matches!(error, Error::Halted { .. }) {
            tracing::warn!(parent: &span, %error, "will try again");
        }
    })
}
