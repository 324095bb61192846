//! EtcdSnapshots and EtcdRestores. They are handled in their EtcdCluster's reconcile, so that one
//! planner decides everything about a store.

mod access;
mod report;
mod self_hosted;

pub use access::Accesses;
pub use report::report_missing;

use jiff::Timestamp;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde::de::DeserializeOwned;

use super::backups;
use crate::{
    api::{BackupStatus, EtcdRestore, EtcdSnapshot, OnQuorumLoss, Point, Role, names::annotation},
    controller::{
        runtime::error::{Error, contained},
        scope::{Scope, secrets::Secrets},
    },
    plan::recovery::{Policy, Restore, Unusable, Wishes},
    protocol::{BackupReason, BackupRequest, Backups, Origin, is_anothers},
    state::{
        State,
        admitted::Admitted,
        recovery::{Cause, Outcome},
    },
};

pub struct Requests {
    snapshots: Vec<EtcdSnapshot>,
    restores: Vec<EtcdRestore>,
    /// Those that have the name of an earlier one.
    namesakes: Vec<EtcdRestore>,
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

fn made(scope: &Scope<'_>, object: &ObjectMeta) -> Timestamp {
    object.creation_timestamp.as_ref().map_or(scope.now, |time| time.0)
}

fn own_latest(scope: &Scope<'_>, state: &State) -> Option<Origin> {
    let folder = backups::folder(scope.etcd.spec.backup.as_ref()?);
    Some(Origin::Latest { folder, instance: Some(state.membership.instance.clone()) })
}

/// Whose backups a restore may take.
fn owners(scope: &Scope<'_>, state: &State, restore: &EtcdRestore) -> Vec<String> {
    match &restore.spec.from_etcd_cluster {
        Some(other) if other.contains('/') => vec![other.clone()],
        Some(other) => vec![format!("{}/{other}", scope.namespace)],
        None => vec![format!("{}/{}", scope.namespace, scope.name), state.membership.instance.clone()],
    }
}

impl Requests {
    pub async fn list(client: &Client, namespace: &str, etcd_cluster: &str) -> Result<Self, Error> {
        let (mut snapshots, mut restores): (Vec<EtcdSnapshot>, Vec<EtcdRestore>) =
            futures::try_join!(list(client, namespace), list(client, namespace))?;
        snapshots.retain(|snapshot| snapshot.spec.etcd_cluster_name == etcd_cluster);
        restores.retain(|restore| restore.spec.etcd_cluster_name == etcd_cluster);
        Ok(Self { snapshots, restores, namesakes: Vec::new() })
    }

    pub fn admit(&mut self, scope: &Scope<'_>, state: &mut State) {
        for restore in std::mem::take(&mut self.restores) {
            let (name, source) = (restore.name_any(), restore.spec.source.clone());
            let this = Admitted {
                source,
                uid: restore.uid().unwrap_or_default(),
                store_uid: scope.etcd.uid().unwrap_or_default(),
            };
            let is_running =
                state.membership.recovery.as_ref().is_some_and(|r| r.cause == Cause::Restore(name.clone()));
            let is_owned = restore.owner_references().iter().any(|owner| scope.is_owner(owner));
            if (is_running || state.membership.restores.contains_key(&name))
                && !this.is_same_as(state.admitted.get(&name), is_owned)
            {
                self.namesakes.push(restore);
            } else {
                state.admitted.insert(name, this);
                self.restores.push(restore);
            }
        }
    }

    pub fn backups(&self) -> impl Iterator<Item = BackupRequest> {
        self.snapshots.iter().filter(|snapshot| taken(snapshot).is_none()).map(request)
    }

    /// The backups that retention must spare.
    pub fn pins(&self) -> Vec<String> {
        let urls = self.snapshots.iter().filter_map(taken).map(|backup| backup.url);
        urls.map(|url| Backups::pin(url.rsplit('/').next().unwrap_or_default())).collect()
    }

    /// Fails every restore that has not finished: it was not written with this store in mind.
    pub fn refuse_restores(&self, scope: &Scope<'_>, state: &mut State, cause: &str) {
        self.refuse(scope, state, cause, |_| true);
    }

