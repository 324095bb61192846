//! What can be checked of encrypted backups without their key: that every byte is there, as it was written.

use std::pin::pin;

use futures::{StreamExt, TryStreamExt};

use crate::{
    agent::{
        Failure,
        backup::log::{self, Log},
        seed::Source,
    },
    protocol::{Manifest, Proof},
};

pub async fn check(source: &Source, base: &Manifest) -> Result<Proof, Failure> {
    let Source { folder, name, revision, .. } = source;
    let add = async |(sum, bytes), chunk: Vec<u8>| Ok((crc32c::crc32c_append(sum, &chunk), bytes + chunk.len() as u64));
    let (checksum, bytes) = folder.chunks(name).await?.try_fold((0, 0), add).await?;
    if bytes != base.bytes || base.crc32c.is_some_and(|written| written != checksum) {
        return Err(Failure::permanent(format!("{} is truncated or fails its checksum", source.url())));
    }
    let (log, revision) = (Log::list(folder, &log::name_of(base)).await?, revision.unwrap_or(base.revision));
    let segments = log.between(base.revision, revision);
    let mut objects = pin!(log::fetch(folder, &log, segments));
    while let Some((_, object)) = objects.next().await {
        object?;
    }
    Ok(Proof::Partial(format!(
        "{} and its log are whole up to revision {revision}, but were not decrypted or restored; for that, the Secret of \
         spec.backup.encryption.identitySecretName must exist",
        source.url()
    )))
}
