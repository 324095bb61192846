//! EtcdSnapshots and EtcdRestores. They are handled in their EtcdCluster's reconcile, so that one
//! planner decides everything about a store.

mod report;
mod self_hosted;

pub use report::report_missing;

use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    backups,
    error::{Error, contained},
    scope::Scope,
    secrets::Secrets,
    state::State,
};
use crate::{
    api::{BackupStatus, EtcdRestore, EtcdSnapshot, OnQuorumLoss, Role, names::annotation},
    plan::recovery::{Cause, Outcome, Policy, Restore, Wishes},
    protocol::{BackupReason, BackupRequest, Origin, SeedAccess},
};

pub struct Requests {
    snapshots: Vec<EtcdSnapshot>,
    restores: Vec<EtcdRestore>,
}

async fn list<K>(client: &Client, namespace: &str) -> Result<Vec<K>, Error>
where
    K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug,
{
    let mut objects = Api::<K>::namespaced(client.clone(), namespace).list(&ListParams::default()).await?.items;
    objects.retain(|object| object.meta().deletion_timestamp.is_none());
    objects.sort_by_key(|object| (object.creation_timestamp(), object.name_any()));
    Ok(objects)
}

fn taken(snapshot: &EtcdSnapshot) -> Option<BackupStatus> {
    serde_json::from_str(snapshot.annotations().get(annotation::OUTCOME)?).ok()
}

fn request(snapshot: &EtcdSnapshot) -> BackupRequest {
    BackupRequest { id: format!("snapshot/{}", snapshot.uid().unwrap_or_default()), reason: BackupReason::Requested }
}

fn origin_at(url: &str) -> Origin {
    match url.strip_suffix('/') {
        Some(folder) => Origin::Latest { folder: folder.into(), instance: None },
        None => Origin::Backup { url: url.into() },
    }
}

fn own_latest(scope: &Scope<'_>, state: &State) -> Option<Origin> {
    let folder = backups::folder(scope.etcd.spec.backup.as_ref()?);
    Some(Origin::Latest { folder, instance: Some(state.ledger.instance.clone()) })
}

impl Requests {
    pub async fn list(client: &Client, namespace: &str, etcd_cluster: &str) -> Result<Self, Error> {
        let (mut snapshots, mut restores): (Vec<EtcdSnapshot>, Vec<EtcdRestore>) =
            futures::try_join!(list(client, namespace), list(client, namespace))?;
        snapshots.retain(|snapshot| snapshot.spec.etcd_cluster_name == etcd_cluster);
        restores.retain(|restore| restore.spec.etcd_cluster_name == etcd_cluster);
        Ok(Self { snapshots, restores })
    }

    pub fn backups(&self) -> impl Iterator<Item = BackupRequest> {
        self.snapshots.iter().filter(|snapshot| taken(snapshot).is_none()).map(request)
    }

    /// Fails every restore that has not finished: it was not written with this store in mind.
    pub fn refuse_restores(&self, scope: &Scope<'_>, state: &mut State, cause: &str) {
        for restore in &self.restores {
            let (source, failure) = (restore.spec.source.clone(), Some(cause.to_owned()));
            let outcome = Outcome { time: scope.now, source, kept_revision: None, failure };
            state.ledger.restores.entry(restore.name_any()).or_insert(outcome);
        }
    }

    /// The source of a restore and the means to read it, or why it has to wait.
    async fn resolve(
        &self,
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        state: &State,
        restore: &EtcdRestore,
    ) -> Result<Result<(Origin, SeedAccess), String>, Error> {
        let source = restore.spec.source.as_str();
        let origin = match (source, source.strip_prefix("snapshot/")) {
            ("survivor", _) => return Ok(Ok((Origin::Survivor, SeedAccess::default()))),
            ("latest", _) => {
                own_latest(scope, state).ok_or("the EtcdCluster has no spec.backup, and so no latest backup".to_owned())
            }
            (_, Some(name)) => {
                let snapshots = Api::<EtcdSnapshot>::namespaced(scope.context.client.clone(), &scope.namespace);
                let backup = snapshots.get_opt(name).await?.as_ref().and_then(taken);
                backup
                    .map(|backup| origin_at(&backup.url))
                    .ok_or(format!("EtcdSnapshot {name} does not exist or has not completed"))
            }
            (url, None) => Ok(origin_at(url)),
        };
        let access = contained(backups::access(scope, secrets, &restore.spec.access).await)?;
        Ok(origin.and_then(|origin| Ok((origin, access.map_err(|(_, message)| message)?))))
    }

    pub async fn wishes(&self, scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &State) -> Result<Wishes, Error> {
        let spec = &scope.etcd.spec;
        let running = state.ledger.recovery.as_ref();
        let mut restores = Vec::new();
        for restore in self.restores.iter().filter(|r| !state.ledger.restores.contains_key(&r.name_any())) {
            let name = restore.name_any();
            let begun = running.filter(|recovery| recovery.cause == Cause::Restore(name.clone()));
            let origin = match begun {
                Some(recovery) => Some(recovery.asked.clone()),
                None => self.resolve(scope, secrets, state, restore).await?.ok().map(|(origin, _)| origin),
            };
            let (attested, skip_backup) = (restore.spec.confirm_unreachable_stopped, restore.spec.skip_backup);
            restores.extend(origin.map(|origin| Restore { name, origin, attested, skip_backup }));
        }
        Ok(Wishes {
            latest: own_latest(scope, state),
            policy: match spec.on_quorum_loss {
                OnQuorumLoss::Halt => Policy::Halt,
                OnQuorumLoss::Recover => Policy::Recover,
                OnQuorumLoss::Rebuild if state.shards.has_precious_tenant() => Policy::Halt,
                OnQuorumLoss::Rebuild => Policy::Rebuild,
            },
            restore_from: spec.restore_from.as_ref().map(|from| origin_at(&from.url)),
            restores,
            serves_kubernetes: spec.role != Role::Standalone,
        })
    }

    /// The credentials and identity for the recovery that is reading a backup now, if one is.
    pub async fn seed_access(
        &self,
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        state: &State,
    ) -> Result<SeedAccess, Error> {
        let reading = state.ledger.recovery.as_ref().filter(|recovery| {
            matches!(recovery.origin, Origin::Latest { .. } | Origin::Backup { .. })
                && state.ledger.machines.values().any(|record| record.order.seed.is_some())
        });
        let own = match reading.map(|recovery| &recovery.cause) {
            None => return Ok(SeedAccess::default()),
            Some(Cause::Restore(name)) => self.restores.iter().find(|r| r.name_any() == *name).map(|r| &r.spec.access),
            Some(Cause::Creation) => scope.etcd.spec.restore_from.as_ref().map(|from| &from.access),
            Some(Cause::LostQuorum) => None,
        };
        backups::access(scope, secrets, &own.cloned().unwrap_or_default()).await
    }
}
