//! The credentials and identity with which a recovery reads its backup.

use kube::ResourceExt;

use super::Requests;
use crate::{
    api::Obstacle,
    controller::{
        runtime::error::{Error, contained, halted},
        scope::{Scope, secrets::Secrets},
        services::backups,
    },
    protocol::SeedAccess,
    state::{State, recovery::Cause},
};

/// Those of every recovery that could run now.
pub struct Accesses {
    special: Vec<(Cause, Result<SeedAccess, Obstacle>)>,
    default: Result<SeedAccess, Obstacle>,
}

impl Accesses {
    pub async fn read(
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        requests: &Requests,
        state: &State,
    ) -> Result<Self, Error> {
        let membership = &state.membership;
        let is_over = |name: &String| membership.recovery.is_none() && membership.restores.contains_key(name);
        let restores = requests.restores.iter().filter(|restore| !is_over(&restore.name_any()));
        let creation =
            scope.etcd.spec.restore_from.iter().filter(|_| !membership.published || membership.recovery.is_some());
        let restores = restores.map(|restore| (Cause::Restore(restore.name_any()), &restore.spec.access));
        let wanted: Vec<_> = restores.chain(creation.map(|from| (Cause::Creation, &from.access))).collect();
        let mut special = Vec::new();
        for (cause, own) in wanted {
            special.push((cause, contained(backups::access(scope, secrets, own).await)?));
        }
        Ok(Self { special, default: contained(backups::access(scope, secrets, &Default::default()).await)? })
    }

    /// For the recovery or the drill that is reading a backup now. A drill does without an identity that is missing.
    pub fn needed(&self, state: &State) -> Result<SeedAccess, Error> {
        let reading = state.membership.recovery.as_ref().filter(|recovery| {
            recovery.origin.is_in_a_folder()
                && state.membership.machines.values().any(|record| record.order.seed.is_some())
        });
        let Some(recovery) = reading else {
            let is_drilling = state.drills.as_ref().is_some_and(|drills| drills.running.is_some());
            return Ok(self.default.clone().ok().filter(|_| is_drilling).unwrap_or_default());
        };
        let special = self.special.iter().find(|(cause, _)| *cause == recovery.cause);
        special.map_or(&self.default, |(_, access)| access).clone().map_err(|(reason, message)| halted(reason, message))
    }
}
