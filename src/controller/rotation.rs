//! Starting and advancing a rotation of the CAs.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{
    error::{Error, contained},
    keyring::{Keyring, new_authority, users_authority},
    scope::Scope,
    secrets::Secrets,
    state::State,
    status::Summary,
};
use crate::{
    api::{
        Reason, Role,
        names::{annotation, condition::CERTIFICATES_AVAILABLE},
    },
    plan::rotation::{Ca, Progress},
};

const STANDALONE_PAUSE: SignedDuration = SignedDuration::from_hours(1);

/// `laggard` names whoever has not caught up with the stored state. The caller saves the state.
pub async fn rotate(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    keyring: &mut Keyring,
    state: &mut State,
    laggard: Option<String>,
    summary: &mut Summary,
) -> Result<(), Error> {
    let spec = &scope.etcd.spec;
    let default = if spec.role == Role::Standalone { STANDALONE_PAUSE } else { SignedDuration::ZERO };
    let pause = spec.certificates.rotation_pause.map_or(default, |pause| pause.0);
    let pause = if state.ledger.published { pause } else { SignedDuration::ZERO };
    let phase = state.trust.rotation.as_ref().map(|rotation| format!("{:?}", rotation.phase)).unwrap_or_default();
    let stage = match state.trust.advance(laggard, pause, scope.now) {
        Progress::Idle => return start_if_due(scope, secrets, keyring, state, summary).await,
        Progress::WaitingFor(laggard) => {
            summary.poll();
            format!("phase {phase} waits for {laggard}")
        }
        Progress::PausedUntil(until) => {
            summary.wake_at(until, scope.now);
            format!("phase {phase} lasts until {until:.0}, for consumers to reload the connection Secret")
        }
        Progress::Entered(phase) => {
            scope.note(Reason::RotatingCA, format!("the rotation has entered phase {phase:?}"));
            format!("phase {phase:?} begins")
        }
        Progress::Finished => {
            scope.note(Reason::RotatedCA, "the old CAs are no longer trusted".into());
            "it is finishing".into()
        }
    };
    summary.set(CERTIFICATES_AVAILABLE, true, Reason::RotatingCA, stage.clone());
    summary.working(Reason::RotatingCA, format!("rotating CAs: {stage}"));
    Ok(())
}

async fn start_if_due(
    scope: &Scope<'_>,
    secrets: &mut Secrets<'_>,
    keyring: &mut Keyring,
    state: &mut State,
    summary: &mut Summary,
) -> Result<(), Error> {
    let certificates = &scope.etcd.spec.certificates;
    let request = scope.annotation(annotation::ROTATE_CA);
    let requested = !request.is_empty() && request != state.trust.request;
    summary.set(CERTIFICATES_AVAILABLE, true, Reason::Available, "");
    let mut next = BTreeMap::new();
    for ca in state.trust.own() {
        let current = keyring.signer(&state.trust, ca)?.clone();
        let due = match certificates.ca_secret_name.as_ref().filter(|_| ca == Ca::Main) {
            None => {
                let renew_at = current.lifetime.renew_at(SignedDuration::MAX);
                summary.wake_at(renew_at, scope.now);
                requested || renew_at <= scope.now
            }
            Some(name) => match contained(users_authority(scope, secrets).await)? {
                Ok(Some(own)) if own.fingerprint != current.fingerprint => true,
                Ok(_) if current.lifetime.renew_at(SignedDuration::MAX) <= scope.now => {
                    let until = current.lifetime.until;
                    let message = format!("your CA expires at {until}; put a new one in Secret {name}");
                    summary.set(CERTIFICATES_AVAILABLE, false, Reason::CAExpiring, message);
                    false
                }
                Ok(_) => false,
                Err((reason, message)) => {
                    summary.set(CERTIFICATES_AVAILABLE, false, reason, message);
                    false
                }
            },
        };
        if due {
            next.insert(ca, keyring.add(new_authority(scope, secrets, ca).await?));
        }
    }
    state.trust.request = request;
    if !next.is_empty() {
        let names = next.keys().map(|ca| ca.name()).collect::<Vec<_>>().join(", ");
        state.trust.begin(next, scope.now);
        for ca in state.trust.own() {
            keyring.store(scope, secrets, &state.trust, ca).await?;
        }
        scope.note(Reason::RotatingCA, format!("rotating these CAs: {names}"));
        summary.working(Reason::RotatingCA, "rotating CAs: phase TrustBoth begins".into());
    }
    Ok(())
}
