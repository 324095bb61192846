//! How to reach a store's proxies before its first reconcile.

use std::sync::Arc;

use kube::ResourceExt;

use super::proxies::TOKEN_NAME;
use crate::{
    capi::{self, CONTROL_PLANE_LABEL, Machine},
    controller::{
        runtime::{Context, Key, error::Error},
        services::links::Targets,
    },
    link::{Expect, Pass, Target},
    pki::Authority,
    state::State,
};

/// It is small, since thousands wait for their turn.
pub struct KnownProxies {
    cluster: String,
    expect: Expect,
    control_ca: Arc<Authority>,
}

impl KnownProxies {
    /// `None` if the store has none, or if they call the manager.
    pub fn of(context: &Context, cluster: String, state: &State, control_ca: &Arc<Authority>) -> Option<Self> {
        let are_dialled =
            context.settings.switchboard.is_none() && !state.roster.members.is_empty() && !state.is_left();
        are_dialled.then(|| Self {
            cluster,
            expect: Expect::Token(state.token(TOKEN_NAME)),
            control_ca: control_ca.clone(),
        })
    }

    /// Those of the control plane.
    pub async fn targets(&self, context: &Context, key: &Key) -> Result<Targets, Error> {
        let namespace = key.namespace.as_deref().unwrap_or_default();
        let machines = Machine::list(&context.client, namespace, &self.cluster, CONTROL_PLANE_LABEL).await?;
        let pass = Pass::new(&self.control_ca);
        let target = |Machine(machine)| {
            let (addresses, builds) = (capi::addresses(&machine.data), context.settings.builds.clone());
            let (expect, pass) = (self.expect.clone(), pass.clone());
            (machine.name_any(), Target { program: "proxy", addresses, calls: None, expect, pass, builds })
        };
        Ok(Targets { by_machine: machines.into_iter().map(target).collect(), healthy: None })
    }
}
