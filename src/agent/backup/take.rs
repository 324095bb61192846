//! One backup of this machine's member.

use std::time::Duration;

use etcd_client::SnapshotStreaming;
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;

use super::{catalog, folder::Folder, upload};
use crate::{
    agent::{
        Error, Failure,
        etcd::{self, READ_TIMEOUT, within},
    },
    domain::ClusterId,
    protocol::{BackupReason, BackupRequest, Backups, Desired, Manifest, Mark},
};

pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn take(
    desired: &Desired,
    config: &Backups,
    folder: &Folder,
    request: Option<&BackupRequest>,
) -> Result<Manifest, Failure> {
    let mut client = etcd::connect_locally(&desired.credentials).await?;
    let time = Timestamp::now();
    // Proves quorum, and that the member has applied every write acknowledged so far.
    let header = etcd::read(&mut client).await?;
    let status = within(READ_TIMEOUT, client.status()).await?;
    if status.leader() != header.member_id() {
        return Err(Failure::passing("this member no longer leads"));
    }
    let mut messages = within(STALL_TIMEOUT, client.snapshot()).await?;
    // With its first message the snapshot is fixed.
    let first = within(STALL_TIMEOUT, messages.message()).await?.map(|message| Ok(message.blob().to_vec()));
    let at_most = Mark { revision: etcd::read(&mut client).await?.revision(), time: Timestamp::now() };
    let manifest = Manifest {
        format: catalog::FORMAT,
        file: catalog::name(config, desired.epoch, time, request),
        reason: request.map_or(BackupReason::Scheduled, |request| request.reason),
        time,
        revision: header.revision(),
        at_most: Some(at_most),
        epoch: desired.epoch,
        etcd_version: status.version().parse().map_err(|error| Error::Etcd(format!("{error}")))?,
        cluster: config.cluster.clone(),
        instance: config.instance.clone(),
        cluster_id: ClusterId(header.cluster_id()),
        bytes: 0,
        snapshot_bytes: 0,
        crc32c: None,
        encrypted: !config.recipients.is_empty(),
        recipients: config.recipients.clone(),
    };
    let manifest =
        upload::store(folder, stream::iter(first).chain(chunks(messages)), &config.recipients, manifest).await?;
    tracing::info!(file = manifest.file, bytes = manifest.bytes, "took a backup");
    Ok(manifest)
}

pub fn chunks(messages: SnapshotStreaming) -> impl Stream<Item = Result<Vec<u8>, Error>> {
    stream::try_unfold(messages, |mut messages| async move {
        let message = within(STALL_TIMEOUT, messages.message()).await?;
        Ok(message.map(|message| (message.blob().to_vec(), messages)))
    })
}
