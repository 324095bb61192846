//! Streaming a snapshot into a folder, in bounded memory.

use std::{
    io::{self, Write},
    time::Duration,
};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::{runtime::Handle, sync::mpsc, task::spawn_blocking, time::timeout};

use super::{
    catalog,
    codec::{self, Inlet},
    folder::{CALL_TIMEOUT, Folder},
};
use crate::{
    agent::{Error, Failure, files},
    protocol::Manifest,
};

/// The least that S3 takes. Two more parts than are in flight can be in memory.
const PART_BYTES: usize = 5 << 20;
const PARTS_IN_FLIGHT: usize = 3;
const PART_TIMEOUT: Duration = Duration::from_secs(60);
/// etcd sends 32 KiB at a time.
const QUEUED_CHUNKS: usize = 32;

/// Returns the manifest with its sizes filled in. Nothing is visible unless the snapshot is whole.
pub async fn store(
    folder: &Folder,
    snapshot: impl Stream<Item = Result<Vec<u8>, Error>>,
    recipients: &[String],
    mut manifest: Manifest,
) -> Result<Manifest, Failure> {
    let recipients = codec::recipients(recipients)?;
    let (name, path) = (manifest.file.clone(), folder.path_of(&manifest.file)?);
    let begin = folder.store.put_multipart(&path);
    let mut unfinished = Unfinished(Some(folder.call("write", &name, CALL_TIMEOUT, begin).await?));
    if let Some(upload) = &mut unfinished.0 {
        let (chunks, inlet) = mpsc::channel(QUEUED_CHUNKS);
        let (outlet, parts) = mpsc::channel(1);
        let packer = spawn_blocking(move || {
            let mut outlet = Outlet { parts: outlet, part: Vec::new(), bytes: 0, checksum: 0 };
            let size = codec::pack(Inlet::new(inlet), &recipients, &mut outlet)?;
            outlet.send().map_err(|error| Failure::passing(error.to_string()))?;
            Ok::<_, Failure>((outlet.bytes, size, Some(outlet.checksum)))
        });
        tokio::try_join!(feed(snapshot, chunks), send(folder, &name, upload, parts))?;
        (manifest.bytes, manifest.snapshot_bytes, manifest.crc32c) = packer.await??;
        folder.call("write", &name, PART_TIMEOUT, upload.complete()).await?;
    }
    unfinished.0 = None;

    let name = catalog::manifest_name(&name);
    let json = serde_json::to_vec_pretty(&manifest).map_err(io::Error::from);
    folder.write(&name, json.map_err(files::at(&name))?).await?;
    Ok(manifest)
}

async fn feed(
    snapshot: impl Stream<Item = Result<Vec<u8>, Error>>,
    chunks: mpsc::Sender<Vec<u8>>,
) -> Result<(), Failure> {
    let mut snapshot = std::pin::pin!(snapshot);
    while let Some(chunk) = snapshot.try_next().await? {
        if chunks.send(chunk).await.is_err() {
            // The packer has failed, and will say why.
            break;
        }
    }
    Ok(())
}

async fn send(
    folder: &Folder,
    name: &str,
    upload: &mut Box<dyn MultipartUpload>,
    mut parts: mpsc::Receiver<Vec<u8>>,
) -> Result<(), Failure> {
    stream::poll_fn(move |context| parts.poll_recv(context))
        .map(|part: Vec<u8>| folder.call("write", name, PART_TIMEOUT, upload.put_part(part.into())))
        .buffer_unordered(PARTS_IN_FLIGHT)
        .try_collect()
        .await
}

/// Aborts when dropped, so that cancelling frees the uploaded parts just as failing does.
struct Unfinished(Option<Box<dyn MultipartUpload>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(mut upload), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move {
                if !matches!(timeout(CALL_TIMEOUT, upload.abort()).await, Ok(Ok(()))) {
                    tracing::warn!("could not abort an upload; its parts stay in the bucket");
                }
            });
        }
    }
}

/// Cuts what is written into parts of one size, which some stores insist on.
struct Outlet {
    parts: mpsc::Sender<Vec<u8>>,
    part: Vec<u8>,
    bytes: u64,
    checksum: u32,
}

impl Outlet {
    fn send(&mut self) -> io::Result<()> {
        let part = std::mem::take(&mut self.part);
        self.parts.blocking_send(part).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == PART_BYTES && !bytes.is_empty() {
            self.send()?;
        }
        let room = PART_BYTES - self.part.len();
        let count = bytes.len().min(room);
        self.part.reserve_exact(room);
        self.part.extend_from_slice(&bytes[..count]);
        self.bytes += count as u64;
        self.checksum = crc32c::crc32c_append(self.checksum, &bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
