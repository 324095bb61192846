//! Fetching the log that goes on from a snapshot, and applying it.

use std::{fs::File, io, path::Path, pin::pin};

use futures::StreamExt;
use tokio::task::spawn_blocking;

use super::{
    fetch::{Fetch, manifest_beside},
    source::Source,
    work::{STRIDE_BYTES, Work},
};
use crate::{
    agent::{
        Failure,
        backup::log::{self, Log, last_point},
        files,
    },
    changes::{Change, Replay},
    protocol::Mark,
};

pub fn new_file(path: &Path) -> Result<File, Failure> {
    Ok(File::options().read(true).write(true).create_new(true).open(path).map_err(files::at(path))?)
}

pub fn failure(work: &Work, error: io::Error) -> Failure {
    match error.downcast::<Failure>() {
        Ok(failure) => failure,
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Failure::permanent(error.to_string()),
        Err(error) => files::at(&work.folder)(error).into(),
    }
}

impl Fetch<'_> {
    /// Leaves the source's data as the snapshot of the work.
    pub async fn source(&self, source: &Source) -> Result<(), Failure> {
        if source.revision.is_none() {
            return self.object(&source.folder, &source.name).await;
        }
        let (replay, work) = (self.replay(source).await?, self.work.clone());
        // The open file outlives its name. Once this is cancelled, nothing touches a name that the next try uses.
        files::remove(work.snapshot())?;
        let output = new_file(&work.snapshot())?;
        let write = move || {
            let mut guard = work.room_guard();
            let on_progress = |bytes| guard(bytes).map_err(io::Error::other);
            replay.write(output, on_progress).map_err(|error| failure(&work, error))
        };
        spawn_blocking(write).await?
    }

    /// Downloads and checks all that the source needs.
    pub async fn replay(&self, source: &Source) -> Result<Replay, Failure> {
        let Source { folder, name, revision, .. } = source;
        self.object(folder, name).await?;
        let (work, failed) = (self.work, |error| failure(self.work, error));
        let snapshot = File::open(work.snapshot()).map_err(failed)?;
        let replay = spawn_blocking(|| Replay::of(snapshot)).await?.map_err(failed)?;
        let Some(wanted) = revision.filter(|wanted| *wanted != replay.revision) else { return Ok(replay) };

        let no_manifest = || Failure::permanent(format!("{} has no manifest to name its log", source.url()));
        let base = manifest_beside(folder, name).await?.ok_or_else(no_manifest)?;
        let log = Log::list(folder, &log::name_of(&base)).await?;
        let mut reached = Mark { revision: replay.revision, time: base.time };
        let segments = log.between(reached.revision, wanted);
        let path = work.folder.join("changes");
        let mut spool = replay.continued_in(new_file(&path)?).map_err(failed)?;
        files::remove(path)?;
        let mut objects = pin!(log::fetch(folder, &log, segments));
        while let Some((segment, object)) = objects.next().await {
            let with_last_point = move |failure: Failure| failure.and(&last_point(reached));
            let (object, identities) = (object.map_err(with_last_point)?, self.identities.cloned());
            let (log, work) = (log.name.clone(), work.clone());
            work.require_room(STRIDE_BYTES)?;
            let apply = move || {
                let push = |change: Change| match change.revision() {
                    revision if revision <= reached.revision || revision > wanted => Ok(()),
                    _ => spool.push(&change).map_err(|error| failure(&work, error)),
                };
                log::unseal(&log, &segment, &object, identities.as_ref(), push).map(|()| spool)
            };
            spool = spawn_blocking(apply).await?.map_err(with_last_point)?;
            reached = segment.end();
        }
        let replay = spool.finish().map_err(failed)?;
        if replay.revision != wanted {
            let cause = format!("the log does not lead from {} to revision {wanted}", source.url());
            return Err(Failure::permanent(cause).and(&last_point(reached)));
        }
        Ok(replay)
    }
}
