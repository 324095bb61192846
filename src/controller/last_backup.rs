//! The backup that is taken before a store is deleted.

use jiff::SignedDuration;

use super::{
    agents, backups,
    error::{Error, contained},
    keyring::Keyring,
    machines,
    scope::Scope,
    secrets::Secrets,
    state::State,
};
use crate::{
    plan::rotation::Ca,
    protocol::{BackupReason, BackupRequest, Backups, Desired},
};

/// Outlasts an election, or a link that has dropped.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);

/// Returns what it waits for.
pub async fn take(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &mut State) -> Result<Option<String>, Error> {
    let Some(backup) = scope.etcd.spec.backup.as_ref().filter(|_| state.ledger.published && !state.last_backup_settled)
    else {
        return Ok(None);
    };
    let mut links = agents::Links::new();
    if let Ok(keyring) = contained(Keyring::load(scope, secrets, &mut state.trust).await)? {
        let control_ca = keyring.signer(&state.trust, Ca::Control)?;
        links = scope.context.agents.connect(scope, state, &Default::default(), control_ca).await;
    }
    let sessions = agents::sessions(&links);
    // Silence is no evidence that the store is down.
    let (voters, mut unseen) = (state.ledger.machines.iter().filter(|(_, record)| record.role.is_voter()), 0);
    for (name, record) in voters.clone().filter(|(name, _)| sessions.get(*name).is_none_or(Result::is_err)) {
        unseen += usize::from(!machines::is_terminated(scope, name, &record.template).await?);
    }
    let may_serve_unseen = unseen > voters.count() / 2;
    let request = BackupRequest { id: "deletion".into(), reason: BackupReason::BeforeDeletion };
    let is_unserved = sessions.values().flatten().all(|session| session.report.view().is_none());
    let failure = match backups::outcome(&sessions, &request.id) {
        Some(Ok(manifest)) => {
            scope.note("BackedUp", format!("the last backup is {}", backups::status(backup, manifest).url));
            return settle(scope, secrets, state).await;
        }
        _ if is_unserved && may_serve_unseen => Some("most members are out of reach, and may still serve".into()),
        _ if is_unserved => {
            let since = *state.unserved_since.get_or_insert(scope.now);
            if scope.now.duration_since(since) < PATIENCE.min(scope.etcd.spec.remediation.grace_period.0) {
                state.save(scope, secrets).await?;
                return Ok(Some("waiting for a member that can serve a last backup".into()));
            }
            scope.warn("BackupSkipped", "no member can serve, so no last backup is taken".into());
            return settle(scope, secrets, state).await;
        }
        outcome => outcome.and_then(|result| result.clone().err()),
    };

    state.unserved_since = None;
    let (backups, obstacle) = backups::settings(scope, secrets, state, &sessions, vec![request], Vec::new()).await?;
    // Nothing is pruned on the way out.
    let backups = backups.map(|backups| Backups { keep: u32::MAX, max_age: None, ..backups });
    let held = sessions
        .iter()
        .filter_map(|(name, session)| Some((links.get(name)?, session.as_ref().ok()?.desired.as_deref()?)));
    let uninformed: Vec<_> = held.filter(|(_, held)| held.backups != backups).collect();
    if let Some(newest) = uninformed.iter().map(|(_, held)| held.generation).max() {
        state.generation = state.generation.max(newest) + 1;
    }
    state.save(scope, secrets).await?;
    for (link, held) in uninformed {
        link.desire(Desired { generation: state.generation, backups: backups.clone(), ..held.clone() });
    }
    Ok(Some(match failure.or(obstacle.map(|(_, message)| message)) {
        Some(cause) => format!("taking a last backup: {cause}. Remove spec.backup to go on without one"),
        None => "taking a last backup".into(),
    }))
}

async fn settle(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &mut State) -> Result<Option<String>, Error> {
    state.last_backup_settled = true;
    state.save(scope, secrets).await.map(|()| None)
}