    /// The same for those that would stop the store.
    pub fn refuse_whole_restores(&self, scope: &Scope<'_>, state: &mut State, cause: &str) {
        self.refuse(scope, state, cause, |restore| restore.spec.only.is_none());
    }

    fn refuse(&self, scope: &Scope<'_>, state: &mut State, cause: &str, is_meant: fn(&EtcdRestore) -> bool) {
        for restore in self.restores.iter().filter(|restore| is_meant(restore)) {
            let outcome = Outcome::refused(scope.now, restore.spec.source.clone(), cause.into());
            state.membership.restores.entry(restore.name_any()).or_insert(outcome);
        }
    }

    /// The source of a restore, once there are also the means to read it.
    async fn resolve(
        &self,
        scope: &Scope<'_>,
        secrets: &mut Secrets<'_>,
        state: &State,
        restore: &EtcdRestore,
    ) -> Result<Result<Origin, Unusable>, Error> {
        let source = restore.spec.source.as_str();
        let origin = match (source, source.strip_prefix("snapshot/")) {
            ("survivor", _) => return Ok(Ok(Origin::Survivor)),
            ("latest", _) => own_latest(scope, state)
                .ok_or(Unusable::Yet("the EtcdCluster has no spec.backup, and so no latest backup".into())),
            (_, Some(name)) => {
                let snapshots = Api::<EtcdSnapshot>::namespaced(scope.context.client.clone(), &scope.namespace);
                let snapshot = snapshots.get_opt(name).await?;
                let owner =
                    snapshot.as_ref().map(|found| format!("{}/{}", scope.namespace, found.spec.etcd_cluster_name));
                match owner.filter(|owner| !owners(scope, state, restore).contains(owner)) {
                    Some(owner) => Err(Unusable::Ever(format!("EtcdSnapshot {name} {}", is_anothers(&owner)))),
                    None => (snapshot.as_ref().and_then(taken).map(|backup| Origin::at(&backup.url)))
                        .ok_or(Unusable::Yet(format!("EtcdSnapshot {name} does not exist or has not completed"))),
                }
            }
            (url, None) => Ok(Origin::at(url)),
        };
        let asked = made(scope, restore.meta());
        let origin = origin.map(|origin| origin.until(restore.spec.until.as_ref().map(Point::text), asked));
        let origin = origin.map(|origin| match restore.spec.only.clone() {
            Some(only) => Origin::Part { of: Box::new(origin), only, asked },
            None => origin,
        });
        let access = contained(backups::access(scope, secrets, &restore.spec.access).await)?;
        Ok(origin.and_then(|origin| access.map(|_| origin).map_err(|(_, message)| Unusable::Yet(message))))
    }

    pub async fn wishes(&self, scope: &Scope<'_>, secrets: &mut Secrets<'_>, state: &State) -> Result<Wishes, Error> {
        let spec = &scope.etcd.spec;
        let running = state.membership.recovery.as_ref();
        let mut restores = Vec::new();
        for restore in self.restores.iter().filter(|r| !state.membership.restores.contains_key(&r.name_any())) {
            let name = restore.name_any();
            let begun = running.filter(|recovery| recovery.cause == Cause::Restore(name.clone()));
            let origin = match begun {
                Some(recovery) => Ok(recovery.asked.clone()),
                None => self.resolve(scope, secrets, state, restore).await?,
            };
            restores.push(Restore {
                name,
                made: made(scope, restore.meta()),
                source: restore.spec.source.clone(),
                origin,
                owners: owners(scope, state, restore),
                attested: restore.spec.confirm_unreachable_stopped,
                skip_backup: restore.spec.skip_backup,
            });
        }
        Ok(Wishes {
            latest: own_latest(scope, state),
            policy: match spec.on_quorum_loss {
                OnQuorumLoss::Halt => Policy::Halt,
                OnQuorumLoss::Recover => Policy::Recover,
                OnQuorumLoss::Rebuild if state.shards.has_precious_shard() => Policy::Halt,
                OnQuorumLoss::Rebuild => Policy::Rebuild,
            },
            restore_from: spec.restore_from.as_ref().map(|from| {
                Origin::at(&from.url).until(from.until.as_ref().map(Point::text), made(scope, scope.etcd.meta()))
            }),
            restores,
            serves_kubernetes: spec.role != Role::Standalone,
        })
    }
}
