//! Where a build comes from: this machine's disk, the manager's stream, or a URL.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    agent::{Error, download, files},
    domain::file_checksum,
    protocol::{MAX_BUILD_BYTES, Piece, PlaceInBuild, Update},
};

const PIECE_TIMEOUT: Duration = Duration::from_secs(10);
/// Covers a stream that breaks and comes back.
const TRIES_FOR_A_PIECE: usize = 3;
/// Stays below either side's limit of messages a second.
const PIECE_PAUSE: Duration = Duration::from_millis(15);

/// Shared by the updater and whichever streams are open.
#[derive(Clone, Default)]
pub struct Supply {
    /// The builds on this machine, by SHA-256.
    held: watch::Sender<Arc<BTreeMap<String, PathBuf>>>,
    wanted: watch::Sender<Option<PlaceInBuild>>,
    arrived: watch::Sender<Option<Piece>>,
}

impl Supply {
    /// Notes the builds among `paths`, and the running one, whose checksum is known.
    pub(super) fn take_stock(&self, running: (&str, &Path), paths: impl IntoIterator<Item = PathBuf>) {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let (mut seen, mut held) = (vec![identity(running.1)], BTreeMap::from([(running.0.into(), running.1.into())]));
        for path in paths {
            if !seen.contains(&identity(&path)) {
                seen.push(identity(&path));
                held.extend(file_checksum(&path).map(|sha256| (sha256, path)));
            }
        }
        self.held.send_replace(Arc::new(held));
    }

    pub fn held(&self, sha256: &str) -> Option<PathBuf> {
        self.held.borrow().get(sha256).cloned()
    }

    /// What a stream is to ask the manager for.
    pub fn wants(&self) -> Wants {
        Wants(self.wanted.subscribe())
    }

    pub fn receive(&self, piece: Piece) {
        if self.wanted.borrow().as_ref() == Some(&piece.place) {
            self.arrived.send_replace(Some(piece));
        }
    }

    /// Leaves nothing at `path` on failure, since a part of a build can be what fills the disk.
    pub(super) async fn fetch(&self, update: &Update, path: &Path) -> Result<(), Error> {
        let result = self.fetch_from_nearest(update, path).await;
        self.wanted.send_replace(None);
        self.arrived.send_replace(None);
        result.inspect_err(|_| drop(files::remove(path)))
    }

    async fn fetch_from_nearest(&self, update: &Update, path: &Path) -> Result<(), Error> {
        match self.held(&update.sha256) {
            Some(held) => drop(tokio::fs::copy(held, path).await.map_err(files::at(path))?),
            None if update.carried => self.ask_manager(&update.sha256, path).await?,
            None if update.url.is_empty() => {
                let cause = "the manager does not carry that build, and knows of no release; give it --mirror";
                return Err(Error::Release(cause.into()));
            }
            None => drop(download::to_file(&update.url, &update.sha256, &update.downloads, path).await?),
        }
        let file = path.to_owned();
        let check = tokio::task::spawn_blocking(move || File::open(&file)?.sync_all().and(file_checksum(&file)));
        match check.await?.map_err(files::at(path))? {
            found if found == update.sha256 => Ok(()),
            found => Err(Error::Release(format!("what arrived has the checksum {found}, not {}", update.sha256))),
        }
    }

    async fn ask_manager(&self, sha256: &str, path: &Path) -> Result<(), Error> {
        let failed = |cause: String| Error::Release(format!("the manager has not sent the build: {cause}"));
        let (mut file, mut offset) = (File::create(path).map_err(files::at(path))?, 0);
        while offset <= MAX_BUILD_BYTES {
            let data = self.piece(PlaceInBuild { sha256: sha256.into(), offset }).await.map_err(failed)?;
            let data = STANDARD.decode(data).map_err(|error| failed(error.to_string()))?;
            if data.is_empty() {
                return Ok(());
            }
            file.write_all(&data).map_err(files::at(path))?;
            offset += data.len() as u64;
            sleep(PIECE_PAUSE).await;
        }
        Err(failed(format!("it is larger than {MAX_BUILD_BYTES} bytes")))
    }

    async fn piece(&self, place: PlaceInBuild) -> Result<String, String> {
        let mut arrived = self.arrived.subscribe();
        for _ in 0..TRIES_FOR_A_PIECE {
            self.wanted.send_replace(Some(place.clone()));
            let is_it = |piece: &Option<Piece>| piece.as_ref().is_some_and(|piece| piece.place == place);
            if let Ok(Ok(piece)) = timeout(PIECE_TIMEOUT, arrived.wait_for(is_it)).await
                && let Some(piece) = &*piece
            {
                return piece.data.clone();
            }
        }
        Err("it does not answer".into())
    }
}

pub struct Wants(watch::Receiver<Option<PlaceInBuild>>);

impl Wants {
    /// Safe to cancel.
    pub async fn next(&mut self) -> PlaceInBuild {
        while self.0.changed().await.is_ok() {
            if let Some(place) = self.0.borrow_and_update().clone() {
                return place;
            }
        }
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::sha256_hex,
        protocol::{Downloads, UpdateStep},
    };

    const BUILD: &[u8] = b"a build in five pieces";

    async fn fetch(supply: &Supply, carried: bool) -> Result<Vec<u8>, String> {
        let folder = tempfile::tempdir().unwrap();
        let (path, downloads) = (folder.path().join("fetched"), Downloads::default());
        let (url, retry) = Default::default();
        let update = Update { step: UpdateStep::Fetch, url, sha256: sha256_hex(BUILD), carried, retry, downloads };
        let result = supply.fetch(&update, &path).await;
        assert_eq!(path.exists(), result.is_ok());
        result.map(|()| fs::read(path).unwrap()).map_err(|error| error.to_string())
    }

    /// A manager that sends `content`, over a stream that loses the second request.
    fn manager(content: &'static [u8]) -> Supply {
        let supply = Supply::default();
        let (mut wants, stream) = (supply.wants(), supply.clone());
        tokio::spawn(async move {
            for count in 1.. {
                let place = wants.next().await;
                let data: Vec<u8> = content.iter().skip(place.offset as usize).take(5).copied().collect();
                if count != 2 {
                    stream.receive(Piece { place, data: Ok(STANDARD.encode(data)) });
                }
            }
        });
        supply
    }

    #[tokio::test(start_paused = true)]
    async fn a_build_arrives_in_pieces_and_is_checked() {
        assert_eq!(fetch(&manager(BUILD), true).await.unwrap(), BUILD);
        assert!(fetch(&manager(b"another"), true).await.unwrap_err().starts_with("what arrived has the checksum"));
        assert!(fetch(&Supply::default(), true).await.unwrap_err().ends_with("it does not answer"));
    }

    #[tokio::test]
    async fn going_back_to_a_build_on_the_machine_needs_no_source() {
        let (supply, previous) = (Supply::default(), tempfile::NamedTempFile::new().unwrap());
        assert!(fetch(&supply, false).await.unwrap_err().ends_with("give it --mirror"));
        fs::write(&previous, BUILD).unwrap();
        supply.take_stock(("running", Path::new("/dev/null")), ["/missing".into(), previous.path().into()]);
        assert_eq!(fetch(&supply, false).await.unwrap(), BUILD);
    }
}
