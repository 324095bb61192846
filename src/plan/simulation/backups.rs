//! Clients' writes, and the object store that holds copies of them.

use super::world::World;
use crate::{
    domain::EtcdVersion,
    protocol::{BackupReason, BackupRequest, Manifest},
};

/// The first `writes` that one of the world's stores has taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Content {
    pub store: usize,
    pub writes: u64,
}

impl Content {
    pub fn covers(self, other: Self) -> bool {
        self.store == other.store && self.writes >= other.writes
    }
}

pub struct Backup {
    pub content: Content,
    pub request: BackupRequest,
}

pub fn url(index: usize) -> String {
    format!("backup/{index}")
}

impl World {
    pub fn take_writes(&mut self) {
        for store in self.stores.iter_mut().filter(|store| store.leader.is_some() && store.alarms.is_empty()) {
            store.writes += 1;
        }
    }

    /// Does nothing unless a member leads.
    pub fn back_up(&mut self, request: BackupRequest) {
        if let Some(store) = self.stores.iter().rposition(|store| store.leader.is_some()) {
            self.backups.push(Backup { content: Content { store, writes: self.stores[store].writes }, request });
        }
    }

    /// The leader's agent takes the backup that the manager asks for, once it has been told.
    pub fn answer_request(&mut self) {
        let is_told = self.hosts.values().any(|host| {
            let leads = host.disk.is_some_and(|disk| self.stores[disk.store].leader == Some(disk.member));
            leads && host.is_up(self.clock.now) && host.hidden_until <= self.clock.now
        });
        if let Some(request) = self.request.clone().filter(|_| is_told && self.answer().is_none())
            && self.clock.soon()
        {
            self.back_up(request);
        }
    }

    pub fn answer(&self) -> Option<(String, Result<Manifest, String>)> {
        let request = self.request.as_ref()?;
        let index = self.backups.iter().position(|backup| backup.request == *request)?;
        let manifest = Manifest {
            format: 1,
            file: url(index),
            reason: request.reason,
            time: jiff::Timestamp::UNIX_EPOCH,
            revision: 0,
            at_most: None,
            crc32c: None,
            epoch: 0,
            etcd_version: EtcdVersion::new(5, 0),
            cluster: String::new(),
            instance: String::new(),
            cluster_id: self.stores[self.backups[index].content.store].id,
            bytes: 0,
            snapshot_bytes: 0,
            encrypted: false,
            recipients: Vec::new(),
        };
        Some((request.id.clone(), Ok(manifest)))
    }

    pub fn latest(&self) -> Option<usize> {
        self.backups.iter().rposition(|backup| backup.request.reason != BackupReason::BeforeRestore)
    }
}
