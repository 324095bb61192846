//! Getting etcd's binaries, or kine's, onto the machine.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{Agent, Error, download, files, systemd};
use crate::{
    domain::EtcdVersion,
    protocol::{Desired, Downloads, Order, Release, Source},
};

const RELEASES: &str = "/opt/capi-etcd/releases";
const PROGRAMS: [&str; 3] = ["etcd", "etcdctl", "etcdutl"];
const ORIGIN_FILE: &str = "release.json";
pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);

pub type Failures = BTreeMap<EtcdVersion, String>;

pub fn folder(version: EtcdVersion) -> PathBuf {
    Path::new(RELEASES).join(version.to_string())
}

/// Whether this version is here, and came from this source.
pub fn is_installed(release: &Release) -> bool {
    let origin = files::read_json::<Release>(folder(release.version).join(ORIGIN_FILE));
    is_present(release.version) && origin.is_ok_and(|origin| origin.as_ref() == Some(release))
}

fn is_present(version: EtcdVersion) -> bool {
    folder(version).join(version.program()).exists()
}

/// A member keeps the binaries that it has, so it never depends on their source again.
pub fn has_current(order: &Order) -> bool {
    let release = &order.process.release;
    if order.permit.is_some() { is_present(release.version) } else { is_installed(release) }
}

fn next_missing(order: &Order) -> Option<Release> {
    let current = Some(&order.process.release).filter(|_| !has_current(order));
    current.or(order.staged.as_ref().filter(|staged| !is_installed(staged))).cloned()
}

pub async fn keep_fetching(agent: Arc<Agent>) {
    let mut documents = agent.desired.subscribe();
    let mut pause = FIRST_RETRY;
    loop {
        let desired = documents.borrow_and_update().clone();
        let Some((release, desired)) = desired.and_then(|d| Some((next_missing(&d.order)?, d))) else {
            pause = FIRST_RETRY;
            let _ = tokio::time::timeout(SLOWEST_RETRY, documents.changed()).await;
            continue;
        };
        let attempt = async {
            let result = install(&release, desired.order.process.release.version, &desired.downloads).await;
            agent.downloads.send_modify(|failures| {
                failures.clear();
                failures.extend(result.as_ref().err().map(|error| (release.version, error.to_string())));
            });
            if let Err(error) = result {
                tracing::warn!(%error, "will try again");
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(SLOWEST_RETRY);
            }
        };
        let is_wanted = |order: &Order| order.process.release == release || order.staged.as_ref() == Some(&release);
        let still_holds = |now: &Desired| is_wanted(&now.order) && now.downloads == desired.downloads;
        let withdrawn = async {
            let _ = documents.wait_for(|d| !d.as_deref().is_some_and(still_holds)).await;
        };
        tokio::select! { () = attempt => {}, () = withdrawn => agent.downloads.send_modify(Failures::clear) }
    }
}

/// Fills a draft folder, tries the binary, and only then moves the folder into place.
async fn install(release: &Release, in_use: EtcdVersion, settings: &Downloads) -> Result<(), Error> {
    let (version, name) = (release.version, release.version.program());
    for stale in files::list(RELEASES)?.iter().filter(|name| **name != in_use.to_string()) {
        files::remove_folder(Path::new(RELEASES).join(stale))?;
    }
    let draft = folder(version).with_added_extension("draft");
    fs::create_dir_all(&draft).map_err(files::at(&draft))?;
    let fill = |text: &str| text.replace("{version}", &version.to_string()).replace("{arch}", ARCH);
    match &release.source {
        Source::Preinstalled { directory } => {
            for program in if version.is_kine() { &["kine"][..] } else { &PROGRAMS } {
                let original = Path::new(&fill(directory)).join(program);
                fs::metadata(&original).map_err(files::at(&original))?;
                symlink(original, draft.join(program)).map_err(files::at(&draft))?;
            }
        }
        Source::Download { url, sha256 } => {
            let (url, file) = (fill(url), draft.join(if version.is_kine() { name } else { "archive" }));
            let checksum = match sha256.get(ARCH) {
                Some(checksum) => checksum.clone(),
                None => download::checksum(&url, &download::checksum_list(version, ARCH), settings).await?,
            };
            download::to_file(&url, &checksum, settings, &file).await?;
            let to = draft.clone();
            let prepare = move || match version.is_kine() {
                true => make_runnable(&File::open(file)?),
                false => unpack(&file, &to).and_then(|()| fs::remove_file(file)),
            };
            tokio::task::spawn_blocking(prepare)
                .await?
                .map_err(|error| Error::Release(format!("cannot unpack {name} {version}: {error}")))?;
        }
    }
    let banner = systemd::run(draft.join(name), &["--version"]).await?;
    let found = banner.split_whitespace().nth(2).unwrap_or_default();
    // kine knows its version only if its own release script has built it.
    if found.parse() != Ok(version) && !(version.is_kine() && found == "dev") {
        return Err(Error::Release(format!("the {name} binary for {version} says that it is {found:?}")));
    }
    files::write_json(draft.join(ORIGIN_FILE), release)?;
    files::remove_folder(folder(version))?;
    files::rename(&draft, &folder(version)).map_err(files::at(&draft))
}

/// Takes the three programs by name. No path in the archive decides where anything is written.
fn unpack(archive: &Path, folder: &Path) -> io::Result<()> {
    let mut missing = PROGRAMS.to_vec();
    let mut written = Vec::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?)).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.file_name().unwrap_or_default().to_owned();
        let wanted = missing.iter().position(|program| name == *program);
        if let Some(index) = wanted.filter(|_| entry.header().entry_type().is_file()) {
            let mut file = io::BufWriter::with_capacity(1 << 17, File::create(folder.join(missing.remove(index)))?);
            io::copy(&mut entry, &mut file)?;
            written.push(file.into_inner()?);
        }
    }
    if let Some(program) = missing.first() {
        return Err(io::Error::other(format!("it holds no {program}")));
    }
    written.iter().try_for_each(make_runnable)
}

fn make_runnable(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o755))?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(entries: &[&str]) -> io::Result<Vec<String>> {
        let (from, to) = (tempfile::NamedTempFile::new()?, tempfile::tempdir()?);
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(from.reopen()?, <_>::default()));
        for name in entries {
            let mut header = tar::Header::new_gnu();
            header.set_size(1);
            tar.append_data(&mut header, name, &b"x"[..])?;
        }
        tar.into_inner()?.finish()?;
        unpack(from.path(), to.path())?;
        let mut names = files::list(to.path()).unwrap();
        names.sort();
        Ok(names)
    }

    #[test]
    fn only_the_three_programs_are_unpacked_and_all_must_be_there() {
        assert_eq!(unpacked(&["v/etcd", "v/README", "v/etcdctl", "etcdutl"]).unwrap(), PROGRAMS);
        assert_eq!(unpacked(&["v/etcd", "v/etcdutl"]).unwrap_err().to_string(), "it holds no etcdctl");
    }
}
