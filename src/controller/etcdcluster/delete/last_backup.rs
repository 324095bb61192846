//! The backup that is taken before a store is deleted.

use crate::{
    api::Reason,
    controller::{
        runtime::error::Error,
        scope::{
            Scope,
            secrets::Secrets,
            state_secret::{self, Persisted},
        },
        services::{Services, backups, certificates::authorities::Authorities, links, machines, workload::probes},
    },
    plan::{
        Observation,
        deletion::{self, LastBackup},
        recovery::Witness,
    },
    protocol::{Backups, Desired},
    state::{State, trust::Ca},
};

const STAGE: &str = "taking a last backup";

/// Returns what it waits for, or `None` if the backup was settled before this reconcile.
pub async fn take(
    scope: &Scope<'_>,
    services: &Services,
    secrets: &mut Secrets<'_>,
    state: &Persisted,
) -> Result<Option<String>, Error> {
    let Some(backup) =
        scope.etcd.spec.backup.as_ref().filter(|_| state.membership.published && !state.last_backup_settled)
    else {
        return Ok(None);
    };
    let mut links = links::Links::new();
    if let Ok(control_ca) = Authorities::control(scope, secrets).await?.signer(&state.trust, Ca::Control) {
        let targets = links::Targets::of_agents(scope.context, state, &Default::default(), control_ca);
        links = services.agents.keep(scope.context, &scope.key, targets).await;
    }
    let sessions = links::sessions(&links);
    let agents = links::reports(&sessions);
    let witness = Witness { terminated: probes::terminated(scope, state, &sessions).await?, ..Witness::default() };
    let machines =
        machines::list(scope, Some(&state.membership)).await?.into_keys().map(|name| (name, Default::default()));
    let seen = Observation {
        now: scope.now,
        machines: machines.collect(),
        remains: Default::default(),
        agents,
        endpoint: Ok(Default::default()),
        cannot_provision: None,
        cannot_bootstrap: None,
        witness,
    };
    let mut next = (**state).clone();
    let grace = scope.etcd.spec.remediation.grace_period.0;
    let (request, failure) = match deletion::last_backup(&state.membership, &seen, state.unserved_since, grace) {
        LastBackup::Wanted(request, failure) => (request, failure),
        LastBackup::Taken(manifest) => {
            scope.note(Reason::BackedUp, format!("the last backup is {}", backups::status(backup, &manifest).url));
            return settle(scope, secrets, next).await;
        }
        LastBackup::Unserved(since) => {
            next.unserved_since = Some(since);
            state_secret::write(scope, secrets, next).await?;
            return Ok(Some("waiting for a member that can serve a last backup".into()));
        }
        LastBackup::Impossible => {
            scope.warn(Reason::BackupSkipped, "no member can serve, so no last backup is taken".into());
            return settle(scope, secrets, next).await;
        }
    };

    next.unserved_since = None;
    let credentials = backups::credentials(scope, secrets).await?;
    let (backups, obstacle) = backups::settings(scope, &credentials, state, &sessions, vec![request], Vec::new());
    // Nothing is pruned on the way out.
    let backups = backups.map(|backups| Backups { keep: u32::MAX, max_age: None, ..backups });
    let uninformed = sessions.iter().filter_map(|(name, session)| {
        let (session, link) = (session.as_ref().ok()?, links.get(name)?);
        let (held, backups) =
            (session.desired.as_deref()?, backups.clone().map(|b| b.for_protocol(session.report.protocol)));
        (held.backups != backups).then(|| (link, Desired { backups, drill: None, ..held.clone() }))
    });
    let uninformed: Vec<_> = uninformed.collect();
    if let Some(newest) = uninformed.iter().map(|(_, held)| held.generation).max() {
        next.generation = state.generation.max(newest) + 1;
    }
    let state = state_secret::write(scope, secrets, next).await?;
    for (link, wanted) in uninformed {
        link.desire(Desired { generation: state.generation, ..wanted });
    }
    Ok(Some(match failure.or(obstacle.map(|(_, message)| message)) {
        Some(cause) => format!("{STAGE}: {cause}. Remove spec.backup to go on without one"),
        None => STAGE.into(),
    }))
}

async fn settle(scope: &Scope<'_>, secrets: &mut Secrets<'_>, mut next: State) -> Result<Option<String>, Error> {
    next.last_backup_settled = true;
    state_secret::write(scope, secrets, next).await.map(|_| Some(STAGE.into()))
}
