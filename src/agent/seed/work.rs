//! A seed's folder. It lies in the data directory, so that a rename puts the seed in place.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, lchown},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    agent::{Error, Failure, files, systemd::Account},
    domain::DATA_DIR,
    protocol::{Seed, Seeded},
};

const PREFIX: &str = "seed-";
const CONCLUSION: &str = "concluded.json";
/// Left free at all times, for the member that may be running on the same disk.
const MARGIN_BYTES: u64 = 128 << 20;
/// What etcd and etcdutl allocate for a log: one segment, and the next.
pub const LOG_BYTES: u64 = 128 << 20;
/// How much is written between two looks at the disk's free space.
pub const STRIDE_BYTES: u64 = 8 << 20;

/// Written last. It outlasts the move, which tells a seed that was moved from one never made.
#[derive(Serialize, Deserialize)]
struct Marker {
    seed: Seed,
    revision: i64,
}

#[derive(Clone)]
pub struct Work {
    pub folder: PathBuf,
    /// Of a drill, which must never be in the member's way: the bytes that it leaves free for it.
    pub yields: Option<u64>,
}

impl Work {
    pub fn of(id: u64) -> Self {
        Self::at(Path::new(DATA_DIR).join(format!("{PREFIX}{id}")))
    }

    pub fn of_drill(spared_bytes: u64) -> Self {
        Self { folder: Path::new(DATA_DIR).join("drill"), yields: Some(spared_bytes) }
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder, yields: None }
    }

    pub fn snapshot(&self) -> PathBuf {
        self.folder.join("snapshot.db")
    }

    /// The data directory that etcdutl makes.
    pub fn restored(&self) -> PathBuf {
        self.folder.join("restored")
    }

    fn member(&self) -> PathBuf {
        self.restored().join("member")
    }

    fn marker(&self) -> PathBuf {
        self.folder.join("ready.json")
    }

    pub fn begin(&self) -> Result<(), Error> {
        self.discard()?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        created.map_err(files::at(&self.folder))
    }

    pub fn require_room(&self, bytes: u64) -> Result<(), Failure> {
        let disk = rustix::fs::statvfs(&self.folder).map_err(io::Error::from);
        let disk = disk.map_err(files::at(&self.folder))?;
        let margin = self.yields.unwrap_or(MARGIN_BYTES);
        if disk.f_bavail.saturating_mul(disk.f_frsize) < bytes.saturating_add(margin) {
            return Err(Failure::permanent(format!(
                "the disk of {} is too full: the restored data needs twice the size of the snapshot, the size of its log \
                 and {} MiB; enlarge it, or delete set-aside data",
                self.folder.parent().unwrap_or(&self.folder).display(),
                (margin + LOG_BYTES) >> 20
            )));
        }
        Ok(())
    }

    /// To be told the size of each write. It fails once the disk is too full for more.
    pub fn room_guard(&self) -> impl FnMut(usize) -> Result<(), Failure> {
        let mut unchecked = 0;
        move |bytes| {
            unchecked += bytes as u64;
            if unchecked < STRIDE_BYTES {
                return Ok(());
            }
            unchecked = 0;
            self.require_room(STRIDE_BYTES)
        }
    }

    pub fn finish(&self, seed: Seed, revision: i64, owner: Account) -> Result<(), Error> {
        files::remove(self.snapshot())?;
        hand_over(&self.restored(), owner).map_err(files::at(self.restored()))?;
        // The folder's own entry must survive a power cut too.
        File::open(self.folder.join("..")).and_then(|f| f.sync_all()).map_err(files::at(&self.folder))?;
        files::write_json(self.marker(), &Marker { seed, revision })
    }

    /// The revision that the data held, if exactly this seed is ready here.
    pub fn ready(&self, seed: &Seed) -> Option<i64> {
        let marker = files::read_json::<Marker>(self.marker()).ok()??;
        (marker.seed == *seed && self.member().exists()).then_some(marker.revision)
    }

    /// Keeps only how a part has ended, so that a restart of the agent does not run it again.
    pub fn conclude(&self, outcome: &Seeded) -> Result<(), Error> {
        self.begin()?;
        files::write_json(self.folder.join(CONCLUSION), outcome)
    }

    pub fn conclusion(&self) -> Option<Seeded> {
        files::read_json(self.folder.join(CONCLUSION)).ok()?
    }

    /// Moves the seed to `member` unless it has been. Returns false if there never was one.
    pub fn plant(&self, member: &Path, make_room: impl FnOnce() -> Result<(), Error>) -> Result<bool, Error> {
        let exists = |path: PathBuf| path.try_exists().map_err(files::at(&path));
        if !exists(self.marker())? {
            return Ok(false);
        }
        if exists(self.member())? {
            make_room()?;
            files::rename(&self.member(), member).map_err(files::at(member))?;
        }
        Ok(true)
    }

    /// The rename makes it vanish at once, so that no half of a seed is ever taken for the whole.
    pub fn discard(&self) -> Result<(), Error> {
        let doomed = self.folder.with_added_extension("discarded");
        files::remove_folder(&doomed)?;
        if self.folder.exists() && fs::rename(&self.folder, &doomed).is_err() {
            // A full disk may have no room for the new name.
            files::remove(self.marker())?;
            files::remove_folder(&self.folder)?;
        }
        files::remove_folder(&doomed)
    }
}

/// Discards every seed but these.
pub fn sweep(keep: &[u64]) -> Result<(), Error> {
    for name in files::list(DATA_DIR)? {
        let id = name.strip_prefix(PREFIX).map(|rest| rest.trim_end_matches(".discarded").parse());
        if let Some(Ok(id)) = id
            && !keep.contains(&id)
        {
            Work::of(id).discard()?;
        }
    }
    Ok(())
}

fn hand_over(path: &Path, owner: Account) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| hand_over(&entry?.path(), owner))?;
    }
    lchown(path, Some(owner.user), Some(owner.group))?;
    File::open(path)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Origin;

    #[test]
    fn only_a_finished_seed_is_planted_and_only_once() {
        let data = tempfile::tempdir().unwrap();
        let (work, member) = (Work::at(data.path().join("seed-1")), data.path().join("member"));
        let seed = Seed {
            id: 1,
            origin: Origin::Empty,
            members: vec![],
            token: "t".into(),
            revision: 9,
            owners: vec![],
            quota_bytes: None,
        };
        work.begin().unwrap();
        fs::create_dir_all(work.member()).unwrap();
        assert!(!work.plant(&member, || panic!("there is no seed")).unwrap());

        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        work.finish(seed.clone(), 5, Account { user, group }).unwrap();
        assert_eq!(work.ready(&seed), Some(5));
        assert_eq!(work.ready(&Seed { token: "other".into(), ..seed }), None);

        assert!(work.plant(&member, || Ok(())).unwrap());
        assert!(work.plant(&member, || panic!("this would set the seed aside")).unwrap());
        work.discard().unwrap();
        assert_eq!(files::list(data.path()).unwrap(), ["member"]);
    }
}
