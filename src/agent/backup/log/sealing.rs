//! A segment as an object: in age if the snapshots are, and with its checksum in its name.

use std::io;

use futures::{Stream, StreamExt, stream};

use super::{Log, Segment};
use crate::{
    agent::{
        Failure,
        backup::{Folder, codec},
    },
    changes::{Change, segment},
    domain::Redacted,
};

const PARALLEL_READS: usize = 6;

/// Gives the objects in order. A permanent failure is the segment's own.
pub fn fetch(
    parent: &Folder,
    log: &Log,
    segments: Vec<Segment>,
) -> impl Stream<Item = (Segment, Result<Vec<u8>, Failure>)> + use<> {
    let folder = parent.within(&log.name);
    let read = move |segment: Segment| {
        let folder = folder.clone();
        async move {
            let name = segment.name();
            let fault = |cause| Failure::permanent(format!("{} {cause}", folder.url_of(&name)));
            let object = folder.read(&name).await.and_then(|object| match object {
                Some(bytes) if crc32c::crc32c(&bytes) == segment.checksum => Ok(bytes),
                Some(_) => Err(fault("is truncated or fails its checksum")),
                None => Err(fault("is missing")),
            });
            (segment, object)
        }
    };
    stream::iter(segments).map(read).buffered(PARALLEL_READS)
}

/// After a failure, nothing that `visit` has seen counts.
pub fn unseal(
    log: &str,
    segment: &Segment,
    object: &[u8],
    identities: Option<&Redacted>,
    mut visit: impl FnMut(Change) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut own_failure = None;
    let visit = |change| visit(change).map_err(|failure| io::Error::other(own_failure.insert(failure).cause.clone()));
    let revisions = segment.first..=segment.last;
    let result = match segment.encrypted {
        true => segment::read(codec::decrypt(object, identities)?, log, revisions, visit),
        false => segment::read(object, log, revisions, visit),
    };
    let unusable = |error| Failure::permanent(format!("the segment {} cannot be used: {error}", segment.name()));
    result.map_err(|error| own_failure.unwrap_or_else(|| unusable(error)))
}
