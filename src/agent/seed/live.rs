//! A snapshot of a running etcd, as the start of a copy that follows it.

use std::{fs::File, io};

use etcd_client::{Client, StatusResponse};
use futures::TryStreamExt;
use tokio::task::spawn_blocking;

use super::{
    fetch::Fetch,
    replay::{failure, new_file},
    work::LOG_BYTES,
};
use crate::{
    agent::{
        Failure,
        backup::take::{STALL_TIMEOUT, chunks},
        etcd::{READ_TIMEOUT, within},
        files,
    },
    changes::Replay,
    domain::{EtcdVersion, Minor},
    protocol::{Origin, Seed},
};

/// Of the quota. The rest is for the writes that come meanwhile.
const FULLEST_PERCENT: u64 = 80;

impl Fetch<'_> {
    pub async fn live(&self, mut source: Client, seed: &Seed) -> Result<(), Failure> {
        let Origin::Live { key } = seed.origin.clone() else { return Err(Failure::permanent("that is no copy")) };
        let status = within(READ_TIMEOUT, source.status()).await?;
        if let Some(refusal) = unfit_source(&status, self.release, seed.quota_bytes) {
            return Err(Failure::permanent(refusal));
        }
        self.work.require_room(status.db_size().unsigned_abs().saturating_mul(2).saturating_add(LOG_BYTES))?;
        self.write(chunks(within(STALL_TIMEOUT, source.snapshot()).await?).err_into()).await?;

        let work = self.work.clone();
        let snapshot = File::open(work.snapshot()).map_err(files::at(work.snapshot()))?;
        files::remove(work.snapshot())?;
        let output = new_file(&work.snapshot())?;
        let rewrite = move || {
            let mut guard = work.room_guard();
            let on_progress = |bytes| guard(bytes).map_err(io::Error::other);
            let written = Replay::of(snapshot).and_then(|replay| replay.write_mirror(output, &key, on_progress));
            written.map_err(|error| failure(&work, error))
        };
        spawn_blocking(rewrite).await?
    }
}

/// Why a copy on that release, with that quota, could not stand in for the etcd with this status.
pub fn unfit_source(status: &StatusResponse, ours: EtcdVersion, quota: Option<u64>) -> Option<String> {
    let (theirs, used) = (status.version().escape_debug(), status.raft_used_db_size().unsigned_abs());
    let series = status.version().parse::<EtcdVersion>().map(|version| version.minor).ok();
    if series.is_none_or(|series| series < Minor(5)) {
        Some(format!("it runs etcd {theirs}; upgrade it to 3.5 or later first"))
    } else if series > Some(ours.minor) {
        Some(format!("it runs etcd {theirs}, which is newer than {ours}; raise spec.version"))
    } else if let Some(error) = status.errors().first() {
        Some(format!("it reports {:?}; mend that first", error.trim()))
    } else {
        let (used, quota) = (used >> 20, quota.filter(|quota| used > quota / 100 * FULLEST_PERCENT)? >> 20);
        Some(format!("it holds {used} MiB, which is over {FULLEST_PERCENT}% of {quota} MiB; raise spec.etcd.quota"))
    }
}
