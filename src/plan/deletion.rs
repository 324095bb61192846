//! What becomes of a store whose EtcdCluster or Cluster is being deleted.

use jiff::{SignedDuration, Timestamp};

use super::Observation;
use crate::{
    api::names::annotation::FORCE_DELETE,
    protocol::{BackupReason, BackupRequest, Manifest},
    state::{MachineState, Membership, Role},
};

/// Outlasts an election, or a link that has dropped.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    /// Whether the last backup is settled and the machines have begun to go.
    pub has_begun: bool,
    /// `deletionPolicy: Orphan`, on a store that can outlive its EtcdCluster.
    pub is_orphaning: bool,
    /// `kubectl delete --cascade=orphan`.
    pub is_disowned: bool,
    pub is_forced: bool,
    /// The Cluster that uses the store, unless it is gone or going.
    pub user: Option<String>,
    /// Why another Cluster needs the store, or might.
    pub tenant: Option<String>,
    /// What a Cluster that is going still needs the store for.
    pub last_use: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Fate {
    /// It runs on, once it can do without a manager.
    Orphaned,
    /// It runs on as it is.
    Disowned,
    Refused(String),
    Serves(String),
    /// After its [`last_backup`].
    Dismantled,
}

pub fn fate(facts: &Circumstances) -> Fate {
    match (&facts.tenant, &facts.user, &facts.last_use) {
        // A Cluster that has been made again under the same name must not get half a store.
        _ if facts.has_begun => Fate::Dismantled,
        _ if facts.is_orphaning => Fate::Orphaned,
        _ if facts.is_disowned => Fate::Disowned,
        (Some(why), ..) => Fate::Refused(why.clone()),
        (_, Some(cluster), _) if !facts.is_forced => Fate::Refused(format!(
            "this EtcdCluster is in use, so its machines keep running; set deletionPolicy to Orphan and then apply it \
             again to keep it, or delete Cluster {cluster}, or annotate the EtcdCluster with {FORCE_DELETE}=true to destroy its data"
        )),
        (.., Some(why)) => Fate::Serves(why.clone()),
        _ => Fate::Dismantled,
    }
}

#[derive(Debug, PartialEq)]
pub enum LastBackup {
    Taken(Box<Manifest>),
    /// With why it has not been taken so far, if that is known.
    Wanted(BackupRequest, Option<String>),
    /// No member has served since then, which may yet change.
    Unserved(Timestamp),
    Impossible,
}

/// `unserved_since` is that of the last [`LastBackup::Unserved`], if that was the last answer.
pub fn last_backup(
    membership: &Membership,
    seen: &Observation,
    unserved_since: Option<Timestamp>,
    grace: SignedDuration,
) -> LastBackup {
    let request = BackupRequest { id: "deletion".into(), reason: BackupReason::BeforeDeletion };
    let reports = || seen.agents.values().flatten();
    let results = reports().filter_map(|report| report.backups.requests.get(&request.id));
    let failure = match results.max_by_key(|result| result.is_ok()) {
        Some(Ok(manifest)) => return LastBackup::Taken(Box::new(manifest.clone())),
        result => result.and_then(|result| result.clone().err()),
    };
    if reports().any(|report| report.view().is_some()) {
        return LastBackup::Wanted(request, failure);
    }
    if let Some(stale) = membership.staleness(true, seen.machines.keys()) {
        return LastBackup::Wanted(request, Some(stale));
    }
    let is_ahead = |(name, record): (&String, &MachineState)| {
        seen.agents.get(name).into_iter().flatten().any(|report| report.revision > record.order.revision)
    };
    if membership.machines.iter().any(is_ahead) {
        return LastBackup::Wanted(
            request,
            Some("the agents know more than the state Secret, and may serve unseen".into()),
        );
    }
    // Silence is no evidence that the store is down.
    let voters = membership
        .machines
        .iter()
        .filter(|(_, record)| record.role.is_voter() || record.role == Role::Initial)
        .map(|(name, _)| name);
    let unseen = voters
        .clone()
        .filter(|name| seen.agents.get(*name).is_none_or(Result::is_err) && !seen.witness.terminated.contains(*name));
    if unseen.count() > voters.count() / 2 {
        return LastBackup::Wanted(request, Some("most members are out of reach, and may still serve".into()));
    }
    let since = unserved_since.unwrap_or(seen.now);
    if seen.now.duration_since(since) < PATIENCE.min(grace) {
        LastBackup::Unserved(since)
    } else {
        LastBackup::Impossible
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn force_overrules_the_stores_own_cluster_but_no_tenant_and_nothing_stops_what_has_begun() {
        let used = Circumstances { user: Some("prod".into()), ..Circumstances::default() };
        assert!(matches!(fate(&used), Fate::Refused(why) if why.contains("delete Cluster prod")));
        let forced = Circumstances { is_forced: true, ..used };
        assert_eq!(fate(&forced), Fate::Dismantled);
        assert_eq!(fate(&Circumstances { is_orphaning: true, ..forced.clone() }), Fate::Orphaned);
        assert_eq!(
            fate(&Circumstances { last_use: Some("workers".into()), ..forced.clone() }),
            Fate::Serves("workers".into())
        );
        let shared = Circumstances { tenant: Some("a shard".into()), ..forced };
        assert_eq!(fate(&shared), Fate::Refused("a shard".into()));
        assert_eq!(fate(&Circumstances { has_begun: true, ..shared }), Fate::Dismantled);
    }
}
