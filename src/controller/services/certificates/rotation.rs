//! What a rotation of the CAs needs read and made, and how it is reported.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};

use super::authorities::{Authorities, generate, users_authority};
use crate::{
    api::{
        Obstacle, Reason, Role,
        names::{annotation, condition::CERTIFICATES_AVAILABLE},
    },
    controller::{
        runtime::error::{Error, contained},
        scope::{Scope, secrets::Secrets, status::Summary},
    },
    pki::Authority,
    plan::{
        Note, Wait, Window,
        rotation::{self, Progress},
    },
    state::{State, trust::Ca},
};

const STANDALONE_PAUSE: SignedDuration = SignedDuration::from_hours(1);

/// The main CA that the user provides, if there is one, or why it cannot be used.
pub struct UsersCa(Result<Option<Arc<Authority>>, Obstacle>);

#[derive(Default)]
pub struct Rotation {
    /// With the new CAs, if the rotation begins now. Their keys are stored before the state that names them.
    pub new_keys: Option<Authorities>,
    pub note: Option<Note>,
    /// What the rotation is doing, if there is one.
    stage: Option<String>,
    problem: Option<Obstacle>,
    wake_at: Vec<Timestamp>,
    polls: bool,
}

pub async fn observe(scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &State) -> Result<UsersCa, Error> {
    if state.trust.rotation.is_some() || !state.trust.own().contains(&Ca::Main) {
        return Ok(UsersCa(Ok(None)));
    }
    Ok(UsersCa(contained(users_authority(scope, secrets).await)?.map(|found| found.map(Arc::new))))
}

/// `laggard` names whoever has not caught up with `state`.
pub fn plan(
    scope: &Scope<'_>,
    authorities: &Authorities,
    UsersCa(users): &UsersCa,
    state: &mut State,
    laggard: Option<String>,
    window: &Window,
) -> Result<Rotation, Error> {
    let (spec, now) = (&scope.etcd.spec, scope.now);
    let mut renew_at = BTreeMap::new();
    for ca in state.trust.own() {
        renew_at.insert(ca, authorities.signer(&state.trust, ca)?.lifetime.renew_at(SignedDuration::MAX));
    }
    let mut problem = users.as_ref().err().cloned();
    if let Some(name) = &spec.certificates.ca_secret_name
        && renew_at.remove(&Ca::Main).is_some_and(|due| due <= now)
    {
        let until = authorities.signer(&state.trust, Ca::Main)?.lifetime.until;
        let message = format!("your CA expires at {until}; put a new one in Secret {name}");
        problem = problem.or(Some((Reason::CAExpiring, message)));
    }
    for (ca, due) in &mut renew_at {
        *due = rotation::due_in(window, *due, authorities.signer(&state.trust, *ca)?.lifetime.until);
    }
    let users = users.as_ref().ok().and_then(Option::as_ref);
    let default = if spec.role == Role::Standalone { STANDALONE_PAUSE } else { SignedDuration::ZERO };
    let seen = rotation::Seen {
        now,
        request: scope.annotation(annotation::ROTATE_CA),
        pause: spec.certificates.rotation_pause.map_or(default, |pause| pause.0),
        renew_at,
        users_ca: users.map(|authority| authority.fingerprint.clone()),
    };

    let phase = state.trust.rotation.as_ref().map(|rotation| format!("{:?}", rotation.phase)).unwrap_or_default();
    let mut planned = Rotation::default();
    let note = |reason, message| Some(Note { warning: false, reason, message });
    planned.stage = Some(match rotation::decide(state, &seen, laggard) {
        Progress::Idle => return Ok(Rotation { problem, wake_at: seen.renew_at.into_values().collect(), ..planned }),
        Progress::Due(cas) => {
            let (authorities, mut next) = (planned.new_keys.insert(authorities.clone()), BTreeMap::new());
            for ca in &cas {
                let users = users.filter(|_| *ca == Ca::Main).cloned();
                next.insert(*ca, authorities.add(users.map_or_else(|| generate(scope, *ca).map(Arc::new), Ok)?));
            }
            state.trust.begin(next, now);
            let names = cas.iter().map(|ca| ca.name()).collect::<Vec<_>>().join(", ");
            planned.note = note(Reason::RotatingCA, format!("rotating these CAs: {names}"));
            "phase TrustBoth begins".into()
        }
        Progress::WaitingFor(laggard) => {
            planned.polls = true;
            format!("phase {phase} waits for {laggard}")
        }
        Progress::PausedUntil(until) => {
            planned.wake_at.push(until);
            format!("phase {phase} lasts until {until:.0}, for consumers to reload the connection Secret")
        }
        Progress::Entered(phase) => {
            planned.note = note(Reason::RotatingCA, format!("the rotation has entered phase {phase:?}"));
            format!("phase {phase:?} begins")
        }
        Progress::Finished => {
            planned.note = note(Reason::RotatedCA, "the old CAs are no longer trusted".into());
            "it is finishing".into()
        }
    });
    Ok(planned)
}

impl Rotation {
    pub fn wait(&self) -> Option<Wait> {
        let message = format!("rotating CAs: {}", self.stage.as_ref()?);
        Some(Wait::Underway { reason: Reason::RotatingCA, message })
    }

    pub fn report(&self, scope: &Scope<'_>, summary: &mut Summary) {
        match (&self.stage, &self.problem) {
            (Some(stage), _) => summary.set(CERTIFICATES_AVAILABLE, true, Reason::RotatingCA, stage),
            (None, Some((reason, message))) => summary.set(CERTIFICATES_AVAILABLE, false, *reason, message),
            (None, None) => summary.set(CERTIFICATES_AVAILABLE, true, Reason::Available, ""),
        }
        self.wake_at.iter().for_each(|time| summary.wake_at(*time, scope.now));
        if self.polls {
            summary.poll();
        }
    }
}
